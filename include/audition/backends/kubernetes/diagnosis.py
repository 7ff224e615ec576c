"""From an object's status to why it will not run, and who can mend that.

KServe reports a pod that finds no node, or no image, as still loading. So pods are read directly.
"""

from datetime import UTC, datetime

from audition.backends.kubernetes.kinds import Object, condition, holds
from audition.errors import AuditionError, Blocked, Unavailable

LONGEST_QUOTE = 400
MORE_ROOM = (
    "Choose a smaller profile, or have the operator raise AUDITION_KUBERNETES_MEMORY_HEADROOM."
)
MEND_IMAGE = "Check AUDITION_KUBERNETES_IMAGE and _PULL_SECRETS, and that nodes reach the registry."
# The kubelet's reasons. A registry may be down for a moment, and a node's Secrets may be late.
PULL_FAILURES = {
    "ErrImagePull": Unavailable,
    "ImagePullBackOff": Unavailable,
    "ImageInspectError": Unavailable,
    "RegistryUnavailable": Unavailable,
    "ErrImageNeverPull": Blocked,
    "InvalidImageName": Blocked,
    "SignatureValidationFailed": Blocked,
}
START_FAILURES = {
    "CreateContainerConfigError": Unavailable,
    "CreateContainerError": Unavailable,
    "StartError": Blocked,
}
MODES_OF_NO_USE = ("Knative", "Serverless", "ModelMesh")


def pod_trouble(pod: Object, schedule_timeout_seconds: float) -> AuditionError | None:
    status = pod.get("status", {})
    if status.get("phase") == "Failed" and "reason" in status:
        return _ended_by_its_node(pod)
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        waited = datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
        if waited.total_seconds() > schedule_timeout_seconds:
            return Blocked(
                f"No node can take the pod: {_quote(scheduled.get('message'))}.",
                "Add or free such a node, or correct AUDITION_SLOTS, the node selector or the "
                "tolerations.",
            )
    return next(filter(None, map(_container_trouble, _containers(pod))), None)


def last_output(pod: Object) -> str:
    """The end of the log of each container that failed, as the kubelet has kept it."""
    return "".join(_ending(container).get("message", "") for container in _containers(pod))


def deployment_trouble(deployment: Object) -> AuditionError | None:
    """A pod that is refused never exists, so only its Deployment can say why."""
    if not holds(deployment, "ReplicaFailure"):
        return None
    why = condition(deployment, "ReplicaFailure").get("message")
    return Unavailable(
        f"The cluster refused the pod: {_quote(why)}.",
        "Check the namespace's quota and policies, and that deploy/ has been applied.",
    )


def kserve_trouble(service: Object) -> AuditionError | None:
    status = service.get("status", {})
    if (mode := status.get("deploymentMode")) in MODES_OF_NO_USE:
        return Blocked(
            f"KServe runs the service in {mode} mode, and not as a plain Deployment.",
            "Before KServe 0.16, set AUDITION_KUBERNETES_KSERVE_MODE to RawDeployment.",
        )
    model = status.get("modelStatus", {})
    if model.get("transitionStatus") == "InvalidSpec":
        why = model.get("lastFailureInfo", {}).get("message")
        return Blocked(
            f"KServe refused the service: {_quote(why)}.",
            "Check AUDITION_KUBERNETES_POD_PATCH, and the log of KServe's controller.",
        )
    return None


def _ended_by_its_node(pod: Object) -> AuditionError:
    status = pod["status"]
    if status["reason"] == "DeadlineExceeded":
        return Blocked(
            f"The job was still running after {pod['spec']['activeDeadlineSeconds']} s.",
            "Raise AUDITION_LIFECYCLE_JOB_TIMEOUT_SECONDS if it needs longer.",
        )
    return Unavailable(
        f"Its node ended the pod ({status['reason']}): {_quote(status.get('message'))}.",
        "If that recurs, check the node's health, its free disk and its memory.",
    )


def _container_trouble(container: Object) -> AuditionError | None:
    waiting = container["state"].get("waiting", {})
    reason, image = waiting.get("reason", ""), container["image"]
    if kind := PULL_FAILURES.get(reason):
        cause = f"The image {image} cannot be pulled: {_quote(waiting.get('message'))}."
        return kind(cause, MEND_IMAGE)
    ended = _ending(container)
    for state in (waiting, ended):
        if kind := START_FAILURES.get(state.get("reason", "")):
            return kind(
                f"The container cannot be started: {_quote(state.get('message'))}.",
                f"Check that {image} is the right image, and AUDITION_KUBERNETES_POD_PATCH.",
            )
    if ended.get("reason") == "OOMKilled":
        return Blocked(f"The {container['name']} container ran out of memory.", MORE_ROOM)
    if not ended.get("exitCode"):
        return None
    how = "keeps crashing" if reason == "CrashLoopBackOff" else "crashed"
    last_words = ended.get("message", "").strip().rpartition("\n")[2]
    return Unavailable(
        f"The {container['name']} container {how}, with exit code {ended['exitCode']}"
        + (f": {_quote(last_words)}." if last_words else "."),
        "If that recurs, run `audition doctor`, which tests the image and its access to the store.",
    )


def _containers(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def _ending(container: Object) -> Object:
    """How it last ended. Empty if it is running again, or has never run."""
    state = container["state"]
    last_run = container.get("lastState", {}) if "waiting" in state else state
    return dict(last_run.get("terminated", {}))


def _quote(message: str | None) -> str:
    return (message or "no reason was given")[:LONGEST_QUOTE].rstrip(". ")
