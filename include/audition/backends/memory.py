"""How much of its host's own memory a service needs."""

from audition.backends.capacity import GIB
from audition.checkpoints.checkpoint import Checkpoint
from audition.serving.config import PredictorConfig
from audition.serving.engine.family import is_paged
from audition.serving.sizing import REWARD_OVERHEAD

CUDA_PROCESS_BYTES = 4 * GIB
"""torch, CUDA's libraries and the compiler of kernels, in each process that loads them."""


def service_host_bytes(checkpoint: Checkpoint, artifact_bytes: int, config: PredictorConfig) -> int:
    """With vLLM, it is the need of that container alone.

    Weights on their way to a GPU are mapped files, whose pages the kernel takes back at will. Only
    the tensor that is being converted counts, as float32.
    """
    if config.device == "cpu":
        assert config.memory_bytes, "a plan gives it whole slots"
        return config.memory_bytes  # the cache grows into all of them
    process_bytes = CUDA_PROCESS_BYTES + 4 * checkpoint.largest_tensor_parameters
    if config.engine == "vllm":  # a process for each GPU, and the server
        return config.device_count * process_bytes + CUDA_PROCESS_BYTES
    # transformers builds any other architecture whole, before it moves.
    whole_bytes = 0 if is_paged(checkpoint.config) else artifact_bytes
    return process_bytes + whole_bytes + reward_host_bytes(config)


def reward_host_bytes(config: PredictorConfig) -> int:
    return REWARD_OVERHEAD * config.reward_model.size_bytes if config.reward_model else 0
