"""How boto3 is set up, and how long it waits for an S3 that is away."""

from functools import partial
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.retries.standard import DEFAULT_MAX_ATTEMPTS

CLIENT_CONFIG = Config(
    connect_timeout=5,
    max_pool_connections=64,
    retries={"mode": "standard"},
    # Manifests hold hashes from end to end. AWS's own checksums, which not every S3-compatible
    # server knows, and signing the payload would each be one more pass over the weights.
    s3={"payload_signing_enabled": False},
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
NO_ANSWER = (exceptions.ConnectionError, exceptions.HTTPClientError)
BUSY_STATUSES = (429, 500, 502, 503, 504)
LONGEST_PAUSE_SECONDS = 5


def default_client() -> Any:
    """With credentials and an endpoint from wherever the AWS CLI would take them.

    Every request gets all of AWS_MAX_ATTEMPTS. botocore alone allows a client some 35 retries
    among all its threads, which a transfer spends in the first second of an outage.
    """
    client = boto3.Session().client("s3", config=CLIENT_CONFIG)
    most = client.meta.config.retries.get("total_max_attempts", DEFAULT_MAX_ATTEMPTS)
    client.meta.events.register_first("needs-retry.s3", partial(_pause_seconds, most))
    return client


def _pause_seconds(
    most: int, attempts: int, response: Any, caught_exception: Exception | None, **_: object
) -> float | None:
    """None leaves the decision to botocore."""
    is_busy = response is not None and response[0].status_code in BUSY_STATUSES
    if attempts < most and (is_busy or isinstance(caught_exception, NO_ANSWER)):
        return min(2.0**attempts / 10, LONGEST_PAUSE_SECONDS)
    return None
