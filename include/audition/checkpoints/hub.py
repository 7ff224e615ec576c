"""A repo on the Hugging Face Hub, at one commit."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, get_session, hf_hub_download, hf_hub_url
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    disable_progress_bars,
    hf_raise_for_status,
)

from audition.checkpoints.hub_errors import explain
from audition.checkpoints.origin import Origin

TIMEOUT_SECONDS = 10
RELIABLE_LISTING_FILES = 1000
"""The list that comes with a repo's description may be cut short beyond this, or be absent."""


def _without_signatures(record: logging.LogRecord) -> bool:
    record.msg, record.args = re.sub(r"(?<=\S)\?\S+", "", record.getMessage()), None
    return True


# When the library retries a download it logs the address, whose query lets anyone fetch the file.
for _logger in ("huggingface_hub.file_download", "huggingface_hub.utils._http"):
    logging.getLogger(_logger).addFilter(_without_signatures)


class HubOrigin(Origin):
    def __init__(self, repo: str, revision: str | None, token: str | None) -> None:
        self.location, self.revision, self._token = repo, revision, token
        disable_progress_bars()
        api = HfApi(token=token)
        with self._explained():
            info = api.model_info(repo, revision=revision, timeout=TIMEOUT_SECONDS)
            names = {file.rfilename for file in info.siblings or []}
            if not 0 < len(names) < RELIABLE_LISTING_FILES:
                names |= {entry.path for entry in api.list_repo_tree(repo, revision=info.sha)}
        self.revision, self.names = info.sha, names

    def read_start(self, name: str, size: int) -> tuple[bytes, int]:
        url = hf_hub_url(self.location, name, revision=self.revision)
        headers = build_hf_headers(token=self._token)
        headers |= {"Range": f"bytes=0-{size - 1}", "Accept-Encoding": "identity"}
        with (
            self._explained(),
            get_session().stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response,
        ):
            if response.status_code == 416:  # no range fits an empty file
                return b"", 0
            hf_raise_for_status(response)
            whole = response.headers.get("Content-Range") or response.headers["Content-Length"]
            return next(response.iter_bytes(size), b""), int(whole.rpartition("/")[2])

    def fetch(self, name: str) -> Path:
        with self._explained():
            return Path(
                hf_hub_download(self.location, name, revision=self.revision, token=self._token)
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except LocalEntryNotFoundError as error:  # how a download wraps most of the Hub's answers
            raise explain(error.__cause__ or error, self.location, self.revision) from None
        # A RuntimeError is a failed transfer from Xet storage.
        except (
            HFValidationError,
            httpx2.HTTPError,
            OSError,
            RuntimeError,
            JSONDecodeError,
        ) as error:
            raise explain(error, self.location, self.revision) from None
