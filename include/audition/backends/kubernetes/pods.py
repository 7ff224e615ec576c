"""The one pod spec behind every job and both kinds of service."""

from math import ceil

from audition.backends.backend import WORKER_VARIABLES, Workload
from audition.backends.capacity import GIB
from audition.backends.kubernetes.kinds import Object
from audition.backends.kubernetes.patch import patched, read_patch
from audition.backends.kubernetes.resources import resources
from audition.backends.memory import reward_host_bytes
from audition.errors import Blocked
from audition.serving.job import ServeJob
from audition.serving.vllm import vllm_command
from audition.settings import Settings
from audition.settings.kubernetes import KubernetesSettings

CONTAINER = "worker"
VLLM_CONTAINER = "vllm"
PORT = 8080
USER_ID = 10001
SCRATCH = "/tmp"
FRONT_END_BYTES = 2 * GIB
"""What the predictor takes, less its reward model, when vLLM holds the weights."""
# A restarted container finds the files of the one that was killed, and no room for its own.
_CLEAR_SCRATCH_THEN = ["sh", "-c", 'rm -rf "$TMPDIR"/audition-* && exec "$@"', "sh"]


def job_spec(workload: Workload, settings: Settings) -> Object:
    worker = _worker(workload.key, settings) | {
        "resources": resources(
            settings.kubernetes, workload.gpus, workload.memory_bytes, workload.disk_bytes
        )
    }
    once = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": ceil(settings.lifecycle.job_timeout_seconds),
    }
    return _spec(settings.kubernetes, [worker], once)


def service_spec(workload: Workload, settings: Settings) -> Object:
    job, cluster = workload.job, settings.kubernetes
    assert isinstance(job, ServeJob)
    predictor = _worker(workload.key, settings)
    predictor |= {
        "command": [*_CLEAR_SCRATCH_THEN, *predictor["command"]],
        "resources": resources(cluster, workload.gpus, workload.memory_bytes, workload.disk_bytes),
        "ports": [{"containerPort": PORT, "protocol": "TCP"}],
        "readinessProbe": {
            "httpGet": {"path": f"/v1/models/{job.config.name}", "port": PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": 10,
        },
    }
    draining = {"terminationGracePeriodSeconds": job.settings.drain_seconds + 5}
    if job.config.engine == "vllm":
        containers = _with_vllm(predictor, workload, job, cluster)
        return _spec(cluster, containers, draining, _vllm_volumes(cluster))
    return _spec(cluster, [predictor], draining)


def _spec(cluster: KubernetesSettings, containers: list[Object], *additions: Object) -> Object:
    spec: Object = {
        "containers": containers,
        "volumes": [_scratch_volume("scratch", cluster)],
        "serviceAccountName": cluster.service_account,
        "automountServiceAccountToken": False,
        # Links would turn a Service named `audition-...` into AUDITION_* variables.
        "enableServiceLinks": False,
        # So that the worker is not process 1, which ignores SIGTERM and would sit on its GPU.
        "shareProcessNamespace": True,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER_ID,
            "runAsGroup": USER_ID,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "imagePullSecrets": [{"name": name} for name in cluster.pull_secrets],
        "nodeSelector": cluster.node_selector,
        "tolerations": cluster.tolerations,
    }
    lacking = {VLLM_CONTAINER} - {container["name"] for container in containers}
    for addition in (*additions, read_patch(cluster.pod_patch, without=lacking)):
        spec = patched(spec, addition)
    return spec


def _worker(key: str, settings: Settings) -> Object:
    if not settings.store_location.startswith("s3://"):
        raise Blocked(
            "Pods cannot reach a store that is a folder.", "Set AUDITION_STORE_URL to s3://BUCKET."
        )
    cluster = settings.kubernetes
    variables = {
        "AUDITION_STORE_URL": settings.store_location,
        "AUDITION_SERVING_HOST": "0.0.0.0",
        "AUDITION_SERVING_PORT": PORT,
        **WORKER_VARIABLES,
    }
    return _container(CONTAINER, _required(cluster.image, "IMAGE"), cluster, variables) | {
        "command": ["python", "-m", "audition.worker"],
        "args": [key],
        "envFrom": [{"secretRef": {"name": cluster.secret, "optional": True}}],
    }


def _container(name: str, image: str, cluster: KubernetesSettings, variables: Object) -> Object:
    common = {
        "HOME": SCRATCH,
        "TMPDIR": SCRATCH,
        "TRITON_CACHE_DIR": f"{SCRATCH}/triton",  # kept when a container restarts
        "USER": "audition",  # torch asks for a name, and an image need not know this user
        "OMP_NUM_THREADS": cluster.cpus,  # or else one for each of the node's cores
    }
    return {
        "name": name,
        "image": image,
        "env": [{"name": key, "value": str(value)} for key, value in (common | variables).items()],
        "volumeMounts": [{"name": "scratch", "mountPath": SCRATCH}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _with_vllm(
    predictor: Object, workload: Workload, job: ServeJob, cluster: KubernetesSettings
) -> list[Object]:
    """vLLM gets the GPUs. The predictor keeps the secrets, and is charged for what it downloads."""
    models = {"name": "models", "mountPath": job.settings.vllm_folder}
    image = _required(cluster.vllm_image, "VLLM_IMAGE")
    vllm: Object = _container(VLLM_CONTAINER, image, cluster, {"VLLM_NO_USAGE_STATS": 1}) | {
        "command": vllm_command(job.config, job.settings),
        "resources": resources(cluster, workload.gpus, workload.memory_bytes, 0),
    }
    vllm["volumeMounts"] += [models, {"name": "shared-memory", "mountPath": "/dev/shm"}]
    memory_bytes = FRONT_END_BYTES + reward_host_bytes(job.config)
    front_end = {
        "resources": resources(cluster, 0, memory_bytes, workload.disk_bytes),
        "volumeMounts": [*predictor["volumeMounts"], models],
    }
    return [predictor | front_end, vllm]


def _vllm_volumes(cluster: KubernetesSettings) -> Object:
    between_gpus = {"name": "shared-memory", "emptyDir": {"medium": "Memory"}}
    return {"volumes": [_scratch_volume("models", cluster), between_gpus]}


def _scratch_volume(name: str, cluster: KubernetesSettings) -> Object:
    return {"name": name, "emptyDir": {"medium": "Memory"} if cluster.scratch == "memory" else {}}


def _required(image: str | None, setting: str) -> str:
    if not image:
        raise Blocked(
            "No image is named for this pod.",
            f"Set AUDITION_KUBERNETES_{setting}; docs/kubernetes.md says to what.",
        )
    return image
