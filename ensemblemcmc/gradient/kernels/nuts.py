"""The No-U-Turn sampler, with multinomial choice along the trajectory."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.dynamics import energy, has_diverged, leapfrog
from ensemblemcmc.gradient.kernels.hmc import try_trajectory
from ensemblemcmc.gradient.vectors import copy, summed
from ensemblemcmc.gradient.workspace import (
    ACCEPTANCE,
    DIVERGING,
    ENERGY,
    TREE_DEPTH,
    UNIFORMS_PER_BLOCK,
    Point,
    Workspace,
    copy_point,
    draw_normals,
    draw_uniforms,
)

_DEEPEST = 30
_EXPLORING_DEPTH = 5
# Three steps of this angle are a little over half an orbit. Longer ones would overshoot it.
_LARGEST_ANGLE = 1.2
# A tree moves by about half its length, and on a normal target lands nearly opposite its start,
# with the squares little changed. This angle renews both a parameter and its square.
_SHORTCUT_ANGLE = 2.0
_SHORTCUT_SHARE = 0.8
_LONGEST_NORMAL_TREE = 2 * math.pi  # longer ones follow directions that shortcuts would crawl along
_LARGEST_LOG_WEIGHT = 600.0  # reached only on the way in from a far start, and short of overflow
_BACK, _FRONT = _ENDS = 0, 1
_GROWN, _TURNED, _DIVERGED = range(3)

_progress = summed(lambda start, end, momentum: (end - start) * momentum)


@dataclass(frozen=True, kw_only=True)
class NUTS(Kernel):
    """Double a trajectory until it turns back on itself, and draw a point from it.

    Hoffman and Gelman (2014), with the multinomial choice of Betancourt (2017) and Stan's extra
    checks across the seam of two subtrees.

    Args:
        max_depth: the most doublings.
        harmonic: kick by tan(e/2) and drift by sin(e), in place of e/2 and e. That follows a
            standard normal exactly, so a whitened target allows longer steps. The draws are exact
            either way. None turns it on once the warm-up has whitened the target.
        shortcuts: the share of harmonic transitions that, in place of a tree, follow a third of an
            orbit and accept or reject its end. None is 0.8 if the warm-up's trees were as short
            as a normal target's, and otherwise 0.
    """

    max_depth: int = 10
    harmonic: bool | None = None
    shortcuts: float | None = None

    statistics = ("energy", "tree_depth")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "max_depth", whole_number("max_depth", self.max_depth, minimum=1))
        if self.max_depth > _DEEPEST:
            raise ValueError(f"max_depth must be at most {_DEEPEST}, got {self.max_depth}")
        if self.harmonic and self.step_size and np.max(self.step_size) > math.pi / 2:
            raise ValueError("a harmonic step size is an angle, and must be at most pi / 2")
        if self.shortcuts is not None:
            finite_number("shortcuts", self.shortcuts, at_least=0, below=1)

    def program(self, work: Workspace) -> tuple[Any, ...]:
        slots, dim = len(_ENDS) + 2 * (self.max_depth + 1), len(work.noise)
        candidate = Point(np.zeros(dim), np.zeros(dim), np.zeros(1))
        positions, momenta = np.zeros((2, slots, dim))
        tree = Tree(positions, momenta, np.zeros((len(_ENDS), dim)), candidate)
        shortcuts = float(self.shortcuts or 0) if self.harmonic else 0.0
        return transition, tree, self.max_depth, bool(self.harmonic), shortcuts

    @property
    def runs_in_lockstep(self) -> bool:
        return False

    @property
    def largest_step_size(self) -> float:
        return _LARGEST_ANGLE if self.harmonic else math.inf

    def for_exploring(self) -> Kernel:
        return replace(self, max_depth=min(self.max_depth, _EXPLORING_DEPTH), harmonic=False)

    def for_tuning(self) -> Kernel:
        return replace(self, shortcuts=0.0)

    def for_drawing(self, lengths: np.ndarray) -> Kernel:
        if self.shortcuts is not None or not self.harmonic or not lengths.size:
            return self
        is_normal = np.mean(lengths**2, axis=0).max() < _LONGEST_NORMAL_TREE**2
        return replace(self, shortcuts=_SHORTCUT_SHARE if is_normal else 0.0)

    def for_whitened(self) -> Kernel:
        is_open = self.harmonic is None and self.step_size is None
        return replace(self, harmonic=True) if is_open else self


class Tree(NamedTuple):
    """The points that later checks need: the trajectory's ends, and then the `_slot`s of leaves."""

    positions: np.ndarray
    momenta: np.ndarray
    end_gradients: np.ndarray
    candidate: Point  # the choice among the leaves of the growing subtree


@jitable
def transition(
    density: int,
    random: int,
    work: Workspace,
    tree: Tree,
    max_depth: int,
    harmonic: bool,
    shortcuts: float,
) -> int:
    draw_normals(random, 0)
    draw_uniforms(random, 0)
    if work.uniforms[0] < shortcuts:
        steps = int(min(np.ceil(_SHORTCUT_ANGLE / work.step_size[0]), (1 << max_depth) - 1))
        angle = min(_SHORTCUT_ANGLE / steps, work.step_size[0])
        try_trajectory(density, work, steps, math.tan(angle / 2), math.sin(angle), work.uniforms[1])
        work.report[TREE_DEPTH] = 0
    else:
        _grow_tree(density, random, work, tree, max_depth, harmonic)
    return 0


@jitable
def _grow_tree(
    density: int, random: int, work: Workspace, tree: Tree, max_depth: int, harmonic: bool
) -> None:
    """The first of the uniforms has been spent."""
    trial, momentum, step = work.trial, work.noise, work.step_size[0]
    kick, drift = (math.tan(step / 2), math.sin(step)) if harmonic else (step / 2, step)
    start = energy(work.current, momentum)
    copy_point(trial, work.current)
    for end in range(len(_ENDS)):
        _keep_end(tree, end, trial, momentum)

    total_weight, total_acceptance, leaves, depth, drawn, status = 1.0, 0.0, 0, 0, 1, _GROWN
    while status == _GROWN and depth < max_depth:
        choice, drawn = _next_uniform(random, work.uniforms, drawn)
        end, sign = (_FRONT, 1.0) if choice < 0.5 else (_BACK, -1.0)
        copy(trial.position, tree.positions[end])
        copy(trial.gradient, tree.end_gradients[end])
        copy(momentum, tree.momenta[end])

        weight, leaf = 0.0, 0
        while status == _GROWN and leaf < 1 << depth:
            leapfrog(density, trial, momentum, sign * kick, sign * drift)
            error = energy(trial, momentum) - start
            leaves += 1
            if has_diverged(error):
                status = _DIVERGED
                break
            leaf_weight = math.exp(-error if -error < _LARGEST_LOG_WEIGHT else _LARGEST_LOG_WEIGHT)
            weight += leaf_weight
            total_acceptance += leaf_weight if leaf_weight < 1 else 1.0
            uniform, drawn = _next_uniform(random, work.uniforms, drawn)
            if uniform * weight < leaf_weight:
                copy_point(tree.candidate, trial)
            status = _add_leaf(tree, depth, leaf, trial.position, momentum, sign)
            leaf += 1

        if status == _GROWN:
            # Favouring the new half moves further. The choice of side left this uniform unused.
            if (2 * choice - (end == _BACK)) * total_weight < weight:
                copy_point(work.current, tree.candidate)
            total_weight += weight
            first, last = _slot(0, depth), _slot(leaf - 1, depth)
            status = _join(tree.positions, tree.momenta, 1 - end, end, first, last, sign)
            _keep_end(tree, end, trial, momentum)
            depth += 1

    work.report[ACCEPTANCE] = total_acceptance / leaves
    work.report[DIVERGING] = status == _DIVERGED
    work.report[ENERGY] = start
    work.report[TREE_DEPTH] = depth


@jitable
def _next_uniform(random: int, uniforms: np.ndarray, drawn: int) -> tuple[float, int]:
    if drawn % UNIFORMS_PER_BLOCK == 0:
        draw_uniforms(random, drawn // UNIFORMS_PER_BLOCK)
    return uniforms[drawn % UNIFORMS_PER_BLOCK], drawn + 1


@jitable
def _keep_end(tree: Tree, end: int, point: Point, momentum: np.ndarray) -> None:
    copy(tree.positions[end], point.position)
    copy(tree.end_gradients[end], point.gradient)
    copy(tree.momenta[end], momentum)


@jitable
def _slot(leaf: int, depth: int) -> int:
    """An even leaf begins subtrees and an odd one ends them, as many as its last bits repeat.

    No other leaf of that kind and count comes before the last check that needs this one.
    """
    odd = leaf & 1
    return len(_ENDS) + odd + 2 * trailing_zeros((leaf + odd) | 1 << depth)


@jitable
def _add_leaf(
    tree: Tree, depth: int, leaf: int, position: np.ndarray, momentum: np.ndarray, sign: float
) -> int:
    """Keep a leaf, and check each subtree that it completes."""
    last, half, status = _slot(leaf, depth), 1, _GROWN
    copy(tree.positions[last], position)
    copy(tree.momenta[last], momentum)
    while status == _GROWN and leaf & half:
        seam = leaf + 1 - half
        first, before, after = _slot(seam - half, depth), _slot(seam - 1, depth), _slot(seam, depth)
        status = _join(tree.positions, tree.momenta, first, before, after, last, sign)
        half *= 2
    return status


@jitable_outlined
def _join(
    positions: np.ndarray,
    momenta: np.ndarray,
    first: int,
    before: int,
    after: int,
    last: int,
    sign: float,
) -> int:
    """Check two neighbouring subtrees for a U-turn: as a whole, and each with the next point."""
    spans = (first, last), (first, after), (before, last)
    for span in range(1 if after == last else len(spans)):
        a, b = spans[span]
        start, end = positions[a], positions[b]
        if sign * _progress(start, end, momenta[a]) < 0:
            return _TURNED
        if sign * _progress(start, end, momenta[b]) < 0:
            return _TURNED
    return _GROWN
