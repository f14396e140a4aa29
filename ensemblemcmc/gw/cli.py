"""The `ensemblemcmc gw` commands. Their flags are the fields of the Python API's settings."""

import argparse
import dataclasses
import re
import sys
import warnings
from collections.abc import Container, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from ensemblemcmc import gw
from ensemblemcmc.executors.base import SerialExecutor
from ensemblemcmc.executors.cuda import CUDAExecutor
from ensemblemcmc.executors.threaded import ThreadedExecutor
from ensemblemcmc.gw.comparison import JS_LIMIT
from ensemblemcmc.gw.errors import SlowSetupError
from ensemblemcmc.gw.outputs import describe, save_report
from ensemblemcmc.gw.sampling.settings import KERNELS
from ensemblemcmc.gw.setup import digest
from ensemblemcmc.gw.suites import OWN_FIELDS
from ensemblemcmc.gw.sweeping import SUMMARY_FILE, chosen
from ensemblemcmc.results.stopping import ConvergenceWarning

PASSED, FAILED, REFUSED, INTERRUPTED = 0, 1, 2, 130
_EXECUTORS = {"serial": SerialExecutor, "threads": ThreadedExecutor, "cuda": CUDAExecutor}
_QUICK = {"sampling_rate": 2048.0, "f_min": 25.0, "ess_target": 500.0}
_QUICK_DURATION = 128.0


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="ensemblemcmc gw", description=gw.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command, add_flags in (
        (_run, _run_flags),
        (_sweep, _sweep_flags),
        (_compare, _compare_flags),
    ):
        summary = command.__doc__
        subparser = commands.add_parser(command.__name__[1:], help=summary, description=summary)
        subparser.set_defaults(command=command, prog=subparser.prog)
        add_flags(subparser)
    options = parser.parse_args(_with_negatives_attached(arguments))
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is printed
            return PASSED if options.command(options) else FAILED
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        print(f"{options.prog}: error: {error}", file=sys.stderr)
        return FAILED if isinstance(error, SlowSetupError) else REFUSED
    except KeyboardInterrupt:
        print(f"{options.prog}: interrupted. The same command resumes it.", file=sys.stderr)
        return INTERRUPTED


def _with_negatives_attached(arguments: Sequence[str]) -> list[str]:
    """Given apart, a value such as -5e-2 is a flag to argparse."""
    words: list[str] = []
    for word in arguments:
        if words and re.fullmatch(r"--[^=]+", words[-1]) and re.match(r"-\.?\d", word):
            words[-1] += "=" + word
        else:
            words.append(word)
    return words


def _run(options: argparse.Namespace) -> bool:
    """Sample the posterior of one injection. The exit status is 1 unless it converges."""
    preset = _QUICK | {"duration": _QUICK_DURATION} if options.quick else {}
    values = preset | vars(options)
    problem = gw.Problem(**_given(gw.Problem, values))
    settings, binning = _settings_and_binning(values)
    outdir = options.outdir or _new_name("gw-run", problem, binning, settings.without_limits())
    if options.setup_only:
        started = perf_counter()
        setup = gw.prepare(problem, binning, options.setup_cache)
        print(setup)
        if options.outdir:
            outdir.mkdir(parents=True, exist_ok=True)
            save_report(
                outdir / "setup.json", describe(setup) | {"seconds": perf_counter() - started}
            )
        return True
    if options.reference:
        gw.compare(options.reference, options.reference)  # refuses a bad file before the run
    finished = gw.run(problem, settings, binning=binning, outdir=outdir, **_shared(options))
    if finished.was_interrupted:
        raise KeyboardInterrupt
    print(finished.result.summary() if finished.result.samples.size else finished.result)
    print(f"Wrote {outdir}")
    if options.reference and finished.converged:
        return _print_comparison(options.reference, outdir, JS_LIMIT)
    return finished.converged


def _sweep(options: argparse.Namespace) -> bool:
    """Run kernels over a suite of injections. The exit status is 1 unless all converge."""
    values = (_QUICK if options.quick else {}) | vars(options)
    settings, binning = _settings_and_binning(values)
    suite = gw.Suite(**_given(gw.Suite, values))
    problems = suite.problems(**_given(gw.Problem, values, OWN_FIELDS))
    (first,) = chosen([options.start_index], len(problems))
    indices = [index for index in chosen(options.only_indices, len(problems)) if index >= first]
    if options.dry_run or options.setup_only:
        for index in indices:
            problem = problems[index]
            own = {name: getattr(problem, name) for name in OWN_FIELDS}
            print(index, *(f"{name}={value}" for name, value in own.items() if value is not None))
            if not options.dry_run:
                print(" ", gw.prepare(problem, binning, options.setup_cache))
        return True
    outdir = options.outdir or _new_name("gw-sweep", problems, binning, settings.without_limits())
    kernels = KERNELS if "all" in options.kernels else options.kernels
    rows = gw.sweep(
        problems,
        kernels,
        settings,
        indices=indices,
        binning=binning,
        outdir=outdir,
        **_shared(options),
    )
    passed = sum(row["converged"] for row in rows)
    print(f"{passed} of {len(rows)} runs converged. Wrote {outdir / SUMMARY_FILE}")
    return passed == len(rows)


def _compare(options: argparse.Namespace) -> bool:
    """Compare posteriors with a reference. The exit status is 1 unless all agree."""
    agreements = [
        _print_comparison(options.reference, path, options.threshold) for path in options.others
    ]
    return all(agreements)


def _print_comparison(reference: Path, other: Path, limit: float) -> bool:
    found = gw.compare(reference, other)
    verdict = "Agrees" if found.agrees(limit) else "DIFFERS"
    print(f"{other} against {reference}\n{found}")
    print(f"{verdict}: the worst JS divergence is {found.js.max():.1e}, and the limit {limit:g}.")
    return found.agrees(limit)


def _run_flags(parser: argparse.ArgumentParser) -> None:
    _add_common(parser)
    parser.add_argument("--reference", type=Path, help="a samples.npz that the run must agree with")
    _add_fields(parser, "problem", gw.Problem)
    _add_fields(parser, "binning", gw.Binning)
    _add_fields(parser, "sampling", gw.Settings)


def _sweep_flags(parser: argparse.ArgumentParser) -> None:
    _add_common(parser)
    parser.add_argument(
        "--kernel",
        "--kernels",
        dest="kernels",
        nargs="+",
        choices=(*KERNELS, "all"),
        default=[gw.Settings.kernel],
        help="the others are compared with the first (default: ensemble)",
    )
    parser.add_argument("--only-indices", type=int, nargs="+", help="of the injections to run")
    parser.add_argument("--start-index", type=int, default=0, help="skip the injections before it")
    parser.add_argument("--dry-run", action="store_true", help="only list the injections")
    _add_fields(parser, "suite", gw.Suite)
    _add_fields(parser, "problem", gw.Problem, OWN_FIELDS)
    _add_fields(parser, "binning", gw.Binning)
    _add_fields(parser, "sampling", gw.Settings, ["kernel"])


def _compare_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, help="a samples.npz, or a directory that holds one")
    parser.add_argument("others", type=Path, nargs="+", metavar="other", help="likewise")
    parser.add_argument(
        "--threshold", type=float, default=JS_LIMIT, help="JS limit in bits (default: %(default)s)"
    )


def _add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--outdir", type=Path, help="(default: a name that only this job has)")
    parser.add_argument("--no-plot", action="store_true", help="draw no corner plot")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    parser.add_argument(
        "--executor", choices=_EXECUTORS, default="serial", help="(default: serial)"
    )
    parser.add_argument(
        "--quick", action="store_true", help="from 25 Hz at 2048 Hz, to an ESS of 500"
    )
    parser.add_argument("--setup-only", action="store_true", help="stop before sampling")
    parser.add_argument("--setup-cache", type=Path, help="a directory that keeps setups for reuse")


def _add_fields(
    parser: argparse.ArgumentParser, title: str, kind: Any, omitted: Container[str] = ()
) -> None:
    """A flag that is left out stays out of the options, and so takes the field's own default."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(kind):
        if field.name not in omitted:
            parsing = dict(field.metadata)
            flag = parsing.pop("flag", "--" + field.name.replace("_", "-"))
            if field.default is not None:
                parsing["help"] += f" (default: {field.default})"
            if parsing["type"] is int:
                parsing["type"] = count
            metavar = None if "choices" in parsing else "X"
            group.add_argument(
                flag, dest=field.name, default=argparse.SUPPRESS, metavar=metavar, **parsing
            )


def count(text: str) -> int | float:
    """Lets 4e5 through, for the settings to check."""
    return int(text) if text.isdecimal() else float(text)


def _given(kind: Any, values: dict[str, Any], omitted: Container[str] = ()) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(kind) if field.name not in omitted]
    return {name: values[name] for name in names if name in values}


def _settings_and_binning(values: dict[str, Any]) -> tuple[gw.Settings, gw.Binning]:
    return gw.Settings(**_given(gw.Settings, values)), gw.Binning(**_given(gw.Binning, values))


def _shared(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "setup_cache": options.setup_cache,
        "executor": _EXECUTORS[options.executor](),
        "plot": not options.no_plot,
        "progress": not options.quiet,
    }


def _new_name(prefix: str, *job: Any) -> Path:
    """The same job resumes in it, and no other overwrites it."""
    return Path(f"{prefix}-{digest(*job)[:8]}")
