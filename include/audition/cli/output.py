"""How commands print: results on stdout, progress and errors on stderr, users' text as text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from audition.errors import AuditionError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    terminal = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not terminal.is_terminal:
        terminal.width = 200
    return terminal


def plain(value: object) -> str:
    """A value as text that cannot steer the terminal."""
    return "" if value is None else _TERMINAL_CONTROLS.sub("\N{REPLACEMENT CHARACTER}", str(value))


def say(message: object) -> None:
    typer.echo(plain(message))


def note(message: object) -> None:
    typer.echo(plain(message), err=True)


def print_json(value: object) -> None:
    from pydantic_core import to_json

    typer.echo(to_json(value, indent=2, inf_nan_mode="null").decode())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Only a table that needs folding goes through rich, which takes seconds over 5,000 rows."""
    from rich.cells import cell_len, set_cell_size

    terminal, cells = console(), [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) + 2 for column in zip(headings, *cells, strict=True)]
    lines = ["".join(map(set_cell_size, row, widths)).rstrip() for row in [headings, *cells]]
    if sum(widths) > terminal.width or any("\n" in line or "\t" in line for line in lines):
        terminal.print(_folding_table(headings, cells))
    else:
        typer.echo("\n".join([typer.style(lines[0], bold=True), *lines[1:]]))


def _folding_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> "Table":
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table


def print_fields(fields: Mapping[str, object]) -> None:
    """Labelled values, leaving out those that are empty."""
    shown = {label: plain(value) for label, value in fields.items() if value not in (None, "")}
    width = max(map(len, shown), default=0) + 2
    for label, value in shown.items():
        typer.echo(label.ljust(width) + value.replace("\n", "\n" + " " * width))


def print_error(error: AuditionError) -> None:
    for problem in error.problems:
        typer.echo(typer.style("Error: ", fg="red", bold=True) + plain(problem), err=True)
