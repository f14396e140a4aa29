"""The `ensemblemcmc` command. Each subcommand adds a parser whose `run` takes the arguments."""

import argparse
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from ensemblemcmc import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="ensemblemcmc", description="Fast ensemble MCMC.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_emcee(commands)
    _add_gw(commands)
    options = parser.parse_args(arguments)
    return options.run(options) or 0


def _add_emcee(commands: argparse._SubParsersAction) -> None:
    summary = "run a Python script, with `import emcee` giving this package's drop-in"
    parser = commands.add_parser(
        "emcee", help=summary, description=summary, usage="%(prog)s SCRIPT [ARGS ...]"
    )
    # As one list, which keeps a `--` after the script for the script.
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT", help="then its own arguments"
    )
    parser.set_defaults(run=lambda options: _run_script(parser, options.command))


def _add_gw(commands: argparse._SubParsersAction) -> None:
    def run(options: argparse.Namespace) -> int:
        from ensemblemcmc.gw import cli

        return cli.main(options.arguments)

    # No flag is read here, --help included, so that other commands need not import `gw`.
    parser = commands.add_parser(
        "gw", help="gravitational-wave parameter estimation", prefix_chars="+", add_help=False
    )
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    parser.set_defaults(run=run)


def _run_script(parser: argparse.ArgumentParser, command: list[str]) -> None:
    if not command:
        parser.error("name the script to run")
    script = Path(command[0])
    if not script.exists():
        parser.error(f"there is no script at {script}")
    from ensemblemcmc import emcee

    # As under `python SCRIPT`, the script's directory takes the place of the launcher's.
    sys.argv = command
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(script.resolve().parent)]
    emcee.install()
    runpy.run_path(str(script.absolute()), run_name="__main__")
