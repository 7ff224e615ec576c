"""What a service asks of its node, for models of real sizes."""

from audition.backends.capacity import GIB
from audition.backends.memory import service_host_bytes
from audition.checkpoints.checkpoint import Checkpoint, PinnedSource
from audition.serving.config import PredictorConfig
from audition.submission.generation import GenerationParams

ALLOCATABLE_OF_16_GIB = 13 * GIB
INT8_BYTES = 24 * 10**9
REWARD = PinnedSource(location="org/reward", size_bytes=1_200_000_000)


def host_bytes(model_type="mistral", device="cuda", **config):
    """Of Mistral Small's size: 24B parameters, and 131,072 tokens of width 5,120."""
    checkpoint = Checkpoint.model_construct(
        config={"model_type": model_type}, largest_tensor_parameters=131_072 * 5120
    )
    config = PredictorConfig(
        name="model", generation_params=GenerationParams(), device=device, **config
    )
    return service_host_bytes(checkpoint, INT8_BYTES, config)


def test_a_24b_model_and_its_reward_model_fit_a_gpu_node_of_16_gib():
    assert host_bytes() < host_bytes(reward_model=REWARD) < ALLOCATABLE_OF_16_GIB
    assert host_bytes(engine="vllm") < ALLOCATABLE_OF_16_GIB


def test_a_model_that_transformers_loads_needs_room_for_all_of_it():
    assert host_bytes("gemma2") == host_bytes() + INT8_BYTES


def test_vllm_needs_more_for_each_gpu():
    assert host_bytes(engine="vllm", device_count=2) > host_bytes(engine="vllm") + 4 * GIB


def test_on_a_cpu_a_service_takes_its_whole_slots():
    assert host_bytes(device="cpu", memory_bytes=32 * GIB) == 32 * GIB
