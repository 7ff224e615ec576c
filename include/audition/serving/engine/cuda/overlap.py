"""Programmatic dependent launch: from Hopper on, a kernel starts while the last one finishes."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def take_turn(OVERLAP: tl.constexpr) -> None:
    """Every program must call this before it touches what another kernel reads or writes."""
    if OVERLAP == 1:
        gdc_launch_dependents()
        gdc_wait()
    if OVERLAP == 2:
        gdc_wait()
        gdc_launch_dependents()
    if OVERLAP == 3:
        gdc_wait()
