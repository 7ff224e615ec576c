"""The store on a real S3 server. What holds for any store is checked on a folder too."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from audition.errors import Blocked, NotFound, Rejected, Unavailable
from audition.storage.artifacts import ArtifactWriter, fetch_artifact
from audition.storage.locations import open_store
from audition.storage.s3 import TRANSFERS
from tests.support.http_stub import answering
from tests.support.s3 import running_s3

on_s3 = pytest.mark.cluster
NO_BUCKET = {"Error": {"Code": "NoSuchBucket"}, "ResponseMetadata": {"HTTPStatusCode": 404}}


@pytest.fixture(scope="module")
def server():
    with running_s3() as server:
        yield server


@pytest.fixture
def root():
    return uuid4().hex


@pytest.fixture
def bucket(server, root):
    return open_store(f"s3://tests/{root}", server.client)


@pytest.fixture(params=["folder", pytest.param("s3", marks=on_s3)])
def store(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("bucket")
    return open_store(str(tmp_path / "store"))


@pytest.fixture
def large_file(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(os.urandom(2 * TRANSFERS.multipart_chunksize + 1))
    return path


def keys(store, prefix):
    return sorted(stored.key for stored in store.objects(prefix))


def unfinished_uploads(server, root):
    listing = server.client().list_multipart_uploads(Bucket="tests", Prefix=f"{root}/")
    return [upload["Key"] for upload in listing.get("Uploads", [])]


def test_what_is_written_is_read_back_whole_or_from_its_start(store):
    store.write("a b/ü+%20.json", b"0123456789")
    assert store.read("a b/ü+%20.json") == b"0123456789"
    assert store.read_start("a b/ü+%20.json", 4) == b"0123"
    assert store.read_start("a b/ü+%20.json", 99) == b"0123456789"
    assert [(each.key, each.size) for each in store.objects("")] == [("a b/ü+%20.json", 10)]


def test_a_missing_key_is_not_found(store, tmp_path):
    store.write("other", b"")
    with pytest.raises(NotFound):
        store.read("missing")
    with pytest.raises(NotFound):
        store.download("missing", tmp_path / "file")


def test_v1_never_touches_v10(store):
    for key in ("model_v1/a", "model_v1/deep/b", "model_v10/a"):
        store.write(key, b"x")
    assert keys(store, "model_v1") == ["model_v1/a", "model_v1/deep/b"]
    store.delete("model_v1")
    store.delete("model_v1")
    assert keys(store, "") == ["model_v10/a"]


def test_an_artifact_comes_back_as_it_went(store, large_file, tmp_path):
    (empty := tmp_path / "empty.txt").touch()
    sent = large_file.read_bytes()
    with ArtifactWriter(store, "artifact") as writer:
        writer.add(large_file)
        writer.add(empty)
        writer.finish()
    (scratch := tmp_path / "scratch").mkdir()
    folder = fetch_artifact(store, "artifact", scratch)
    assert (folder / large_file.name).read_bytes() == sent
    assert (folder / empty.name).read_bytes() == b""


@pytest.mark.parametrize("damage", ["changed", "missing", "no manifest"])
def test_a_damaged_artifact_is_reported_as_such(store, tmp_path, damage):
    (path := tmp_path / "config.json").write_bytes(b"good")
    with ArtifactWriter(store, "artifact") as writer:
        writer.add(path)
        manifest = writer.finish()
    store.delete("artifact")
    if damage != "no manifest":
        store.write("artifact/audition-manifest.json", manifest.model_dump_json().encode())
    if damage == "changed":
        store.write("artifact/config.json", b"evil")
    with pytest.raises(Unavailable) as raised:
        fetch_artifact(store, "artifact", tmp_path)
    assert raised.value.problems[0].field == "artifact"


@pytest.mark.parametrize("location", ["s3://", "s3://a", "gs://bucket", "s3://id:hunter2@bucket"])
def test_a_location_without_a_bucket_is_refused_and_not_echoed(location):
    with pytest.raises(Rejected, match="s3://bucket/prefix") as raised:
        open_store(location)
    assert "hunter2" not in str(raised.value)


@on_s3
@pytest.mark.parametrize("region", ["us-east-1", "eu-west-1"])
def test_a_bucket_is_made_by_the_first_write_and_by_nothing_else(server, region):
    def exists():
        return region in [each["Name"] for each in server.client().list_buckets()["Buckets"]]

    def refuse_as_aws_does(**_):  # SeaweedFS would make the bucket by itself
        if not exists():
            raise client.exceptions.NoSuchBucket(NO_BUCKET, "PutObject")

    client = server.client(region=region)
    client.meta.events.register("before-call.s3.PutObject", refuse_as_aws_does)
    store = open_store(f"s3://{region}", lambda: client)
    store.delete("anything")
    assert keys(store, "") == []
    assert not exists()
    store.write("key", b"x")
    assert exists()
    assert store.read("key") == b"x"


@on_s3
def test_a_listing_goes_past_its_first_page(bucket):
    written = [f"many/{number:04}" for number in range(1005)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: bucket.write(key, b""), written))
    assert keys(bucket, "many") == written


@on_s3
def test_a_large_file_goes_up_in_parts(server, bucket, root, large_file):
    bucket.upload(large_file, "large")
    assert server.client().head_object(Bucket="tests", Key=f"{root}/large")["ETag"].endswith('-3"')


@on_s3
def test_deleting_aborts_the_uploads_of_a_killed_job_and_no_others(server, bucket, root):
    bucket.write("other", b"")
    for key in ("v1/shard", "v10/shard"):
        server.client().create_multipart_upload(Bucket="tests", Key=f"{root}/{key}")
    bucket.delete("v1")
    assert unfinished_uploads(server, root) == [f"{root}/v10/shard"]


@on_s3
def test_an_upload_that_fails_halfway_leaves_nothing(server, bucket, root, large_file):
    def spoil_a_part(params, **_):
        if params["PartNumber"] == 2:
            params["UploadId"] = "unknown"

    bucket.write("other", b"")
    client = server.client()
    client.meta.events.register("provide-client-params.s3.UploadPart", spoil_a_part)
    with pytest.raises(Unavailable):
        open_store(f"s3://tests/{root}", lambda: client).upload(large_file, "v1/shard")
    assert keys(bucket, "v1") == unfinished_uploads(server, root) == []


@on_s3
def test_a_wrong_key_is_the_operators_fault_and_never_an_empty_store(server, tmp_path):
    store = open_store("s3://first", lambda: server.client(secret="wrong"))
    for attempt in (
        lambda: keys(store, ""),
        lambda: store.read("ready"),
        lambda: store.download("ready", tmp_path / "file"),
        lambda: store.write("key", b""),
    ):
        with pytest.raises(Blocked, match="AUDITION_S3_CONNECTION"):
            attempt()


@on_s3
def test_a_pod_can_take_its_keys_from_a_role(server, monkeypatch):
    """By the protocol of EKS Pod Identity and ECS."""
    keys = {"AccessKeyId": server.key_id, "SecretAccessKey": server.secret}
    lease = json.dumps(keys | {"Token": "", "Expiration": "2999-01-01T00:00:00Z"})
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with answering(200, lease) as agent:
        for name, value in {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": agent.url,
            "AWS_ENDPOINT_URL": server.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            monkeypatch.setenv(name, value)
        assert open_store("s3://first").read_start("ready", 1) == b"\0"


@on_s3
@pytest.mark.faults
def test_an_outage_is_our_fault_and_loses_nothing(server, bucket):
    bucket.write("key", b"kept")
    server.stop()
    try:
        for attempt in (lambda: bucket.read("key"), lambda: keys(bucket, "")):
            with pytest.raises(Unavailable, match="no answer"):
                attempt()
    finally:
        server.start()
    assert bucket.read("key") == b"kept"
