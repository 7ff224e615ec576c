"""From Hopper on, a kernel may start while the last one finishes (programmatic dependent launch).

Until it has called `wait_for_others`, it must not touch what another kernel writes or reads.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def let_next_start(OVERLAP: tl.constexpr) -> None:
    if OVERLAP:
        gdc_launch_dependents()


@triton.jit
def wait_for_others(OVERLAP: tl.constexpr) -> None:
    if OVERLAP:
        gdc_wait()
