"""vLLM as the second container of a service: how to start it, and how to hand it the model.

Only the predictor has the store's credentials. It fetches and verifies the artifact, then makes a
link on their shared volume, for which the other container waits.
"""

from pathlib import Path

from audition.serving.config import PredictorConfig
from audition.serving.sizing import REWARD_OVERHEAD
from audition.settings.serving import ServingSettings
from audition.storage.artifacts import fetch_artifact
from audition.storage.store import Store

SERVED_NAME = "model"
MOST_GPU_SHARE = 0.9

_VARIABLES = {
    "VLLM_MAX_STOP_STRINGS": 64,  # its own limit is 4
    "VLLM_NO_USAGE_STATS": 1,
}
_WAIT_THEN_RUN = 'until [ -e "$0/config.json" ]; do sleep 1; done; exec "$@"'


def vllm_command(config: PredictorConfig, settings: ServingSettings) -> list[str]:
    """It holds numbers and the operator's settings, and nothing that was submitted as text."""
    model = str(_link(settings))
    options = {
        "--host": "127.0.0.1",
        "--port": settings.vllm_port,
        "--served-model-name": SERVED_NAME,
        "--tensor-parallel-size": config.device_count,
        "--gpu-memory-utilization": gpu_share(config),
        "--max-model-len": context_tokens(config),
        "--generation-config": "vllm",  # or else the repo's own sampling defaults would apply
        "--shutdown-timeout": settings.drain_seconds,  # or else SIGTERM would abort its requests
    }
    flags = [str(part) for option in options.items() for part in option]
    # The candidates of a request share its prefill through the prefix cache.
    serve = ["vllm", "serve", model, *flags, "--enable-prefix-caching"]
    environment = ["env", *(f"{name}={value}" for name, value in _VARIABLES.items())]
    return ["sh", "-c", _WAIT_THEN_RUN, model, *environment, *serve]


def gpu_share(config: PredictorConfig) -> float:
    """vLLM takes the same share of every GPU, so all leave what the reward model needs of one."""
    if not (config.reward_model and config.memory_bytes):
        return MOST_GPU_SHARE
    gpu_bytes = config.memory_bytes / config.device_count
    return round(MOST_GPU_SHARE - REWARD_OVERHEAD * config.reward_model.size_bytes / gpu_bytes, 3)


def context_tokens(config: PredictorConfig) -> int:
    return config.generation_params.max_input_tokens + config.generation_params.max_output_tokens


def share_artifact(store: Store, prefix: str, settings: ServingSettings) -> Path:
    link = _link(settings)
    download = link.with_name("download")
    if not link.exists():  # it does if only this container has restarted
        download.mkdir(exist_ok=True)
        link.symlink_to(fetch_artifact(store, prefix, download))
    return link


def _link(settings: ServingSettings) -> Path:
    return Path(settings.vllm_folder) / "model"
