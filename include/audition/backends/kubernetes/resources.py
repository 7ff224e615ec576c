"""What a container asks of its node."""

from math import ceil

from audition.backends.kubernetes.kinds import Object
from audition.settings.kubernetes import KubernetesSettings

GPU = "nvidia.com/gpu"


def resources(cluster: KubernetesSettings, gpus: int, memory_bytes: int, disk_bytes: int) -> Object:
    if cluster.scratch == "memory":
        memory_bytes, disk_bytes = memory_bytes + disk_bytes, 0
    requests = {"cpu": "1", "memory": _mebibytes(memory_bytes)}
    if disk_bytes:
        requests["ephemeral-storage"] = _mebibytes(disk_bytes)
    # KServe sets a limit that is missing to one core or 2 GiB.
    limits = {
        "cpu": str(cluster.cpus),
        "memory": _mebibytes(memory_bytes * cluster.memory_headroom),
    }
    return {"requests": requests, "limits": limits | ({GPU: str(gpus)} if gpus else {})}


def _mebibytes(size: float) -> str:
    return f"{ceil(size / 2**20)}Mi"
