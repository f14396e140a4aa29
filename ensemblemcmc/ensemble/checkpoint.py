"""Everything that fixes the rest of a run, apart from its target, moves and executor."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ensemblemcmc.ensemble.update import Transition, Walkers
from ensemblemcmc.ensemble.workspace import Tally, new_tally, new_transition
from ensemblemcmc.rng.keys import Key

if TYPE_CHECKING:
    from ensemblemcmc.storage import RecordFile


class Checkpoint(NamedTuple):
    """Host arrays that no state shares."""

    key: Key
    walkers: Walkers
    walker_ids: np.ndarray
    transition: Transition
    walker_acceptances: np.ndarray
    tally: Tally
    external: Key | None  # the address of the last external step
    is_compiled: bool  # a compiled and a Python density differ by rounding

    @classmethod
    def start(cls, key: Key, walkers: Walkers, walker_ids: np.ndarray, moves: int) -> "Checkpoint":
        transition, acceptances = new_transition(walkers), np.zeros_like(walker_ids)
        return cls(key, walkers, walker_ids, transition, acceptances, new_tally(moves), None, False)

    def to_record(self) -> dict[str, Any]:
        """As mappings of arrays and numbers, which `storage` can keep."""
        return self._asdict() | {
            "key": _key_record(self.key),
            "walkers": self.walkers._asdict(),
            "transition": self.transition._asdict(),
            "tally": self.tally._asdict(),
            "external": self.external and _key_record(self.external),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Checkpoint":
        return cls(
            key=Key.from_record(**record["key"]),
            walkers=Walkers(**record["walkers"]),
            walker_ids=record["walker_ids"],
            transition=Transition(**record["transition"]),
            walker_acceptances=record["walker_acceptances"],
            tally=Tally(**record["tally"]),
            external=record["external"] and Key.from_record(**record["external"]),
            is_compiled=record["is_compiled"],
        )


def state_file(path: str | os.PathLike[str]) -> "RecordFile":
    from ensemblemcmc.storage import RecordFile

    return RecordFile(path, "ensemble state", version=1)


def _key_record(key: Key) -> dict[str, Any]:
    return dict(zip(Key._fields, key.to_record(), strict=True))
