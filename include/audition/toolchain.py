"""Whether Triton can build the launchers of its kernels here."""

import os
import shutil
import sysconfig
from pathlib import Path


def can_compile() -> bool:
    """Triton looks for these two, in this way."""
    compiler = os.getenv("CC") or shutil.which("gcc") or shutil.which("clang")
    return bool(compiler) and Path(sysconfig.get_path("include"), "Python.h").exists()
