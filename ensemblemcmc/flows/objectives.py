"""The losses that flows are fitted by, each with its gradient by the parameters."""

import math

import numpy as np

from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.flows.lanes import LANES, rows_of
from ensemblemcmc.flows.passes import FORWARD, INVERSE, Tile, carry, pull
from ensemblemcmc.flows.tiles import gather, log_normal, squared_radius

#: Errors in the log density count by their square up to this size, and in proportion beyond.
LARGEST_ERROR = 1.0


@jit
def likelihood_loss(
    tile: Tile, points: np.ndarray, levels: np.ndarray, matching: float, densities: np.ndarray
) -> None:
    """Add the gradient of the mean of -log q + matching * huber(levels - log q) over `points`.

    Fills `densities` with log q.
    """
    for start in range(0, len(points), LANES):
        count = gather(points, start, len(points), tile.points)
        carry(tile, INVERSE)
        for lane in range(count):
            density = log_normal(squared_radius(tile, lane), len(tile.points))
            densities[start + lane] = density = density + tile.log_dets[lane]
            error = min(max(levels[start + lane] - density, -LARGEST_ERROR), LARGEST_ERROR)
            tile.log_dets[lane] = -(1 + matching * error) / len(points)
        for lane in range(count, LANES):
            tile.log_dets[lane] = 0.0
        for i in range(len(tile.points)):
            rows_of(tile.gradients)[i] = -rows_of(tile.log_dets)[0] * rows_of(tile.points)[i]
        pull(tile, INVERSE, True)


@jit
def add_path_gradient(tile: Tile, latents: np.ndarray, scores: np.ndarray) -> None:
    """Add the gradient of the mean of log q - log p at the images of `latents`.

    `scores` are the gradients of log p there; a row of NaNs is left out. The direct
    dependence of q on its parameters has mean zero and is dropped, so the estimate has no noise
    once q = p: Roeder, Wu and Duvenaud (2017), "Sticking the landing".
    """
    dim = len(tile.points)
    for start in range(0, len(latents), LANES):
        count = gather(latents, start, len(latents), tile.points)
        for i in range(dim):
            rows_of(tile.gradients)[i] = -rows_of(tile.points)[i]
        carry(tile, FORWARD)
        rows_of(tile.log_dets)[0] = 1.0
        pull(tile, INVERSE, False)  # which leaves the gradient of log q by position
        rows_of(tile.log_dets)[0] = 0.0
        for i in range(dim):
            for lane in range(LANES):
                counts = lane < count and not math.isnan(scores[start + lane, i])
                excess = tile.gradients[i, lane] - scores[start + lane, i] if counts else 0.0
                tile.gradients[i, lane] = excess / len(latents)
        pull(tile, FORWARD, True)
