"""The engine's logits against transformers', through prefill, decoding and batching."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from audition.errors import Rejected
from audition.quantization.standalone import quantize_to_folder
from audition.serving.engine.generic import GenericRunner
from audition.serving.engine.kernels.handover import Handover
from audition.serving.engine.loading import load_model, load_runner, read_config
from audition.serving.engine.paged import PagedRunner
from audition.serving.engine.pages import PagePool
from audition.serving.engine.plain import PlainLlama
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Weights
from audition.submission.profiles import Profile
from tests.support.checkpoints import edit_json, edit_weights
from tests.support.predictor_engine import (
    generation,
    need,
    random_tokens,
    save_random_model,
    trace,
    worst_error,
)

PATHS = ["torch", "kernels", "cuda-torch", "cuda-triton"]
MODELS = {"kernels": "FusedLlama", "cuda-triton": "TritonLlama"}
SCALED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 128}
LLAMA3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
WINDOWED = {"use_sliding_window": True, "sliding_window": 45, "max_window_layers": 1}
FAMILY = {
    "llama": ("llama", {}),
    "llama-tied-biased": (
        "llama",
        {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True},
    ),
    "llama3-rope": ("llama", {"rope_parameters": LLAMA3, "num_key_value_heads": 6}),
    "linear-rope": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}),
    "mistral-window": ("mistral", {"sliding_window": 20, "head_dim": 128}),
    "qwen2-yarn-window": ("qwen2", WINDOWED | {"rope_parameters": SCALED | {"rope_type": "yarn"}}),
    "qwen3": ("qwen3", {"num_key_value_heads": 1}),
}
BF16_ERROR = 0.04


def mixed_requests():
    """Prompts of several steps, of one page and of one token; one repeats another's start."""
    long = random_tokens(300)
    return [
        generation(long, [35, 2, 34]),
        generation(random_tokens(32, seed=1), [3] * 9, seed=1),
        generation([7], [5], seed=2),
        generation(long[:100] + random_tokens(9, seed=3), [4, 1], seed=3),
    ]


def reference(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("llama"))


@pytest.mark.parametrize("name", FAMILY)
def test_float32_logits_are_those_of_transformers(tmp_path, name):
    model_type, overrides = FAMILY[name]
    save_random_model(tmp_path, model_type, torch.float32, **overrides)
    runner = load_runner(tmp_path, "cpu", 2048)
    assert isinstance(runner, PagedRunner)
    assert worst_error(trace(runner, mixed_requests()), reference(tmp_path)) < 1e-4


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", FAMILY)
def test_bfloat16_logits_are_those_of_transformers(tmp_path, name, path):
    options, (model_type, overrides) = need(path), FAMILY[name]
    save_random_model(tmp_path, model_type, **overrides)
    runner = load_runner(tmp_path, cache_tokens=2048, **options)
    assert type(runner._model).__name__ == MODELS.get(path, "PlainLlama")
    assert worst_error(trace(runner, mixed_requests()), reference(tmp_path)) < BF16_ERROR


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("model_type", ["qwen2", "gemma2", "mixtral", "qwen3_moe"])
@pytest.mark.parametrize(("profile", "allowed"), [("int8", 0.12), ("fp8", 0.3), ("int4", 0.05)])
def test_an_artifact_gives_the_logits_that_transformers_gets_from_it(
    tmp_path, mistral_like_folder, model_type, profile, allowed, path
):
    """8-bit profiles round activations too, and two runs do not round alike."""
    if (path in MODELS and model_type != "qwen2") or (path, profile) == ("kernels", "fp8"):
        pytest.skip("the kernels do not take it")
    # Every token goes to both experts, so that rounding cannot change a route.
    mixture = {"num_local_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
    overrides = mixture if model_type in ("mixtral", "qwen3_moe") else {}
    options, source = need(path), save_random_model(tmp_path / "source", model_type, **overrides)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(mistral_like_folder / name, source)
    quantize_to_folder(str(source), tmp_path / "artifact", Profile(profile), report=False)
    runner = load_runner(tmp_path / "artifact", cache_tokens=2048, **options)
    requests = [generation(random_tokens(70), [6, 3])]
    assert worst_error(trace(runner, requests), reference(tmp_path / "artifact")) < allowed


@pytest.mark.parametrize(
    ("model_type", "overrides"),
    [("gpt2", {}), ("gemma2", {"sliding_window": 20}), ("mixtral", {"num_local_experts": 2})],
)
def test_other_architectures_run_through_transformers(tmp_path, model_type, overrides):
    save_random_model(tmp_path, model_type, torch.float32, **overrides)
    runner = load_runner(tmp_path, "cpu", 1100)
    assert isinstance(runner, GenericRunner)
    assert worst_error(trace(runner, mixed_requests()), reference(tmp_path)) < 1e-4


@pytest.mark.parametrize("path", PATHS)
def test_a_request_does_not_depend_on_its_neighbours(llama, path):
    options, together = need(path), mixed_requests()
    crowded = trace(load_runner(llama, cache_tokens=2048, **options), together)
    for one, same in zip(mixed_requests(), together, strict=True):
        alone = trace(load_runner(llama, cache_tokens=2048, **options), [one])
        for (_, index), logits in alone.items():
            assert (logits - crowded[same, index]).norm() < logits.norm() * BF16_ERROR / 2


def test_a_long_request_is_not_batched_with_many_short_ones(tmp_path, monkeypatch):
    sizes = []

    class Watched(PlainLlama):
        def _forward(self, segments):
            sizes.append((len(segments), max(len(each.pages) for each in segments)))
            return super()._forward(segments)

    monkeypatch.setattr("audition.serving.engine.batch.MAX_BATCH_PAGES", 20)
    shape = Shape.of(read_config(save_random_model(tmp_path, dtype=torch.float32)))
    runner = PagedRunner(Watched(shape, Weights(tmp_path, shape), 64), PagePool(64, 64), 256)
    assert worst_error(trace(runner, mixed_requests()), reference(tmp_path)) < 1e-4
    assert max(segments * pages for segments, pages in sizes) <= 20
    assert max(segments for segments, _ in sizes) > 1


def test_the_kernels_take_over_in_the_middle_of_a_reply(llama):
    need("kernels")
    shape = Shape.of(read_config(llama))
    model = Handover(shape, lambda: Weights(llama, shape), 64)
    assert model.compiled.wait(300)
    model.compiled.clear()

    def finish_compiling(step):
        assert isinstance(model.model, PlainLlama) == (step <= 10)
        if step == 10:
            model.compiled.set()

    traced = trace(PagedRunner(model, PagePool(64, 64), 256), mixed_requests(), finish_compiling)
    assert not isinstance(model.model, PlainLlama)
    assert worst_error(traced, reference(llama)) < BF16_ERROR


def test_it_is_right_without_avx512_or_a_compiler():
    chosen = "torch and not cuda and (an_artifact and qwen2 or bfloat16 and qwen3)"
    older = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "AVX2", "PATH": ""}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        chosen,
    ]
    done = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert "4 passed" in done.stdout and done.returncode == 0, done.stdout


@pytest.mark.parametrize("path", ["torch", "kernels"])
def test_whole_texts_are_read_by_the_kernels_once_those_are_compiled(
    llama, path, monkeypatch, tmp_path
):
    if not need(path)["kernels"]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = load_model(llama, "cpu", 50)
    assert (type(model._model).__name__ == "FusedLlama") == (path == "kernels")
    for tokens in (random_tokens(50), random_tokens(35, seed=1)):
        theirs = reference(llama)(torch.tensor([tokens])).logits[0]
        assert (model.logits(tokens) - theirs).norm() < theirs.norm() * BF16_ERROR


@pytest.mark.parametrize("model_type", ["llama", "gemma2"])
@pytest.mark.parametrize("damage", ["missing", "misshapen"])
def test_weights_that_do_not_match_the_config_are_refused_by_name(tmp_path, model_type, damage):
    file = save_random_model(tmp_path, model_type) / "model.safetensors"
    tensors, name = (
        {k: v.clone() for k, v in load_file(file).items()},
        "model.layers.1.mlp.up_proj.weight",
    )
    weight = tensors.pop(name)
    save_file(tensors if damage == "missing" else tensors | {name: weight[:32]}, file)
    with pytest.raises(Rejected, match=name):
        load_model(tmp_path, "cpu")


def test_a_layer_that_the_config_leaves_out_is_refused_but_known_extras_are_not(tmp_path):
    save_random_model(tmp_path, "gpt_neo", num_layers=2, attention_types=[[["global"], 2]])
    unused = ["v_head.summary.bias", "transformer.h.0.attn.attention.masked_bias"]
    edit_weights(tmp_path, lambda tensors: tensors | dict.fromkeys(unused, torch.zeros(1)))
    load_model(tmp_path, "cpu")
    edit_json(
        tmp_path / "config.json",
        num_layers=1,
        attention_types=[[["global"], 1]],
        attention_layers=["global"],
    )
    with pytest.raises(Rejected, match=r"no place for the weight transformer\.h\.1\."):
        load_model(tmp_path, "cpu")


def test_the_kernels_are_right_without_bfloat16_instructions(llama, tmp_path):
    need("kernels")
    script = f"""
import pathlib, torch
older = dict(torch.cpu.get_capabilities(), avx512_bf16=False)
torch.cpu.get_capabilities = lambda: older
from audition.serving.engine import loading as engine
from audition.serving.engine.kernels.model import FusedLlama
folder = pathlib.Path({str(llama)!r})
shape = engine.Shape.of(engine.read_config(folder))
model = FusedLlama(shape, engine.Weights(folder, shape), 1)
text = engine.prompt_segment(list(range(32)), [0], 0, 32, 32)
torch.save(model.forward([text]).clone(), {str(tmp_path / "logits")!r})"""
    subprocess.run([sys.executable, "-c", script], check=True)
    theirs = reference(llama)(torch.arange(32)[None]).logits[0]
    assert (torch.load(tmp_path / "logits") - theirs).norm() < theirs.norm() * BF16_ERROR
