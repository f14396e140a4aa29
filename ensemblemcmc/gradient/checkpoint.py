"""The file from which a killed `gradient.sample` resumes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ensemblemcmc.diagnostics.wording import counted
from ensemblemcmc.gradient.drivers.base import Output, Stepping
from ensemblemcmc.gradient.transformations.linear import Diagonal
from ensemblemcmc.gradient.warmup import Stage, WarmUp
from ensemblemcmc.gradient.workspace import LOGDENSITY
from ensemblemcmc.storage.checkpoints import CheckpointFile
from ensemblemcmc.targets.agreement import another_density, require_same_density, same_density
from ensemblemcmc.targets.bounds import limits


class Recorder:
    """Notes the run after each block, so that what it saves is whole whenever the run stops."""

    def __init__(self, path: str | os.PathLike[str], warmup: WarmUp, thin: int) -> None:
        self._file = CheckpointFile(path, "gradient checkpoint", version=1)
        self._chains, self._warmup = warmup.chains, warmup
        self._settings = {
            "bounds": limits(self._chains.bounds).tolist(),
            "warmup": warmup.steps,
            "kernel": _described(warmup.untuned),
            "adaptation": _described(warmup.adaptation),
            "thin": thin,
        }
        self._unsaved: tuple[dict[str, Any], Output] | None = None

    @contextmanager
    def recording(self) -> Iterator[Output | None]:
        """Put the chains and the warm-up where the file has them, and give the rows it holds."""
        with self._file.claim():
            try:
                yield self._load() if self._file.exists() else None
            finally:
                self._save()

    def note(self, rows: Output) -> None:
        record = {
            "settings": self._settings,
            "chains": self._chains.to_record(),
            "stage": self._warmup.stage._asdict(),
        }
        self._unsaved = record, rows
        if self._file.is_due:
            self._save()

    def _save(self) -> None:
        if self._unsaved:
            record, rows = self._unsaved
            self._file.save(record, _window(record), lambda first: rows.part(first)._asdict())
            self._unsaved = None

    def _load(self) -> Output:
        record, rows = self._file.load(_window)
        theirs = record["settings"]
        if (dim := len(theirs["bounds"])) != self._chains.dim:
            raise self._another_run(f"{counted(dim, 'parameter')}, not {self._chains.dim}")
        if differences := [  # all of them, because one setting's default follows from another
            f"{name}={theirs[name]!s:.300}, not {ours!s:.300}"
            for name, ours in self._settings.items()
            if theirs[name] != ours
        ]:
            raise self._another_run("; and ".join(differences))
        stage, done = Stage(**record["stage"]), Output(**rows)
        self._warmup.stage = stage._replace(stepping=stage.stepping and Stepping(*stage.stepping))
        self._chains.restore(record["chains"], self._warmup.kernel)
        if not np.allclose(self._chains.positions, record["chains"]["positions"], atol=0):
            raise self._another_run("another transformation")
        self._require_same_target(done)
        return done

    def _require_same_target(self, done: Output) -> None:
        """By the very route that gave the saved values, since another may round differently."""
        chains, path = self._chains, self._file.path
        driver, latent = chains.driver(self._warmup.kernel), chains.latent
        values = driver.evaluate(chains.layers, latent)[0]
        for now, saved in zip(values, chains.latent_logdensities, strict=True):
            if not same_density(now, saved, latent):
                raise another_density(path, saved, now)
        if self._warmup.is_finished:
            identity = (Diagonal(np.ones(chains.dim)),)
            require_same_density(
                lambda position: driver.evaluate(identity, position[None])[0][0],
                done.vectors.reshape(-1, chains.dim),
                done.reports[..., LOGDENSITY].ravel(),
                path,
                in_tails=True,
            )

    def _another_run(self, difference: str) -> ValueError:
        return ValueError(
            f"{self._file.path} holds a run with {difference}. Pass the same, or give this run "
            "another checkpoint"
        )


def _window(record: dict[str, Any]) -> int:
    return record["stage"]["window"]


def _described(settings: object) -> str:
    """A function among them, such as a metric, is known only by its name."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(settings))
