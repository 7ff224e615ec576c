"""Repos, folders and buckets: access, pinning, and what is fetched."""

import os
import shutil

import pytest

from audition.checkpoints import origin
from audition.checkpoints.sources import Sources
from audition.errors import NotFound, Rejected, Unavailable
from audition.storage.folder import FolderStore
from tests.support.checkpoints import random_model, save_checkpoint

REPO = "team/model"


def test_gated_missing_and_unreachable_are_told_apart(hub, folder):
    hub.publish(REPO, folder)
    hub.gated[REPO] = "hf_secret"
    assert Sources(hub_token="hf_secret").inspect(REPO).architecture == "LlamaForCausalLM"
    with pytest.raises(Rejected, match="gated") as refusal:
        Sources(hub_token="hf_other").inspect(REPO)  # though its small files are cached by now
    assert "hf_other" not in str(refusal.value)
    with pytest.raises(NotFound, match="was not found"):
        Sources().inspect("team/misspelt")
    with pytest.raises(NotFound, match="no revision v2"):
        Sources().inspect(REPO, "v2")
    with pytest.raises(Rejected, match="not a repo id"):
        Sources().inspect("team/model/tree/main")
    for hub.outage in (429, 503):
        with pytest.raises(Unavailable, match=str(hub.outage)):
            Sources().inspect(REPO)
    hub.shutdown()
    hub.server_close()
    with pytest.raises(Unavailable, match="could not be fetched"):
        Sources().inspect(REPO)


def test_preflight_moves_no_weights_and_only_the_indexed_ones_are_ever_fetched(hub, tmp_path):
    folder = save_checkpoint(tmp_path / "model", max_shard_size="200KB")
    shards = sorted(folder.glob("model-*"))
    for name in ("consolidated.safetensors", "optimizer.pt", "pytorch_model.bin", "README.md"):
        shutil.copyfile(shards[0], folder / name)
    hub.publish(REPO, folder)
    checkpoint = Sources().inspect(REPO)
    assert all(name.endswith((".json", ".jinja")) for name in hub.downloads)
    assert checkpoint.size_bytes == sum(shard.stat().st_size for shard in shards)
    hub.downloads.clear()
    Sources().download(checkpoint.source)
    assert sorted(hub.downloads) == [shard.name for shard in shards]


def test_a_push_after_preflight_does_not_change_what_is_downloaded(hub, folder, tmp_path):
    commit = hub.publish(REPO, folder)
    checkpoint = Sources().inspect(REPO)
    hub.publish(REPO, save_checkpoint(tmp_path / "newer", random_model(seed=1)))
    fetched = Sources().download(checkpoint.source) / "model.safetensors"
    assert checkpoint.revision == commit
    assert fetched.read_bytes() == (folder / "model.safetensors").read_bytes()
    assert Sources().inspect(REPO).content_id != checkpoint.content_id
    assert Sources().inspect(REPO, commit).content_id == checkpoint.content_id


def test_a_copy_of_a_small_folder_has_the_same_content_id(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "notes.txt").write_text("not part of the model")
    assert Sources().inspect(str(copy)).content_id == Sources().inspect(str(folder)).content_id


def test_large_files_of_one_size_and_time_are_told_apart_by_place(folder, tmp_path, monkeypatch):
    """Hard links stand in for a file system whose clock is coarse."""
    monkeypatch.setattr(origin, "MAX_HASHED_BYTES", 0)
    twin = shutil.copytree(folder, tmp_path / "twin", copy_function=os.link)
    (alias := tmp_path / "alias").symlink_to(folder)
    own, twins, aliased = (Sources().inspect(str(f)).content_id for f in (folder, twin, alias))
    assert own == aliased != twins


@pytest.mark.parametrize("hashed_bytes", [origin.MAX_HASHED_BYTES, 0], ids=["small", "large"])
def test_one_changed_byte_is_noticed_even_if_the_file_keeps_its_time(
    folder, monkeypatch, hashed_bytes
):
    monkeypatch.setattr(origin, "MAX_HASHED_BYTES", hashed_bytes)
    before, path = Sources().inspect(str(folder)), folder / "model.safetensors"
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert Sources().inspect(str(folder)).content_id != before.content_id
    with pytest.raises(Rejected, match="has changed since"):
        Sources().download(before.source)


def test_folders_are_read_only_under_the_roots(folder, tmp_path):
    root = tmp_path / "mod"  # a prefix of the model's path, but not a parent
    root.mkdir()
    (root / "link").symlink_to(folder)
    linked = shutil.copytree(folder, root / "linked")
    sources = Sources([str(root), "s3://bucket"])
    assert sources.inspect(str(linked)).locations == [str(linked)]
    (linked / "model.safetensors").unlink()
    (linked / "model.safetensors").symlink_to(folder / "model.safetensors")
    for source in (folder, root / ".." / "model", root / "link", linked, tmp_path / "absent"):
        with pytest.raises(Rejected, match="AUDITION_ALLOWED_ROOTS"):
            sources.inspect(str(source))


def test_a_snapshot_in_the_hub_cache_can_be_a_root(hub, folder):
    hub.publish(REPO, folder)
    snapshot = Sources().download(Sources().inspect(REPO).source)
    assert (snapshot / "config.json").is_symlink()
    assert Sources([str(snapshot)]).inspect(str(snapshot)).architecture == "LlamaForCausalLM"


def test_a_snapshot_may_link_to_the_blobs_that_all_repos_share(hub, folder, tmp_path):
    """As the library lays out a file that came from Xet storage."""
    hub.publish(REPO, folder)
    snapshot = Sources().download(Sources().inspect(REPO).source)
    own, shared = (snapshot / "model.safetensors").resolve(), tmp_path / "hub-cache/blobs/ab/abcd"
    shared.parent.mkdir(parents=True)
    own.symlink_to(own.rename(shared))
    assert Sources([str(snapshot)]).inspect(str(snapshot)).architecture == "LlamaForCausalLM"


def test_a_path_that_is_not_a_folder_is_explained(folder):
    with pytest.raises(NotFound, match="no folder"):
        Sources().inspect(str(folder / "absent"))
    with pytest.raises(Rejected, match="is a file"):
        Sources().inspect(str(folder / "model.safetensors"))


def test_a_bucket_is_read_under_its_root_only(folder, tmp_path):
    for name in ("v1", "v10"):
        shutil.copytree(folder, tmp_path / "bucket" / name)
    sources = Sources(["s3://bucket/v1"], open_store=lambda url: FolderStore(tmp_path / url[5:]))
    fetched = sources.download(sources.inspect("s3://bucket/v1/").source) / "model.safetensors"
    assert fetched.read_bytes() == (folder / "model.safetensors").read_bytes()
    for source in ("s3://bucket/v10", "s3://bucket/v1/../v10"):
        with pytest.raises(Rejected, match="AUDITION_ALLOWED_ROOTS"):
            sources.inspect(source)
    with pytest.raises(NotFound, match="holds no files"):
        sources.inspect("s3://bucket/v1/absent")
