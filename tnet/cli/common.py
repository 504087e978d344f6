"""Parsing a command line, and ending a mistake in one message."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tnet.backends.arguments import PRECISIONS
from tnet.base.exit_message import exit_message
from tnet.base.version import VERSION


def new_parser(
    name: str, description: str | None, example: str, precision: str | None = None
) -> argparse.ArgumentParser:
    """Make a command's parser. One that computes names its default `precision`."""
    # Abbreviations would break as soon as a later flag shared their letters.
    parser = argparse.ArgumentParser(
        name, description=description, epilog=f"example: {example}", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"tnet {VERSION}")
    if precision:
        parser.add_argument(
            "--device", default="auto", type=str.lower, help="auto (the default), cpu, cuda or cuda:N"
        )
        parser.add_argument(
            "--precision",
            default=precision,
            type=str.lower,
            choices=PRECISIONS,
            help=f"of the products (default: {precision}); on the CPU, tf32 means fp32",
        )
    return parser


def number(kind: type[int | float], least: float, most: float, complaint: str) -> Callable[[str], float]:
    """Make the type of a flag with a range. A whole number is digits alone."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if least <= (value := kind(text)) <= most and (kind is float or text.isdecimal()):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is no {complaint}")

    return parse


def execute(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, run: Callable[[argparse.Namespace], None]
) -> int:
    """Parse the arguments, run the command, and give its exit status."""
    return run_reporting(parser, argparse.Namespace(), lambda _: run(parser.parse_intermixed_args(argv)))


def run_reporting(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, run: Callable[[argparse.Namespace], None]
) -> int:
    """Run a command, ending a user's mistake in one message and a non-zero status."""
    for name, mode in (("stdin", "r"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8"))  # noqa: SIM115 (it stays open)
    log, handler = logging.getLogger("tnet"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets the same bytes on every system. A terminal keeps its own encoding.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    try:
        run(arguments)
        print(end="", flush=True)  # which allows for a closed standard output
    except BaseException as error:
        if not (ending := exit_message(error)):
            raise
        status, message = ending
        if message:
            log.error("%s: %s", parser.prog, message)
        return status
    finally:
        log.removeHandler(handler)
        try:
            print(end="", flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again on leaving
    return 0


class ExitingAction(argparse.Action):
    """A flag that does a job of its own and exits, as --version does.

    The flag's `const` is the job. The command's required arguments may then be left out.
    """

    def __init__(self, *names: Any, **options: Any) -> None:
        options["default"] = argparse.SUPPRESS
        super().__init__(*names, **options)

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: object, values: object, option_string: object = None
    ) -> None:
        parser.exit(run_reporting(parser, argparse.Namespace(**{self.dest: values}), self.const))
