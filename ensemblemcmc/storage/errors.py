"""What storage raises, beside the system's own errors for a missing file or a full disk."""

from collections.abc import Iterator
from contextlib import contextmanager


class StorageError(OSError):
    """A file cannot be used as asked. Its last commit is intact."""


class FileInUseError(StorageError):
    """Another writer holds the file."""


class FormatError(StorageError):
    """The file is damaged, holds something else, or comes from a newer release."""


class MissingRunError(StorageError):
    """The file has no run of that name."""


class EmptyRunError(StorageError):
    """The run has no rows yet."""


def damaged(path: str, cause: object) -> FormatError:
    return FormatError(
        f"{path} is damaged or is not the expected kind of file: {cause}. "
        "It was left as it is; restore it from a copy or choose another path."
    )


def check_version(path: str, found: int, supported: int) -> None:
    if found > supported:
        raise FormatError(
            f"{path} has format version {found}, but this release reads up to version "
            f"{supported}. Upgrade ensemblemcmc."
        )


@contextmanager
def reporting_damage(path: str, *, only_reads: bool = False) -> Iterator[None]:
    """Turn the assorted errors that HDF5 raises on a broken structure into FormatError.

    In a block that only reads, a bad type or value is the file's fault too, not the caller's.
    """
    content_errors = (TypeError, ValueError) if only_reads else ()
    try:
        yield
    except (OSError, KeyError, RuntimeError, *content_errors) as error:
        if isinstance(error, StorageError) or getattr(error, "errno", None):
            raise
        raise damaged(path, error) from error
