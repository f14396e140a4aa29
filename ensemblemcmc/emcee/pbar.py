"""Progress bars."""

from typing import Any, Self

__all__ = ["get_progress_bar"]


class _NoBar:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, count: int) -> None:
        pass


def get_progress_bar(display: bool | str, total: int | None, **kwargs: Any) -> Any:
    """A tqdm bar made with `kwargs`, or one that shows nothing. A string names a kind of bar."""
    if not display:
        return _NoBar()
    import tqdm

    kind = getattr(tqdm, f"tqdm_{display}") if isinstance(display, str) else tqdm.tqdm
    return kind(**{"total": total} | kwargs)
