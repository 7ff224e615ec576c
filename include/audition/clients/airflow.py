"""Airflow's REST API, and Audition's own routes on the same server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import quote

import httpx

from audition.errors import AuditionError, Blocked, NotFound, Problem, Rejected, Unavailable
from audition.submission.record import Record
from audition.submission.runs import Dag, RunRequest, RunState
from audition.submission.story import Story

TIMEOUT = httpx.Timeout(300, connect=10)
OWN_ROUTES = "/audition/api"


def segment(text: str) -> str:
    """Text as one step of a URL's path."""
    return quote(text, safe="")


def _path_of(submission_id: str) -> str:
    if "/" in submission_id or not submission_id.strip("."):
        raise NotFound(
            f"{submission_id!r} is not a submission's id.", "`audition list` shows them."
        )
    return f"/submissions/{segment(submission_id)}"


class AirflowClient:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    @classmethod
    def at(cls, url: str, token: str | None = None) -> Self:
        local = httpx.URL(url).host in ("127.0.0.1", "localhost")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return cls(
            httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT, trust_env=not local)
        )

    def log_in(self, username: str, password: str) -> Self:
        login = self.call("POST", "/auth/token", {"username": username, "password": password})
        self.http.headers["Authorization"] = f"Bearer {login['access_token']}"
        return self

    def trigger(self, request: RunRequest, *, even_if_paused: bool = False) -> None:
        if not even_if_paused and self.call("GET", f"/api/v2/dags/{request.dag}")["is_paused"]:
            raise Blocked(f"The DAG {request.dag} is paused.", "Unpause it in Airflow.")
        body = {"logical_date": None, "dag_run_id": request.run_id, "conf": request.conf}
        self.call("POST", f"/api/v2/dags/{request.dag}/dagRuns", body)

    def run_state(self, dag: Dag, run_id: str) -> RunState:
        try:
            return RunState(
                self.call("GET", f"/api/v2/dags/{dag}/dagRuns/{segment(run_id)}")["state"]
            )
        except NotFound:
            return RunState.MISSING

    def records(self, **filters: object) -> list[Record]:
        return [Record.model_validate(each) for each in self.get("/submissions", **filters)]

    def record(self, submission_id: str) -> Record:
        return Record.model_validate(self.get(_path_of(submission_id)))

    def story(self, submission_id: str) -> Story:
        return Story.model_validate(self.get(f"{_path_of(submission_id)}/story"))

    def chat(self, submission_id: str, messages: list[dict[str, str]]) -> str:
        completion = self.post(f"{_path_of(submission_id)}/chat", {"messages": messages})
        return str(completion["choices"][0]["message"]["content"])

    def deactivate(self, submission_id: str) -> None:
        self.post(f"{_path_of(submission_id)}/deactivate")

    def get(self, path: str, **params: Any) -> Any:
        """From Audition's routes. Parameters that are None are left out."""
        return self.call("GET", f"{OWN_ROUTES}{path}", params=_given(params))

    def stream(self, path: str, **params: Any) -> Iterator[bytes]:
        """Like `get`, in pieces as they arrive. An answer that breaks off raises."""
        with self._answer("GET", f"{OWN_ROUTES}{path}", params=_given(params)) as response:
            yield from response.iter_bytes()

    def post(self, path: str, body: object = None) -> Any:
        return self.call("POST", f"{OWN_ROUTES}{path}", body)

    def call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        """The answer's JSON, or its text if it is of another type."""
        with self._answer(method, path, json=body, **options) as response:
            return _content(response)

    @contextmanager
    def _answer(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self.http.stream(method, path, **options) as response:
                # Airflow answers a path that it does not know with its home page.
                if not response.is_success or _is_of_type(response, "text/html"):
                    raise self._error(response.status_code, _content(response))
                yield response
        except httpx.RequestError as error:
            raise Unavailable(
                f"Airflow did not answer at {self._address} ({type(error).__name__}).",
                "Check that it is running, and that AUDITION_URL is right.",
            ) from error

    @property
    def _address(self) -> str:
        return self.http.base_url.netloc.decode()

    def _error(self, status: int, content: Any) -> AuditionError:
        if status in (401, 403):
            return Blocked(
                f"Airflow at {self._address} refused the login or the action ({status}).",
                "Set AUDITION_TOKEN to a fresh token of a user who may do this.",
            )
        if 300 <= status < 400:
            return Blocked(
                f"The server at {self._address} redirects the request ({status}).",
                "Set AUDITION_URL to Airflow's own address, which may begin with https://.",
            )
        if status < 300:
            return Blocked(
                f"The server at {self._address} is not an Airflow with Audition's plugin.",
                "Check AUDITION_URL, and that plugins/audition_plugin.py is installed there.",
            )
        may_pass = status in (408, 429) or status >= 500
        kind = Unavailable if may_pass else NotFound if status == 404 else Rejected
        body = content if isinstance(content, dict) else {}
        if "problems" in body:
            return kind.of(Problem(**problem) for problem in body["problems"])
        detail = str(body.get("detail") or httpx.codes.get_reason_phrase(status)).rstrip(".")
        return kind(f"Airflow answered {status}: {detail}.", "Its log says more.")


def _given(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _content(response: httpx.Response) -> Any:
    is_json = response.read() and _is_of_type(response, "application/json")
    return response.json() if is_json else response.text


def _is_of_type(response: httpx.Response, media_type: str) -> bool:
    return bool(response.headers.get("content-type", "").startswith(media_type))
