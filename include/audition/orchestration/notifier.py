"""How alerts reach the operator."""

from html import escape

import httpx
from airflow.sdk import BaseNotifier, Context, get_current_context

from audition.errors import Unavailable
from audition.lifecycle.alerting import send_alerts
from audition.lifecycle.platform import Platform
from audition.orchestration.connections import read_connection


class AlertNotifier(BaseNotifier):
    """Logs an alert, and posts it to the webhook whose URL is the connection's password.

    The message quotes users' text, so it is not a template field.
    """

    def __init__(self, message: str, conn_id: str | None) -> None:
        super().__init__()
        self.message, self.conn_id = message, conn_id

    def notify(self, context: Context) -> None:
        self.log.error("ALERT: %s", self.message)
        if self.conn_id is None:
            return
        url = read_connection(self.conn_id, "AUDITION_ALERTS_CONNECTION").password or ""
        text = escape(self.message, quote=False)  # to Slack, `<...>` is a link or a mention
        try:
            httpx.post(url, json={"text": text}).raise_for_status()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(
                f"An alert could not be sent ({type(error).__name__}).",
                f"Check the URL in the password of the {self.conn_id} connection.",
            ) from None  # the error's own text holds the URL, which is a secret


def notify_operator(platform: Platform) -> None:
    def send(message: str) -> None:
        AlertNotifier(message, platform.settings.alerts_connection)(get_current_context())

    send_alerts(platform.registry, send)
