"""From a location, as a setting or a submission gives it, to its store."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from audition.errors import Rejected
from audition.storage.folder import FolderStore
from audition.storage.store import Store


def open_store(location: str, s3_client: Callable[[], Any] | None = None) -> Store:
    """`s3_client` makes a boto3 client. Without it, boto3 finds its own credentials."""
    if "://" not in location:
        return FolderStore(Path(location).expanduser().absolute())
    if not (parts := re.fullmatch(r"s3://([\w.-]{3,255})(/.*)?", location, re.ASCII)):
        # Not quoted, since someone may have put a key in it.
        raise Rejected("That location names no bucket.", "Write it as s3://bucket/prefix.")
    from audition.storage.s3 import S3Store
    from audition.storage.s3_client import default_client

    return S3Store(s3_client or default_client, parts[1], parts[2] or "")
