"""int4-gptq. The marked tests need its extra, and `make test-gptq` runs them."""

import sys

import pytest

from audition.errors import Blocked
from audition.quantization.standalone import quantize_to_folder
from audition.submission.profiles import Profile
from tests.support.checkpoints import error, logits, quantized, random_model, save_checkpoint
from tests.support.cli import audition_json


@pytest.mark.gptq
@pytest.mark.parametrize("model_type", ["llama", "gemma3_text", "phi", "phi3", "gpt2"])
def test_calibration_does_less_damage_in_the_same_format(tmp_path, model_type):
    source = save_checkpoint(tmp_path / "model", random_model(model_type))
    rounded = quantize_to_folder(str(source), tmp_path / "int4", Profile.INT4)
    calibrated = quantize_to_folder(str(source), tmp_path / "gptq", Profile.INT4_GPTQ)
    assert calibrated.damage.kl_divergence < rounded.damage.kl_divergence
    assert calibrated.artifact_bytes == rounded.artifact_bytes
    assert len({(tmp_path / name / "config.json").read_text() for name in ("int4", "gptq")}) == 1
    assert error(logits(tmp_path / "gptq"), logits(source)) < 0.45


@pytest.mark.gptq
def test_the_libraries_banners_stay_out_of_the_output(folder, tmp_path):
    result = audition_json("quantize", folder, tmp_path / "gptq", "--profile", "int4-gptq")
    assert result["profile"] == "int4-gptq"


def test_without_the_extra_the_operator_is_told(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gptqmodel", None)
    with pytest.raises(Blocked, match="`gptq` extra"):
        quantized(folder, tmp_path / "gptq", "int4-gptq")
