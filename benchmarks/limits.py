"""What input costs at its usual size and at ten times that, and how soon more is refused.

    python -m benchmarks.limits

The registry is SQLite, and the model is a server that answers at once.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import httpx

from audition.console.api.submissions import list_submissions
from audition.errors import Rejected
from audition.lifecycle import admission
from audition.registry.database import Registry
from audition.submission.status import Stage
from benchmarks.arena_data import fill
from benchmarks.gateway import TURN, instant_model_url
from tests.support.arena import deploy
from tests.support.gateway import PAST_A_LIMIT, bearer, gateway_process, new_key
from tests.support.lifecycle import World


def milliseconds(work, rounds):
    def once():
        started = perf_counter()
        work()
        return 1000 * (perf_counter() - started)

    return median(once() for _ in range(rounds))


def compare(what, usual, work_of, rounds=50):
    small, large = (milliseconds(work_of(size), rounds) for size in (usual, 10 * usual))
    print(f"{what}: {usual:,} takes {small:.2f} ms, {10 * usual:,} takes {large:.2f} ms")


def gateway(folder):
    registry = Registry.open(url := f"sqlite:///{folder}/gateway.db")
    model_url = instant_model_url()
    model, _ = (deploy(registry, "model", model_url) for _ in range(2))
    headers = bearer(new_key(registry)) | {"Content-Type": "application/json"}
    with (
        gateway_process(url) as process,
        httpx.Client(base_url=process.url, headers=headers, trust_env=False) as app,
    ):

        def request(path, turns, **fields):
            body = json.dumps({"messages": [TURN] * turns, **fields})
            return lambda: app.post(path, content=body).raise_for_status()

        for turns in (40, 400):
            compare("turns in a chat", turns, partial(request, "/v1/chat/completions", model=model))
        compare("turns in a battle", 40, partial(request, "/v1/battles"))
        for case, (_, make) in PAST_A_LIMIT.items():
            send = partial(app.post, "/v1/chat/completions", content=make())
            print(f"refused body, {case}: {milliseconds(send, 1):.1f} ms")
        print(f"the gateway's peak: {peak_mib(process.pid):.0f} MiB")


def confs(folder):
    world, run_ids = World(folder / "confs", folder / "model"), map(str, count())

    def register(conf):
        with suppress(Rejected):
            admission.register(world.platform, next(run_ids), "ada", {"model_repo": "a/b"} | conf)

    def with_templates(characters):
        names = ("memory", "prompt", "bot", "user", "response")
        text = "{bot_name} said so. " * (characters // 20)
        return partial(register, {"formatter": {f"{name}_template": text for name in names}})

    compare("characters in each template of a conf", 800, with_templates)
    for case, conf in {
        "10 MB": {"x": "x" * 10**7},
        "50,000 keys": dict.fromkeys(map(str, range(50_000))),
    }.items():
        print(f"refused conf, {case}: {milliseconds(partial(register, conf), 5):.1f} ms")


def queues(folder):
    worlds, runs = {}, {}
    for length in (50, 500):
        world = worlds[length] = World(folder / f"queue-{length}", folder / "model")
        runs[length] = [world.run(world.enqueue(), Stage.SLOT) for _ in range(length)]

    def look(length):
        return lambda: [admission.take_slots(run) for run in runs[length]]

    def listing(length):
        return partial(list_submissions, worlds[length].platform, limit=length)

    compare("waiting submissions, one look by each", 50, look, 5)
    compare("waiting submissions, listed", 50, listing, 5)
    compare("waiting submissions, reconciled", 50, lambda length: worlds[length].reconcile, 5)


def exports(folder):
    """The stack is down, so the one process both reads the votes and writes them."""
    for votes in (100_000, 1_000_000):
        fill(Registry.open(url := f"sqlite:///{folder}/votes-{votes}.db"), 500, votes)
        env = os.environ | {"AUDITION_HOME": str(folder), "AUDITION_DATABASE_URL": url}
        command, started, peak = [sys.executable, "-m", "audition", "votes"], perf_counter(), 0
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, peak_mib(process.pid))
                sleep(0.02)
        assert process.returncode == 0
        print(f"export of {votes:,} votes: {perf_counter() - started:.1f} s, {peak:.0f} MiB")


def peak_mib(pid):
    """Linux's own count, which ends with the process."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for part in (gateway, confs, queues, exports):
            part(Path(scratch))
