"""The gravitational-wave pipeline: speed, accuracy and calibration. Takes about five minutes.

Run `python examples/benchmarks/gravitational_waves.py`, or name some of:
speed cold calibration sweeps kernels.
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import run_sections, whole_table

from ensemblemcmc import gw
from ensemblemcmc.gw.parameters import NAMES, derived
from ensemblemcmc.gw.sampling.settings import KERNELS

SEEDS = 42, 7, 13
#: Priors of the calibration: a central chirp mass, the largest spin, f_min and the duration.
POPULATIONS = (25.0, 0.9, 10.0, 16.0), (8.0, 0.9, 15.0, 32.0), (1.2, 0.05, 25.0, 128.0)


def command(*arguments, **environment):
    """The seconds and peak megabytes of a whole `ensemblemcmc gw` process, which must succeed."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "ensemblemcmc", "gw", *map(str, arguments), "--no-plot", "--quiet"],
        stdout=subprocess.DEVNULL,
        env=os.environ | environment,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, peak_bytes / 1e6


def dense_lal_seconds():
    """One IMRPhenomD waveform from LALSimulation, on the default problem's 3.75M frequencies."""
    import lal
    import lalsimulation

    problem, times = gw.Problem(), []
    frequencies = lal.CreateREAL8Vector(len(problem.band))
    frequencies.data = np.arange(problem.band.start, problem.band.stop) / problem.segment
    source = 1.4 * lal.MSUN_SI, 1.4 * lal.MSUN_SI, 0.0, 0.0, 200e6 * lal.PC_SI
    for _ in range(3):
        started = time.perf_counter()
        lalsimulation.SimIMRPhenomDFrequencySequence(
            frequencies, 1.3, 10.0, *source, None, lalsimulation.NoNRT_V
        )
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def speed():
    rows = [("Kernel", "Seed", "Whole process", "In dense LAL waveforms", "Peak memory", "ESS")]
    with tempfile.TemporaryDirectory() as outdir:
        for kernel in "ensemble", "hmc":
            command("run", "--kernel", kernel, "--outdir", outdir)  # fills Numba's cache
            for seed in SEEDS:
                unit = dense_lal_seconds()
                seconds, peak = command(
                    "run", "--kernel", kernel, "--seed", seed, "--outdir", outdir
                )
                with np.load(Path(outdir, "samples.npz")) as file:
                    ess = file["ess"].min()
                ratio = f"{seconds / unit:.1f} of {unit:.3f} s"
                rows.append(
                    (kernel, seed, f"{seconds:.2f} s", ratio, f"{peak:.0f} MB", f"{ess:,.0f}")
                )
    whole_table(*rows)


def cold():
    rows = [("Kernel", "From an empty Numba cache", "Peak memory")]
    for kernel in "ensemble", "hmc":
        with tempfile.TemporaryDirectory() as empty:
            seconds, peak = command(
                "run", "--kernel", kernel, "--outdir", empty, NUMBA_CACHE_DIR=empty
            )
        rows.append((kernel, f"{seconds:.0f} s", f"{peak:.0f} MB"))
    whole_table(*rows)


def drawn_problem(index):
    """A source drawn from the prior that it is analysed with, in noise, at an SNR of about 20."""
    centre, spin, f_min, duration = POPULATIONS[index % len(POPULATIONS)]
    lower, upper = (0.9 * centre, 0.2, -spin, -spin), (1.1 * centre, 0.25, spin, spin)
    truth = np.random.default_rng(index).uniform(lower, upper)
    band = {"f_min": f_min, "duration": duration, "sampling_rate": 2048.0}
    # A distance that depended on the truth would tell the likelihood more than the prior knows.
    mass = centre * 2**0.2
    typical = gw.Injection(gw.Problem(mass1=mass, mass2=mass, target_snr=20, **band))
    mass1, mass2, _ = derived(truth)
    return gw.Problem(
        **{"mass1": mass1, "mass2": mass2, "spin1z": truth[2], "spin2z": truth[3]},
        **{"chirp_mass_min": lower[0], "chirp_mass_max": upper[0]},
        **{"spin_min": -spin, "spin_max": spin},
        **band,
        distance=typical.distance,
        noise_seed=index,
    )


def credible_levels(count):
    """The share of draws below the truth, in each parameter and in the log likelihood.

    Also how many of the runs converged.
    """
    levels, converged = [], 0
    for index in range(count):
        problem = drawn_problem(index)
        run = gw.run(problem, gw.Settings(seed=index))
        below = (run.result.samples < problem.truth).mean(axis=0)
        levels.append([*below, (run.result.logdensities < 0).mean()])
        converged += run.converged
    return np.array(levels), converged


def calibration(count=100):
    from scipy import stats

    levels, converged = credible_levels(count)
    rows = [(f"{converged} of {count} runs converged", "KS p-value", "Truths in the central 90%")]
    for name, column in zip((*NAMES, "log likelihood"), levels.T, strict=True):
        p_value, inside = stats.kstest(column, "uniform").pvalue, np.abs(column - 0.5) < 0.45
        rows.append((name, f"{p_value:.2f}", inside.sum()))
    whole_table(*rows)


def sweeps():
    rows = [("Suite", "Passed the gate", "Whole process", "Worst R-hat", "Least ESS", "Most bins")]
    for suite in "mass", "spin":
        with tempfile.TemporaryDirectory() as outdir:
            seconds, _ = command("sweep", "--suite", suite, "--outdir", outdir)
            runs = list(csv.DictReader(Path(outdir, "sweep_summary.csv").read_text().splitlines()))
        passed = sum(run["converged"] == "True" for run in runs)
        rhat, ess, bins = (
            [float(run[name]) for run in runs] for name in ("max_rhat", "min_ess", "bins")
        )
        worst = f"{max(rhat):.4f}", f"{min(ess):,.0f}", f"{max(bins):.0f}"
        rows.append((suite, f"{passed} of {len(runs)}", f"{seconds:.1f} s", *worst))
    whole_table(*rows)


def kernels():
    problems = gw.Suite().problems()
    gw.sweep(problems, KERNELS, indices=[len(problems) - 1])  # compiles or loads every kernel
    runs = gw.sweep(problems, KERNELS)

    def by_kernel(title, cell):
        rows = [(title, *KERNELS)]
        for index, problem in enumerate(problems):
            own = [run for run in runs if run["index"] == index]
            cells = [cell(run) if run["converged"] else "failed" for run in own]
            rows.append((f"{problem.mass1 + problem.mass2:.1f}", *cells))
        whole_table(*rows)

    def agreement(run):
        ratio = "" if run["js"] is None else f" ({run['js'] / run['js_floor']:.1f})"
        return f"{100 * run['eta_edge_share']:.1f}{ratio}"

    by_kernel("Total mass: seconds to the gate", lambda run: f"{run['seconds']:.2f}")
    by_kernel("Total mass: % with eta > 0.249 (JS / floor)", agreement)


if __name__ == "__main__":
    run_sections(speed, cold, calibration, sweeps, kernels)
