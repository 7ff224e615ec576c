"""Reading a step's tables inside a kernel."""

import triton
import triton.language as tl


@triton.jit
def read_record(table: tl.tensor, index: tl.tensor) -> tuple[tl.tensor, ...]:
    """The four fields of a Row, a QueryTile or a Page."""
    at = table + 4 * index
    return tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3)
