"""From a sampler's attributes to the objects that run it.

Scripts change those attributes between runs and between steps, and expect the change to count.
Building anew takes milliseconds, so the objects are kept while the attributes are the same.
"""

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemblemcmc.emcee.density import Density, _FunctionWrapper, are_same
from ensemblemcmc.emcee.hooks import is_stock
from ensemblemcmc.emcee.model import Model
from ensemblemcmc.emcee.moves.adapters import Regrouped
from ensemblemcmc.emcee.moves.schedule import engine_mixture
from ensemblemcmc.emcee.state import State
from ensemblemcmc.emcee.steppers import EngineStepper, ProposingStepper, Stepper
from ensemblemcmc.emcee.target import CompiledCalls, Compute, SamplerTarget

if TYPE_CHECKING:
    from ensemblemcmc.emcee.ensemble import EnsembleSampler


class Wiring:
    """The density and the stepper of one sampler. A copy or a pickle starts empty."""

    def __init__(self) -> None:
        self._density: tuple[list[Any], Density] | None = None
        self._stepper: tuple[list[Any], tuple[Any, ...], Stepper] | None = None
        self._watched: list[dict[str, Any]] = []  # the attributes of the compiled moves

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    @property
    def compilation(self) -> str:
        if self._stepper is None:
            return "not compiled: nothing has run"
        return self._stepper[2].target.compilation

    def density(self, sampler: "EnsembleSampler") -> Density:
        function, names = sampler.log_prob_fn, getattr(sampler, "parameter_names", None)
        settings = function, names, sampler.vectorize, sampler.pool, sampler.blobs_dtype
        parts: list[Any] = [*settings, sampler.nan_policy]
        if type(function) is _FunctionWrapper:
            parts += function.f, *function.kwargs
        if self._density is None or not are_same(parts, self._density[0]):
            if sampler.nan_policy not in ("raise", "reject"):
                raise ValueError(f'nan_policy must be "raise" or "reject": {sampler.nan_policy!r}')
            nan_count = sampler._nan_count if sampler.nan_policy == "reject" else None
            self._density = parts, Density(*settings, nan_count)
        return self._density[1]

    def check_hooks(self, sampler: "EnsembleSampler", tune: bool) -> tuple[Any, ...]:
        """All that decides which of the user's methods are called. It holds for one run."""
        names = "propose", "update", "setup", "get_proposal", "tune"
        moves = [is_stock(move, name) for move in sampler._moves for name in names]
        return tune, is_stock(sampler, "compute_log_prob"), *moves

    def stepper(self, sampler: "EnsembleSampler", state: State, hooks: tuple[Any, ...]) -> Stepper:
        density = self.density(sampler)
        kind = hooks, state.coords.dtype, state.coords.shape, state.blobs is None, *sampler._weights
        if self._stepper:
            parts, built_for, stepper = self._stepper
            if kind == built_for and are_same(parts, self._parts(sampler, density)):
                return stepper
        self._stepper = None
        stepper = self._build(sampler, density, state, tune=hooks[0])
        self._stepper = self._parts(sampler, density), kind, stepper
        return stepper

    def _parts(self, sampler: "EnsembleSampler", density: Density) -> list[Any]:
        parts = [density, sampler.compile, *sampler._moves]
        for attributes in self._watched:
            parts += attributes.values()
        return parts

    def _build(
        self, sampler: "EnsembleSampler", density: Density, state: State, tune: bool
    ) -> Stepper:
        moves, weights = list(sampler._moves), sampler._weights
        mixture = engine_mixture(moves, weights, state.coords.shape, tune)
        target, place = _target(sampler, density, state), sampler._randomness.place(state.coords)
        self._watched = []
        if mixture is None:
            map_fn = map if sampler.pool is None else sampler.pool.map
            compute = _with_shortcut(sampler, density, CompiledCalls(target, state.coords))
            model = Model(sampler.log_prob_fn, compute, map_fn, None)
            return ProposingStepper(place, target, model, (moves, weights), tune)
        used = [move for move, weight in zip(moves, weights, strict=True) if weight]
        for move, engine_move in zip(used, mixture.moves, strict=True):
            if isinstance(engine_move, Regrouped):
                self._watched.append(vars(move))
        return EngineStepper(state, place, target, mixture)


def _target(sampler: "EnsembleSampler", density: Density, state: State) -> SamplerTarget:
    is_overridden = not is_stock(sampler, "compute_log_prob")
    obstacles = {
        "compute_log_prob is overridden": is_overridden,
        "vectorize=True calls the function as it is": density.vectorize,
        "the pool calls the function as it is": density.pool_map is not None,
        "the function returns blobs": state.blobs is not None,
        "the positions are long doubles": state.coords.dtype != np.float64,
    }
    obstacle = next((text for text, applies in obstacles.items() if applies), "")
    compute = _late_bound(sampler) if is_overridden else density
    return SamplerTarget(density, compute, state.blobs is not None, sampler.compile, obstacle)


def _with_shortcut(sampler: "EnsembleSampler", density: Density, calls: CompiledCalls) -> Compute:
    """`compute_log_prob` for a move, which may change the sampler's function as it goes."""
    owner = weakref.proxy(sampler)

    def compute(coords: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        log_prob = calls(coords) if owner._wiring.density(owner) is density else None
        return owner.compute_log_prob(coords) if log_prob is None else (log_prob, None)

    return compute


def _late_bound(sampler: "EnsembleSampler") -> Compute:
    """The reference is weak, so that a sampler's chain is freed as soon as it is dropped."""
    owner = weakref.proxy(sampler)
    return lambda coords: owner.compute_log_prob(coords)
