"""The one-call form: warm up, draw, and judge."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.gradient.adaptation.base import Adaptation
from ensemblemcmc.gradient.chains import Chains, Progress
from ensemblemcmc.gradient.checkpoint import Recorder
from ensemblemcmc.gradient.health import looks_mixed
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.nuts import NUTS
from ensemblemcmc.gradient.run import Run
from ensemblemcmc.gradient.transformations.base import Transformation
from ensemblemcmc.gradient.warmup import WarmUp
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import time_limit, warn_of
from ensemblemcmc.rng.keys import Seed

_DEFAULT_KERNEL = NUTS()


def sample(
    logdensity: Any,
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    kernel: Kernel = _DEFAULT_KERNEL,
    gradient: Any = None,
    bounds: Any = None,
    warmup: int = 1000,
    draws: int = 2000,
    rng: Seed = None,
    executor: Executor = SerialExecutor(),
    *,
    names: Iterable[str] | None = None,
    adaptation: Adaptation | None = None,
    transformation: Transformation | None = None,
    thin: int = 1,
    checkpoint: str | os.PathLike[str] | None = None,
    max_time: float | None = None,
    progress: bool = False,
) -> Result:
    """Draw from `logdensity(position, *args)`, with one chain from each row of `initial`.

    A run that meets `max_time`, or Ctrl-C after the warm-up, warns and returns the draws so far.
    Any other exception carries them as its `partial_result`.

    Args:
        gradient: a function of the same arguments. By default it is worked out from `logdensity`.
        bounds: a (lower, upper) pair for each parameter, with None for no limit.
        warmup: steps for each chain that tune the kernel, and are not kept.
        draws: kept for each chain, one every `thin` steps.
        adaptation: how the preconditioner is learned. See `warm_up`.
        transformation: coordinates to start from, such as a Laplace approximation's or a flow's.
        checkpoint: a file that is kept up to date. If it exists, its run is resumed bit for bit,
            whatever `initial` and `rng` are. Only `draws` may differ from its other settings.
        max_time: in seconds, for this call.
    """
    deadline = time.monotonic() + time_limit(max_time)
    draws, thin = whole_number("draws", draws), whole_number("thin", thin, minimum=1)
    chains = Chains(
        logdensity,
        initial,
        args,
        gradient=gradient,
        bounds=bounds,
        names=names,
        transformation=transformation,
        rng=rng,
        executor=executor,
    )
    warming = WarmUp(chains, kernel, warmup, adaptation)
    run = Run(warming, draws, thin)
    recorder = None if checkpoint is None else Recorder(checkpoint, warming, thin)
    with _bar(warming.steps + draws * thin, progress) as show:
        result = run.complete(recorder, deadline, show)
    warn_of(
        result.objections if looks_mixed(result.positions) else result.reasons, "gradient.sample"
    )
    return result


@contextmanager
def _bar(total: int, shown: bool) -> Iterator[Progress | None]:
    if not shown:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="step") as bar:
        yield lambda steps: bar.update(steps - bar.n)
