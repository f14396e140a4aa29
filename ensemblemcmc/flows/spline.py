"""The monotonic rational-quadratic spline, which is the identity beyond +-REACH.

Durkan, Bekasov, Murray and Papamakarios (2019), "Neural spline flows". A spline of n bins is given
by 3 n - 1 positive rows: relative widths, relative heights, and the slopes at the inner knots.
"""

import math
from typing import NamedTuple

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.flows.lanes import Lanes, Rows, clip, spread, where

REACH = 4.0
_LARGEST_OUTPUT = 30.0  # which keeps each row between 1/900 and 900


class Piece(NamedTuple):
    """The bin that holds a point, and the spline there. Lengths are in units of 2 REACH."""

    number: Lanes
    left: Lanes
    width: Lanes
    bottom: Lanes
    height: Lanes
    first_slope: Lanes
    last_slope: Lanes
    width_unit: Lanes  # one over the sum of the relative widths
    height_unit: Lanes
    along: Lanes  # the point's share of the bin's width


@jitable
def make_positive(values: Rows, slopes: Rows, count: int) -> None:
    """Replace a network's outputs r by exp(2 asinh(r / 2)), and note the derivatives."""
    for row in range(count):
        output = clip(values[row], _LARGEST_OUTPUT)
        root = math.sqrt(output * output + 4.0)
        values[row] = 0.25 * (output + root) * (output + root)
        slopes[row] = where(abs(output) < _LARGEST_OUTPUT, 2.0 * values[row] / root, 0.0)


@jitable_outlined
def locate(knots: Rows, bins: int, point: Lanes, inverse: bool) -> Piece:
    """The piece at an input of the spline or, if `inverse`, at an output."""
    widths, heights, slopes = knots, knots + bins, knots + 2 * bins
    all_widths = all_heights = number = left = bottom = spread(0.0)
    for k in range(bins):
        all_widths, all_heights = all_widths + widths[k], all_heights + heights[k]
    place = clip(point, REACH) * (0.5 / REACH) + 0.5
    goal = place * (all_heights if inverse else all_widths)
    width, height, first, last = widths[0], heights[0], spread(1.0), slopes[0]
    for k in range(1, bins):
        right, top = left + width, bottom + height
        later = (top if inverse else right) < goal
        number, first = where(later, k, number), where(later, last, first)
        left, width = where(later, right, left), where(later, widths[k], width)
        bottom, height = where(later, top, bottom), where(later, heights[k], height)
        last = where(later, slopes[k] if k < bins - 1 else spread(1.0), last)
    across, up = 1.0 / all_widths, 1.0 / all_heights
    if inverse:
        rise, mean = (goal - bottom) / height, (height * up) / (width * across)
        lean = first * (1.0 - rise) - last * rise
        root = math.sqrt(lean * lean + 4.0 * mean * mean * rise * (1.0 - rise))
        along = 2.0 * mean * rise / (2.0 * mean * rise + (lean + root))
    else:
        along = (goal - left) / width
    left, width, bottom, height = left * across, width * across, bottom * up, height * up
    return Piece(number, left, width, bottom, height, first, last, across, up, along)


@jitable
def _quadratics(piece: Piece) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The bin's mean slope; the rise as a fraction; and the numerator of the slope."""
    along, rest, mean = piece.along, 1.0 - piece.along, piece.height / piece.width
    first, last = piece.first_slope, piece.last_slope
    numerator = along * (mean * along + first * rest)
    denominator = mean + (first + last - 2.0 * mean) * along * rest
    steepness = last * along * along + rest * (2.0 * mean * along + first * rest)
    return mean, numerator, denominator, steepness


@jitable
def evaluate(piece: Piece, point: Lanes, inverse: bool) -> tuple[Lanes, Lanes, Lanes]:
    """The image of `point`; the spline's slope; and the derivative of its log slope."""
    mean, numerator, denominator, steepness = _quadratics(piece)
    along, first, last = piece.along, piece.first_slope, piece.last_slope
    share, tilt = 1.0 / denominator, 1.0 - 2.0 * along
    if inverse:
        place = piece.left + piece.width * along
    else:
        place = piece.bottom + piece.height * numerator * share
    slope = mean * share * mean * share * steepness
    bend = (last * along + mean * tilt - first * (1.0 - along)) / steepness
    bend = (bend - (first + last - 2.0 * mean) * tilt * share) / (REACH * piece.width)
    inside = abs(point) < REACH
    image = where(inside, (2.0 * place - 1.0) * REACH, point)
    return image, where(inside, slope, 1.0), where(inside, bend, 0.0)


@jitable
def differentiate(
    piece: Piece, bins: int, by_output: Lanes, by_log_slope: Lanes, by_input: Lanes, adjoints: Rows
) -> None:
    """Fill the adjoints of the knots, from those of the output, the log slope and the input."""
    mean, numerator, denominator, steepness = _quadratics(piece)
    along, rest, share = piece.along, 1.0 - piece.along, 1.0 / denominator
    by_bottom, by_left = 2.0 * REACH * by_output, -2.0 * REACH * by_input
    by_numerator = by_bottom * piece.height * share
    by_denominator = -(by_numerator * numerator + 2.0 * by_log_slope) * share
    by_steepness, both = by_log_slope / steepness, along * rest
    by_mean = by_numerator * along * along + by_denominator * (1.0 - 2.0 * both)
    by_mean = (by_mean + 2.0 * (by_steepness * both + by_log_slope / mean)) / piece.width
    by_first = (by_numerator + by_denominator) * both + by_steepness * rest * rest
    by_last = by_denominator * both + by_steepness * along * along
    by_width, by_height = by_left * along - by_mean * mean, by_bottom * numerator * share + by_mean
    by_all_widths = by_left * piece.left + by_width * piece.width
    by_all_heights = by_bottom * piece.bottom + by_height * piece.height
    for k in range(bins):
        before, here = k < piece.number, abs(piece.number - k) < 0.5
        widening = where(before, by_left, where(here, by_width, 0.0))
        raising = where(before, by_bottom, where(here, by_height, 0.0))
        adjoints[k] = (widening - by_all_widths) * piece.width_unit
        adjoints[bins + k] = (raising - by_all_heights) * piece.height_unit
        if k > 0:
            ends_here = abs(piece.number - (k - 1)) < 0.5
            adjoints[2 * bins + k - 1] = where(here, by_first, where(ends_here, by_last, 0.0))
