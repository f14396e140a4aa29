"""The shape of a flow: which coordinates each coupling reads and changes, and where its parts lie.

A coupling changes some coordinates, each by an optional spline and then a scale and a shift, as a
function of some others. An autoregressive layer is one coupling for each coordinate, given all
those before it, so it costs the same in both directions.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ensemblemcmc.checks import whole_number
from ensemblemcmc.flows.lanes import LANES, padded, zeros

MOST_DIMENSIONS, MOST_LAYERS, MOST_PARAMETERS = 1000, 64, 2**25

# How many coordinates a coupling reads and changes; its first unit, first note and rows of weights.
_COUPLING = np.dtype(
    [(name, np.intp) for name in ("given", "changed", "unit", "note", "start", "stop")]
)
#: Rows that the forward or inverse pass leaves behind for each coordinate that a coupling changes.
NOTES = 5
#: A bias or a weight into a hidden unit; a weight into an output from an input; or from the rest.
INNER, DIRECT, HIDDEN = range(3)


class Plan(NamedTuple):
    """Tables with a row for each coupling, in order from the latent side."""

    couplings: np.ndarray
    coordinates: np.ndarray  # those that it reads, then those that it changes
    edges: np.ndarray  # of its network's layers
    bins: int


@dataclass(frozen=True)
class Architecture:
    """With no `bins` a flow is affine, and with no `layers` it is a Gaussian."""

    dim: int
    layers: int
    hidden: tuple[int, ...]
    bins: int
    autoregressive: bool

    def __post_init__(self) -> None:
        if not np.iterable(self.hidden) or isinstance(self.hidden, str):
            raise TypeError(
                f"hidden must list the layers' widths, as (16, 16), not {self.hidden!r}"
            )
        checked = {
            "dim": whole_number("dim", self.dim, minimum=1),
            "layers": whole_number("layers", self.layers),
            "hidden": tuple(whole_number("a hidden width", n, minimum=1) for n in self.hidden),
            "bins": whole_number("bins", self.bins),
            "autoregressive": bool(self.autoregressive),
        }
        vars(self).update(checked)
        if self.bins == 1:
            raise ValueError("a spline needs at least 2 bins")
        if self.dim > MOST_DIMENSIONS or max(self.layers, len(self.hidden)) > MOST_LAYERS:
            raise ValueError(
                f"a flow has at most {MOST_DIMENSIONS} dimensions and {MOST_LAYERS} layers: {self}"
            )
        if self.size > MOST_PARAMETERS:
            raise ValueError(
                f"this flow would have {self.size:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,}. Use fewer layers, bins or hidden units, and coupling layers "
                "rather than autoregressive ones"
            )

    @cached_property
    def size(self) -> int:
        """The length of the parameter vector, padding included."""
        return sum(_weights(self._edges(*map(len, split))) for split in self._splits())

    @cached_property
    def plan(self) -> Plan:
        splits = list(self._splits())
        couplings = np.zeros(len(splits), _COUPLING)
        coordinates = np.zeros((len(splits), self.dim), np.intp)
        edges = np.zeros((len(splits), len(self.hidden) + 2), np.intp)
        unit = note = start = 0
        for k, (given, changed) in enumerate(splits):
            coordinates[k, : len(given) + len(changed)] = [*given, *changed]
            edges[k] = self._edges(len(given), len(changed))
            stop = start + _weights(edges[k].tolist()) // LANES
            couplings[k] = len(given), len(changed), unit, note, start, stop
            unit, note, start = unit + edges[k, -1], note + NOTES * len(changed), stop
        return Plan(couplings, coordinates, edges, self.bins)

    def roles(self) -> np.ndarray:
        """INNER, DIRECT or HIDDEN for each parameter."""
        roles = np.full(self.size, INNER, np.int8)
        for coupling, edges in zip(self.plan.couplings, self.plan.edges, strict=True):
            stop, sources = coupling["stop"] * LANES, edges[-2]
            last = roles[stop - sources * (edges[-1] - sources) : stop].reshape(-1, sources, LANES)
            last[:, 1 : edges[0]], last[:, edges[0] :] = DIRECT, HIDDEN
        return roles

    def initial_parameters(self, generator: np.random.Generator) -> np.ndarray:
        """Random hidden layers and outputs of zero, which make every coupling the identity."""
        parameters = zeros(self.size)
        for coupling, edges in zip(self.plan.couplings, self.plan.edges, strict=True):
            offset, inputs = coupling["start"] * LANES, 1 + coupling["given"]
            for start, stop in itertools.pairwise(edges[:-1]):
                weights = generator.standard_normal(((stop - start) // LANES, start, LANES))
                weights[:, :inputs] *= np.sqrt(2 / inputs)
                weights[:, inputs : edges[0]] = 0
                weights[:, edges[0] :] /= np.sqrt(max(start - edges[0], 1))
                parameters[offset : offset + weights.size] = weights.flat
                offset += weights.size
        return parameters

    def _splits(self) -> Iterator[tuple[range | list[int], range | list[int]]]:
        """The coordinates that each coupling reads, and those that it changes."""
        everything = range(self.dim)
        for layer in range(self.layers):
            if self.autoregressive or self.dim == 1:
                order = everything[::-1] if layer % 2 else everything
                yield from ((order[:i], order[i : i + 1]) for i in everything)
            else:
                # Any two indices differ in some binary digit, so each gets to read every other.
                digit = layer // 2 % (self.dim - 1).bit_length()
                given = [i for i in everything if (i >> digit) % 2 == layer % 2]
                yield given, [i for i in everything if (i >> digit) % 2 != layer % 2]

    def _edges(self, given: int, changed: int) -> list[int]:
        hidden = [width if given else 0 for width in self.hidden]
        outputs = changed * (3 * self.bins + 1 if self.bins else 2)
        return list(itertools.accumulate(map(padded, [1 + given, *hidden, outputs])))


def _weights(edges: list[int]) -> int:
    return sum(start * (stop - start) for start, stop in itertools.pairwise(edges))
