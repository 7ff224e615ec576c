"""A real S3 server: SeaweedFS, in a temporary folder."""

import json
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from audition.backends.local import free_port
from audition.storage.s3_client import CLIENT_CONFIG
from tests.support.waiting import eventually

PARTS = ("master", "volume", "filer", "s3")


class S3Server:
    def __init__(self, folder, host):
        self.folder, self.host, self.key_id, self.secret = folder, host, "audition", token_hex(20)
        ports = set()
        while len(ports) < 2 * len(PARTS):
            ports.add(free_port())
        self.ports = {f"{part}.port{kind}": ports.pop() for part in PARTS for kind in ("", ".grpc")}
        self.url = f"http://{host}:{self.ports['s3.port']}"
        keys = [{"accessKey": self.key_id, "secretKey": self.secret}]
        owner = {"name": "owner", "credentials": keys, "actions": ["Admin"]}
        (folder / "users.json").write_text(json.dumps({"identities": [owner]}))

    @property
    def variables(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self, secret=None, region="us-east-1"):
        session = boto3.Session(self.key_id, secret or self.secret, region_name=region)
        return session.client("s3", endpoint_url=self.url, config=CLIENT_CONFIG)

    def start(self):
        options = self.ports | {
            "dir": self.folder,
            "ip": self.host,
            "s3.config": self.folder / "users.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.folder / "s3.sock",
            "filer.localSocket": self.folder / "filer.sock",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 4096,
            "volume.max": 500,
            "volume.minFreeSpace": "1GiB",
        }
        command = [
            "weed",
            "server",
            "-s3",
            *(f"-{name}={value}" for name, value in options.items()),
        ]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        eventually(self._takes_writes)

    def stop(self):
        self.process.kill()
        self.process.wait()
        for port in self.ports.values():  # it cannot be told to put these elsewhere
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def _takes_writes(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(BotoCoreError, ClientError):
            client = self.client()
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="first")
            return client.put_object(Bucket="first", Key="ready", Body=bytes(10_000))
        return None


@contextmanager
def running_s3(host="127.0.0.1"):
    with tempfile.TemporaryDirectory(prefix="s3-") as folder:
        server = S3Server(Path(folder), host)
        try:
            server.start()
            yield server
        finally:
            server.stop()
