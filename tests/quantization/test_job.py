"""The job and the command: what they publish, and that a failure publishes nothing."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import mkdtemp

import pytest

from audition.checkpoints.compressed import load_weights
from audition.checkpoints.layout import HEAD
from audition.checkpoints.sources import Sources
from audition.errors import NotFound, Rejected, Unavailable
from audition.quantization import shards
from audition.quantization.job import QuantizeJob
from audition.quantization.plan import plan_quantization
from audition.settings import load_settings
from audition.settings.quantization import QuantizationSettings
from audition.storage.artifacts import fetch_artifact, read_manifest
from audition.storage.folder import FolderStore
from audition.storage.jobs import Workspace
from audition.submission.profiles import Profile
from audition.worker import parse_job
from tests.support.checkpoints import error, logits, random_model, save_checkpoint
from tests.support.cli import audition, audition_json
from tests.support.waiting import eventually

REPO = "team/model"


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "store")


def run_job(store, source, profile="none", **options):
    checkpoint = Sources(store=store).inspect(str(source))
    settings = QuantizationSettings(**options)
    plan = plan_quantization(checkpoint, Profile(profile), "cpu", 2**30)
    job = QuantizeJob(
        checkpoint=checkpoint, plan=plan, destination="artifact", device="cpu", settings=settings
    )
    workspace = Workspace(load_settings(), store, "job", Path(mkdtemp(dir=store.root.parent)))
    return parse_job(job.model_dump_json().encode()).run(workspace)


def published(store):
    return fetch_artifact(store, "artifact", store.root)


def assert_unpublished(store):
    with pytest.raises(NotFound):
        read_manifest(store, "artifact")


def test_the_job_publishes_a_model_with_its_report(store, folder):
    result = run_job(store, folder, "int8")
    assert error(logits(published(store)), logits(folder)) < 0.06
    assert "audition-report.json" in read_manifest(store, "artifact").files
    assert result.artifact_bytes < result.source_bytes
    assert f"KL divergence {result.damage.kl_divergence:.4f}" in result.summary()


def test_damage_past_the_limit_names_a_better_profile(store, folder):
    with pytest.raises(Rejected, match="Use the profile int4-gptq, or int8"):
        run_job(store, folder, "int4", max_kl_divergence=1e-4)
    assert_unpublished(store)


@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
def test_the_head_is_uploaded_before_the_last_layer_is_downloaded(
    store, hub, tmp_path, monkeypatch, tied
):
    monkeypatch.setattr(shards, "SHARD_VALUES", 20_000)
    model = random_model(tie_word_embeddings=tied, num_hidden_layers=4)
    folder = save_checkpoint(tmp_path / "model", model, max_shard_size="20KB")
    hub.publish(REPO, folder)
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    last, uploaded = index["weight_map"]["model.layers.3.mlp.down_proj.weight"], []

    def hold_back(name):
        if name == last:
            uploaded.append(eventually(lambda: HEAD in load_weights(store.folder("artifact"))))

    hub.before_download = hold_back
    run_job(store, REPO, "int8")
    assert uploaded


def test_a_truncated_download_publishes_nothing_and_the_retry_succeeds(store, hub, folder):
    hub.publish(REPO, folder)
    hub.truncated.add("model.safetensors")
    with pytest.raises(Unavailable):
        run_job(store, REPO)
    assert_unpublished(store)
    hub.truncated.clear()
    run_job(store, REPO)
    assert error(logits(published(store)), logits(folder)) == 0


def test_a_write_that_fails_midway_publishes_nothing_and_the_retry_succeeds(store, folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))  # as good as a full disk
    try:
        with pytest.raises(Unavailable, match="free space"):
            run_job(store, folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_unpublished(store)
    run_job(store, folder)
    assert error(logits(published(store)), logits(folder)) == 0


def test_a_kept_copy_outlives_its_repo(store, hub, folder, tmp_path):
    commit = hub.publish(REPO, folder)
    before = Sources().inspect(REPO)
    run_job(store, REPO, keep_sources=True)
    del hub.repos[REPO]
    shutil.rmtree(tmp_path / "hub-cache")
    store.delete("artifact")
    for revision in (None, commit):
        assert Sources(store=store).inspect(REPO, revision).content_id == before.content_id
    run_job(store, REPO, "int8")
    assert error(logits(published(store)), logits(folder)) < 0.06


def test_a_copy_that_has_lost_a_file_is_not_used_and_is_made_whole(store, hub, folder):
    commit = hub.publish(REPO, folder)
    run_job(store, REPO, keep_sources=True)
    template = store.folder(f"sources/team--model/{commit}/chat_template.jinja")
    template.unlink()
    run_job(store, REPO, keep_sources=True)
    assert template.exists()
    template.unlink()
    del hub.repos[REPO]
    with pytest.raises(NotFound, match="was not found on the Hub"):
        Sources(store=store).inspect(REPO)


def test_no_copy_is_kept_unless_asked(store, hub, folder):
    hub.publish(REPO, folder)
    run_job(store, REPO)
    assert not list(store.objects("sources"))


def test_a_killed_command_leaves_no_model_and_the_retry_succeeds(hub, tmp_path):
    folder, out = save_checkpoint(tmp_path / "model"), tmp_path / "out" / "int8"
    hub.publish(REPO, folder)
    reached, killed = threading.Event(), threading.Event()

    def hold_back(name):
        if name == "model.safetensors":
            reached.set()
            killed.wait()

    hub.before_download = hold_back
    with subprocess.Popen([sys.executable, "-m", "audition", "quantize", REPO, out]) as process:
        try:
            assert reached.wait(300)
            assert "Another run" in audition("quantize", folder, out, status=2).stderr
        finally:
            process.send_signal(signal.SIGKILL)
            killed.set()
    assert not out.exists()
    result = audition_json("quantize", REPO, out, "--no-report")
    assert (result["profile"], result["damage"]) == ("int8", None)
    assert list(out.parent.iterdir()) == [out]
    assert error(logits(out), logits(folder)) < 0.06


def test_the_command_never_overwrites(folder):
    done = audition("quantize", "model", "model", status=2, cwd=folder.parent)
    assert "not empty" in done.stderr
    assert (folder / "model.safetensors").exists()
