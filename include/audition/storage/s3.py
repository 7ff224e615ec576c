"""A bucket, or a prefix of one, as the store."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from botocore import exceptions
from s3transfer.exceptions import RetriesExceededError, S3DownloadFailedError
from s3transfer.manager import TransferConfig, TransferManager

from audition.errors import AuditionError, Blocked, NotFound, Unavailable
from audition.storage.s3_client import NO_ANSWER
from audition.storage.store import Store, StoredObject

MIB = 2**20
PARALLEL_REQUESTS = 8
TRANSFERS = TransferConfig(
    multipart_threshold=16 * MIB,
    multipart_chunksize=16 * MIB,  # s3transfer raises it for a file that needs over 10,000 parts
    max_request_concurrency=PARALLEL_REQUESTS,
    io_chunksize=MIB,
)
PASSING_CODES = ("ExpiredToken", "NoSuchUpload", "OperationAborted", "RequestTimeout")
MEND_ACCESS = "Check AUDITION_S3_CONNECTION, the pods' Secret or role, and deploy/iam-policy.json."


class NoBucket(NotFound):
    """It holds nothing, and is made at the first write."""


class S3Store(Store):
    def __init__(self, connect: Callable[[], Any], bucket: str, root: str = "") -> None:
        self._bucket, self._root = bucket, _as_folder(root)
        with self._explained("reach", ""):
            self._s3 = connect()

    def read(self, key: str) -> bytes:
        return self._read(key)

    def read_start(self, key: str, size: int) -> bytes:
        return self._read(key, Range=f"bytes=0-{size - 1}") if size else b""

    def write(self, key: str, data: bytes) -> None:
        self._put(key, lambda: self._s3.put_object(Body=data, **self._address(key)))

    def upload(self, path: Path, key: str) -> None:
        def transfer() -> None:  # a failed one aborts its own multipart upload
            with TransferManager(self._s3, TRANSFERS) as manager:
                manager.upload(str(path), self._bucket, self._root + key).result()

        self._put(key, transfer)

    def download(self, key: str, path: Path) -> None:
        with self._explained("read", key), TransferManager(self._s3, TRANSFERS) as manager:
            manager.download(self._bucket, self._root + key, str(path)).result()

    def objects(self, prefix: str) -> Iterator[StoredObject]:
        for item in self._listing("list_objects_v2", "Contents", prefix):
            if not item["Key"].endswith("/"):  # what a console makes to show an empty folder
                key = item["Key"].removeprefix(self._root)
                yield StoredObject(key, item["Size"], item["LastModified"])

    def delete(self, prefix: str) -> None:
        assert prefix.strip("/"), "the whole store is never deleted"
        for upload in self._listing("list_multipart_uploads", "Uploads", prefix):
            already_ended = self._s3.exceptions.NoSuchUpload
            with self._explained("abort the uploads under", prefix), suppress(already_ended):
                self._s3.abort_multipart_upload(
                    Bucket=self._bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                )
        keys = [stored.key for stored in self.objects(prefix)]
        # One by one, as deleting in bulk needs a checksum on which servers do not agree.
        with self._explained("delete", prefix), ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            list(pool.map(lambda key: self._s3.delete_object(**self._address(key)), keys))

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._root + key}

    def _read(self, key: str, **options: str) -> bytes:
        with self._explained("read", key):
            return bytes(self._s3.get_object(**self._address(key), **options)["Body"].read())

    def _put(self, key: str, send: Callable[[], object]) -> None:
        with suppress(NoBucket), self._explained("write", key):
            send()
            return
        self._make_bucket()
        with self._explained("write", key):
            send()

    def _make_bucket(self) -> None:
        region = self._s3.meta.region_name
        # S3 refuses a request that names its first region, and one that omits any other.
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        errors = self._s3.exceptions
        with (
            self._explained("make the bucket of", ""),
            suppress(errors.BucketAlreadyOwnedByYou, errors.BucketAlreadyExists),
        ):
            is_first = region in ("us-east-1", "aws-global")
            self._s3.create_bucket(Bucket=self._bucket, **({} if is_first else place))

    def _listing(self, operation: str, field: str, prefix: str) -> Iterator[Any]:
        pages = self._s3.get_paginator(operation).paginate(
            Bucket=self._bucket, Prefix=self._root + _as_folder(prefix)
        )
        with suppress(NoBucket), self._explained("list", prefix):
            for page in pages:
                yield from page.get(field, [])

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        """The libraries' own messages are left out: they may hold a key id or a signed URL."""
        attempt = f"Could not {verb} s3://{self._bucket}/{self._root}{key}"
        try:
            yield
        except exceptions.ClientError as error:
            raise _refusal(attempt, error.response) from None
        except (
            *NO_ANSWER,
            exceptions.IncompleteReadError,
            exceptions.CredentialRetrievalError,
            RetriesExceededError,
            S3DownloadFailedError,
        ) as error:
            raise Unavailable(
                f"{attempt}: no answer ({type(error).__name__}).",
                "If it lasts, check the S3 server and its endpoint.",
            ) from None
        except exceptions.BotoCoreError as error:
            raise Blocked(f"{attempt}: {type(error).__name__}.", MEND_ACCESS) from None
        except OSError as error:
            raise Unavailable(
                f"{attempt}: {error.strerror}.", "Check the free space of the scratch disk."
            ) from None


def _refusal(attempt: str, response: dict[str, Any]) -> AuditionError:
    code, status = response["Error"].get("Code"), response["ResponseMetadata"]["HTTPStatusCode"]
    cause = f"{attempt}: S3 answered {code}."
    if status in (408, 429) or status >= 500 or code in PASSING_CODES:
        return Unavailable(cause, "If it lasts, check the S3 server and the credentials' expiry.")
    if status == 404:
        kind = NoBucket if code == "NoSuchBucket" else NotFound
        return kind(cause, "Check the bucket and the prefix.")
    return Blocked(cause, MEND_ACCESS)


def _as_folder(prefix: str) -> str:
    """With its slash, so that `v1` does not cover `v10`."""
    return f"{prefix.strip('/')}/".lstrip("/")
