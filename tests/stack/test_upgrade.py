"""A new release is installed over a stack that has a submission at every kind of wait."""

import shutil
from pathlib import Path

import pytest

import audition
from audition.registry import schema
from audition.stack.environment import project_file
from audition.submission.runs import Dag
from tests.support.arena import HELLO
from tests.support.models import save_tiny_model
from tests.support.stack import app_of, assert_torn_down, chat, running_stack
from tests.support.waiting import eventually

pytestmark = [pytest.mark.stack, pytest.mark.faults]

MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{newest}"


def upgrade():
    op.add_column("submissions", sa.Column("added", sa.String))
"""
LAST_STEP = "        deployed,\n"
NEW_STEP = 'Step(task_id="added", stage=Stage.STRESS, action=lambda run: run.tell("New.").id),'


def install(package):
    """This release, laid out as its wheel is."""
    shutil.copytree(Path(audition.__file__).parent, package, dirs_exist_ok=True)
    for name in ("dags", "plugins"):
        shutil.copytree(project_file(name), package / name, dirs_exist_ok=True)
    shutil.copy(project_file("airflow_settings.yaml"), package)


def upgrade(package):
    """The next release has one more column, and one more task. Gives its migration."""
    newest = max(path.name[:4] for path in schema.MIGRATIONS.glob("versions/[0-9]*.py"))
    migration = package / "registry/migrations/versions/9000_added.py"
    migration.write_text(MIGRATION.format(newest=newest))
    dag = package / "dags/submit_model.py"
    dag.write_text(dag.read_text().replace(LAST_STEP, NEW_STEP + LAST_STEP))
    return migration


def test_runs_votes_and_models_carry_on_through_an_upgrade(tmp_path, tiny_model):
    install(package := tmp_path / "site/audition")
    other_model = save_tiny_model(tmp_path / "other", seed=1)
    with running_stack(
        tmp_path / "home",
        PYTHONPATH=package.parent,
        AUDITION_ALLOWED_ROOTS=f"{tiny_model},{other_model}",
        AUDITION_SLOTS=3,
        AUDITION_SERVING_KERNELS=False,
    ) as stack:
        stack.pause(Dag.PROFILE, Dag.SCORE)
        serving = [stack.submit(tiny_model) for _ in range(2)]
        for submission_id in serving:
            stack.wait_for(submission_id, "deployed")
        with app_of(stack, serving[0]) as app:
            eventually(lambda: app.get("/health").json()["models"] == 2)
            battle = app.post("/v1/battles", json={"messages": HELLO}).json()["id"]
            ballot = {"url": f"/v1/battles/{battle}/vote", "json": {"winner": "a", "voter": "ann"}}
            receipt = app.post(**ballot).raise_for_status().json()
            quantizing = stack.submit(other_model)
            eventually(lambda: stack.workloads(quantizing, "quantize"), poll=0.02)[0].suspend()
            queued = stack.submit(tiny_model)
            stack.wait_for(queued, lambda record: record.waits_for)

            assert stack.registry  # opened now, since this older code would be refused later
            migration = upgrade(package)  # under the running stack, as pip would
            stack.cli("down")
            stack.up()

            app.base_url = stack.gateway_url
            eventually(lambda: chat(app).is_success)
            assert app.post(**ballot).json() == receipt
        stack.wait_for(quantizing, "deployed")
        assert_torn_down(stack, *serving)
        stack.wait_for(queued, "deployed")
        stack.wait_for(newcomer := stack.submit(tiny_model), "deployed")
        assert "New." in [event.message for event in stack.airflow.story(newcomer).events]
        assert len(stack.airflow.records()) == 5
        assert "ALERT" not in stack.home.part("scheduler").log.read_text()
        assert_torn_down(stack, quantizing, queued, newcomer)

        stack.cli("down")
        migration.unlink()
        assert "Upgrade Audition" in stack.cli("up", "--port", stack.port, status=1).stderr
