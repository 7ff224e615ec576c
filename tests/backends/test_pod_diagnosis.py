"""Statuses that the test cluster cannot bring about, as it has no cgroups and no KServe."""

from datetime import UTC, datetime

import pytest

from audition.backends.kubernetes.diagnosis import kserve_trouble, pod_trouble
from audition.errors import Blocked, Unavailable

OUT_OF_MEMORY = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}


def trouble(**status):
    pod = {"metadata": {"creationTimestamp": datetime.now(UTC).isoformat()}, "status": status}
    return pod_trouble(pod, schedule_timeout_seconds=3600)


def container(state, last=None):
    return [{"name": "worker", "image": "worker:1", "state": state, "lastState": last or {}}]


@pytest.mark.parametrize("states", [[OUT_OF_MEMORY], [BACKING_OFF, OUT_OF_MEMORY]])
def test_running_out_of_memory_has_its_own_cause_and_remedy(states):
    error = trouble(containerStatuses=container(*states))
    assert isinstance(error, Blocked)
    assert "ran out of memory" in str(error) and "MEMORY_HEADROOM" in str(error)


def test_a_container_that_is_running_again_is_in_no_trouble():
    assert trouble(containerStatuses=container({"running": {}}, OUT_OF_MEMORY)) is None


def test_a_container_that_cannot_be_created_is_not_waited_for():
    stuck = {"waiting": {"reason": "CreateContainerError", "message": "no such device"}}
    assert "no such device" in str(trouble(containerStatuses=container(stuck)))


def test_an_eviction_is_tried_again():
    error = trouble(
        phase="Failed", reason="Evicted", message="The node was low on resource: memory."
    )
    assert isinstance(error, Unavailable)
    assert "(Evicted): The node was low on resource: memory." in str(error)


def test_an_autoscaler_is_given_time_to_add_a_node():
    waiting = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    assert trouble(phase="Pending", conditions=[waiting]) is None


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        ({"deploymentMode": "Serverless"}, "KSERVE_MODE"),
        ({"modelStatus": {"transitionStatus": "InvalidSpec"}}, "KServe refused"),
    ],
)
def test_kserve_can_refuse_a_service_or_run_it_the_wrong_way(status, cause):
    assert cause in str(kserve_trouble({"status": status}))


def test_a_new_or_loading_inference_service_is_in_no_trouble():
    loading = {"deploymentMode": "Standard", "conditions": [{"type": "Ready", "status": "False"}]}
    assert kserve_trouble({}) is kserve_trouble({"status": loading}) is None
