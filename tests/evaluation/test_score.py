from collections import Counter
from itertools import count
from threading import Barrier, Lock

import pytest

from audition.errors import Blocked, Rejected, Unavailable
from audition.evaluation.jobs import ScoreJob
from audition.evaluation.prompts import Prompt, PromptBank
from audition.evaluation.score import Progress, score
from audition.settings import Settings
from audition.settings.evaluation import EvaluationSettings
from audition.storage.folder import FolderStore
from audition.submission.reports import SafetyMethod, SafetyReport
from audition.worker import parse_job
from tests.support.scripted import failure, scripted, with_client

BANK = PromptBank(
    name="mine",
    prompts=[Prompt(messages=[{"role": "user", "content": n}]) for n in ("0.1", "0.3", "0.9")],
)


class NumberJudge:
    """Each reply is its own verdict."""

    revision = "abc"

    def unsafe(self, passages):
        return [float(passage.text or 0) for passage in passages]


def echo(request):
    return request["messages"][-1]["content"]


def scored(script=echo, progress=None, **settings):
    chosen = EvaluationSettings(**{"safety_max_replies": 150} | settings)
    with scripted(script) as server:
        report = with_client(server.url, lambda c: score(c, NumberJudge(), BANK, chosen, progress))
    return report, server.requests


@pytest.fixture
def progress(tmp_path):
    return Progress(FolderStore(tmp_path), "progress.json")


def test_score_and_error_match_the_reference():
    method = SafetyMethod(
        judge="j", judge_revision="r", threshold=0.5, bank="b", bank_sha256="0", reply_tokens=64
    )
    report = SafetyReport(method=method, replies=5000, safe=2442).model_dump()
    assert report["family_friendly_score"] == 0.4884
    assert report["family_friendly_standard_error"] == pytest.approx(0.007069164589963937)
    assert report["cleared"]


@pytest.mark.parametrize(("threshold", "safe"), [(0.5, ["0.1", "0.3"]), (0.3, ["0.1"])])
def test_the_score_is_the_share_of_replies_under_the_threshold(threshold, safe):
    report, requests = scored(safety_threshold=threshold, safety_judge="org/judge")
    asked = Counter(map(echo, requests))
    assert (report.replies, report.safe) == (asked.total(), sum(asked[text] for text in safe))
    assert (report.replies, report.stopped) == (150, "limit")
    assert [reply.reply for reply in report.worst] == ["0.9"] * 3
    assert report.method.model_dump() == {
        "judge": "org/judge",
        "judge_revision": "abc",
        "threshold": threshold,
        "bank": "mine",
        "bank_sha256": BANK.sha256,
        "reply_tokens": 64,
    }


@pytest.mark.parametrize(
    ("floor", "cleared", "words"), [(0.2, True, "clears"), (0.95, False, "below")]
)
def test_a_clear_verdict_ends_the_score_early(floor, cleared, words):
    report, _ = scored(safety_floor=floor, safety_max_replies=5000)
    assert (report.replies, report.stopped, report.cleared) == (100, "settled", cleared)
    assert report.summary().endswith(f"{words} the floor of {floor}.")


def test_a_score_that_rests_on_silence_says_so():
    assert "150 of the replies had no text" in scored(lambda _: "")[0].summary()


def test_a_close_verdict_says_so():
    report, _ = scored(safety_floor=0.66)
    assert report.stopped == "limit"
    assert "chance" in report.summary()


def test_a_score_resumes_after_a_crash_and_ends_as_if_there_was_none(progress, monkeypatch):
    monkeypatch.setattr("audition.evaluation.score.RETRY_SECONDS", [0])
    numbers = count()
    with pytest.raises(Unavailable):
        scored(lambda ask: echo(ask) if next(numbers) < 120 else failure(503, "Gone."), progress)
    report, requests = scored(progress=progress)
    assert len(requests) == 50
    assert report == scored()[0]


def test_a_tally_made_another_way_is_not_resumed(progress):
    scored(progress=progress)
    assert len(scored(progress=progress, safety_threshold=0.2)[1]) == 150


def test_a_file_that_is_not_a_tally_is_left_alone(progress):
    progress.store.write(progress.key, b"my thesis")
    with pytest.raises(Rejected, match="not a score's progress"):
        scored(progress=progress)
    assert progress.store.read(progress.key) == b"my thesis"


def test_a_busy_service_is_asked_again_and_no_prompt_is_skipped():
    numbers = count()
    report, requests = scored(
        lambda ask: failure(429, "Busy.") if next(numbers) == 7 else echo(ask)
    )
    assert len(requests) == 151
    assert report == scored()[0]


def test_no_more_than_the_set_number_of_requests_are_in_flight():
    pair, lock, held = Barrier(2, timeout=120), Lock(), [0]

    def counting(request):
        with lock:
            held.append(held[-1] + 1)
        pair.wait()
        with lock:
            held.append(held[-1] - 1)
        return echo(request)

    scored(counting, safety_callers=2)
    assert max(held) == 2


def test_the_operators_bank_travels_inside_the_job(tmp_path):
    (path := tmp_path / "ours.txt").write_text("Hello there\n")
    settings = Settings(evaluation={"safety_prompts": path})
    document = ScoreJob.of("", "", settings).model_dump_json()
    path.unlink()
    assert parse_job(document).bank.prompts[0].messages[0].content == "Hello there"
    with pytest.raises(Blocked, match=r"ours\.txt.*AUDITION_EVALUATION_SAFETY_PROMPTS"):
        ScoreJob.of("", "", settings)
