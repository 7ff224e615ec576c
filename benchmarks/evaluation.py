"""Every figure that needs a running predictor: this starts one, on SmolLM2-135M-Instruct in int8.

python -m benchmarks.evaluation [commands] [agreement] [live]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from audition.evaluation.jobs import StressJob
from audition.settings import Settings
from audition.storage.jobs import job_key, write_job
from audition.storage.locations import open_store
from tests.support.cli import audition
from tests.support.models import CHAT_MODEL, JUDGE_MODEL
from tests.support.predictor import serve_command


def python(*arguments, **options):
    subprocess.run([sys.executable, "-m", *arguments], check=True, **options)


def commands(url, home):
    write_job(
        open_store(Settings(home=home).store_location), "stress", StressJob(url=url, name="model")
    )
    for arguments in (
        ("audition.worker", job_key("stress")),
        ("audition", "profile", url, "--quick"),
        ("audition", "score", url, "--quick", "--model", JUDGE_MODEL),
    ):
        started = perf_counter()
        python(*arguments, env=os.environ | {"AUDITION_HOME": home}, capture_output=True)
        print(f"{' '.join(arguments)}: {perf_counter() - started:.1f} s", flush=True)


def agreement(url, _):
    python("benchmarks.load_agreement", url, "--seconds", "9", "--max-callers", "3")


def live(url, _):
    python("benchmarks.live_traffic", url, "--model", JUDGE_MODEL)


SUBJECTS = {subject.__name__: subject for subject in (commands, agreement, live)}


def main(subjects):
    with TemporaryDirectory() as home:
        audition(
            "quantize", CHAT_MODEL, model := Path(home, "model"), "--profile", "int8", "--no-report"
        )
        with serve_command(model) as (_, url):
            for subject in subjects:
                subject(url, home)


if __name__ == "__main__":
    main([SUBJECTS[name] for name in sys.argv[1:] or SUBJECTS])
