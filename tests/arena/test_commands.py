"""The commands, against the console's API on a real port."""

import csv
import json
import socket
import subprocess
import sys
from threading import Barrier, Thread

import pytest
import uvicorn
from starlette.routing import Mount, Router
from typer.testing import CliRunner

from audition.arena.comparison import Match
from audition.arena.judges import read_verdict
from audition.cli.main import app
from audition.console.access import Visitor
from audition.console.api.arena import _EXPORTS
from audition.console.app import create_console
from audition.errors import Blocked, NotFound, Rejected, Unavailable
from audition.lifecycle.platform import Platform
from audition.settings import Settings
from audition.submission.battles import Panel
from tests.support.arena import change, deploy, enqueue, stored_votes, vote
from tests.support.models import REWARD_MODEL
from tests.support.scripted import Raw, failure, scripted

REPLIES = {"good_v1": "Paris is the capital of France.", "bad_v1": "Bananas\x1b[2J are yellow."}


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'registry.db'}"


@pytest.fixture(autouse=True)
def console(own_home, database_url, monkeypatch):
    def alice():
        return Visitor("alice", airflow=None)

    platform = Platform(Settings(database_url=database_url, slots=2))
    mounted = Router([Mount("/audition", create_console(lambda: platform, alice, alice))])
    server = uvicorn.Server(uvicorn.Config(mounted, log_level="error", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("AUDITION_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        (thread := Thread(target=server.run, args=[[listener]])).start()
        yield
        server.should_exit = True
        thread.join()


@pytest.fixture
def predictor(registry):
    with scripted(lambda request: REPLIES[request["model"]]) as server:
        for name in ("good", "bad"):
            deploy(registry, name, server.url, plan=None)
        yield server


@pytest.fixture
def compare(predictor, tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("What is the capital of France?\n" * 6)
    return ["compare", "bad_v1", "good_v1", "--prompts", prompts]


def run(*arguments, typed=None):
    return CliRunner().invoke(app, list(map(str, arguments)), typed, catch_exceptions=False)


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def prefers_paris(request):
    case = json.loads(request["messages"][1]["content"])
    return f"A tie? No.\n**Verdict:** {'A' if 'Paris' in case['reply_a'] else 'B'}"


def test_the_interval_is_wilsons():
    """Newcombe (1998), Statistics in Medicine 17, 857: 81 of 263 gives 0.2553 to 0.3662."""
    match = Match.of("x", "y", wins=81, losses=182, ties=0)
    assert match.model == "y"
    assert (1 - match.high, 1 - match.low) == pytest.approx((0.2553, 0.3662), abs=5e-5)


def test_a_person_votes_blind_and_may_skip_or_stop(compare, registry):
    done = run(*compare, typed="t\nwhat?\nX\ns\nq\n")
    assert done.stderr.count("Reply A:") == 4
    assert "_v1" not in done.stderr
    assert "\x1b" not in done.stderr
    assert "No clear winner. Battles: 2 voted on by you." in done.stdout
    assert stored_votes(registry, panel=Panel.PEOPLE) == 2
    assert [entry["num_both_bad"] for entry in run_json("leaderboard")] == [1, 1]


def test_a_real_reward_model_finds_the_better_model(compare):
    result = run_json(*compare, "--judge", REWARD_MODEL)
    assert (result["winner"], result["panel"], result["battles"]) == ("good_v1", "judges", 6)
    assert [entry["num_wins"] for entry in run_json("leaderboard", "--judges")] == [6, 0]
    assert [entry["num_battles"] for entry in run_json("leaderboard")] == [0, 0]
    assert "model-labelled" in run("leaderboard", "--judges").stdout


@pytest.mark.parametrize(
    ("script", "wins", "ties"), [(prefers_paris, 6, 0), (lambda _: "A.", 0, 6)]
)
def test_an_endpoint_is_asked_in_both_orders(compare, script, wins, ties):
    with scripted(script) as judge:
        [match] = run_json(*compare, "--judge", "big", "--judge-url", f"{judge.url}/v1")["matches"]
    assert (match["wins"], match["ties"], len(judge.requests)) == (wins, ties, 12)
    assert wins == 0 or match["model"] == "good_v1"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("Verdict: B", "b"),
        ("A is longer.\n\n**Verdict: Reply B**\n", "b"),
        ("Verdict: B\nOn reflection, my verdict is a tie.", "tie"),
        ("verdict: reply_a", "a"),
        ("[[A]]", "a"),
        ("A fine question. My verdict: a hard call", None),
        ("Verdict: B is better than A.", None),
        ("Verdict: reply_a over reply_b", None),
        ("Verdict: A and B tie", "tie"),
    ],
)
def test_a_verdict_is_read_however_a_model_dresses_it(answer, verdict):
    assert read_verdict(answer) == verdict


def test_an_endpoint_judges_three_battles_at_once(compare):
    both_orders_of_three = Barrier(6, timeout=120)

    def together(request):
        both_orders_of_three.wait()
        return prefers_paris(request)

    with scripted(together) as judge:
        result = run_json(*compare, "--judge", "big", "--judge-url", judge.url)
    assert (result["winner"], result["battles"]) == ("good_v1", 6)


def test_a_busy_endpoint_is_asked_again(compare, monkeypatch):
    monkeypatch.setattr("audition.arena.judges.RETRY_WAITS_SECONDS", (0, 0))
    with scripted([failure(429, "Slow down."), failure(503, "Busy."), "tie", "tie"]) as judge:
        result = run_json(*compare, "--battles", 1, "--judge", "big", "--judge-url", judge.url)
    assert (result["battles"], result["void"]) == (1, 0)


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ("A good question!", Unavailable, "gave no verdict"),
        (Raw(401, "Bad key sk-secret"), Blocked, "AUDITION_ARENA_JUDGE_API_KEY"),
    ],
)
def test_a_judge_that_cannot_decide_casts_no_vote(compare, registry, answer, error, message):
    with scripted(lambda _: answer) as judge, pytest.raises(error, match=message) as raised:
        run(*compare, "--judge", "big", "--judge-url", judge.url)
    assert "sk-secret" not in str(raised.value)
    assert stored_votes(registry) == 0


def test_a_run_that_breaks_off_still_prints_its_json(compare, monkeypatch):
    def decide(*_):
        if not answers:
            raise Blocked("The key has expired.", "Renew it.")
        return answers.pop()

    answers = ["tie", "tie"]
    monkeypatch.setattr("audition.cli.voters._ask_at_the_terminal", decide)
    done = CliRunner().invoke(app, [*map(str, compare), "--json"])
    assert isinstance(done.exception, Blocked)
    assert json.loads(done.stdout)["battles"] == 2


def test_a_void_battle_is_counted_apart(compare, predictor):
    once = [failure(500, "Out of memory.")]
    predictor.script = lambda one: once.pop() if once and one["model"] == "bad_v1" else "Hi"
    result = run_json(*compare, "--battles", 2, typed="t\nt\n")
    assert result["battles"] + result["void"] == 2
    assert result["void"] == 1


def test_compare_refuses_models_that_cannot_meet(predictor, registry):
    with pytest.raises(Rejected, match="two or more different"):
        run("compare", "good_v1", "good_v1")
    with pytest.raises(NotFound, match="Did you mean bad_v1"):
        run("compare", "good_v1", "bad_v2")
    change(registry, "bad_v1", withheld=True)
    with pytest.raises(Rejected, match="bad_v1 takes no traffic"):
        run("compare", "good_v1", "bad_v1")


def test_the_leaderboard_is_a_table_or_a_spreadsheet(predictor, registry):
    change(registry, "good_v1", model_name="=HYPERLINK()", safety={"family_friendly_score": 0.97})
    vote(registry, "good_v1", "bad_v1", wins=30, losses=10)
    assert "good_v1 is the champion" in run("promote", "good_v1").stdout
    top = run("leaderboard").stdout.splitlines()[1].split()
    assert top[:4] == ["1", "good_v1", "champion", "1000?"]
    assert top[-6:] == ["40", "75%", "0%", "0.97", "-", "=HYPERLINK()"]
    best, _ = csv.DictReader(run("leaderboard", "--csv").stdout.splitlines())
    assert (best["model_name"], best["num_wins"]) == ("'=HYPERLINK()", "30")


def test_exported_votes_rate_as_the_leaderboard_does(predictor, registry, tmp_path):
    vote(registry, "good_v1", "bad_v1", wins=30, losses=10, ties=5)
    (path := tmp_path / "votes.csv").write_text(run("votes").stdout)
    rated = [each["rating"] for each in run_json("rate", path, "--anchor", "good_v1")]
    assert rated == pytest.approx([entry["celo_rating"] for entry in run_json("leaderboard")])
    assert len(run("votes", "--format", "jsonl").stdout.splitlines()) == 40


def test_a_dry_run_names_who_would_go_and_changes_nothing(predictor, registry):
    vote(registry, "good_v1", "bad_v1", wins=200)
    enqueue(registry, "next")
    assert "bad_v1 makes room for next_v1" in run("retire", "--dry-run").stdout
    assert run_json("retire", "--dry-run")["retirement"]["verdict"] == "beaten"


def test_a_bare_install_can_compare_and_rank(compare):
    absent = ["airflow", "fastapi", "numpy", "scipy", "sqlalchemy", "torch"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import audition.__main__"
    for arguments in (compare, ["leaderboard"]):
        command = [sys.executable, "-c", program, *arguments]
        done = subprocess.run(command, input="t\n", capture_output=True, text=True)
        assert (done.returncode, "good_v1" in done.stdout) == (0, True), done.stderr


def test_a_key_is_shown_once_and_its_name_is_free_after_revoking():
    key = run("keys", "create", "app").stdout.strip()
    with pytest.raises(Rejected, match="already a key named app"):
        run("keys", "create", "app")
    run("keys", "revoke", "app")
    assert run_json("keys", "create", "app")["key"] != key
    listed = run_json("keys", "list")
    assert [bool(each["revoked_at"]) for each in listed] == [True, False]
    assert key not in str(listed)
    with pytest.raises(Rejected, match="cannot have this name"):
        run("keys", "revoke", "../champion")


def test_the_export_is_written_as_it_arrives_and_a_break_is_an_error(monkeypatch, capsysbinary):
    def half(*_, **__):
        yield "model_a,model_b,winner\n"
        raise Unavailable("The registry is not answering.", "Wait.")

    monkeypatch.setitem(_EXPORTS, "csv", (half, "text/csv"))
    with pytest.raises(Unavailable):
        app(["votes"], standalone_mode=False)
    assert capsysbinary.readouterr().out == b"model_a,model_b,winner\n"
