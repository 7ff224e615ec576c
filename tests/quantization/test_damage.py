"""The damage report, against transformers' own runs of the original and of the artifact."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM

from audition.checkpoints.families import FAMILIES, dimensions_of
from audition.checkpoints.sources import Sources
from audition.checkpoints.weights import open_weights
from audition.errors import Rejected
from audition.quantization.chat_text import chat_tokens
from audition.quantization.damage import measure_damage
from audition.quantization.original import Original
from audition.quantization.standalone import quantize_to_folder
from audition.serving.engine import loading
from audition.submission.profiles import Profile
from tests.support.checkpoints import (
    TOKENS,
    edit_json,
    error,
    logits,
    quantized,
    random_model,
    save_checkpoint,
)
from tests.support.models import CHAT_MODEL


def damage_of(source, destination, profile):
    return quantize_to_folder(str(source), destination, Profile(profile)).damage


@pytest.mark.parametrize("model_type", FAMILIES)
def test_both_sides_of_the_report_agree_with_transformers(tmp_path, model_type):
    source, sources = save_checkpoint(tmp_path / "model", random_model(model_type)), Sources()
    long, short = TOKENS[0].tolist(), TOKENS[1, :9].tolist()
    with open_weights(sources, sources.inspect(str(source))) as weights:
        streamed = torch.cat(Original(weights, "cpu").logits([long, short]))
    assert error(streamed, logits(source).flatten(0, 1)[: len(streamed)]) < 1e-5
    for profile in ("int8", "int4"):
        artifact = quantized(source, tmp_path / profile, profile)
        assert error(loading.load_model(artifact, "cpu").logits(long), logits(artifact)[0]) < 0.06


@torch.no_grad()
def test_the_figures_are_those_that_torch_computes(folder, tmp_path):
    artifact = tmp_path / "artifact"
    damage = damage_of(folder, artifact, "int4")
    size = dimensions_of(json.loads((folder / "config.json").read_text()))
    chats = torch.tensor(chat_tokens("report", folder, size))
    models = [AutoModelForCausalLM.from_pretrained(f, dtype="float32") for f in (folder, artifact)]
    p, q = (torch.distributions.Categorical(logits=model(chats).logits) for model in models)
    assert damage.tokens == chats.numel()
    assert damage.kl_divergence == pytest.approx(
        torch.distributions.kl_divergence(p, q).mean().item(), 0.05
    )
    assert damage.top1_agreement == pytest.approx(
        (p.mode == q.mode).float().mean().item(), abs=0.05
    )
    recorded = json.loads((artifact / "audition-report.json").read_text())
    assert recorded["damage"] == damage.model_dump()


def test_a_model_without_a_chat_template_is_measured_too(folder, tmp_path):
    (folder / "chat_template.jinja").unlink()
    assert 0 < damage_of(folder, tmp_path / "artifact", "int8").kl_divergence < 0.01


def test_a_config_that_transformers_refuses_is_the_submitters_to_mend(folder, tmp_path):
    edit_json(folder / "config.json", hidden_act="swishy")
    with pytest.raises(Rejected, match="swishy"):
        damage_of(folder, tmp_path / "artifact", "int8")


def test_int8_barely_changes_a_real_model_with_kernels_or_without(tmp_path, monkeypatch):
    """The bound is missed without smoothing, and with one scale a token for the MLP's neurons."""
    artifact, sources = tmp_path / "artifact", Sources()
    assert damage_of(CHAT_MODEL, artifact, "int8").kl_divergence < 0.012
    monkeypatch.setattr(loading, "can_run", lambda: False)
    with open_weights(sources, sources.inspect(CHAT_MODEL)) as weights:
        assert measure_damage(weights, artifact, "cpu").kl_divergence < 0.012
