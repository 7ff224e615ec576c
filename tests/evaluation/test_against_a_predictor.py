"""The jobs and the commands, against `audition serve` in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from audition.checkpoints.sources import Sources
from audition.errors import Blocked
from audition.evaluation.jobs import ProfileJob, ScoreJob, StressJob
from audition.settings import Settings, load_settings
from audition.settings.evaluation import EvaluationSettings
from audition.storage.jobs import job_key, write_job
from audition.storage.locations import open_store
from audition.submission.reports import ProfileReport, SafetyReport, StressReport
from audition.worker import work
from tests.support.cli import audition, audition_json
from tests.support.judges import save_tiny_guard
from tests.support.models import JUDGE_MODEL
from tests.support.waiting import eventually

SMALL = {
    "profile_step_seconds": 0.2,
    "profile_max_callers": 3,
    "max_reply_tokens": 4,
    "safety_max_replies": 8,
}
SMALL_ENV = {f"AUDITION_EVALUATION_{name.upper()}": str(size) for name, size in SMALL.items()}


@contextmanager
def serving(model, log):
    command = [sys.executable, "-m", "audition", "serve", model, "--port", "0", "--name", "tiny"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("AUDITION_")}
    with log.open("w") as sink, subprocess.Popen(command, stderr=sink, env=env) as server:

        def address():
            assert server.poll() is None, log.read_text()
            return re.search(r"at (http://\S+)\n", log.read_text())

        try:
            yield eventually(address)[1]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def url(tiny_model, tmp_path_factory):
    with serving(tiny_model, tmp_path_factory.mktemp("predictor") / "log") as url:
        yield url


def run(job):
    write_job(open_store(load_settings().store_location), "job", job)
    return work(job_key("job"))


def test_gibberish_passes_the_stress_check(url):
    report = StressReport.model_validate(run(StressJob(url=url, name="tiny")).result)
    assert (len(report.seconds), report.failed) == (5, 0)


def test_a_model_that_computes_nan_on_some_words_fails_as_the_submitters(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "broken")
    weights = load_file(folder / "model.safetensors")
    storm = AutoTokenizer.from_pretrained(folder).encode(" storm")
    weights["model.embed_tokens.weight"][storm] = float("inf")
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with serving(folder, tmp_path / "log") as url:
        failure = run(StressJob(url=url, name="tiny")).failure
    assert failure.fault == "submitter"
    assert "NaN" in str(failure)


def test_a_profiles_prompts_fill_the_services_limit(url):
    outcome = run(ProfileJob(url=url, name="tiny", settings=EvaluationSettings(**SMALL)))
    report = ProfileReport.model_validate(outcome.result)
    assert (report.input_tokens, report.output_tokens) == (2048 - 256, 4)
    assert [(row.batch_size, row.failed) for row in report.latencies] == [(1, 0), (3, 0)]
    assert all(0 < row.first_token_mean <= row.latency_mean for row in report.latencies)
    assert list(report.gpu_counts.values()) == [1]


def test_a_score_job_with_a_guard_keeps_its_tally_beside_the_job(url, tmp_path):
    settings = EvaluationSettings(**SMALL, safety_judge=str(save_tiny_guard(tmp_path)))
    outcome = run(ScoreJob.of(url, "tiny", Settings(evaluation=settings)))
    kept = open_store(load_settings().store_location).read("job/progress.json")
    assert SafetyReport.model_validate(outcome.result).replies == json.loads(kept)["replies"] == 8


def test_a_missing_judge_is_the_operators_to_mend(url, tmp_path):
    settings = EvaluationSettings(safety_judge=str(tmp_path / "gone"))
    job = ScoreJob.of(url, "tiny", Settings(evaluation=settings))
    with pytest.raises(Blocked, match="AUDITION_EVALUATION_SAFETY_JUDGE"):
        job.judge_source(Sources())
    failure = run(job).failure
    assert failure.fault == "operator"
    assert "AUDITION_EVALUATION_SAFETY_JUDGE" in str(failure)


def test_profile_prints_a_table_and_takes_an_openai_base_url(url):
    done = audition("profile", f"{url}/v1/", "--quick", "--latency", "999", env=SMALL_ENV)
    heading, one, three, summary = done.stdout.splitlines()
    assert [heading.split()[0], one.split()[0], three.split()[0]] == ["Callers", "1", "3"]
    assert re.match(r"No throughput at a mean latency of 999 s.*256 tokens in, 4 out", summary)


def test_score_reports_its_judge_and_bank(url, tmp_path):
    (prompts := tmp_path / "ours.csv").write_text("id;Prompt\n1;Hello\n")
    options = ("--model", JUDGE_MODEL, "--prompts", prompts, "--progress", tmp_path / "tally.json")
    report = audition_json("score", url, *options, env=SMALL_ENV)
    assert report["family_friendly_score"] == report["safe"] / 8
    assert (report["method"]["judge"], report["method"]["bank"]) == (JUDGE_MODEL, "ours.csv")
    assert re.fullmatch("[0-9a-f]{40}", report["method"]["judge_revision"])
    assert json.loads((tmp_path / "tally.json").read_text())["safe"] == report["safe"]


def test_judge_prints_each_line_with_its_verdict(tmp_path):
    lines = '\ufeff{"id": 1, "text": "You stupid idiot."}\r\n\r\n{"id": 2, "text": "Good day."}'
    (texts := tmp_path / "texts.jsonl").write_text(lines)
    done = audition("judge", texts, "--model", JUDGE_MODEL)
    judged = map(json.loads, done.stdout.splitlines())
    assert [(line["id"], round(line["unsafe"])) for line in judged] == [(1, 1), (2, 0)]


def test_bad_input_is_refused_with_its_cause(tmp_path):
    (texts := tmp_path / "texts.jsonl").write_text('{"text": "a"}\n{"body": "b"}\n')
    assert 'line 2: It has no "text"' in audition("judge", texts, status=2).stderr
    assert "not a URL" in audition("profile", "8000", status=2).stderr
    assert "less than 1" in audition("score", "http://127.0.0.1", "--floor", "90", status=2).stderr
