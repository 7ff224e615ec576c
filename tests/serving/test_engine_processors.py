"""The kernels as they are compiled for processors that have less than this one."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM

from audition.quantization.standalone import quantize_to_folder
from audition.serving.hardware import cpu_has
from audition.submission.profiles import Profile
from tests.support.predictor_engine import need, save_random_model

SCRIPT = """
import pathlib, sys, torch
folder, feature = pathlib.Path(sys.argv[1]), sys.argv[2]
torch.cpu.get_capabilities = lambda: {"avx2": True, feature: True}
import audition.serving.engine.kernels.__main__
from audition.serving.engine.loading import load_model
model = load_model(folder, "cpu")
assert type(model._model).__name__ == "FusedLlama"
torch.save(model.logits(list(range(3, 73))).clone(), folder / "logits")
"""


@pytest.fixture(scope="module")
def artifact(tmp_path_factory, mistral_like_folder):
    """int8, so that it takes both products: attention's are bfloat16."""
    source, folder = save_random_model(tmp_path_factory.mktemp("a")), tmp_path_factory.mktemp("b")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(mistral_like_folder / name, source)
    quantize_to_folder(str(source), folder / "int8", Profile.INT8, report=False)
    return folder / "int8"


@pytest.mark.parametrize(("processor", "feature"), [("haswell", "avx2"), ("alderlake", "avx_vnni")])
def test_logits_are_those_of_transformers_without_avx512(artifact, processor, feature):
    need("kernels")
    if not cpu_has(feature):
        pytest.skip(f"needs {feature}")
    older = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
    subprocess.run(
        [sys.executable, "-c", SCRIPT, artifact, feature], env=os.environ | older, check=True
    )
    reference = AutoModelForCausalLM.from_pretrained(artifact, dtype=torch.float32)
    theirs = reference(torch.arange(3, 73)[None]).logits[0]
    errors = (torch.load(artifact / "logits") - theirs).norm(dim=-1) / theirs.norm(dim=-1)
    assert errors.max() < 0.12
