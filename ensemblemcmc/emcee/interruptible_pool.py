"""An old name for the standard library's pool."""

from multiprocessing.pool import Pool as InterruptiblePool

__all__ = ["InterruptiblePool"]
