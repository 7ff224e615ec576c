import pytest

from audition.checkpoints.sources import Sources
from audition.errors import Rejected
from audition.quantization.plan import plan_quantization
from audition.submission.profiles import Profile
from tests.support.checkpoints import quantized, random_model, save_checkpoint


def plan(folder, profile="auto", device="cpu", memory_bytes=2**40):
    checkpoint = Sources().inspect(str(folder))
    return plan_quantization(checkpoint, Profile(profile), device, memory_bytes)


def test_auto_takes_the_gentlest_profile_that_fits(folder):
    int8 = plan(folder)
    int4 = plan(folder, memory_bytes=int8.artifact_bytes - 1)
    assert (int8.profile, int4.profile) == ("int8", "int4")
    with pytest.raises(Rejected, match="Use the profile int4"):
        plan(folder, "int8", memory_bytes=int4.artifact_bytes)
    with pytest.raises(Rejected, match="smaller model"):
        plan(folder, memory_bytes=int4.artifact_bytes - 1)


def test_on_a_gpu_auto_takes_fp8_for_a_family_that_cannot_be_rotated(folder, tmp_path):
    gemma = save_checkpoint(tmp_path / "gemma", random_model("gemma2"))
    assert [plan(model, device="cuda").profile for model in (folder, gemma)] == ["int8", "fp8"]


def test_the_key_follows_content_and_profile_only(folder, tmp_path):
    other = save_checkpoint(tmp_path / "other", random_model(seed=1))
    assert plan(folder).artifact_key == plan(folder, "int8", "cuda", 2**30).artifact_key
    assert (
        len({each.artifact_key for each in (plan(folder), plan(folder, "fp8"), plan(other))}) == 3
    )


@pytest.mark.parametrize("profile", ["none", "int8", "fp8", "int4"])
@pytest.mark.parametrize("model_type", ["qwen2", "mixtral", "gpt2"])
def test_the_planned_size_is_the_real_one(tmp_path, model_type, profile):
    source = save_checkpoint(tmp_path / "model", random_model(model_type, tie_word_embeddings=True))
    [shard] = quantized(source, tmp_path / "artifact", profile).glob("*.safetensors")
    data_bytes = shard.stat().st_size - int.from_bytes(shard.read_bytes()[:8], "little")
    assert plan(source, profile).artifact_bytes == pytest.approx(data_bytes, rel=0.01)


@pytest.mark.parametrize(
    ("shape", "profile", "note"),
    [
        ({"model_type": "opt", "ffn_dim": 64}, "none", "OPTForCausalLM is served unquantized"),
        ({"model_type": "gpt2", "scale_attn_weights": False}, "none", "served unquantized"),
        ({"hidden_size": 40, "intermediate_size": 40}, "none", "served unquantized"),
        ({"intermediate_size": 100}, "int4", "model.layers.0.mlp.down_proj.weight"),
    ],
)
def test_what_stays_unquantized_is_said(tmp_path, shape, profile, note):
    planned = plan(save_checkpoint(tmp_path, random_model(**shape)), "int4")
    assert planned.profile == profile
    assert note in planned.notes[0]


def test_gptq_is_refused_for_experts(tmp_path):
    with pytest.raises(Rejected, match="Use the profile int4"):
        plan(save_checkpoint(tmp_path, random_model("mixtral")), "int4-gptq")
