"""Quantizing, files to files and process by process, beside llm-compressor and optimum-quanto.

    python -m benchmarks.quantize [--model 135m|360m|3b] [--profile int8|int4] [--rounds 3]

The tools take turns, and the median is reported. The peers install into .peers/quantizers from
benchmarks/peers/quantizers.txt. The random 3B model is written once, to .peers/random-3b.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter

from audition.checkpoints.layout import Layout
from audition.checkpoints.sources import Sources
from audition.quantization.recipe import Recipe
from audition.submission.profiles import Profile

ROOT = Path(__file__).parents[1]
PEER = [ROOT / ".peers/quantizers/bin/python", ROOT / "benchmarks/peers/quantizers.py"]
PEERS = ("llm-compressor", "quanto")
REAL_MODELS = {size: f"HuggingFaceTB/SmolLM2-{size.upper()}-Instruct" for size in ("135m", "360m")}
SMALL_MODEL = REAL_MODELS["360m"]
LARGE_MODEL = ROOT / ".peers/random-3b"
LARGE_SHAPE = {
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "num_hidden_layers": 28,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "tie_word_embeddings": False,
}
TENSORS_PER_SHARD = 45  # about 1 GB; larger shards would cost llm-compressor more memory


def write_large_model():
    import torch
    from safetensors.torch import save_file

    sources = Sources()
    small = sources.inspect(SMALL_MODEL)
    config = small.config | LARGE_SHAPE
    shutil.copytree(sources.metadata_folder(small), LARGE_MODEL, dirs_exist_ok=True)
    (LARGE_MODEL / "config.json").write_text(json.dumps(config))
    slots, files = list(Layout(config).slots.items()), {}
    noise = torch.randn(2 * max(slot.size for _, slot in slots)).mul_(0.02).bfloat16()

    def random(slot):
        start = int(torch.randint(len(noise) // 2, ()))
        return noise[start : start + slot.size].view(slot.shape) + (slot.role == "gain")

    for start in range(0, len(slots), TENSORS_PER_SHARD):
        tensors = {name: random(slot) for name, slot in slots[start : start + TENSORS_PER_SHARD]}
        save_file(tensors, path := LARGE_MODEL / f"model-{start:03}.safetensors", {"format": "pt"})
        files |= dict.fromkeys(tensors, path.name)
    index = {"metadata": {}, "weight_map": files}
    (LARGE_MODEL / "model.safetensors.index.json").write_text(json.dumps(index))


def find_model(size):
    if size in REAL_MODELS:
        return Sources().download(Sources().inspect(REAL_MODELS[size]).source)
    if not (LARGE_MODEL / "model.safetensors.index.json").exists():
        # Apart, since a child's peak memory starts from its parent's.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_large_model)
    return LARGE_MODEL


def measure(command):
    """Seconds, and peak resident MiB."""
    with TemporaryFile("w+") as log:
        started = perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        log.seek(0)
        assert status == 0, log.read()
    return seconds, usage.ru_maxrss / 1024


def commands(source, profile, scratch):
    """Each tool's command, which writes to the folder of its name."""
    config = Sources().inspect(str(source)).config
    group_size = Recipe(Layout(config), Profile.INT4).group_size
    ours = [sys.executable, "-m", "audition", "quantize", source, scratch / "audition"]
    return {"audition": [*ours, "--profile", profile, "--no-report"]} | {
        peer: [*PEER, peer, source, scratch / peer, profile, group_size] for peer in PEERS
    }


def warm(source):
    """The tool before may have pushed the files out of the page cache."""
    subprocess.run(["cat", *source.glob("*.safetensors")], stdout=subprocess.DEVNULL, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=[*REAL_MODELS, "3b"], default="360m")
    parser.add_argument("--profile", choices=["int8", "int4"], default="int8")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    source, runs = find_model(options.model), defaultdict(list)
    print(f"{options.model}, {options.profile}, {os.cpu_count()} cores")
    with TemporaryDirectory() as name:
        turns = list(commands(source, options.profile, Path(name)).items())
        for tool, command in turns * options.rounds:
            warm(source)
            runs[tool].append(run := measure(command))
            print(f"{tool:16}{run[0]:6.2f} s{run[1]:8,.0f} MiB", flush=True)
            shutil.rmtree(Path(name, tool))  # or the next tool would share the disk with its writes
    print("Medians:")
    for tool, measured in runs.items():
        seconds, mebibytes = map(median, zip(*measured, strict=True))
        print(f"{tool:16}{seconds:6.2f} s{mebibytes:8,.0f} MiB")


if __name__ == "__main__":
    main()
