"""Driving the built-in engine without a server."""

import subprocess
import sys
from functools import cache
from threading import Event

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from audition.serving.engine.generation import Generation
from audition.serving.engine.kernels.compiling import can_run
from audition.serving.engine.sampling import Sampling

VOCABULARY = 300


def save_random_model(folder, model_type="llama", dtype=torch.bfloat16, **overrides):
    """Wide enough for the kernels. Norms and biases are random too, and attention is sharp."""
    shape = {
        "vocab_size": VOCABULARY,
        "hidden_size": 192,
        "intermediate_size": 320,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "head_dim": 64,
        "max_position_embeddings": 512,
        "initializer_range": 0.08,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": 0,
    }
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **shape | overrides))
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += torch.randn_like(parameter) / 5
    model.to(dtype).save_pretrained(folder)
    return folder


def random_tokens(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(3, VOCABULARY, (count,), generator=generator).tolist()


@cache
def _compile_kernels():
    subprocess.run([sys.executable, "-m", "audition.serving.engine.kernels"], check=True)


def need(path):
    """load_runner's options for a path, or a skip if it is not here."""
    device = "cuda" if path.startswith("cuda") else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if path == "kernels":
        if not can_run():
            pytest.skip("needs numba and AVX2")
        _compile_kernels()
    return {"device": device, "kernels": path in ("kernels", "cuda-triton")}


class Recorder:
    """A listener that ends candidate i after `lengths[i]` tokens."""

    def __init__(self, lengths):
        self.lengths, self.tokens = lengths, [[] for _ in lengths]
        self.error, self.done = None, Event()

    def on_token(self, index, token, log_probability, last):
        self.tokens[index].append(token)
        if list(map(len, self.tokens)) == self.lengths:
            self.done.set()
        return len(self.tokens[index]) < self.lengths[index]

    def on_error(self, error):
        self.error = error
        self.done.set()


def generation(prompt, lengths, seed=0, **sampling):
    return Generation(
        prompt, len(lengths), max(lengths), Sampling(**sampling), Recorder(lengths), seed
    )


@torch.inference_mode()
def trace(runner, generations, between_steps=lambda step: None):
    """Feeds random tokens. Returns {(generation, candidate): the logits that came before each}."""
    waiting, running, seen, step = list(generations), [], {}, 0
    while waiting or running:
        while waiting and runner.admit(waiting[0]):
            running.append(waiting.pop(0))
        for each, logits in runner.step(running).items():
            for candidate, row in zip(each.live, logits.expand(len(each.live), -1), strict=True):
                seen.setdefault((each, candidate.index), []).append(row.cpu().clone())
            tokens = [candidate.random.randrange(3, VOCABULARY) for candidate in each.live]
            each.extend(tokens, [0.0] * len(tokens))
        for each in [each for each in running if each.is_over]:
            running.remove(each)
            runner.release(each)
        between_steps(step := step + 1)
    return {key: torch.stack(rows) for key, rows in seen.items()}


@torch.inference_mode()
def worst_error(traced, reference):
    """The largest error of any one token's logits against a transformers model's, as a share."""
    errors = []
    for (each, index), ours in traced.items():
        text = each.prompt + each.listener.tokens[index][:-1]
        theirs = reference(torch.tensor([text])).logits[0, len(each.prompt) - 1 :].float()
        errors.append((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1))
    return torch.cat(errors).max().item()
