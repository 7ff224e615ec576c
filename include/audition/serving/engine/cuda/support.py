"""Where the kernels can run. This module imports no Triton."""

from importlib.util import find_spec

import torch

from audition.checkpoints.compressed import Scheme
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Weights
from audition.toolchain import can_compile

HEAD_DIMS = (32, 64, 128)
GROUP_SIZES = (32, 64, 128)
AMPERE, ADA = (8, 0), (8, 9)


def triton_can_run(shape: Shape, weights: Weights) -> bool:
    capability = torch.cuda.get_device_capability()
    schemes = {None, Scheme("int8"), *(Scheme("int4", size) for size in GROUP_SIZES)}
    return (
        find_spec("triton") is not None
        and can_compile()
        and capability >= AMPERE
        and weights.schemes <= schemes | ({Scheme("fp8")} if capability >= ADA else set())
        and weights.cache_dtype == torch.bfloat16
        and shape.head_dim in HEAD_DIMS
        and shape.hidden % 16 == shape.inner % 16 == 0
    )
