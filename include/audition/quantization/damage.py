"""What quantization cost: the artifact in the engine that serves it, against the original."""

from pathlib import Path

import torch
from torch import Tensor

from audition.checkpoints.families import dimensions_of
from audition.errors import Rejected
from audition.quantization.chat_text import chat_tokens
from audition.quantization.converter import Source
from audition.quantization.original import Original
from audition.quantization.result import Damage
from audition.serving.engine.loading import load_model

GPU_SHARE = 0.85


def measure_damage(source: Source, artifact: Path, device: str) -> Damage:
    """The original's weights have come and gone before the artifact's are loaded."""
    original = Original(source, device)
    chats = chat_tokens("report", artifact, dimensions_of(source.config))
    expected = original.logits(chats)
    served = load_model(
        artifact, device if _fits(artifact, device) else "cpu", max(map(len, chats))
    )
    compared = [
        compare(each, served.logits(chat).cpu()) for each, chat in zip(expected, chats, strict=True)
    ]
    divergences, agreements = map(torch.cat, zip(*compared, strict=True))
    if not divergences.isfinite().all():
        is_original = not all(each.isfinite().all() for each in expected)
        raise Rejected(
            f"The {'original' if is_original else 'quantized'} model's logits are NaN.",
            "Check its weights and config.json." if is_original else "Use the profile none.",
        )
    return Damage(
        kl_divergence=divergences.mean().clamp_min(0).item(),
        top1_agreement=agreements.float().mean().item(),
        tokens=len(divergences),
    )


def _fits(artifact: Path, device: str) -> bool:
    """A model that is served over several GPUs is still quantized on one."""
    size = sum(path.stat().st_size for path in artifact.iterdir())
    return device == "cpu" or size < GPU_SHARE * torch.cuda.get_device_properties(0).total_memory


def compare(expected: Tensor, actual: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of logits: KL(expected || actual), and whether they have the same favourite."""
    p, q = expected.float().log_softmax(-1), actual.float().log_softmax(-1)
    return (p.exp() * (p - q)).sum(-1), p.argmax(-1) == q.argmax(-1)
