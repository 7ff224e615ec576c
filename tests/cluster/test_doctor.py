"""`audition doctor` on the kubernetes backend."""

import sys

import pytest

from tests.support.cli import audition_json
from tests.support.cluster import leftovers, without_right
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


def by_check(findings):
    return {finding["check"]: finding for finding in findings}


def test_a_sound_installation_passes_and_is_left_as_it_was(stack):
    findings = by_check(stack.json("doctor"))
    assert findings.pop("Airflow")["detail"] == "Paused DAGs: profile_model, score_model."
    assert {finding["state"] for finding in findings.values()} == {"ok"}, findings
    assert "read and wrote the store" in findings["worker image"]["detail"]
    assert list(stack.store.objects("doctor")) == []
    eventually(lambda: not leftovers())


def test_an_image_without_a_compiler_is_no_image_for_gpus(stack, access, s3, tmp_path):
    variables = stack.env | s3.variables | {"AUDITION_HOME": str(tmp_path)}
    python_alone = {
        "command": [sys.executable, "-m", "audition.worker"],
        "env": [{"name": "PATH", "value": "/nowhere"}],
    }
    with access.pods_with(python_alone):
        findings = audition_json("doctor", env=variables | {"AUDITION_DEVICE": "cuda"}, status=1)
    assert "lacks a C compiler" in by_check(findings)["worker image"]["detail"]
    eventually(lambda: not leftovers())


def test_each_fault_is_named_with_its_remedy(stack, access, s3, tmp_path):
    """With no Airflow running, as before one is installed."""
    variables = stack.env | s3.variables | {"AUDITION_HOME": str(tmp_path)}
    variables |= {
        "AUDITION_DEVICE": "cuda",
        "AUDITION_KUBERNETES_VLLM_IMAGE": "localhost/host:1",
    }
    wrong_key = {"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "wrong"}]}
    with without_right("delete", "deployments"), access.pods_with(wrong_key):
        findings = by_check(audition_json("doctor", env=variables, status=1))
    assert findings["rights"]["detail"] == "Audition may not: delete deployments."
    assert findings["GPUs"]["state"] == "warning"
    assert "offer 1 nvidia.com/gpu, and AUDITION_SLOTS is 2" in findings["GPUs"]["detail"]
    assert "SignatureDoesNotMatch" in findings["worker image"]["detail"]
    assert "no vllm command" in findings["vLLM image"]["detail"]
    assert findings["store"]["state"] == findings["database"]["state"] == "ok"
    eventually(lambda: not leftovers())
