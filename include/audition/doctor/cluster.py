"""Checks of the cluster: rights, GPUs, and a real pod from each image."""

import time
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from secrets import token_hex

from audition.backends.backend import Labels, Workload
from audition.backends.capacity import GIB
from audition.backends.kubernetes.backend import KubernetesBackend
from audition.backends.kubernetes.jobs import PodWatch
from audition.backends.kubernetes.kinds import (
    ACCESS_REVIEW,
    INFERENCE_SERVICE,
    NODE,
    POD,
    WORKLOAD_KINDS,
    Object,
    holds,
)
from audition.backends.kubernetes.patch import patched
from audition.backends.kubernetes.pods import CONTAINER, job_spec
from audition.backends.kubernetes.resources import GPU
from audition.doctor.findings import Caution, Finding
from audition.errors import Blocked
from audition.lifecycle.platform import Platform
from audition.storage.jobs import job_key, read_outcome, write_job
from audition.storage.probe import ProbeJob, ProbeResult

RIGHTS = [
    {"verb": "get", "group": "", "resource": "pods", "subresource": "log"},
    *(
        {"verb": verb, "group": kind.group, "resource": kind.plural}
        for kind in WORKLOAD_KINDS
        for verb in ("create", "delete", "get", "list")
    ),
]
POD_TIMEOUT_SECONDS = 100
NO_NODE_SECONDS = 20


def examine_cluster(platform: Platform) -> Iterator[Finding]:
    backend = KubernetesBackend(platform.settings)
    yield (reached := Finding.of("cluster", partial(_cluster, backend)))
    if reached.state == "failed":
        return
    yield Finding.of("rights", partial(_rights, platform, backend))
    yield Finding.of("GPUs", partial(_gpus, platform, backend))
    yield Finding.of("worker image", partial(_worker_image, platform, backend))
    yield Finding.of("vLLM image", partial(_vllm_image, platform, backend))


def _cluster(backend: KubernetesBackend) -> str:
    site, uses_kserve = backend.site(), backend.uses_kserve()
    if uses_kserve and not backend.cluster.serves(INFERENCE_SERVICE):
        raise Blocked(
            "The cluster has no KServe.", "Install it, or unset AUDITION_KUBERNETES_SERVICE_KIND."
        )
    return f"Services are {'InferenceServices' if uses_kserve else 'Deployments'} in {site}."


def _rights(platform: Platform, backend: KubernetesBackend) -> str:
    def is_allowed(right: Object) -> bool:
        attributes = right | {"namespace": platform.settings.kubernetes.namespace}
        question = ACCESS_REVIEW.manifest({}, {"resourceAttributes": attributes})
        answer = backend.cluster.create(ACCESS_REVIEW, question)
        return bool(answer and answer["status"]["allowed"])

    if missing := [right for right in RIGHTS if not is_allowed(right)]:
        names = [f"{it['verb']} {it['resource']}/{it.get('subresource', '')}" for it in missing]
        raise Blocked(
            f"Audition may not: {', '.join(name.rstrip('/') for name in names)}.",
            "Apply deploy/rbac.yaml.",
        )
    return f"All {len(RIGHTS)} are granted."


def _gpus(platform: Platform, backend: KubernetesBackend) -> str:
    capacity, labels = platform.capacity, platform.settings.kubernetes.node_selector
    if capacity.device == "cpu":
        return "None is needed, as AUDITION_DEVICE is cpu."
    try:
        nodes = backend.cluster.find(NODE, ",".join(f"{key}={labels[key]}" for key in labels))
    except Blocked as error:
        raise Caution.of(error.problems) from error
    gpus = sum(
        int(node["status"]["allocatable"].get(GPU, 0))
        for node in nodes
        if holds(node, "Ready") and not node["spec"].get("unschedulable")
    )
    seen = f"The selected nodes offer {gpus} {GPU}, and AUDITION_SLOTS is {capacity.slots}."
    if gpus < capacity.slots:
        raise Caution(
            seen,
            "Unless an autoscaler adds nodes, check NVIDIA's device plugin and the node selector, "
            "or lower AUDITION_SLOTS.",
        )
    return seen


def _worker_image(platform: Platform, backend: KubernetesBackend) -> str:
    prefix, image = f"doctor/{token_hex(4)}", platform.settings.kubernetes.image
    write_job(platform.store, prefix, ProbeJob())
    impatient = {"env": [{"name": "AWS_MAX_ATTEMPTS", "value": "2"}]}  # a job would wait for S3
    try:
        _run_pod(platform, backend, job_key(prefix), impatient)
        outcome = read_outcome(platform.store, prefix)
    finally:
        platform.store.delete(prefix)
    if outcome.result is None:
        raise Blocked(
            f"A pod of {image} ran, but left no result in the store.",
            "Build it from deploy/worker.Dockerfile, and give pods the same S3 as Airflow.",
        )
    pod = ProbeResult.model_validate(outcome.result)
    if pod.version != version("audition"):
        raise Blocked(
            f"{image} has Audition {pod.version}, and Airflow has {version('audition')}.",
            "Build both images from one checkout.",
        )
    if platform.capacity.device == "cuda" and not pod.can_compile:
        raise Blocked(
            f"{image} lacks a C compiler or Python's headers, which the GPU's kernels need.",
            "Build it from deploy/worker.Dockerfile.",
        )
    if platform.hub_token() and not pod.has_hub_token:
        raise Caution(
            "Airflow has a Hub token and pods have none, so a private repo fails after preflight.",
            f"Add HF_TOKEN to the Secret {platform.settings.kubernetes.secret}.",
        )
    return f"A pod of {image} ran, and read and wrote the store."


def _vllm_image(platform: Platform, backend: KubernetesBackend) -> str:
    settings, capacity = platform.settings, platform.capacity
    if image := settings.kubernetes.vllm_image:
        has_vllm = ["sh", "-c", "command -v vllm || { echo it has no vllm command; exit 1; }"]
        _run_pod(platform, backend, "", {"image": image, "command": has_vllm, "envFrom": None})
        return f"A pod of {image} ran, and has the vllm command."
    remedy = "Set AUDITION_KUBERNETES_VLLM_IMAGE."
    if settings.serving.engine == "vllm":
        raise Blocked("None is named, and AUDITION_SERVING_ENGINE is vllm.", remedy)
    if capacity.device == "cuda" and capacity.slots > 1:
        raise Caution("None is named, so a model that needs several GPUs will fail.", remedy)
    return "None is needed, as every model fits one slot."


def _run_pod(platform: Platform, backend: KubernetesBackend, key: str, container: Object) -> None:
    """It takes no GPU, and has no labels, so that `reconcile` does not see it."""
    name = f"audition-doctor-{token_hex(4)}"
    workload = Workload(name, Labels("", "", "", ""), key, ProbeJob(), 0, GIB // 4, 0)
    spec = job_spec(workload, platform.settings)
    spec = patched(spec, {"containers": [{"name": CONTAINER, **container}]})
    impatient = {"schedule_timeout_seconds": NO_NODE_SECONDS}
    watch = PodWatch(platform.settings.kubernetes.model_copy(update=impatient), name)
    deadline = time.monotonic() + POD_TIMEOUT_SECONDS
    backend.cluster.create(POD, POD.manifest({"name": name}, spec))
    try:
        while (ending := watch.ending()) is None:
            if time.monotonic() > deadline:
                raise Caution(
                    f"A test pod had not finished after {POD_TIMEOUT_SECONDS} s.",
                    "A first pull takes minutes: try again. If it lasts, check that pods reach S3.",
                )
            time.sleep(0.25)
    finally:
        watch.stop()
    if ending.trouble:
        raise ending.trouble
