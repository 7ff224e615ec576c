"""The README's commands, taken from the README and run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import audition, audition_json
from tests.support.stack import QUICK

pytestmark = pytest.mark.readme

ROOT = Path(__file__).parents[2]
DEMO, TOUR = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)


@pytest.fixture
def shell():
    """Only settings differ from a newcomer's: the profile and the score are brief."""

    def run(script, typed=""):
        done = subprocess.run(
            ["bash", "-euxo", "pipefail", "-c", script],
            cwd=ROOT,
            env=os.environ | QUICK,
            input=typed,
            stdout=subprocess.PIPE,
            text=True,
            timeout=1200,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    yield run
    audition("down")


def test_the_demo_deploys_profiles_and_scores_two_models(shell):
    demo, tests = DEMO.splitlines()
    assert tests == "make test"  # which runs beside this, and not inside it
    shell(demo)
    records = audition_json("list", "--status", "deployed")
    assert [bool(each["benchmark"] and each["safety"]) for each in records] == [True, True]


def test_the_tour_compares_two_models_and_ships_one(shell):
    printed = shell(TOUR, typed="a\nb\nq\n")
    second, first = audition_json("list")
    assert (first["status"], first["champion"], first["num_battles"]) == ("deployed", True, 2)
    assert second["status"] == "torndown"
    assert f'"model":"{first["submission_id"]}"' in printed  # the gateway's answer to `champion`
