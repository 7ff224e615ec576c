"""Which profile a checkpoint gets, and what it will take to make. Imports no torch."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from audition.checkpoints.checkpoint import Checkpoint, digest
from audition.checkpoints.contents import some
from audition.checkpoints.families import family_of
from audition.checkpoints.headers import FLOAT_BYTES
from audition.checkpoints.layout import HEAD, Layout
from audition.errors import Rejected
from audition.quantization.recipe import Recipe
from audition.submission.profiles import Profile

Device = Literal["cpu", "cuda"]

FORMAT_VERSION = 1
"""Raise it when the same source and profile would give other weights."""
RUNTIME_BYTES = {"cpu": 2**30, "cuda": 4 * 2**30}
SHARDS_IN_FLIGHT_BYTES = 2**31
METADATA_BYTES = 2**26


class QuantizationPlan(BaseModel):
    model_config = ConfigDict(frozen=True)

    profile: Profile
    """Never `auto`."""
    artifact_key: str
    artifact_bytes: int
    job_memory_bytes: int
    job_disk_bytes: int
    notes: list[str] = []


def plan_quantization(
    checkpoint: Checkpoint, profile: Profile, device: Device, memory_bytes: int
) -> QuantizationPlan:
    """`memory_bytes` is the most that the weights may take."""
    plans = [_plan(checkpoint, each, device) for each in _candidates(checkpoint, profile, device)]
    for plan in plans:
        if plan.artifact_bytes <= memory_bytes:
            return plan
    smallest = _plan(checkpoint, Profile.INT4, device)
    raise Rejected(
        f"As {plans[-1].profile} the weights take {gibibytes(plans[-1].artifact_bytes)}, "
        f"and the hardware has room for {gibibytes(memory_bytes)}.",
        f"Use the profile int4, which takes {gibibytes(smallest.artifact_bytes)}."
        if smallest.artifact_bytes <= memory_bytes
        else "Submit a smaller model, or ask the operator for more memory.",
    )


def gibibytes(size: int) -> str:
    return f"{size / 2**30:.2f} GiB"


def _candidates(checkpoint: Checkpoint, profile: Profile, device: Device) -> list[Profile]:
    if profile != Profile.AUTO:
        return [profile]
    family = family_of(checkpoint.config)
    # Unrotated activations have outliers, which floats survive and integers do not.
    prefers_floats = device == "cuda" and family and not family.can_rotate
    return [Profile.FP8 if prefers_floats else Profile.INT8, Profile.INT4]


def _plan(checkpoint: Checkpoint, profile: Profile, device: Device) -> QuantizationPlan:
    is_known = family_of(checkpoint.config) is not None
    recipe = Recipe(Layout(checkpoint.config), profile) if is_known else None
    notes = _notes(checkpoint, profile, recipe)
    if recipe and recipe.quantized:
        size = recipe.artifact_bytes
    else:
        profile = Profile.NONE
        size = checkpoint.num_parameters * FLOAT_BYTES[checkpoint.config["dtype"]]
    # The damage report loads the artifact; GPTQ calibrates with the whole model in memory.
    resident = size if device == "cpu" and profile != Profile.NONE else 0
    calibrated = 2 * checkpoint.num_parameters if profile == Profile.INT4_GPTQ else 0
    # Merging an adapter holds up to three float32 copies of a tensor.
    working = 3 * 4 * checkpoint.largest_tensor_parameters + min(size, SHARDS_IN_FLIGHT_BYTES)
    return QuantizationPlan(
        profile=profile,
        artifact_key=digest(checkpoint.content_id, profile, FORMAT_VERSION),
        artifact_bytes=size,
        job_memory_bytes=RUNTIME_BYTES[device] + working + resident + calibrated,
        job_disk_bytes=checkpoint.size_bytes + size + METADATA_BYTES,
        notes=notes,
    )


def _notes(checkpoint: Checkpoint, profile: Profile, recipe: Recipe | None) -> list[str]:
    if profile == Profile.NONE:
        return []
    if not recipe:
        return [f"{checkpoint.architecture} is served unquantized: Audition has no recipe for it."]
    if not recipe.quantized:
        return ["The model is served unquantized: its widths are not multiples of 32."]
    notes = []
    if skipped := recipe.skipped:
        notes.append(f"Left unquantized, their widths not being multiples of 32: {some(skipped)}.")
    if recipe.rotates and recipe.layout.dimensions.tied:
        notes.append(f"Rotation stores {HEAD} apart from the embeddings that it was tied to.")
    if recipe.layout.family.attention == "gpt2":
        notes.append("It is stored as the equal OPT model, whose layers the format can hold.")
    return notes
