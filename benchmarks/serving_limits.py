"""What large requests cost the predictor, within its limits and past them, under a cap on memory.

    python benchmarks/serving_limits.py     # after `python benchmarks/serving.py prepare`

Each is sent several times, so its prompt is cached and the model's own work is the same for all.
"""

import json
import random
from pathlib import Path
from statistics import median

import psutil
from serving_engines import Audition, running

PREDICT, CHAT, COMPLETE = "/v1/models/model:predict", "/v1/chat/completions", "/v1/completions"
CAP_MIB = 256
ROUNDS = 3
WORDS = ["the", "a", "storm", "is", "coming", "over", "that", "old", "lighthouse", "and", "we"]


def text(chars):
    return " ".join(random.choices(WORDS, k=chars))[:chars]


def instance(turns=20, chars=150, write=text, formatter=None, **params):
    history = [{"sender": ("User", "Bot")[n % 2], "message": write(chars)} for n in range(turns)]
    params = {"max_input_tokens": 1024, "max_output_tokens": 1} | params
    chosen = {"chat_history": history, "generation_params": params, "formatter": formatter}
    return PREDICT, json.dumps({"instances": [chosen]})


def stopping(words, chars):
    """Words that begin as much of a reply does, and never come whole."""
    stop = [text(chars - 1) + "\a" for _ in range(words)]
    body = {"prompt": text(200), "stop": stop, "n": 8, "max_tokens": 64, "ignore_eos": True}
    return COMPLETE, json.dumps(body)


def cases():
    return {
        "20 turns of 150 characters": instance(),
        "200 turns": instance(turns=200),
        "4,096 turns": instance(turns=4096),
        "4,096 empty turns": instance(turns=4096, chars=0),
        "Turns of 1,500 characters": instance(chars=1500),
        "Turns of 15,000 characters": instance(chars=15_000),
        "The same, under a formatter": instance(chars=15_000, formatter={}),
        "One turn of 1,000,000 characters": instance(1, 10**6),
        "The same, as one word": instance(1, 10**6, lambda n: "a" * n),
        "The same, all control tokens": instance(1, 10**6, lambda n: "<|im_end|>" * (n // 10)),
        "8 replies of 64 tokens, 4 stop words of 10 characters": stopping(4, 10),
        "40 stop words of 100 characters": stopping(40, 100),
        "64 stop words of 200 characters": stopping(64, 200),
        "A body of 100 MiB": (PREDICT, " " * 100 * 2**20),
        "JSON 1,000,000 deep": (PREDICT, "[" * 10**6),
        "300,000 turns": (CHAT, json.dumps({"messages": [{}] * 300_000}, separators=",:")),
        "80,000 unknown keys": (CHAT, json.dumps(dict.fromkeys(range(80_000), 0))),
        "200,000 stop words": (COMPLETE, json.dumps({"prompt": "a", "stop": [0] * 200_000})),
        "A completion of 1,000,000 characters": (COMPLETE, json.dumps({"prompt": text(10**6)})),
        "A completion of 300,000 tokens": (COMPLETE, json.dumps({"prompt": [5] * 300_000})),
    }


def measure(ours, process, path, body):
    def send():
        before = sum(process.cpu_times()[:2])
        response = ours.http.post(path, content=body, headers={"content-type": "application/json"})
        return response, sum(process.cpu_times()[:2]) - before

    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # the peak starts again
    held = ours.memory_mib("VmRSS")
    send()
    responses, seconds = zip(*(send() for _ in range(ROUNDS)), strict=True)
    wall = median(each.elapsed.total_seconds() for each in responses)
    growth = ours.memory_mib("VmHWM") - held
    return (
        f"{responses[0].status_code} | {wall * 1e3:,.0f} | {median(seconds) * 1e3:,.0f} | {growth}"
    )


if __name__ == "__main__":
    with running:
        ours = Audition().warm()
        process = psutil.Process(ours.process.pid)
        cap = (ours.memory_mib("VmData") + CAP_MIB) * 2**20
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        print("| Request | Status | ms | CPU ms | MiB more |")
        for name, (path, body) in cases().items():
            print(f"| {name} | {measure(ours, process, path, body)} |", flush=True)
