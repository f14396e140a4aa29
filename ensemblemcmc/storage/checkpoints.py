"""The file of a run in progress, saved as often as its cost allows."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ensemblemcmc.storage.records import RecordFile

_LEAST_INTERVAL = 1.0  # seconds
_WORK_FOR_EACH_SAVE = 30  # times as long as the save took


class CheckpointFile:
    """A run is a series of stages. The file holds a record, and the rows of the latest stage."""

    def __init__(self, path: str | os.PathLike[str], kind: str, version: int) -> None:
        self.path, self._records = path, RecordFile(path, kind, version)
        self.claim, self.exists = self._records.file.claim, self._records.file.exists
        self._due = 0.0
        self._held: tuple[int, int] | None = None  # a stage, and how many of its rows are stored

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(
        self,
        record: Mapping[str, Any],
        stage: int | None = None,
        rows_from: Callable[[int], Mapping[str, np.ndarray]] = lambda first: {},
    ) -> None:
        """`rows_from(first)` gives the stage's rows from that one on. Only new ones are written."""
        started = time.monotonic()
        # If this is interrupted, nothing is known of the file, and the next save replaces it.
        held, self._held = self._held, None
        first = held[1] if held and held[0] == stage else 0
        rows = rows_from(first)
        (self._records.append if first else self._records.save)(record, rows)
        self._hold(stage, first, rows)
        now = time.monotonic()
        self._due = now + max(_LEAST_INTERVAL, _WORK_FOR_EACH_SAVE * (now - started))

    def load(
        self, stage_of: Callable[[dict[str, Any]], int | None]
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The record and the rows. `stage_of(record)` is the stage that they were saved in."""
        record, rows = self._records.load_with_rows()
        self._hold(stage_of(record), 0, rows)
        return record, rows

    def _hold(self, stage: int | None, first: int, rows: Mapping[str, np.ndarray]) -> None:
        if stage is not None:
            self._held = stage, first + max(map(len, rows.values()), default=0)
