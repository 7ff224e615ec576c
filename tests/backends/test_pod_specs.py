"""What a pod asks for, and what the operator can change of it."""

import pytest

from audition.backends.capacity import GIB
from audition.backends.kubernetes.pods import job_spec, service_spec
from audition.errors import Blocked
from audition.settings import Settings
from tests.support.workloads import service_workload

IMAGES = {"image": "worker:1", "vllm_image": "vllm:1"}


def settings(store_url="s3://bucket", **cluster):
    return Settings(backend="kubernetes", store_url=store_url, kubernetes=IMAGES | cluster)


def containers(spec):
    return {container["name"]: container for container in spec["containers"]}


def large(**options):
    return service_workload(gpus=2, memory_bytes=20 * GIB, disk_bytes=30 * GIB, **options)


@pytest.fixture
def patch_file(tmp_path):
    def patch_file(text):
        (path := tmp_path / "patch.yaml").write_bytes(text.encode())
        return path

    return patch_file


def test_a_pod_asks_for_its_gpus_memory_and_disk():
    assert containers(job_spec(large(), settings()))["worker"]["resources"] == {
        "requests": {"cpu": "1", "memory": "20480Mi", "ephemeral-storage": "30720Mi"},
        "limits": {"cpu": "4", "memory": "30720Mi", "nvidia.com/gpu": "2"},
    }


def test_scratch_space_in_memory_is_counted_as_memory():
    spec = job_spec(large(), settings(scratch="memory"))
    assert containers(spec)["worker"]["resources"]["requests"] == {"cpu": "1", "memory": "51200Mi"}
    assert spec["volumes"] == [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]


def test_triton_can_write_its_cache_under_a_read_only_root():
    for container in service_spec(large(engine="vllm"), settings())["containers"]:
        [cache] = [it["value"] for it in container["env"] if it["name"] == "TRITON_CACHE_DIR"]
        assert any(cache.startswith(f"{it['mountPath']}/") for it in container["volumeMounts"])


def test_vllm_gets_the_gpus_and_none_of_the_secrets():
    worker, vllm = service_spec(large(engine="vllm", device="cuda"), settings())["containers"]
    assert vllm["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert "nvidia.com/gpu" not in worker["resources"]["limits"]
    assert worker["resources"]["requests"]["ephemeral-storage"] == "30720Mi"
    assert "envFrom" in worker and "envFrom" not in vllm
    assert all(
        {"name": "models", "mountPath": "/models"} in it["volumeMounts"] for it in (worker, vllm)
    )


def test_placement_and_identity_are_settings():
    placed = settings(
        node_selector={"pool": "h100"},
        tolerations=[{"key": "spot"}],
        service_account="reader",
        pull_secrets=["registry"],
    )
    for spec in (job_spec(large(), placed), service_spec(large(), placed)):
        assert spec["nodeSelector"] == {"pool": "h100"}
        assert spec["tolerations"] == [{"key": "spot"}]
        assert spec["serviceAccountName"] == "reader"
        assert spec["imagePullSecrets"] == [{"name": "registry"}]


def test_a_patch_adds_changes_and_removes(patch_file):
    patch = patch_file(
        "\ufeffruntimeClassName: nvidia\r\n"
        "securityContext: {runAsUser: null}\r\n"
        "containers:\r\n"
        "  - {name: worker, env: [{name: HOME, value: /cache}, {name: NEW, value: x}]}\r\n"
        "  - {name: vllm, imagePullPolicy: Always}\r\n"
    )
    spec = job_spec(large(), settings(pod_patch=patch))
    [worker] = spec["containers"]
    variables = {each["name"]: each["value"] for each in worker["env"]}
    assert (variables["HOME"], variables["NEW"], variables["TMPDIR"]) == ("/cache", "x", "/tmp")
    assert spec["runtimeClassName"] == "nvidia"
    assert "runAsUser" not in spec["securityContext"] and spec["securityContext"]["runAsNonRoot"]
    with_vllm = service_spec(large(engine="vllm"), settings(pod_patch=patch))
    assert containers(with_vllm)["vllm"]["imagePullPolicy"] == "Always"


@pytest.mark.parametrize("text", ["a: [", "- a list", "containers: [{image: x}]", "containers: 3"])
def test_a_bad_patch_is_the_operators_to_mend(patch_file, text):
    with pytest.raises(Blocked, match="AUDITION_KUBERNETES_POD_PATCH"):
        job_spec(large(), settings(pod_patch=patch_file(text)))


@pytest.mark.parametrize(
    ("lacking", "setting"),
    [
        ({"image": None}, "AUDITION_KUBERNETES_IMAGE"),
        ({"vllm_image": None}, "AUDITION_KUBERNETES_VLLM_IMAGE"),
        ({"store_url": "/data"}, "AUDITION_STORE_URL"),
        ({"pod_patch": "/no/such/file"}, "AUDITION_KUBERNETES_POD_PATCH"),
    ],
)
def test_a_missing_setting_is_named(lacking, setting):
    with pytest.raises(Blocked, match=setting):
        service_spec(large(engine="vllm"), settings(**lacking))
