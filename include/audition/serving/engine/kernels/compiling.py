"""Compiling the kernels once a machine, in a process of its own. This module imports no numba."""

import atexit
import hashlib
import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from audition.serving.hardware import cpu_has


def can_run() -> bool:
    return sys.platform == "linux" and cpu_has("avx2") and find_spec("numba") is not None


def cache_folder() -> Path:
    """Named for all that the compiled code depends on."""
    here = Path(__file__).parent
    sources = [path.read_bytes() for path in sorted(here.glob("*.py"))]
    features = torch.cpu.get_capabilities()
    processor = sorted(features.items()), sorted(filter(cpu_has, features))
    changed = (here / "forward.py").stat().st_mtime  # numba would compile again, in the service
    facts = repr((here, sources, changed, processor, version("numba"), sys.version))
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return caches / "audition" / f"kernels-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"


def done_marker() -> Path:
    return cache_folder() / "compiled"


def compile_aside() -> "subprocess.Popen[bytes]":
    """In this process it would hold Python's lock, and so requests. It ends with this one."""
    compiler = subprocess.Popen([sys.executable, "-m", __package__], stdout=subprocess.DEVNULL)
    atexit.register(compiler.terminate)
    return compiler
