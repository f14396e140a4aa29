"""A flow as the coordinates of a gradient kernel."""

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind
from ensemblemcmc.compiling.jit import jit, jitable
from ensemblemcmc.flows.flow import Flow, require_flow
from ensemblemcmc.flows.lanes import LANES, rows_of
from ensemblemcmc.flows.passes import FORWARD, INVERSE, Tile, carry, pull
from ensemblemcmc.flows.tiles import gather, scatter
from ensemblemcmc.gradient.transformations import base


class NeuTra(base.Transformation):
    """Moves a kernel to a flow's latent space, where a well-fitted target is a standard normal.

    The chain is exact whatever the flow. Hoffman et al. (2019), "NeuTra-lizing bad geometry in
    Hamiltonian Monte Carlo using neural transport".
    """

    def __init__(self, flow: Flow) -> None:
        require_flow(flow)
        self.flow, self.dim = flow, flow.dim

    def forward(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.flow.carry(FORWARD, self._rows(latent))

    def inverse(self, positions: np.ndarray) -> np.ndarray:
        return self.flow.carry(INVERSE, self._rows(positions))[0]

    def pull_back(self, latent: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        latent = self._rows(latent)
        result = self._rows(np.broadcast_to(gradients, latent.shape))
        _pull_back_rows(self.flow.own_workspace().tile, latent, result)
        return result

    def callback(self, link: base.Link) -> Callback:
        workspace = self.flow.workspace()
        callback = bind(_apply, link, workspace.tile)
        callback.keep_alive(workspace)
        return callback

    def _rows(self, points: np.ndarray) -> np.ndarray:
        rows = np.array(points, np.float64, order="C")
        if rows.shape[1:] != (self.dim,):
            raise ValueError(f"points must have shape (k, {self.dim}), not {rows.shape}")
        return rows


@jitable
def _apply(direction: int, _: int, link: base.Link, tile: Tile) -> int:
    dim = len(link.latent)
    if direction == base.FORWARD:
        for i in range(dim):
            rows_of(tile.points)[i] = link.latent[i]
        carry(tile, FORWARD)
        for i in range(dim):
            link.position[i] = tile.points[i, 0]
        link.log_jacobian[0] += tile.log_dets[0]
    else:
        for i in range(dim):
            rows_of(tile.gradients)[i] = link.position_gradient[i]
        rows_of(tile.log_dets)[0] = 1.0
        pull(tile, FORWARD, False)
        for i in range(dim):
            link.latent_gradient[i] = tile.gradients[i, 0]
    return 0


@jit
def _pull_back_rows(tile: Tile, latents: np.ndarray, gradients: np.ndarray) -> None:
    for start in range(0, len(latents), LANES):
        count = gather(latents, start, len(latents), tile.points)
        gather(gradients, start, len(latents), tile.gradients)
        carry(tile, FORWARD)
        rows_of(tile.log_dets)[0] = 1.0
        pull(tile, FORWARD, False)
        scatter(tile.gradients, count, gradients, start)
