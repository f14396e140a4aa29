"""A transaction that behaves like the open h5py file in it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any


class OpenFile:
    """Use it in a `with` block, or as the file itself and then `close` it."""

    def __init__(self, transaction: AbstractContextManager[Any]) -> None:
        self._stack = ExitStack()
        self._file = None
        self._file = self._stack.enter_context(transaction)

    def __enter__(self) -> Any:
        return self._file

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def close(self) -> None:
        self._stack.close()

    def __del__(self) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __getitem__(self, name: str) -> Any:
        return self.__enter__()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.__enter__()[name] = value

    def __delitem__(self, name: str) -> None:
        del self.__enter__()[name]

    def __contains__(self, name: str) -> bool:
        return name in self.__enter__()

    def __iter__(self) -> Iterator[str]:
        return iter(self.__enter__())
