"""Between rows of points and the columns of a tile.

Loops over all lanes are kept innermost, here and in their callers. The compiler unrolls them, and
eight copies of another loop take it most of a second.
"""

import math

import numpy as np

from ensemblemcmc.compiling.jit import jit, jitable
from ensemblemcmc.flows.lanes import LANES
from ensemblemcmc.flows.passes import Tile, carry

_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


@jitable
def gather(rows: np.ndarray, start: int, stop: int, columns: np.ndarray) -> int:
    """Copy rows from `start`, repeating the last before `stop`. Returns how many are real."""
    count = LANES if start + LANES < stop else stop - start
    for i in range(len(columns)):
        for lane in range(LANES):
            columns[i, lane] = rows[start + lane if lane < count else stop - 1, i]
    return count


@jitable
def scatter(columns: np.ndarray, count: int, rows: np.ndarray, start: int) -> None:
    for i in range(len(columns)):
        for lane in range(LANES):
            if lane < count:
                rows[start + lane, i] = columns[i, lane]


@jitable
def squared_radius(tile: Tile, lane: int) -> float:
    total = 0.0
    for i in range(len(tile.points)):
        total += tile.points[i, lane] * tile.points[i, lane]
    return total


@jitable
def log_normal(squared_radius: float, dim: int) -> float:
    return -squared_radius / 2 - dim * _HALF_LOG_TWO_PI


@jit
def carry_rows(tile: Tile, direction: int, rows: np.ndarray, log_dets: np.ndarray) -> None:
    """Map `rows` in place."""
    for start in range(0, len(rows), LANES):
        count = gather(rows, start, len(rows), tile.points)
        carry(tile, direction)
        scatter(tile.points, count, rows, start)
        for lane in range(LANES):
            if lane < count:
                log_dets[start + lane] = tile.log_dets[lane]
