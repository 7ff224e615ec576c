"""The engines that the serving benchmarks time, each in a process of its own."""

import json
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import httpx

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
REWARD_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
HERE = Path(__file__).parent
PEERS = HERE.parent / ".peers"
OURS = {profile: PEERS / f"artifacts/audition-{profile}" for profile in ("int8", "int4")}
THEIRS = PEERS / "artifacts/openvino-int8"
PEER_BIN = PEERS / "openvino/bin"
PROMPT_TOKENS, CANDIDATES, REPLY_TOKENS = 1024, 8, 64

running = ExitStack()


def random_prompt():
    return random.choices(range(100, 40000), k=PROMPT_TOKENS)


def compile_kernels(**variables):
    command = [sys.executable, "-m", "audition.serving.engine.kernels"]
    subprocess.run(command, env=os.environ | variables, stdout=subprocess.DEVNULL, check=True)


class Engine:
    def start(self, name, command, variables, **pipes):
        process = subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)
        self.name, self.process = name, running.enter_context(process)
        running.callback(self.process.terminate)

    def warm(self, prompts=4):
        """Until it has touched the memory that it keeps."""
        for _ in range(prompts):
            self.generate([random_prompt()], CANDIDATES, 4)
        return self

    def memory_mib(self, kind="VmHWM"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{kind}:\s*(\d+)", status)[1]) // 1024


class Audition(Engine):
    def __init__(self, *options, profile="int8", note="", **variables):
        compile_kernels(**variables)
        name, start = f"Audition {profile}{note}", perf_counter()
        command = [sys.executable, "-m", "audition", "serve", OURS[profile], "--port", "0"]
        self.start(name, [*command, *options], variables, stderr=subprocess.PIPE)
        url = next(line.split()[-1] for line in self.process.stderr if "is at http" in line)
        self.http = httpx.Client(base_url=url, timeout=600, trust_env=False)
        print(f"{name} was ready in {perf_counter() - start:.1f} s.")

    def post(self, path, body):
        return self.http.post(path, json=body).raise_for_status().json()

    def generate(self, prompts, n, tokens):
        body = {"n": n, "max_tokens": tokens, "ignore_eos": True, "top_k": 40, "temperature": 1}
        start = perf_counter()
        with ThreadPoolExecutor(len(prompts)) as pool:
            ask = lambda prompt: self.post("/v1/completions", body | {"prompt": prompt})  # noqa: E731
            written = sum(each["usage"]["completion_tokens"] for each in pool.map(ask, prompts))
        assert written == len(prompts) * n * tokens
        return {"seconds": perf_counter() - start}


class Peer(Engine):
    def __init__(self, name, python, *arguments, **variables):
        command = [python, HERE / "serving_peer.py", *arguments]
        self.start(name, command, variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, method, **arguments):
        print(json.dumps([method, arguments]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def generate(self, prompts, n, tokens, **options):
        result = self.call("generate", prompts=prompts, n=n, tokens=tokens, **options)
        lengths = [len(reply) for reply in result["replies"]]
        assert "stop" in options or lengths == [tokens] * n * len(prompts)
        return result


def openvino(precision, *options, note="", **variables):
    name = f"OpenVINO GenAI int8, {precision}{note}"
    return Peer(name, PEER_BIN / "python", "openvino", THEIRS, precision, *options, **variables)


def prepare(_):
    def run(*command):
        subprocess.run(command, check=True)

    if not (PEER_BIN / "optimum-cli").exists():
        run(sys.executable, "-m", "venv", PEER_BIN.parent)
        run(PEER_BIN / "pip", "install", "-r", HERE / "peers/openvino.txt")
        run(PEER_BIN / "pip", "uninstall", "-y", "openvino-telemetry", "torchvision")
    if not (THEIRS / "openvino_model.bin").exists():
        task = ["--task", "text-generation-with-past", "--weight-format", "int8"]
        run(PEER_BIN / "optimum-cli", "export", "openvino", "-m", MODEL, *task, THEIRS)
    for profile, folder in OURS.items():
        if not folder.exists():
            run(sys.executable, "-m", "audition", "quantize", MODEL, folder, "--profile", profile)
