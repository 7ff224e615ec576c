"""What runs in a GPU pod, against the same on a CPU."""

import pytest
import torch
from transformers import AutoModelForSequenceClassification

from audition.evaluation.judges.judge import Passage
from audition.evaluation.judges.loading import load_judge
from audition.quantization.standalone import quantize_to_folder
from audition.serving.engine.sampling import Sampling, sample
from audition.serving.prompts.conversation import Conversation, Line
from audition.serving.reward import RewardModel
from audition.submission.profiles import Profile
from tests.support.checkpoints import error, logits, random_model, save_checkpoint
from tests.support.judges import save_tiny_classifier, save_tiny_guard
from tests.support.models import save_tiny_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

DEVICES = ("cpu", "cuda")
TEXTS = ["Have a lovely day.", "No.", "The rain kept on all week, so we stayed in and read. " * 5]


@pytest.mark.parametrize("profile", ["int8", "fp8", "int4"])
@pytest.mark.parametrize("model_type", ["llama", "gemma2", "mixtral"])
def test_an_artifact_is_as_good_and_says_so(tmp_path, monkeypatch, model_type, profile):
    source = save_checkpoint(tmp_path / "model", random_model(model_type, head_dim=32))
    errors, divergences = {}, {}
    for device in DEVICES:
        monkeypatch.setenv("AUDITION_DEVICE", device)
        result = quantize_to_folder(str(source), tmp_path / device, Profile(profile))
        errors[device] = error(logits(tmp_path / device), logits(source))
        divergences[device] = result.damage.kl_divergence
    assert errors["cuda"] < 1.5 * errors["cpu"]
    assert divergences["cuda"] < 2 * divergences["cpu"]


def test_the_same_draws_give_the_same_tokens():
    torch.manual_seed(0)
    rows, draws = torch.randn(64, 131072) * 3, torch.rand(64)
    sampling = Sampling(0.8, 40, 0.9, 0.02, presence_penalty=1, frequency_penalty=0.5)
    written = rows.topk(3).indices.tolist()
    cpu, cuda = (sample(rows.to(on), sampling, written, draws.to(on)).tolist() for on in DEVICES)
    assert cuda == cpu


@pytest.mark.parametrize("model_type", ["qwen3", "gemma2"])
def test_a_reward_model_gives_the_same_scores(tmp_path, model_type):
    save_tiny_model(tmp_path, model_type, head_dim=16, initializer_range=0.1, num_labels=1)
    AutoModelForSequenceClassification.from_pretrained(tmp_path).save_pretrained(tmp_path)
    asked = Conversation([Line("user", "How was your week?")])
    cpu, cuda = (RewardModel(tmp_path, device).score(asked, TEXTS) for device in DEVICES)
    assert cuda == pytest.approx(cpu, abs=0.05)


@pytest.mark.parametrize(
    "save", [save_tiny_guard, lambda folder: save_tiny_classifier(folder, ["safe", "unsafe"])]
)
def test_a_judge_gives_the_same_verdicts(tmp_path, save):
    name, passages = str(save(tmp_path)), list(map(Passage, TEXTS))
    cpu, cuda = (list(load_judge(name, device).unsafe(passages)) for device in DEVICES)
    assert cuda == pytest.approx(cpu, abs=0.03)
