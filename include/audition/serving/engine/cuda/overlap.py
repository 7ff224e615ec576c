"""From Hopper on, a kernel may start while the last one finishes (programmatic dependent launch).

Until it has called `wait_for_others`, it must not touch what another kernel writes or reads.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

_PREFETCH = tl.constexpr(
    "{ .reg .pred some; setp.gt.s32 some, $2, 0; "
    "@some cp.async.bulk.prefetch.L2.global [$1], $2; mov.b32 $0, 0; }"
)


@triton.jit
def let_next_start(OVERLAP: tl.constexpr) -> None:
    if OVERLAP:
        gdc_launch_dependents()


@triton.jit
def wait_for_others(OVERLAP: tl.constexpr) -> None:
    if OVERLAP:
        gdc_wait()


@triton.jit
def prefetch(pointers: tl.tensor, sizes: tl.tensor) -> None:
    """Have the GPU's cache fetch so many bytes from each pointer, without waiting for them."""
    tl.inline_asm_elementwise(_PREFETCH, "=r,l,r", [pointers, sizes], tl.int32, False, 1)
