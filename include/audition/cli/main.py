"""Assembles the commands, and turns errors into messages and exit statuses."""

import sys
from io import TextIOWrapper

import typer

from audition.cli import arena, doctor, evaluate, gateway, quantize, serve, stack, submissions
from audition.cli.output import print_error
from audition.errors import AuditionError, Blocked, Rejected
from audition.threads import share_cores

app = typer.Typer(
    help="Quantize, serve, rate and retire fine-tuned chat models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (stack, doctor, submissions, arena, gateway, quantize, serve, evaluate):
    app.add_typer(commands.app)


def main() -> None:
    share_cores()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # UTF-8 out as in, whatever the locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _run()
    except AuditionError as error:
        print_error(error)
        sys.exit(2 if isinstance(error, Rejected) else 1)


def _run() -> None:
    """Commands import what they need as they start, and a bare install has only part of it."""
    try:
        app()
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", "audition"):
            raise
        raise Blocked(
            f"This command needs {package}, which is not installed.",
            "Run `pip install '.[local]'` in Audition's folder.",
        ) from None
