"""A file of texts for the judge."""

from pathlib import Path

from audition.errors import Rejected
from audition.evaluation.records import Record, at, json_records
from audition.submission.files import read_text

MAX_FILE_BYTES = 256 * 2**20
MAX_TEXT_CHARACTERS = 1_000_000


def read_texts(path: Path) -> list[Record]:
    """The whole file is checked first, so that a bad last line costs no judging."""
    records = []
    for place, record in json_records(read_text(path, max_bytes=MAX_FILE_BYTES), path):
        with at(path, place):
            if not isinstance(record.get("text"), str):
                raise Rejected('It has no "text" string.', 'Write it like {"text": "Hello"}.')
            if len(record["text"]) > MAX_TEXT_CHARACTERS:
                raise Rejected(f"Its text is over {MAX_TEXT_CHARACTERS:,} characters.", "Split it.")
        records.append(record)
    if not records:
        raise Rejected(f"{path} holds no texts.", 'Write one on each line, like {"text": "Hello"}.')
    return records
