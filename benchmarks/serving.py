"""The predictor, through HTTP, beside OpenVINO GenAI and transformers, taking turns in one run.

    python benchmarks/serving.py prepare               # installs the peer and makes the artifacts
    python benchmarks/serving.py best-of-n             # 1,024 tokens in, 8 candidates, 64 out
    python benchmarks/serving.py transformers          # the same, beside `generate`
    python benchmarks/serving.py paths                 # the same, in int4 and with less hardware
    python benchmarks/serving.py chat CHATS.jsonl      # real conversations, and streaming
    python benchmarks/serving.py damage CHATS.jsonl    # what each loses against the original

A chat has `bot_persona` (sentences) and `messages` (role and content).
"""

import argparse
import json
import os
import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from time import perf_counter

from serving_engines import (
    CANDIDATES,
    MODEL,
    OURS,
    PEERS,
    PROMPT_TOKENS,
    REPLY_TOKENS,
    REWARD_MODEL,
    Audition,
    Peer,
    compile_kernels,
    openvino,
    prepare,
    random_prompt,
    running,
)

from audition.threads import share_cores


def take_turns(engines, callers, rounds):
    """Prints seconds per request. Every prompt is new, so no cache of prefixes can help."""
    seconds = defaultdict(list)
    for _ in range(rounds):
        prompts = [random_prompt() for _ in range(callers)]
        for engine in engines:
            result = engine.generate(prompts, CANDIDATES, REPLY_TOKENS)
            seconds[engine].append(result["seconds"] / callers)
    print(f"Concurrency {callers}, seconds a request, median of {rounds}:")
    for engine, each in seconds.items():
        ratio = median(each) / median(seconds[engines[0]])
        spread = f"{min(each):.2f} to {max(each):.2f}"
        figures = f"{median(each):.2f} ({spread}) | {ratio:.2f}x | {engine.memory_mib()} MiB"
        print(f"| {engine.name} | {figures} |")


def best_of_n(options):
    engines = [each.warm() for each in (Audition(), *map(openvino, options.precisions))]
    for callers in options.callers:
        take_turns(engines, callers, options.rounds)


def beside_transformers(options):
    theirs = Peer("transformers bf16", sys.executable, "transformers", MODEL)
    theirs.generate([random_prompt()[:32]], CANDIDATES, 4)
    take_turns([Audition().warm(), theirs], 1, options.rounds)


def other_paths(options):
    narrow = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2_VNNI"}
    narrow |= {"NUMBA_CPU_NAME": "alderlake", "NUMBA_CPU_FEATURES": ""}
    engines = [
        Audition(),
        Audition(profile="int4"),
        Audition(note=", plain torch", AUDITION_SERVING_KERNELS="false"),
        openvino("bf16"),
        Audition(note=", no AVX-512", **narrow),
        openvino("f32", note=", no AVX-512", **narrow),
    ]
    take_turns([each.warm(1) for each in engines], 1, options.rounds)


def read_chats(path, count):
    return random.Random(0).sample([json.loads(line) for line in path.open()], count)


def chat(options):
    """Three turns in a row from each chat. The peer caches prefixes, and gets our reward model."""
    from audition.checkpoints.sources import Sources
    from audition.serving.prompts.conversation import SAMPLE, Conversation
    from audition.serving.prompts.tokenizer import Tokenizer
    from audition.serving.reward import RewardModel
    from audition.submission.conversation import Instance
    from audition.submission.generation import GenerationParams

    ours = Audition("--reward-model", REWARD_MODEL).warm()
    peer = openvino(options.precisions[0], "cache").warm()
    tokenizer, sources = Tokenizer(OURS["int8"]), Sources()
    judge = RewardModel(sources.classifier_folder(sources.pin_classifier(REWARD_MODEL)))
    judge.score(SAMPLE, ["All my life."])
    params = GenerationParams(best_of=CANDIDATES).model_dump()
    figures, lengths = defaultdict(list), []
    for record in read_chats(options.chats, options.rounds * 2):
        senders = {"user": "User", "assistant": "Bot"}
        turns = [
            {"sender": senders[m["role"]], "message": m["content"]} for m in record["messages"]
        ]
        ends = [index + 1 for index, turn in enumerate(turns) if turn["sender"] == "User"]
        first = record["id"] % max(len(ends) - 2, 1)
        for end in ends[first : first + 3]:
            instance = {"memory": " ".join(record["bot_persona"]), "chat_history": turns[:end]}
            body = {"instances": [instance | {"formatter": {}, "generation_params": params}]}
            start = perf_counter()
            [prediction] = ours.post("/v1/models/model:predict", body)["predictions"]
            figures["best of 8", ours].append(perf_counter() - start)

            lengths.append(len(prompt := tokenizer.encode(prediction["model_input"])))
            result = peer.generate([prompt], CANDIDATES, REPLY_TOKENS, stop="\n")
            start, conversation = perf_counter(), Conversation.of_instance(Instance(**instance))
            judge.score(conversation, list(map(tokenizer.decode, result["replies"])))
            figures["best of 8", peer].append(result["seconds"] + perf_counter() - start)

        prompt = tokenizer.pretrained.apply_chat_template(
            record["messages"][:end], add_generation_prompt=True
        )
        theirs = peer.generate([prompt["input_ids"]], 1, REPLY_TOKENS, stream=True)
        for engine, result in [(ours, stream(ours, record["messages"][:end])), (peer, theirs)]:
            figures["streamed, first text", engine].append(result["first_seconds"])
            figures["streamed, 64 tokens", engine].append(result["seconds"])
    print(f"{len(lengths)} turns of {min(lengths)} to {max(lengths)} tokens. Mean seconds:")
    for name in dict.fromkeys(name for name, _ in figures):
        mine, other = mean(figures[name, ours]), mean(figures[name, peer])
        print(f"| {name} | {mine:.3f} | {other:.3f} | {other / mine:.2f}x |")


def stream(ours, messages):
    body = {"messages": messages, "max_tokens": REPLY_TOKENS, "ignore_eos": True, "stream": True}
    start = perf_counter()
    with ours.http.stream("POST", "/v1/chat/completions", json=body) as response:
        arrivals = [perf_counter() - start for _ in response.raise_for_status().iter_lines()]
    return {"first_seconds": arrivals[0], "seconds": arrivals[-1]}


def damage(options):
    import numpy as np
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from audition.serving.engine.loading import load_model

    compile_kernels()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    chats = [
        tokenizer.apply_chat_template(each["messages"]) for each in read_chats(options.chats, 9)
    ]
    tokens = [token for each in chats for token in each["input_ids"]][:PROMPT_TOKENS]
    with torch.inference_mode():
        original = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
        expected = original(torch.tensor([tokens])).logits[0].log_softmax(-1)

    def report(name, logits):
        divergence = (expected.exp() * (expected - logits.log_softmax(-1))).sum(-1).mean()
        agreement = (logits.argmax(-1) == expected.argmax(-1)).float().mean()
        print(f"| {name} | KL {divergence:.4f} | top-1 {agreement:.1%} | {len(tokens)} tokens |")

    for profile, folder in OURS.items():
        report(f"Audition {profile}", load_model(folder, "cpu", len(tokens)).logits(tokens))
    for peer in map(openvino, options.precisions):
        peer.call("logits", tokens=tokens, path=str(saved := PEERS / "logits.npy"))
        report(peer.name, torch.from_numpy(np.load(saved)))
        saved.unlink()


if __name__ == "__main__":
    subjects = {
        "prepare": prepare,
        "best-of-n": best_of_n,
        "transformers": beside_transformers,
        "paths": other_paths,
        "chat": chat,
        "damage": damage,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("subject", choices=subjects)
    parser.add_argument("chats", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--callers", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--precisions", nargs="+", default=["bf16", "f32"], help="OpenVINO's")
    arguments = parser.parse_args()
    share_cores()  # the peer's replies are scored in this process
    print(f"{MODEL}, {len(os.sched_getaffinity(0))} cores.")
    with running:
        subjects[arguments.subject](arguments)
