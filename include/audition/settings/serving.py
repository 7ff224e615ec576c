"""`AUDITION_SERVING_*`: the predictor."""

from typing import Literal

from pydantic import Field

from audition.settings.group import SettingsGroup


class ServingSettings(SettingsGroup):
    host: str = "127.0.0.1"
    """The address that a service listens on. Its backend sets this."""
    port: int = Field(8000, ge=0, le=65535)
    """The port that a service listens on. Its backend sets this."""
    reward_model: str = "Skywork/Skywork-Reward-V2-Qwen3-0.6B"
    """The reward model that `reward_model: default` stands for."""
    engine: Literal["auto", "builtin", "vllm"] = "auto"
    """What samples on Kubernetes. `auto` is `vllm` for a model that needs several GPUs."""
    max_requests: int = Field(256, ge=1)
    """How many requests a service holds at once, running or waiting. One more gets a 429."""
    drain_seconds: int = Field(25, ge=0)
    """How long a service that is told to stop goes on answering the requests that it holds."""
    kernels: bool = True
    """Whether to use the compiled CPU or GPU kernels where the hardware and the model suit them."""
    vllm_port: int = 8001
    """The port of the `vllm` engine, on the loopback address that a pod's containers share."""
    vllm_folder: str = "/models"
    """A volume of both containers, where the predictor puts the artifact for the `vllm` engine."""
