"""The Triton kernels: on a GPU if there is one, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM

if not find_spec("triton"):
    pytest.skip("run by `make test-cuda`", allow_module_level=True)

from audition.checkpoints.compressed import Scheme, quantize
from audition.serving.engine.cuda import model as cuda_model
from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.graphs import rounded_up
from audition.serving.engine.cuda.products import TritonProducts
from audition.serving.engine.cuda.tiles import ROW_TIERS
from audition.serving.engine.loading import load_runner, read_config
from audition.serving.engine.paged import PagedRunner
from audition.serving.engine.pages import PagePool
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Matrix, Weights, dequantized
from tests.support.checkpoints import error
from tests.support.predictor_engine import (
    generation,
    need,
    random_tokens,
    save_random_model,
    trace,
    worst_error,
)
from tests.support.triton_interpreter import teach_narrow_floats

# The interpreter computes in numpy, which warns of what rows of padding hold.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ALLOWED = {
    None: 0.005,
    Scheme("int8"): 0.02,
    Scheme("fp8"): 0.05,
    Scheme("int4", 32): 0.006,
    Scheme("int4", 128): 0.006,
}
"""8-bit products round their inputs too."""


class Unrecorded:
    """Pads a step as a graph does."""

    def __init__(self, states):
        self.states = states

    def replay(self, step):
        size = rounded_up(step.size)
        return self.states(step.table(size), size)[: len(step.rows)]


@pytest.fixture
def card(monkeypatch):
    if torch.cuda.is_available():
        return Card.current()
    teach_narrow_floats(monkeypatch)
    monkeypatch.setattr(cuda_model, "Graphs", Unrecorded)
    return Card("cpu", processors=4, shared_bytes=2**17, is_hopper=False)


def check_products(card, scheme, outputs, inputs, row_counts):
    torch.manual_seed(0)
    weight = (torch.randn(outputs, inputs, device=card.device) / inputs**0.5).bfloat16()
    bias = torch.randn(outputs, device=card.device) / 4
    matrix = Matrix(quantize(weight, scheme) if scheme else weight, bias)
    exact = dequantized(matrix.weight, torch.float64).double()
    gain, products = torch.rand(inputs, device=card.device) + 0.5, TritonProducts(card, 1e-5)
    normalized, gated = products.normalized(gain, matrix), products.gated(gain, matrix)
    added = products.added(matrix)
    for rows in row_counts:
        x = torch.randn(rows, inputs, device=card.device).bfloat16()
        expected = functional.rms_norm(x.double(), [inputs], gain.double(), 1e-5) @ exact.T + bias
        assert error(normalized(x.float()), expected) < ALLOWED[scheme]
        gate, up = expected.chunk(2, -1)
        assert error(gated(x.float()), functional.silu(gate) * up) < 1.5 * ALLOWED[scheme]
        stream = torch.randn(rows, outputs, device=card.device)
        gained = added(stream.clone(), x) - stream
        assert error(gained, x.double() @ exact.T + bias) < ALLOWED[scheme]


@pytest.mark.parametrize("scheme", ALLOWED, ids=str)
def test_products_of_awkward_sizes_are_those_of_float64(card, scheme):
    is_wide_group = scheme and scheme.group_size == 128
    check_products(card, scheme, 150, 1152 if is_wide_group else 1120, [1, 19])


@pytest.mark.parametrize("scheme", ALLOWED, ids=str)
def test_products_of_a_large_model_are_right_with_every_tile(scheme):
    need("cuda-triton")
    for outputs, inputs in [(65536, 5120), (5120, 32768)]:
        rows = [tier - 3 for tier in ROW_TIERS] + [2500]
        check_products(Card.current(), scheme, outputs, inputs, rows)


@pytest.mark.parametrize("scheme", [Scheme("int8"), Scheme("fp8")], ids=str)
def test_nan_is_not_rounded_into_a_number(card, scheme):
    weight = quantize(torch.randn(32, 64, device=card.device), scheme)
    added = TritonProducts(card, 1e-5).added(Matrix(weight))
    x = torch.ones(2, 64, dtype=torch.bfloat16, device=card.device)
    x[0, 5] = torch.nan
    finite = added(torch.zeros(2, 32, device=card.device), x).isfinite()
    assert finite[1].all() and not finite[0].any()


@pytest.mark.parametrize(
    ("model_type", "overrides"), [("qwen3", {}), ("mistral", {"sliding_window": 20})]
)
def test_a_model_gives_the_logits_of_transformers(card, tmp_path, model_type, overrides):
    """The prompt is read in two pieces, the second beside another request's."""
    save_random_model(tmp_path, model_type, num_hidden_layers=1, **overrides)
    shape = Shape.of(read_config(tmp_path))
    model = cuda_model.TritonLlama(shape, Weights(tmp_path, shape, card.device), 16, card)
    requests = [generation(random_tokens(50), [3, 2]), generation([7], [3])]
    traced = trace(PagedRunner(model, PagePool(16, 16), 40), requests)
    theirs = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    assert worst_error(traced, theirs) < 0.02


@pytest.mark.parametrize(
    ("capability", "shared_bytes"),
    [(80, 166912), (89, 101376), (90, 232448), (120, 101376)],
    ids=str,
)
def test_the_kernels_compile_and_fit_an_a100_an_l4_an_h100_and_an_rtx_5090(
    capability, shared_bytes
):
    command = [sys.executable, Path(__file__).with_name("compile_for.py"), capability, shared_bytes]
    subprocess.run([*map(str, command)], env=os.environ | {"TRITON_INTERPRET": "0"}, check=True)


def test_no_request_waits_for_the_compiler(tmp_path, monkeypatch):
    from triton import knobs

    options, compiled = need("cuda-triton"), []
    runner = load_runner(save_random_model(tmp_path), cache_tokens=2**16, **options)
    monkeypatch.setattr(knobs.runtime, "jit_cache_hook", lambda **call: compiled.append(call))
    for count in (1, 2, 5, 17, 70):
        trace(runner, [generation(random_tokens(1 + 7 * i, i), [3, 2] * 4) for i in range(count)])
    assert [call["repr"] for call in compiled] == []
