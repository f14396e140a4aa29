"""The result of any sampler, with its table, plots, export and file."""

from ensemblemcmc.results.result import Result
from ensemblemcmc.results.summary import Summary

__all__ = ["Result", "Summary"]
