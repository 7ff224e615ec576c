"""Everything that can be decided before any weights move."""

from typing import Any, Literal

from pydantic import BaseModel

from audition.backends.capacity import GIB, Capacity
from audition.checkpoints.checkpoint import Checkpoint, PinnedSource
from audition.checkpoints.sources import Sources
from audition.errors import Blocked, Problem, Rejected
from audition.quantization.plan import QuantizationPlan, plan_quantization
from audition.serving.config import PredictorConfig
from audition.serving.preview import preview_prompt
from audition.serving.sizing import serving_bytes
from audition.settings import Settings
from audition.submission.naming import size_label
from audition.submission.spec import Spec

# The share of memory that weights may take. The rest is for keys, values and activations.
WEIGHTS_SHARE = 0.8


class Plan(BaseModel):
    checkpoint: Checkpoint
    quantization: QuantizationPlan
    predictor: PredictorConfig
    sample_prompt: str
    memory_bytes: int
    slots: int

    @property
    def notes(self) -> list[str]:
        return [*self.checkpoint.notes, *self.quantization.notes]

    def report(self) -> dict[str, Any]:
        """What a submitter is shown before submitting."""
        return self.record_fields() | {
            "sample_prompt": self.sample_prompt,
            "memory_bytes": self.memory_bytes,
            "disk_bytes": self.quantization.job_disk_bytes,
        }

    def record_fields(self) -> dict[str, Any]:
        checkpoint, predictor = self.checkpoint, self.predictor
        params = predictor.generation_params
        return {
            "revision": checkpoint.revision,
            "model_architecture": checkpoint.architecture,
            "model_num_parameters": checkpoint.num_parameters,
            "model_size": size_label(checkpoint.num_parameters),
            "profile": self.quantization.profile,
            "engine": predictor.engine,
            "slots": self.slots,
            "reward_model": predictor.reward_model.location if predictor.reward_model else None,
            "best_of": params.best_of,
            "max_input_tokens": params.max_input_tokens,
            "max_output_tokens": params.max_output_tokens,
            "generation_params": params,
            "formatter": predictor.formatter,
            "notes": self.notes,
        }


def make_plan(spec: Spec, settings: Settings, sources: Sources) -> Plan:
    capacity = Capacity.of(settings)
    checkpoint = sources.inspect(spec.model_repo, spec.revision)
    params = spec.generation(checkpoint.context_tokens)
    sample_prompt = preview_prompt(sources.metadata_folder(checkpoint), spec.formatter, params)
    reward = _pin_reward_model(spec, settings, sources)
    reward_bytes = reward.size_bytes if reward else 0
    room = int(capacity.total_bytes * WEIGHTS_SHARE) - reward_bytes
    quantization = plan_quantization(checkpoint, spec.profile, capacity.device, room)
    memory_bytes = serving_bytes(
        checkpoint, quantization.artifact_bytes, params, reward_bytes, capacity.device
    )
    slots = capacity.slots_for(memory_bytes)
    require_room(slots, capacity)
    engine = _choose_engine(settings, capacity, slots)
    predictor = PredictorConfig(
        name="model",
        generation_params=params,
        formatter=spec.formatter,
        reward_model=reward,
        device=capacity.device,
        engine=engine,
        device_count=slots if capacity.device == "cuda" else 1,
        memory_bytes=slots * capacity.slot_bytes,
    )
    return Plan(
        checkpoint=checkpoint,
        quantization=quantization,
        predictor=predictor,
        sample_prompt=sample_prompt,
        memory_bytes=memory_bytes,
        slots=slots,
    )


def require_room(slots: int, capacity: Capacity) -> None:
    if slots > capacity.slots:
        raise Rejected(
            f"The model needs {slots} slots of {capacity.slot_bytes / GIB:g} GiB, and there are "
            f"only {capacity.slots}.",
            "Choose a smaller profile such as int4, or ask the operator to raise AUDITION_SLOTS.",
            "model_repo",
        )


def _choose_engine(
    settings: Settings, capacity: Capacity, slots: int
) -> Literal["builtin", "vllm"]:
    has_vllm = settings.backend == "kubernetes" and settings.serving.engine != "builtin"
    over_several_gpus = capacity.device == "cuda" and slots > 1
    if over_several_gpus and not has_vllm:
        raise Rejected(
            f"The model needs {slots} GPUs, and the built-in engine runs on one.",
            "Choose a smaller profile such as int4, or ask the operator for the vllm engine.",
            "model_repo",
        )
    return (
        "vllm"
        if has_vllm and (over_several_gpus or settings.serving.engine == "vllm")
        else "builtin"
    )


def _pin_reward_model(spec: Spec, settings: Settings, sources: Sources) -> PinnedSource | None:
    if (source := spec.reward_source(settings.serving.reward_model)) is None:
        return None
    is_default = spec.reward_model == "default"
    try:
        return sources.pin_classifier(source)
    except Rejected as error:
        if not is_default:
            raise Rejected.of(
                Problem(problem.cause, problem.remedy, "reward_model") for problem in error.problems
            ) from error
        raise Blocked(
            f"The default reward model cannot be used. {error.problems[0].cause}",
            "Name another in reward_model, or have the operator set AUDITION_SERVING_REWARD_MODEL.",
            "reward_model",
        ) from error
