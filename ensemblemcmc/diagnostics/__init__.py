"""How good a set of draws is, whichever sampler made it.

Positions have shape `(draws, walkers or chains, dim)`. Pass `coupled=True` for the walkers of one
ensemble and `coupled=False` for independent chains.
"""

from ensemblemcmc.diagnostics.autocorrelation import autocorrelation_function, autocorrelation_time
from ensemblemcmc.diagnostics.convergence import Verdict, check_convergence
from ensemblemcmc.diagnostics.distance import jensen_shannon_distance, jensen_shannon_divergence
from ensemblemcmc.diagnostics.estimates import (
    ess_bulk,
    ess_mean,
    ess_tail,
    mcse_mean,
    mcse_quantile,
    mcse_sd,
    rhat,
)
from ensemblemcmc.diagnostics.stuck import StuckWalkers, StuckWalkerWarning, stuck_walkers

__all__ = [
    "StuckWalkerWarning",
    "StuckWalkers",
    "Verdict",
    "autocorrelation_function",
    "autocorrelation_time",
    "check_convergence",
    "ess_bulk",
    "ess_mean",
    "ess_tail",
    "jensen_shannon_distance",
    "jensen_shannon_divergence",
    "mcse_mean",
    "mcse_quantile",
    "mcse_sd",
    "rhat",
    "stuck_walkers",
]
