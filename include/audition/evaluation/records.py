"""The records of a JSON, JSONL or CSV file, each with its place, such as `line 3`."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from audition.errors import Rejected

Record = dict[str, Any]

HEADER_WITHIN_LINES = 20

_JSON_REMEDY = "Write one JSON object on each line, or one array of objects."


@contextmanager
def at(path: Path, place: str) -> Iterator[None]:
    """Say where in a file the problems raised inside are."""
    try:
        yield
    except Rejected as error:
        where = f"{path}, {place}"
        raise Rejected.of(replace(problem, field=where) for problem in error.problems) from None


def filled_lines(text: str) -> Iterator[tuple[str, str]]:
    lines = enumerate(text.split("\n"), 1)
    return ((f"line {number}", line) for number, line in lines if line.strip())


def json_records(text: str, path: Path) -> Iterator[tuple[str, Record]]:
    """An object on each line, or one array of them."""
    if text.lstrip().startswith("["):
        items = enumerate(_json(text, path), 1)
        values = ((f"item {number}", item) for number, item in items)
    else:
        values = ((place, _json(line, path, place)) for place, line in filled_lines(text))
    for place, value in values:
        if not isinstance(value, dict):
            raise Rejected("It is not a JSON object.", _JSON_REMEDY, f"{path}, {place}")
        yield place, value


def _json(text: str, path: Path, place: str | None = None) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False).encode()  # half an emoji is JSON, but not text
    except (ValueError, RecursionError) as error:
        place = place or f"line {getattr(error, 'lineno', 1)}"
        reason = getattr(error, "msg", error)  # without the parser's own line number
        raise Rejected(
            f"It is not valid JSON ({reason}).", _JSON_REMEDY, f"{path}, {place}"
        ) from None
    return value


def table_rows(text: str, path: Path, columns: Sequence[str]) -> Iterator[tuple[str, Record]]:
    """The rows under the first line that names one of `columns`, keyed by lower-case headings."""
    lines = text.split("\n")
    start, separator, headings = find_header(lines, path, columns)
    body = (f"{line}\n" for line in lines[start:])
    rows = csv.reader(body, delimiter=separator, skipinitialspace=len(headings) > 1, strict=True)
    while True:
        place = f"line {start + rows.line_num + 1}"
        with at(path, place):
            if (cells := _next_row(rows, separator, len(headings))) is None:
                return
        if "".join(cells).strip(f"{separator} \t\n"):
            yield place, dict(zip(headings, cells, strict=False))


def find_header(lines: list[str], path: Path, columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, separator and lower-case headings. A title may stand above it."""
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        for separator in ",;\t|":
            headings = [cell.strip().strip('"').lower() for cell in line.split(separator)]
            if set(headings).intersection(columns):
                return number, separator, headings
    raise Rejected(
        f"{path} has no {columns[0]} column.", f"Add a header that names `{columns[0]}`."
    )


def _next_row(rows: Iterator[list[str]], separator: str, width: int) -> list[str] | None:
    remedy = "Put the cell in double quotes, and double any quote inside it."
    try:
        cells = next(rows, None)
    except csv.Error as error:
        raise Rejected(f"It is not valid CSV ({error}).", remedy) from None
    if cells and width == 1:
        return [separator.join(cells)]  # a lone column has no separators, so these are its text
    if cells and "".join(cells[width:]).strip():
        raise Rejected("It has more cells than the header.", remedy)
    return cells
