"""Answers that the test cluster cannot be made to give on demand."""

import json

import pytest

from audition.backends.kubernetes.api import Cluster
from audition.backends.kubernetes.kinds import POD
from audition.errors import Unavailable
from audition.settings.kubernetes import KubernetesSettings
from tests.support.http_stub import answering


@pytest.fixture
def create_pod(tmp_path):
    def create_pod(status, **body):
        with answering(status, json.dumps(body)) as server:
            kubeconfig = {
                "clusters": [{"name": "stub", "cluster": {"server": server.url}}],
                "contexts": [{"name": "stub", "context": {"cluster": "stub"}}],
            }
            (path := tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
            cluster = Cluster(KubernetesSettings(kubeconfig=path, context="stub"))
            return cluster.create(POD, POD.manifest({"name": "job"}, {}))

    return create_pod


def test_a_name_that_is_taken_is_a_pod_to_reattach_to(create_pod):
    assert create_pod(409, reason="AlreadyExists", message='pods "job" already exists') is None


def test_a_lost_race_for_the_quota_is_not_taken_for_an_existing_pod(create_pod):
    message = 'Operation cannot be fulfilled on resourcequotas "team": the object has been modified'
    with pytest.raises(Unavailable, match="resourcequotas"):
        create_pod(409, reason="Conflict", message=message)
