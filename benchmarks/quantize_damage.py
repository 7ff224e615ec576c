"""What each quantizer's output costs in accuracy: one judge and the same text for all.

    python -m benchmarks.quantize_damage CHATS.jsonl [--model 135m|360m] [--profile int8|int4]

Each cell is the KL divergence from the float32 original and the top-1 agreement: first on the text
of the damage report, then on the first chats of a file whose lines have `messages`.
"""

import argparse
import json
import shutil
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from audition.checkpoints.contents import read_object, write_object
from audition.checkpoints.families import dimensions_of
from audition.quantization.chat_text import chat_tokens
from audition.quantization.damage import compare
from audition.serving.engine import linear, loading
from benchmarks.quantize import PEER, REAL_MODELS, commands, find_model, measure

CHATS, CHAT_TOKENS = 6, 256


def texts_of(source, chats_file):
    with chats_file.open() as lines:
        messages = [json.loads(line)["messages"] for line in islice(lines, CHATS)]
    encoded = AutoTokenizer.from_pretrained(source).apply_chat_template(messages)["input_ids"]
    report = chat_tokens("report", source, dimensions_of(read_object(source / "config.json")))
    return report, [chat[:CHAT_TOKENS] for chat in encoded]


def in_transformers(folder):
    """compressed-tensors rounds activations there too, if the config asks for it."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return lambda chat: model(torch.tensor([chat])).logits[0]


def weights_alone(artifact):
    copy = shutil.copytree(artifact, artifact.with_name(f"{artifact.name}-weights"))
    config = read_object(copy / "config.json")
    for group in config["quantization_config"]["config_groups"].values():
        group["input_activations"] = None
    write_object(copy / "config.json", config)
    return copy


def readers(scratch, profile):
    """Each row's name, and a function from a chat to its logits."""
    ours = scratch / "audition"
    measure([sys.executable, "-m", "audition.serving.engine.kernels"])
    yield "audition, with its kernels", loading.load_model(ours, "cpu").logits
    with patch.object(loading, "can_run", return_value=False):
        yield "audition, in plain torch", loading.load_model(ours, "cpu").logits
        if profile == "int8":
            with patch.object(linear, "_meets_outliers", return_value=False):
                yield "audition, one scale a token", loading.load_model(ours, "cpu").logits
    for tool in ("audition", "llm-compressor"):
        yield f"{tool}, in transformers", in_transformers(scratch / tool)
        if profile == "int8":
            yield f"{tool}, weights alone", in_transformers(weights_alone(scratch / tool))
    measure([*PEER, "widen-quanto", scratch / "quanto", scratch / "widened"])
    yield "quanto, weights alone", in_transformers(scratch / "widened")


def cell(expected, chats, read):
    compared = map(compare, expected, map(read, chats))
    divergences, agreements = map(torch.cat, zip(*compared, strict=True))
    return f"{divergences.mean():10.4f} {agreements.float().mean():.1%}"


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", type=Path)
    parser.add_argument("--model", choices=REAL_MODELS, default="360m")
    parser.add_argument("--profile", choices=["int8", "int4"], default="int8")
    options = parser.parse_args()
    source = find_model(options.model)
    texts, original = texts_of(source, options.chats), in_transformers(source)
    expected = [list(map(original, chats)) for chats in texts]
    print(f"{options.model}, {options.profile}, tokens: {[sum(map(len, t)) for t in texts]}")
    with TemporaryDirectory() as name:
        for command in commands(source, options.profile, Path(name)).values():
            measure(command)
        for row, read in readers(Path(name), options.profile):
            cells = (cell(*pair, read) for pair in zip(expected, texts, strict=True))
            print(f"{row:32}", *cells, flush=True)


if __name__ == "__main__":
    main()
