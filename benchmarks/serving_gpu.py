"""The predictor on a GPU, through HTTP, with a random model of the 24B Mistral shape.

    python -m benchmarks.serving_gpu [--profiles int8 fp8 int4] [--reward] [--transformers]

A request is 1,024 new tokens in, 8 candidates and exactly 64 tokens out. Callers and
`throughput_3p7s` are measured as a profile measures them. An artifact takes 26 GB in TMPDIR.
"""

import argparse
import asyncio
import os
import random
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from audition.checkpoints.contents import write_object
from audition.clients.predictor import PredictorClient
from audition.evaluation.profile import measure
from audition.evaluation.workload import Timing
from audition.quantization.converter import Quantizer
from audition.quantization.shards import write_shards
from audition.serving.hardware import check_device, device_name
from audition.submission.profiles import Profile
from audition.submission.reports import STANDARD_LATENCY_SECONDS, throughput_at
from benchmarks.quantize_gpu import MISTRAL_24B, RandomModel
from benchmarks.serving_peer import time_generate

PROMPT_TOKENS, CANDIDATES, REPLY_TOKENS = 1024, 8, 64
CALLERS, STEP_SECONDS = (1, 16, 32, 48, 64), 3
QWEN3_600M = {
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
}
"""The default reward model's shape."""


def save_tokenizer(folder):
    """Each number is a word."""
    words = {str(number): number for number in range(MISTRAL_24B["vocab_size"])}
    backend = Tokenizer(models.WordLevel(words, unk_token="0"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, chat_template=template
    ).save_pretrained(folder)


def save_artifact(source, profile, folder):
    quantizer = Quantizer(source, Profile(profile), "cuda")
    write_shards(quantizer, folder, lambda _: None)
    write_object(folder / "config.json", quantizer.config())
    save_tokenizer(folder)
    torch.cuda.empty_cache()


def save_reward_model(folder):
    config = transformers.Qwen3Config(**QWEN3_600M, num_labels=1)
    with torch.device("cuda"):
        transformers.Qwen3ForSequenceClassification(config).bfloat16().save_pretrained(folder)
    save_tokenizer(folder)


@contextmanager
def serving(folder, *options):
    command = [sys.executable, "-m", "audition", "serve", folder, "--port", "0", *options]
    start, environment = perf_counter(), os.environ | {"AUDITION_DEVICE": "cuda"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            while "is at http" not in (line := next(process.stderr)):
                print(line, end="")
            print(f"Ready in {perf_counter() - start:.1f} s.")
            yield line.split()[-1]
        finally:
            process.terminate()
            print(process.stderr.read(), end="")


def prompt():
    return random.choices(range(3, MISTRAL_24B["vocab_size"]), k=PROMPT_TOKENS)


async def sweep(url, steps):
    async def request():
        chat = {
            "messages": [{"role": "user", "content": " ".join(map(str, prompt()))}],
            "best_of": CANDIDATES,
            "max_tokens": REPLY_TOKENS,
            "temperature": 1,
            "ignore_eos": True,
        }
        start = perf_counter()
        usage = (await client.chat(chat))["usage"]
        seconds = perf_counter() - start
        assert (usage["prompt_tokens"], usage["completion_tokens"]) == (PROMPT_TOKENS, REPLY_TOKENS)
        return Timing(seconds, seconds)

    rows = []
    async with PredictorClient(url, "model") as client:
        for callers in steps:
            rows.append(row := await measure(request, callers, STEP_SECONDS))
            assert not row.failed
            print(f"{callers} callers: {row.latency_mean:.3f} s, {row.throughput:.2f} a second")
            if row.latency_mean > STANDARD_LATENCY_SECONDS:
                break
    print(f"throughput_3p7s: {throughput_at(rows, STANDARD_LATENCY_SECONDS)}")


def time_transformers(config):
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.MistralConfig.from_dict(config), dtype=torch.bfloat16
        )
    runs = [time_generate(model, [prompt()], CANDIDATES, REPLY_TOKENS)["seconds"] for _ in range(4)]
    print(f"transformers {transformers.__version__}, bf16, 1 caller: {median(runs[1:]):.3f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profiles", nargs="*", choices=["int8", "fp8", "int4"], default=["int8"])
    parser.add_argument("--callers", nargs="+", type=int, default=CALLERS)
    parser.add_argument("--reward", action="store_true", help="also with a random reward model")
    parser.add_argument("--transformers", action="store_true", help="also time `generate`")
    options = parser.parse_args()
    check_device("cuda")
    print(f"{device_name('cuda')}, torch {torch.__version__}")
    config = MISTRAL_24B | {
        "architectures": ["MistralForCausalLM"],
        "transformers_version": transformers.__version__,
        "num_hidden_layers": 40,
        "max_position_embeddings": 32768,
        "sliding_window": None,
    }
    source = RandomModel(config, "cuda")
    for profile in options.profiles:
        with TemporaryDirectory() as artifact, TemporaryDirectory() as reward:
            save_artifact(source, profile, Path(artifact))
            runs = {profile: []}
            if options.reward:
                save_reward_model(reward)
                runs[f"{profile}, with a reward model"] = ["--reward-model", reward]
            for title, flags in runs.items():
                print(f"== {title}")
                with serving(artifact, *flags) as url:
                    asyncio.run(sweep(url, options.callers))
    if options.transformers:
        time_transformers(config)


if __name__ == "__main__":
    main()
