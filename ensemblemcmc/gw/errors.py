"""Errors that a sweep tells apart from bad input."""


class UnresolvedError(ValueError):
    """A valid problem has more structure than the bins or the chart are allowed to resolve."""


class SlowSetupError(UnresolvedError):
    """The time budget ran out before there was a `Setup`, and so there is no `Run` to say so."""
