"""The platform as a task sees it: settings from the environment, secrets from connections."""

from functools import partial
from typing import Any

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from audition.errors import Unavailable
from audition.lifecycle.platform import Platform
from audition.settings import load_settings
from audition.storage.locations import open_store


def open_platform() -> Platform:
    settings = load_settings()
    return Platform(
        settings,
        partial(open_store, s3_client=partial(_s3_client, settings.s3_connection)),
        partial(_hub_token, settings.hub_connection),
    )


def read_connection(conn_id: str, setting: str) -> Connection:
    """Airflow reports a failed look-up as "not found", so only a setting can say there is none."""
    try:
        connection: Connection = Connection.get(conn_id)
    except AirflowNotFoundException:
        raise Unavailable(
            f"The connection {conn_id} could not be read.",
            f"Check that it exists in Airflow, and {setting}.",
        ) from None
    return connection


def _hub_token(conn_id: str | None) -> str | None:
    return read_connection(conn_id, "AUDITION_HUB_CONNECTION").password if conn_id else None


def _s3_client(conn_id: str | None) -> Any:
    """Without a connection, the hook uses Airflow's own AWS_* variables or its IAM role."""
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook

    from audition.storage.s3_client import CLIENT_CONFIG

    hook = S3Hook(aws_conn_id=conn_id)
    if conn_id:  # if its own look-up failed, the hook would turn to another S3
        connection = read_connection(conn_id, "AUDITION_S3_CONNECTION")
        vars(hook)["get_connection"] = lambda _: connection
    return hook.get_client_type(hook.region_name, CLIENT_CONFIG.merge(hook.config))
