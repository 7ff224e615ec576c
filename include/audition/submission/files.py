"""Files and folders that a person named."""

import os
from pathlib import Path

from audition.errors import Rejected


def resolve_source(typed: str, base: Path = Path()) -> str:
    """A model's folder as an absolute path. A repo id or an s3:// prefix stays as it was typed."""
    # pathlib's own methods raise on an unknown user or an overlong name.
    path = base / os.path.expanduser(typed.strip())  # noqa: PTH111
    is_local = typed.startswith((".", "~")) or os.path.exists(path)  # noqa: PTH110
    return os.path.realpath(path) if is_local else typed


def read_text(path: Path, *, max_bytes: int) -> str:
    """UTF-8 text, with or without a byte-order mark, with any line ends made `\\n`."""
    try:
        if path.stat().st_size > max_bytes:
            raise Rejected(
                f"{path} is larger than the limit of {max_bytes:,} bytes.",
                "Check that it is the right file, or make it smaller.",
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Rejected(f"{path} is not UTF-8 text.", "Save it again as UTF-8.") from None
    except OSError as error:
        raise Rejected(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
