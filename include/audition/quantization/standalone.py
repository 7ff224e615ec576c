"""Quantizing into a folder, with no store and no Airflow."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from audition.checkpoints.sources import Sources
from audition.errors import Rejected
from audition.quantization.plan import plan_quantization
from audition.quantization.result import QuantizeResult
from audition.settings import load_settings
from audition.submission.profiles import Profile


def quantize_to_folder(
    source: str,
    destination: Path,
    profile: Profile,
    *,
    revision: str | None = None,
    report: bool = True,
    tell: Callable[[str], None] = lambda note: None,
) -> QuantizeResult:
    """`destination` appears whole or not at all."""
    device, sources = load_settings().device or "cpu", Sources()
    with _staged(destination.resolve()) as folder:
        checkpoint = sources.inspect(source, revision)
        plan = plan_quantization(checkpoint, profile, device, sys.maxsize)
        for note in checkpoint.notes + plan.notes:
            tell(note)
        from audition.quantization.pipeline import build_artifact

        return build_artifact(sources, checkpoint, plan.profile, device, folder, report=report)


@contextmanager
def _staged(destination: Path) -> Iterator[Path]:
    """A folder that becomes `destination` on success. What a killed run left there is cleared."""
    staging = destination.with_name(f".{destination.name}.partial")
    try:
        if destination.exists() and any(destination.iterdir()):
            raise Rejected(f"{destination} is not empty.", "Name a new folder.")
        staging.mkdir(parents=True, exist_ok=True)
        lock = os.open(staging, os.O_RDONLY)
    except OSError as error:
        raise Rejected(
            f"{destination} cannot be written: {error.strerror}.", "Name a new folder."
        ) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise Rejected(f"Another run is writing {destination}.", "Name a new folder.") from None
    try:
        for leftover in staging.iterdir():
            leftover.unlink()
        yield staging
        staging.replace(destination)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        os.close(lock)
