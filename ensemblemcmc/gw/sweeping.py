"""Run several kernels on each injection of a suite, and tabulate them."""

import csv
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.gw.comparison import compare
from ensemblemcmc.gw.errors import UnresolvedError
from ensemblemcmc.gw.outputs import Run, replacing, save_corner
from ensemblemcmc.gw.pipeline import require_runnable, run
from ensemblemcmc.gw.problem import Problem
from ensemblemcmc.gw.sampling.clock import Clock
from ensemblemcmc.gw.sampling.settings import Settings
from ensemblemcmc.gw.setup import Binning, prepare

SUMMARY_FILE = "sweep_summary.csv"
COLUMNS = (
    *("injection", "kernel", "index", "mass1", "mass2", "spin1z", "spin2z", "converged"),
    *("snr", "distance", "duration", "bins", "setup_seconds", "seconds", "evaluations", "blocks"),
    *("max_rhat", "min_ess", "local_acceptance", "global_acceptance", "step_size"),
    *("eta_edge_share", "js", "js_floor", "median_shift", "reasons"),
)
_ETA_EDGE = 0.249

Row = dict[str, Any]


def sweep(
    problems: Sequence[Problem],
    kernels: Iterable[str] | None = None,
    settings: Settings | None = None,
    *,
    indices: Iterable[int] | None = None,
    binning: Binning | None = None,
    setup_cache: str | os.PathLike[str] | None = None,
    executor: Executor = SerialExecutor(),
    outdir: str | os.PathLike[str] | None = None,
    plot: bool = True,
    progress: bool = False,
) -> list[Row]:
    """A row of `COLUMNS` for each problem and kernel. A problem's kernels share one setup.

    A run's seed is that of `settings` plus the problem's index, so `indices` picks out some runs
    without changing them. "js" and "median_shift" are the worst against the first kernel.
    `outdir` gets sweep_summary.csv, each run's files, and each problem's overlaid corner plots.
    """
    settings = settings or Settings()
    names = [kernels] if isinstance(kernels, str) else kernels or [settings.kernel]
    variants = [replace(settings, kernel=kernel) for kernel in dict.fromkeys(names)]
    for variant in variants:
        require_runnable(variant, executor)
    summary = None if outdir is None else _Summary(Path(outdir))
    rows = []
    for index in chosen(indices, len(problems)):
        problem, clock = problems[index], Clock(settings.max_minutes, progress=False)
        runs: dict[str, Run] = {}
        label = f"{index:02d}_{problem.mass1 + problem.mass2:.1f}Msun"
        directory = None if outdir is None else Path(outdir, label)
        common = {"injection": label, "index": index, **vars(problem)}
        try:
            setup = prepare(problem, binning, setup_cache, pause=clock.enforce_in_setup)
        except UnresolvedError as error:  # one hard injection should not cost the others
            setup, common = None, common | {"converged": False, "reasons": str(error)}
        common["setup_seconds"] = clock.elapsed
        for variant in variants:
            row = common | {"kernel": variant.kernel}
            if setup:
                seeded = replace(variant, seed=variant.seed + index)
                place = directory and directory / variant.kernel
                finished = run(setup, seeded, executor=executor, outdir=place, plot=False)
                if finished.was_interrupted:
                    raise KeyboardInterrupt
                if finished.result.metadata["blocks"]:
                    runs[variant.kernel] = finished
                row |= _measure(finished, runs.get(variants[0].kernel))
            rows.append({column: row.get(column) for column in COLUMNS})
            if summary:
                summary.add(rows[-1])
            if progress:
                print(_line(rows[-1]), file=sys.stderr, flush=True)
        if directory and plot and runs:
            save_corner(directory / "corner.png", runs)
    return rows


def chosen(indices: Iterable[int] | None, count: int) -> list[int]:
    picked = list(range(count) if indices is None else dict.fromkeys(indices))
    if not picked or not all(index in range(count) for index in picked):
        raise ValueError(f"choose injections by indices from 0 to {count - 1}, not {picked}")
    return picked


def _measure(finished: Run, reference: Run | None) -> Row:
    row = finished.report()
    row |= {"seconds": finished.seconds["total"], "reasons": " ".join(row["reasons"])}
    if row["blocks"]:
        row["eta_edge_share"] = float(np.mean(finished.result["eta"] > _ETA_EDGE))
    if reference and reference is not finished and reference.converged and finished.converged:
        found = compare(reference, finished)
        worst, shift = found.js.argmax(), float(np.abs(found.shift).max())
        row |= {"js": float(found.js[worst]), "js_floor": float(found.js_floor[worst])}
        row["median_shift"] = shift
    return row


def _line(row: Row) -> str:
    start = f"{row['injection']:14} {row['kernel']:12}"
    if not row["converged"]:
        return f"{start} NOT CONVERGED: {row['reasons']}"
    return (
        f"{start} {row['seconds']:6.2f} s, R-hat {row['max_rhat']:.4f}, ESS {row['min_ess']:,.0f}"
    )


class _Summary:
    """A row for each run in the directory, those of earlier sweeps included."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / SUMMARY_FILE
        self._rows: dict[tuple[str, str], Mapping[str, Any]] = {}
        if self._path.exists():
            with self._path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
                reader = csv.DictReader(file)
                if tuple(reader.fieldnames or ()) != COLUMNS:
                    raise ValueError(f"{self._path} has other columns. Move it, or change outdir")
                self._rows = {(row["injection"], row["kernel"]): row for row in reader}

    def add(self, row: Row) -> None:
        self._rows[row["injection"], row["kernel"]] = row
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(self._path) as partial,
            partial.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(self._rows.values())
