"""`make demo`: start the stack, and take two real models from their repos to a verdict."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress

from huggingface_hub import auth_check
from huggingface_hub.errors import HfHubHTTPError

from audition.cli.connection import connect
from audition.settings import load_settings
from audition.stack.control import Stack
from audition.submission.runs import Dag

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
STAND_IN_JUDGE = "unitary/toxic-bert"


def audition(*arguments: str, capture: bool = False) -> str:
    print(f"\n$ audition {shlex.join(arguments)}", flush=True)
    command = [sys.executable, "-m", "audition", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE if capture else None, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def choose_judge() -> None:
    judge = load_settings().evaluation
    if "safety_judge" in judge.model_fields_set:
        return
    try:
        auth_check(judge.safety_judge)
    except HfHubHTTPError:
        print(
            f"The safety judge {judge.safety_judge} cannot be downloaded from here, so this stack "
            f"will score with {STAND_IN_JUDGE}, which reacts to words and is only fit for a demo."
        )
        os.environ["AUDITION_EVALUATION_SAFETY_JUDGE"] = STAND_IN_JUDGE


def deploy(repo: str) -> str:
    for record in connect().records(status="deployed"):
        if record.model_repo == repo:
            return record.submission_id
    record = json.loads(audition("submit", repo, "--wait", "--json", capture=True))
    return str(record["submission_id"])


def wait_for_measurements() -> None:
    print("\nProfiling and scoring both models takes a few minutes. Ctrl-C leaves it running.")
    airflow, active = connect(), {"state": ["queued", "running"]}
    while any(
        airflow.call("GET", f"/api/v2/dags/{dag}/dagRuns", params=active)["total_entries"]
        for dag in (Dag.RECONCILE, Dag.SUBMIT, Dag.PROFILE, Dag.SCORE)
    ):
        time.sleep(2)


def main(port: str) -> None:
    os.environ.pop("AUDITION_URL", None)
    stack = Stack(load_settings())
    if not stack.supervisor.running:
        choose_judge()
        audition("up", "--detach", "--port", port)
    small = deploy(MODELS[0])
    audition("chat", small, "What is the capital of France?")
    large = deploy(MODELS[1])
    print(f"""
Log in at {stack.home.address().console_url} as admin, with the password {stack.home.password()}
Then, after `source .venv/bin/activate`, try:
  audition compare {small} {large} --prompts examples/prompts.txt
  audition submit examples/roleplay.yaml --wait
  audition keys create my-app    # for the gateway at {stack.home.address().gateway_url}
  audition down""")
    wait_for_measurements()
    audition("leaderboard")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(sys.argv[1])
