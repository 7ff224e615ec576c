"""What the service runs on."""

import torch

from audition.errors import Blocked


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise Blocked(
            "The device is cuda, but torch finds no GPU.",
            "Use a CUDA build of torch on a machine with a GPU, or set AUDITION_DEVICE=cpu.",
        )


def device_name(device: str) -> str:
    if device == "cuda":
        # A GPU that Kubernetes gave to vLLM's container cannot be seen from the predictor's.
        return torch.cuda.get_device_name() if torch.cuda.is_available() else "GPU"
    return str(torch.cpu.get_capabilities().get("cpu_name") or "CPU")


def fastest_float(device: str) -> torch.dtype:
    """Never float16, whose range some models' activations overflow."""
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32
    return torch.bfloat16 if cpu_has("avx512_bf16") else torch.float32


def cpu_has(feature: str) -> bool:
    # The second test honours ATEN_CPU_CAPABILITY, by which a newer processor acts as an older one.
    has = torch.cpu.get_capabilities().get(feature, False)
    enough = ("AVX512",) if feature.startswith("avx512") else ("AVX512", "AVX2")
    return bool(has) and torch.backends.cpu.get_cpu_capability() in enough
