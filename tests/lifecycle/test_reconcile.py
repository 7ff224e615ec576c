import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from subprocess import check_call
from unittest.mock import Mock

import pytest

from audition.errors import Blocked, Unavailable
from audition.lifecycle import admission, measuring, teardown
from audition.lifecycle.reconcile.observation import Surroundings, observe
from audition.lifecycle.reconcile.plan import plan
from audition.registry import submissions
from audition.registry.columns import now
from audition.submission.runs import Dag, RunState
from audition.submission.status import Stage
from tests.support.lifecycle import World
from tests.support.postgres import find_programs


def make_due(world, submission_id):
    with world.registry.writing() as session:
        submissions.get(session, submission_id).teardown_due_at = now() - timedelta(seconds=1)


def test_a_healthy_installation_needs_nothing(world):
    world.deploy()
    world.start_quantizer(world.admit(profile="none"))
    world.admit()
    assert world.plan() == []


def test_a_run_marked_failed_fails_its_submission_and_frees_its_pod(world):
    world.start_quantizer(submission_id := world.admit())
    world.run_states[world.row(submission_id).run_id] = RunState.FAILED
    assert [request.dag for request in world.reconcile()] == [Dag.TEARDOWN]
    assert (world.row(submission_id).status, world.cluster.workloads) == ("failed", {})


def test_a_submission_whose_run_vanished_carries_on_in_a_new_one(world):
    submission_id = world.admit(generation_params={"top_k": 3})
    world.run_states.clear()
    (request,) = world.reconcile()
    assert request.conf["generation_params"] == {"top_k": 3}
    assert (
        admission.register(world.platform, request.run_id, "airflow", request.conf) == submission_id
    )


def test_a_teardown_that_nobody_started_is_started_once(world):
    world.deactivate(submission_id := world.deploy())
    make_due(world, submission_id)
    (request,) = world.reconcile()
    assert request.conf == {"submission_id": submission_id}
    world.run_states[request.run_id] = RunState.QUEUED
    assert world.reconcile() == []


def test_a_parked_teardown_is_left_until_it_is_due(world):
    world.deactivate(submission_id := world.deploy())
    teardown.park(world.run(submission_id, Stage.TEARDOWN))
    assert world.reconcile() == []
    make_due(world, submission_id)
    assert len(world.reconcile()) == 1


def test_a_vanished_service_is_restarted_and_one_that_keeps_vanishing_is_reported(world):
    submission_id = world.deploy()
    for times in range(6):
        world.cluster.workloads.clear()
        world.reconcile()
        assert world.service_of(submission_id)
        assert len(world.alerts()) == (times >= 3)


def test_the_replica_of_a_dead_profile_is_removed(world):
    submission_id = start_replica(world).labels.submission_id
    world.reconcile()
    assert list(world.cluster.workloads) == [world.service_of(submission_id)]
    assert world.slots().free == 1


def test_a_workload_created_after_its_teardown_is_removed(world):
    submission_id = world.deploy()
    late = dict(world.cluster.workloads)
    world.tear_down(submission_id)
    world.cluster.workloads |= late
    world.reconcile()
    assert world.cluster.workloads == {}


def test_a_deploy_that_finishes_between_plan_and_action_is_left_alone(world):
    world.quantize(submission_id := world.admit())
    world.serve(submission_id)
    world.run_states[world.row(submission_id).run_id] = RunState.FAILED
    steps = world.plan()
    assert steps
    world.mark_deployed(submission_id)
    assert world.apply(steps) == []
    assert world.row(submission_id).status == "deployed"
    assert world.service_of(submission_id)


@pytest.mark.parametrize("state", [RunState.FAILED, RunState.SUCCESS])
def test_a_run_that_is_cleared_between_plan_and_action_carries_on(world, state):
    job = world.start_quantizer(submission_id := world.admit())
    run_id = world.row(submission_id).run_id
    world.run_states[run_id] = state
    steps = world.plan()
    assert len(steps) == 2
    world.run_states[run_id] = RunState.QUEUED
    assert world.apply(steps) == []
    row = world.row(submission_id)
    assert (row.status, row.run_id, job.name in world.cluster.workloads) == (
        "pending",
        run_id,
        True,
    )


def test_a_profile_that_is_cleared_between_plan_and_action_keeps_its_replica(world):
    replica = start_replica(world)
    steps = world.plan()
    assert steps
    world.run_states["dead"] = RunState.RUNNING
    world.apply(steps)
    assert replica.name in world.cluster.workloads


@pytest.mark.parametrize("error", [Blocked("403.", "Grant it."), Unavailable("500.", "Wait.")])
def test_an_error_from_the_cluster_deletes_nothing_and_alerts_once(world, error):
    world.tear_down(world.deploy(profile="none"))
    world.deploy()
    world.cluster.error = error
    for _ in range(3):
        world.reconcile()
    assert (len(world.artifacts()), world.slots().free, len(world.alerts())) == (2, 1, 1)
    world.cluster.error = None
    world.reconcile()
    assert world.alerts() == []


def test_on_the_wrong_cluster_nothing_is_started_or_freed(world):
    world.deploy()
    world.cluster.identity, world.cluster.workloads = "cluster-b", {}
    world.reconcile()
    assert (world.cluster.workloads, world.slots().free) == ({}, 1)
    assert "cluster-b" in world.alerts()[0]


def test_an_empty_registry_reports_what_it_finds_and_removes_none_of_it(world, tmp_path):
    world.deploy()
    new = World(tmp_path, world.model, f"sqlite:///{tmp_path / 'new.db'}", world.cluster)
    new.reconcile()
    assert len(new.alerts()) == 2
    new.tear_down(new.deploy())  # the same id as the stranger's
    new.reconcile()
    assert len(world.cluster.workloads) == 1
    assert world.artifacts() >= {next(iter(world.cluster.workloads.values())).job.artifact}


def restored_copy(database_url, folder, request):
    """Backed up and restored as the runbook says. Gives the copy's URL."""
    backup = folder / "backup"
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(folder / "registry.db")) as live:
            live.execute("VACUUM INTO ?", [str(backup)])
        return f"sqlite:///{backup}"
    url, programs = request.getfixturevalue("postgres").new_database(), find_programs()
    check_call([programs / "pg_dump", "--format=custom", f"--file={backup}", database_url])
    check_call([programs / "pg_restore", f"--dbname={url}", backup])
    return url


def test_a_restored_backup_spares_what_it_has_forgotten(world, database_url, tmp_path, request):
    world.tear_down(world.deploy())
    url = restored_copy(database_url, tmp_path, request)
    world.deploy()  # reuses the artifact that the backup believes to be unused
    world.deploy(profile="none")
    restored = World(tmp_path, world.model, url, world.cluster, artifact_keep_hours=0)
    restored.reconcile()
    assert (len(world.cluster.workloads), len(world.artifacts())) == (2, 2)
    assert len(restored.alerts()) == 3


def plan_later(world, **delay):
    seen = observe(world.platform, world.run_state)
    steps = plan(replace(seen, at=seen.at + timedelta(**delay)), world.platform.settings.lifecycle)
    return [f"{type(step).__name__}: {step.reason}" for step in steps]


def start_replica(world):
    run = world.run(world.deploy(), Stage.PROFILE, "dead")
    measuring.take_turn(run)
    measuring.reserve_replica(run)
    measuring.replica_answers(run)
    return list(world.cluster.workloads.values())[-1]


def test_a_replica_that_will_not_go_keeps_its_slot_and_is_reported(world):
    world.cluster.stuck.add(start_replica(world).name)
    world.reconcile()
    assert world.slots().free == 0
    assert any("will not go" in step for step in plan_later(world, minutes=6))


def test_a_replica_created_after_its_turn_ended_is_removed(world):
    replica = start_replica(world)
    world.reconcile()
    world.cluster.start(replica)
    world.reconcile()
    assert (replica.name in world.cluster.workloads, world.alerts()) == (False, [])


def test_a_teardown_whose_run_never_starts_is_reported(world):
    world.deactivate(submission_id := world.deploy())
    make_due(world, submission_id)
    world.run_states[world.reconcile()[0].run_id] = RunState.QUEUED
    assert plan_later(world, minutes=5) == []
    assert "not paused" in plan_later(world, hours=1)[0]


def test_measurements_that_were_never_triggered_are(world):
    world.deploy()
    assert [step.partition(":")[0] for step in plan_later(world, minutes=2)] == ["Measure"] * 2


def test_the_alert_for_a_service_that_keeps_stopping_outlasts_its_good_moments(world):
    world.deploy()
    for _ in range(4):
        world.cluster.workloads.clear()
        world.reconcile()
    world.reconcile()
    assert len(world.alerts()) == 1


def test_an_action_that_fails_holds_up_no_other(world, monkeypatch):
    world.tear_down(world.deploy())
    world.deactivate(submission_id := world.deploy(profile="none"))
    make_due(world, submission_id)
    monkeypatch.setattr(world.platform.store, "delete", Mock(side_effect=PermissionError))
    assert [request.dag for request in world.reconcile()] == [Dag.TEARDOWN]
    assert "PermissionError" in world.alerts()[0]


def test_an_upload_that_began_while_reconcile_looked_is_not_collected(world):
    world.start_quantizer(world.admit())
    seen = replace(
        observe(world.platform, world.run_state),
        attempts=[],
        surroundings=Surroundings("cluster-a"),
    )
    steps = plan(seen, world.platform.settings.lifecycle)
    assert [step.describe()["action"] for step in steps] == ["CollectArtifact"]
    world.apply(steps)
    assert len(world.artifacts()) == 1
