"""The settings of a run."""

from dataclasses import dataclass, replace
from typing import Self

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.gw.options import option, require_positive

KERNELS = "ensemble", "hmc", "mala", "mmala", "random-walk", "uld"
THIN = 2  # sweeps or flow proposals for each draw
_FEWEST_WALKERS, _MOST_CHAINS = 8, 4096
_MOST_DRAWS = 2**24
_LEAST = {
    "n_chains": 2,
    "seed": 0,
    "warmup_steps": 1,
    "block_draws": 1,
    "n_leapfrog": 1,
    "equilibration_steps": 0,
    "local_steps": 1,
    "flow_steps": THIN,
    "flow_layers": 1,
    "max_production_blocks": 1,
    "max_saved_samples": 1,
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Every kernel but "ensemble" is a local one, whose steps alternate with flow proposals."""

    kernel: str = option("ensemble", "the sampler", str, choices=KERNELS)
    n_chains: int = option(64, "chains or walkers", int)
    seed: int = option(42, "of the sampler", int)
    warmup_steps: int = option(150, "sweeps, or local steps, that are not kept", int)
    block_draws: int = option(400, "draws for each chain between two looks at the gate", int)

    step_size: float | None = option(None, "of a local kernel, in Laplace sigmas (default: tuned)")
    target_acceptance: float | None = option(None, "that tuning aims for (default: the kernel's)")
    n_leapfrog: int = option(8, "steps in a trajectory of hmc", int)
    friction: float = option(1.0, "of uld")
    equilibration_steps: int = option(200, "flow proposals for each chain that train the flow", int)
    local_steps: int = option(12, "between two runs of flow proposals", int)
    flow_steps: int = option(50, "flow proposals in such a run", int)
    flow_layers: int = option(4, "coupling layers of the spline flow", int)

    rhat_target: float = option(1.01, "R-hat must fall below this, and always below 1.01")
    ess_target: float = option(2000.0, "effective samples of each parameter, in bulk and tails")
    max_minutes: float = option(20.0, "time budget, setup included")
    max_production_blocks: int = option(400, "blocks after which the run gives up", int)
    max_saved_samples: int = option(400_000, "rows of samples.npz, which is thinned to fit", int)

    def __post_init__(self) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, not {self.kernel!r}")
        for name, least in _LEAST.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        require_positive(self, "step_size", "friction", "ess_target", "max_minutes")
        finite_number("rhat_target", self.rhat_target, above=1)
        if self.target_acceptance is not None:
            finite_number("target_acceptance", self.target_acceptance, above=0, below=1)
        if self.kernel == "ensemble":
            whole_number("n_chains for the ensemble", self.n_chains, _FEWEST_WALKERS)
        if self.n_chains > _MOST_CHAINS:
            raise ValueError(f"a run has at most {_MOST_CHAINS:,} chains. Lower n_chains")
        for name in "block_draws", "warmup_steps", "local_steps":
            if self.n_chains * getattr(self, name) > _MOST_DRAWS:
                raise ValueError(
                    f"a run holds at most {_MOST_DRAWS:,} draws. Lower n_chains or {name}"
                )

    @property
    def most_blocks(self) -> int:
        return min(self.max_production_blocks, _MOST_DRAWS // (self.n_chains * self.block_draws))

    def without_limits(self) -> Self:
        """With defaults for all that only says when to stop, and so changes no draw."""
        names = "rhat_target", "ess_target", "max_minutes", "max_production_blocks"
        defaults = {name: getattr(Settings, name) for name in (*names, "max_saved_samples")}
        return replace(self, **defaults)
