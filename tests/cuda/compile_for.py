"""Compiles a large model's kernels for a GPU that is not here: `compile_for.py 90 232448`."""

import re
import sys

import torch
import triton
from transformers import Qwen3Config
from triton.backends.compiler import GPUTarget

from audition.checkpoints.compressed import Scheme, quantize
from audition.serving.engine.cuda.attending import Attention
from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.products import TritonProducts
from audition.serving.engine.llama import Memory
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Matrix

capability, shared_bytes = map(int, sys.argv[1:])
card = Card("cpu", processors=8, shared_bytes=shared_bytes, is_hopper=capability >= 90)


class AbsentDriver:
    def get_current_target(self):
        return GPUTarget("cuda", capability, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only(kernel, *arguments, warmup, run=triton.JITFunction.run, **options):
    compiled = run(kernel, *arguments, warmup=True, **options)
    assert compiled.metadata.shared <= shared_bytes, (kernel, options)
    if compiled.name in ("multiply", "attend"):  # these must load ahead of their sums
        assert re.search(r"cp\.async\.(cg|bulk\.tensor)", compiled.asm["ptx"]), (kernel, options)


triton.runtime.driver.set_active(AbsentDriver())
triton.JITFunction.run = compile_only

products, gain = TritonProducts(card, 1e-5), torch.ones(8192)
schemes = [None, Scheme("int8"), Scheme("int4", 32)] + [Scheme("fp8")] * (capability >= 89)
for scheme in schemes:
    wide, narrow = (torch.ones(outputs, 8192, dtype=torch.bfloat16) for outputs in (8448, 64))
    gated = products.gated(gain, Matrix(quantize(wide, scheme) if scheme else wide))
    added = products.added(Matrix(quantize(narrow, scheme) if scheme else narrow, torch.ones(64)))
    for rows in (16, 64, 1024):
        gated(torch.ones(rows, 8192))
        added(torch.ones(rows, 64), torch.ones(rows, 8192, dtype=torch.bfloat16))

for head_dim in (32, 128):
    shape = Shape.of(Qwen3Config(num_attention_heads=6, num_key_value_heads=2, head_dim=head_dim))
    rows, tiles, pages = torch.zeros(3, 1, 4, dtype=torch.int32)
    cache = torch.empty(shape.cache_size(1)[1:], dtype=torch.bfloat16)
    turn = torch.ones(1, head_dim // 2, dtype=torch.complex64)
    memory = Memory(cache, 4096, torch.ones(2, head_dim))
    Attention(shape, card, rows, tiles, pages)(torch.ones(1, 10 * head_dim), turn, memory)
