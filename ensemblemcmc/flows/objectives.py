"""The losses that flows are fitted by, each with its gradient by the parameters."""

import math

import numpy as np

from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.flows.lanes import LANES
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
        for lane in range(LANES):
            weight = 0.0
            if lane < count:
                density = log_normal(squared_radius(tile, lane), len(tile.points))
                densities[start + lane] = density = density + tile.log_dets[lane]
                error = min(max(levels[start + lane] - density, -LARGEST_ERROR), LARGEST_ERROR)
                weight = (1 + matching * error) / len(points)
            tile.log_dets[lane] = -weight
            for i in range(len(tile.points)):
                tile.gradients[i, lane] = weight * tile.points[i, lane]
        pull(tile, INVERSE, True)


@jit
def add_path_gradient(tile: Tile, latents: np.ndarray, scores: np.ndarray) -> None:
    """Add the gradient of the mean of log q - log p at the images of `latents`.

    `scores` are the gradients of log p there; a row that holds a NaN is left out. The direct
    dependence of q on its parameters has mean zero and is dropped, so the estimate has no noise
    once q = p: Roeder, Wu and Duvenaud (2017), "Sticking the landing".
    """
    dim = len(tile.points)
    for start in range(0, len(latents), LANES):
        count = gather(latents, start, len(latents), tile.points)
        for lane in range(LANES):
            for i in range(dim):
                tile.gradients[i, lane] = -tile.points[i, lane]
        carry(tile, FORWARD)
        for lane in range(LANES):
            tile.log_dets[lane] = 1.0
        pull(tile, INVERSE, False)  # which leaves the gradient of log q by position
        for lane in range(LANES):
            counts = lane < count and not math.isnan(scores[start + lane, 0])
            tile.log_dets[lane] = 0.0
            for i in range(dim):
                excess = tile.gradients[i, lane] - scores[start + lane, i] if counts else 0.0
                tile.gradients[i, lane] = excess / len(latents)
        pull(tile, FORWARD, True)
