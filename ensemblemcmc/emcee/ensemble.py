"""The ensemble sampler."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.emcee import old_spellings, start
from ensemblemcmc.emcee.backends import Backend
from ensemblemcmc.emcee.density import _FunctionWrapper, checked
from ensemblemcmc.emcee.hooks import hook, is_stock
from ensemblemcmc.emcee.moves import StretchMove
from ensemblemcmc.emcee.moves.schedule import parse_moves
from ensemblemcmc.emcee.names import as_parameter_names, ndarray_to_list_of_dicts
from ensemblemcmc.emcee.randomness import Randomness
from ensemblemcmc.emcee.run import Plan, Run
from ensemblemcmc.emcee.start import walkers_independent
from ensemblemcmc.emcee.state import State
from ensemblemcmc.emcee.wiring import Wiring
from ensemblemcmc.targets.factory import Compile, check_compile

__all__ = ["EnsembleSampler", "_FunctionWrapper", "ndarray_to_list_of_dicts", "walkers_independent"]


class EnsembleSampler(old_spellings.OldSpellings):
    """`nwalkers` coupled walkers in `ndim` dimensions.

    `log_prob_fn(position, *args, **kwargs)` returns the log probability, optionally followed by
    blobs, which are stored as `blobs_dtype`. With `parameter_names`, a list of names or a dict of
    their indices, a position is a dict. With `vectorize` the function gets many positions and
    returns a result for each; otherwise `pool.map` may share out the calls.

    `moves` is a move, a list of moves, or a list of (move, weight) pairs. A `backend` that holds a
    chain is continued.

    Beyond emcee: `seed`, an integer or a generator, replaces NumPy's global state as the source of
    randomness. `compile` is "auto", True or False. With `nan_policy="reject"`, a NaN from the
    function counts as -inf, and adds to `nan_count`.
    """

    _was_read = False  # once set during a run, each step is stored before the next begins

    def __init__(
        self,
        nwalkers: int,
        ndim: int,
        log_prob_fn: Callable[..., Any],
        pool: Any = None,
        moves: Any = None,
        args: Any = None,
        kwargs: Mapping[str, Any] | None = None,
        backend: Any = None,
        vectorize: bool = False,
        blobs_dtype: DTypeLike | None = None,
        parameter_names: Mapping[str, Any] | Sequence[str] | None = None,
        a: float | None = None,
        postargs: Any = None,
        threads: int | None = None,
        live_dangerously: bool | None = None,
        runtime_sortingfn: Any = None,
        *,
        seed: Any = None,
        compile: Compile = "auto",
        nan_policy: Literal["raise", "reject"] = "raise",
    ) -> None:
        self.nwalkers = whole_number("nwalkers", nwalkers, minimum=1)
        self.ndim = whole_number("ndim", ndim, minimum=1)
        if not callable(log_prob_fn):
            raise TypeError(f"log_prob_fn must be a function, not {type(log_prob_fn).__name__}")
        check_compile(compile)
        self.log_prob_fn = _FunctionWrapper(log_prob_fn, postargs if args is None else args, kwargs)
        self.pool, self.vectorize, self.blobs_dtype = pool, vectorize, blobs_dtype
        self.compile, self.nan_policy = compile, nan_policy

        self.params_are_named = parameter_names is not None
        if parameter_names is not None:
            if vectorize:
                raise AssertionError("parameter_names cannot be combined with vectorize=True")
            self.parameter_names = as_parameter_names(parameter_names, self.ndim)

        self._moves, self._weights = parse_moves(StretchMove() if moves is None else moves)
        old_spellings.apply_old_move_arguments(self._moves, a, live_dangerously)
        old_spellings.warn_of_threads(threads)
        old_spellings.warn_of_old_arguments("it does nothing", runtime_sortingfn=runtime_sortingfn)

        self._wiring, self._nan_count = Wiring(), np.zeros(1, np.int64)
        self._wiring.density(self)  # refuses bad settings before the backend is touched
        self._randomness = Randomness(np.random.get_state(legacy=False) if seed is None else seed)  # noqa: NPY002
        self._previous_state: State | None = None
        self._forget_counts()
        self.backend = Backend() if backend is None else backend
        if self.backend.initialized:
            self._continue_backend()
        else:
            self.reset()

    def run_mcmc(self, initial_state: Any, nsteps: int, **kwargs: Any) -> State | None:
        """Run `nsteps` steps, with the options of `sample`, and return the last state.

        An `initial_state` of None continues from the last finished step.
        """
        if is_stock(self, "sample"):
            return self._new_run(initial_state, iterations=nsteps, **kwargs).to_the_end()
        state = None
        initial_state = self._resumed() if initial_state is None else initial_state
        for state in self.sample(initial_state, iterations=nsteps, **kwargs):
            if isinstance(state, State):
                self._previous_state = state
        return state

    @hook
    def sample(
        self,
        initial_state: Any,
        log_prob0: Any = None,
        rstate0: Any = None,
        blobs0: Any = None,
        iterations: int | None = 1,
        tune: bool = False,
        skip_initial_state_check: bool = False,
        thin_by: int = 1,
        thin: int | None = None,
        store: bool = True,
        progress: bool | str = False,
        progress_kwargs: dict[str, Any] | None = None,
        *,
        max_time: float | None = None,
    ) -> Iterator[State]:
        """Yield a new state after each of `iterations` steps; for ever if None, without `store`.

        `initial_state` is a `State`, positions of shape (nwalkers, ndim), or None to continue.
        A step is `thin_by` proposals for each walker. With `tune`, the moves may adapt. `progress`
        shows a tqdm bar, made with `progress_kwargs`. The run ends early, at a whole step, once
        `max_time` seconds have passed. Edits to the latest state carry into the next step.
        """
        arguments: list[Any] = [log_prob0, rstate0, blobs0, iterations, tune]
        arguments += skip_initial_state_check, thin_by, thin, store, progress, progress_kwargs
        arguments.append(max_time)
        yield from self._new_run(initial_state, *arguments).each_step()

    @hook
    def compute_log_prob(self, coords: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """The log probability of each position in `coords`, and their blobs or None."""
        positions = np.asarray(coords)
        if not np.isfinite(positions).all():
            raise ValueError("At least one parameter value was infinite or NaN")
        density = self._wiring.density(self)
        density.refresh()
        dtype = np.result_type(positions.dtype, np.float64)
        log_prob, blobs = density(positions.astype(dtype))
        return checked(log_prob, positions).astype(dtype), blobs

    def reset(self) -> None:
        """Discard the stored chain. The walkers and the generator stay where they are."""
        self.backend.reset(self.nwalkers, self.ndim)
        self._forget_counts()

    @property
    def iteration(self) -> int:
        """The number of stored steps."""
        self._was_read = True
        return self.backend.iteration

    @property
    def acceptance_fraction(self) -> np.ndarray:
        """For each walker, over the stored chain. If there is none, over the unstored steps."""
        if (steps := self.iteration) or not self._unstored[-1]:
            return self.backend.accepted / float(steps)
        return self._unstored[:-1] / self._unstored[-1]

    @property
    def nan_count(self) -> int:
        """How many NaNs `nan_policy="reject"` has turned into -inf."""
        return int(self._nan_count[0])

    @property
    def compilation(self) -> str:
        """One line that says whether the last run was compiled and, if not, why."""
        return self._wiring.compilation

    @property
    def random_state(self) -> Any:
        """The generator's state, as from `RandomState.get_state()`. Assign that, or any seed."""
        return self._randomness.state

    @random_state.setter
    def random_state(self, state: Any) -> None:
        self._randomness.state = state

    @property
    def _random(self) -> np.random.RandomState:
        """Private in emcee too, but scripts seed it and replace it."""
        return self._randomness.twister

    @_random.setter
    def _random(self, generator: np.random.RandomState) -> None:
        self._randomness.twister = generator

    def get_chain(self, **kwargs: Any) -> np.ndarray:
        """Positions, of shape (steps, nwalkers, ndim). Takes `flat`, `thin` and `discard`."""
        return self.get_value("chain", **kwargs)

    def get_log_prob(self, **kwargs: Any) -> np.ndarray:
        """Log probabilities, of shape (steps, nwalkers). Takes `flat`, `thin` and `discard`."""
        return self.get_value("log_prob", **kwargs)

    def get_blobs(self, **kwargs: Any) -> np.ndarray | None:
        """Blobs, of shape (steps, nwalkers, ...), or None. Takes `flat`, `thin` and `discard`."""
        return self.get_value("blobs", **kwargs)

    def get_value(self, name: str, **kwargs: Any) -> Any:
        """See `Backend.get_value`."""
        self._was_read = True
        return self.backend.get_value(name, **kwargs)

    def get_last_sample(self, **kwargs: Any) -> State:
        """The last stored step."""
        self._was_read = True
        return self.backend.get_last_sample()

    def get_autocorr_time(self, **kwargs: Any) -> np.ndarray:
        """Takes `discard` and `thin`, and the options of `autocorr.integrated_time`."""
        return self.backend.get_autocorr_time(**kwargs)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no pool, and its own generator."""
        own = {"_wiring": Wiring(), "_nan_count": self._nan_count.copy()}
        return vars(self) | own | {"pool": None, "_randomness": Randomness(self.random_state)}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Also takes a checkpoint that the original emcee pickled."""
        vars(self).update(attributes)
        if (generator := vars(self).pop("_random", None)) is not None:
            self._wiring, self._nan_count = Wiring(), np.zeros(1, np.int64)
            self._randomness, self.compile, self.nan_policy = Randomness(generator), "auto", "raise"
            self._forget_counts()

    def _continue_backend(self) -> None:
        if tuple(self.backend.shape) != (self.nwalkers, self.ndim):
            raise ValueError(
                f"the backend holds a chain with (nwalkers, ndim) = {tuple(self.backend.shape)}, "
                f"not {self.nwalkers, self.ndim}. Use that shape, or reset the backend"
            )
        if self.backend.iteration > 0:
            self._previous_state = self.get_last_sample()
        self.random_state = self.backend.random_state

    def _forget_counts(self) -> None:
        self._unstored = np.zeros(self.nwalkers + 1)  # each walker's acceptances, then the sweeps
        self._unreviewed = 0  # stored steps that were not yet searched for stuck walkers

    def _resumed(self) -> State:
        if self._previous_state is None:
            raise ValueError(
                "initial_state=None continues a run, but this sampler and its backend hold no "
                "steps yet. Pass the starting positions"
            )
        last = State(self._previous_state)
        last.random_state = self.random_state
        return last

    def _new_run(
        self,
        initial_state: Any,
        log_prob0: Any = None,
        rstate0: Any = None,
        blobs0: Any = None,
        iterations: int | None = 1,
        tune: bool = False,
        skip_initial_state_check: bool = False,
        thin_by: int = 1,
        thin: int | None = None,
        store: bool = True,
        progress: bool | str = False,
        progress_kwargs: dict[str, Any] | None = None,
        max_time: float | None = None,
    ) -> Run:
        warn = old_spellings.warn_of_old_arguments
        warn("pass a State", log_prob0=log_prob0, rstate0=rstate0, blobs0=blobs0)
        warn("use thin_by", thin=thin)
        if iterations is None and store:
            raise ValueError("a run without end cannot be stored: pass iterations or store=False")
        if max_time is not None and not max_time >= 0:
            raise ValueError(f"max_time is in seconds and must not be negative, got {max_time}")
        steps = None if iterations is None else whole_number("the number of steps", iterations)
        sweeps = whole_number("thin_by", int(thin_by), minimum=1) if thin is None else 1
        every = 1 if thin is None else whole_number("thin", int(thin), minimum=1)
        plan = Plan(
            steps, sweeps, every if store else 0, tune, max_time, progress, progress_kwargs or {}
        )

        state = State(self._resumed() if initial_state is None else initial_state)
        state.coords = start.as_coords(state.coords, (self.nwalkers, self.ndim))
        if not (skip_initial_state_check or self._continues(state)):
            start.require_independent(state.coords)
        state.log_prob = state.log_prob if log_prob0 is None else log_prob0
        state.blobs = state.blobs if blobs0 is None else blobs0
        start.complete(state, self.compute_log_prob)
        self.random_state = state.random_state if rstate0 is None else rstate0
        state.random_state = self.random_state
        return Run(self, state, plan)

    def _continues(self, state: State) -> bool:
        """A posterior may be far thinner than a start is allowed to be."""
        last = self._previous_state
        has_run = last is not None and state.log_prob is not None
        return has_run and np.array_equal(state.coords, State(last).coords)
