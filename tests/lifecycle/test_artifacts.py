import pytest

from audition.errors import Unavailable
from audition.lifecycle.jobs import open_attempt
from audition.lifecycle.quantize import Quantize
from audition.storage.artifacts import fetch_artifact
from audition.submission.status import Stage


def test_a_resubmission_with_other_settings_quantizes_nothing(world):
    first = world.deploy()
    second = world.admit(generation_params={"temperature": 0.1}, formatter={})
    assert world.start_quantizer(second) is None
    assert world.row(second).artifact_id == world.row(first).artifact_id


def test_another_profile_gets_its_own_artifact(world):
    world.deploy(profile="int8")
    assert world.start_quantizer(world.admit(profile="none"))


def test_of_two_quantizers_at_once_the_first_to_finish_is_published(world, tmp_path):
    slow, quick = world.admit(), world.admit()
    slow_job, quick_job = world.start_quantizer(slow), world.start_quantizer(quick)
    assert slow_job.job.destination != quick_job.job.destination
    world.finish_quantizer(quick)
    world.reconcile()
    assert len(world.artifacts()) == 2  # nobody removes the files of one that is still writing
    world.finish_quantizer(slow)
    world.reconcile()
    assert world.row(slow).artifact_id == world.row(quick).artifact_id
    assert world.artifacts() == {quick_job.job.destination}
    fetch_artifact(world.platform.store, quick_job.job.destination, tmp_path)


def test_a_retried_task_reattaches_and_a_killed_job_starts_afresh(world):
    submission_id = world.admit()
    run = world.run(submission_id, Stage.QUANTIZE)
    first = open_attempt(run, Quantize())
    assert open_attempt(run, Quantize()).name == first.name
    with pytest.raises(Unavailable, match="without an answer"):
        world.finish_quantizer(submission_id)
    assert open_attempt(run, Quantize()).job.destination != first.job.destination


def test_an_artifact_pinned_after_the_plan_to_collect_it_survives(world):
    world.tear_down(world.deploy())
    steps = world.plan()
    assert [step.describe()["action"] for step in steps] == ["CollectArtifact"]
    world.deploy()
    world.apply(steps)
    assert len(world.artifacts()) == 1


def test_an_artifact_collected_just_before_its_pin_is_made_again(world, monkeypatch, tmp_path):
    world.tear_down(world.deploy())
    steps, store = world.plan(), world.platform.store
    objects = store.objects

    def list_and_then_collect(prefix):
        monkeypatch.setattr(store, "objects", objects)
        intact = list(objects(prefix))
        world.apply(steps)
        return intact

    submission_id = world.admit()
    monkeypatch.setattr(store, "objects", list_and_then_collect)
    world.quantize(submission_id)
    world.serve(submission_id)
    artifact = world.cluster.workloads[world.service_of(submission_id)].job.artifact
    assert world.artifacts() == {artifact} != {steps[0].subject}
    fetch_artifact(store, artifact, tmp_path)


def test_a_collected_artifact_is_made_again(world):
    world.tear_down(world.deploy())
    world.reconcile()
    assert world.artifacts() == set()
    assert world.start_quantizer(world.admit())


def test_an_artifact_with_a_missing_file_is_not_reused(world):
    world.deploy()
    (prefix,) = world.artifacts()
    (world.platform.store.folder(prefix) / "config.json").unlink()
    assert world.start_quantizer(world.admit())
