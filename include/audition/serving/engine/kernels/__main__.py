"""`python -m audition.serving.engine.kernels` compiles ahead of time, if they can run here."""

import fcntl
from importlib import import_module

from audition.serving.engine.kernels.compiling import cache_folder, can_run, done_marker

if can_run():
    marker = done_marker()
    cache_folder().mkdir(parents=True, exist_ok=True)
    with marker.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several services may start at once
        if not marker.exists():
            import_module(f"{__package__}.forward")
            marker.touch()
    print(f"The CPU kernels are compiled, in {marker.parent}.")
else:
    print("The CPU kernels need Linux, numba and AVX2. Plain torch will serve instead.")
