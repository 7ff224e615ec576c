"""The one door to the cluster: objects in and out as JSON, and every failure as our own error."""

import json
from contextlib import suppress
from typing import Any

from kubernetes import client, config
from urllib3.exceptions import HTTPError
from yaml import YAMLError

from audition.backends.kubernetes.kinds import INFERENCE_SERVICE, Kind, Object
from audition.errors import AuditionError, Blocked, Unavailable
from audition.settings.kubernetes import KubernetesSettings

TIMEOUT_SECONDS = (5, 40)  # to connect, and to read: admission webhooks may take 30
PAGE_SIZE = 500
TRY_LATER = "It is tried again. If it lasts, check the cluster's control plane and the way to it."


class Absent(Blocked):
    """A 404, for callers to catch where it is an answer."""


class AlreadyExists(Unavailable):
    """The name is taken. Other 409s, as from a race for a quota, created nothing."""


class Cluster:
    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        self._client: client.ApiClient | None = None

    def get(self, kind: Kind, name: str) -> Object | None:
        with suppress(Absent):
            return self._json("GET", f"{self._path(kind)}/{name}")
        return None

    def find(self, kind: Kind, selector: str) -> list[Object]:
        items: list[Object] = []
        query: dict[str, Any] = {"labelSelector": selector, "limit": PAGE_SIZE}
        while True:
            try:
                page = self._json("GET", self._path(kind), query)
            except Absent:
                if kind == INFERENCE_SERVICE:
                    return []  # a cluster without KServe
                raise
            items += page["items"]
            if not (token := page["metadata"].get("continue")):
                return items
            query["continue"] = token

    def create(self, kind: Kind, manifest: Object) -> Object | None:
        """None if it exists already. A misspelt field is refused; by default it is dropped."""
        with suppress(AlreadyExists):
            return self._json("POST", self._path(kind), {"fieldValidation": "Strict"}, manifest)
        return None

    def delete(self, kind: Kind, name: str, *, after_dependents: bool = False) -> None:
        policy = {"propagationPolicy": "Foreground" if after_dependents else "Background"}
        with suppress(Absent):
            self._call("DELETE", f"{self._path(kind)}/{name}", body=policy)

    def serves(self, kind: Kind) -> bool:
        with suppress(Absent):
            resources = self._json("GET", kind.root)["resources"]
            return any(each["name"] == kind.plural for each in resources)
        return False

    def log(self, pod: str, container: str, since: str) -> list[str]:
        """Each line starts with its time and a space. `since` is rounded down to a second."""
        query = {"container": container, "timestamps": "true"}
        path = f"/api/v1/namespaces/{self._settings.namespace}/pods/{pod}/log"
        text = self._call("GET", path, query | ({"sinceTime": since} if since else {}))
        return text.split("\n")[:-1]

    def _path(self, kind: Kind) -> str:
        scope = f"/namespaces/{self._settings.namespace}" if kind.namespaced else ""
        return f"{kind.root}{scope}/{kind.plural}"

    def _json(self, *request: Any) -> Object:
        answer: Object = json.loads(self._call(*request))
        return answer

    def _call(
        self, method: str, path: str, query: Object | None = None, body: Object | None = None
    ) -> str:
        api = self._client = self._client or _connect(self._settings)
        request = api.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Content-Type": "application/json"},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            response = api.call_api(*request, _request_timeout=TIMEOUT_SECONDS)
            text: str = response.read().decode(errors="replace")
        except (HTTPError, client.ApiException) as error:
            self._client = None  # the next call reads the address again
            raise Unavailable(
                f"The cluster at {api.configuration.host} did not answer ({type(error).__name__}).",
                TRY_LATER,
            ) from error
        if response.status < 300:
            return text
        if response.status in (401, 403):
            self._client = None  # the next call reads the credentials again
        reason, message = _explanation(text) or ("", f"{method} {path}")
        raise _error(response.status, reason, message)


def _connect(settings: KubernetesSettings) -> client.ApiClient:
    """To the cluster that the settings name. The library's own default is any that it can find."""
    if bool(settings.kubeconfig) != bool(settings.context):
        raise Blocked(
            "The cluster is named only in part.",
            "Set both AUDITION_KUBERNETES_KUBECONFIG and AUDITION_KUBERNETES_CONTEXT, or neither.",
        )
    configuration = client.Configuration()
    try:
        if settings.kubeconfig:
            path = str(settings.kubeconfig)
            config.load_kube_config(path, settings.context, configuration, persist_config=False)
        else:
            config.load_incluster_config(configuration)
    except (config.ConfigException, OSError, ValueError, YAMLError):
        raise Blocked(
            f"{settings.kubeconfig} is not a kubeconfig with a usable context {settings.context}."
            if settings.kubeconfig
            else "No cluster is named, and this process has no service account's token.",
            "Set AUDITION_KUBERNETES_KUBECONFIG and AUDITION_KUBERNETES_CONTEXT, or run Airflow "
            "in the cluster.",
        ) from None  # a parser's error quotes the file, which may hold a token
    return client.ApiClient(configuration)


def _explanation(body: str) -> tuple[str, str] | None:
    """The reason and the message of a `Status`. A proxy's answer has neither."""
    with suppress(ValueError, LookupError, TypeError):
        status = json.loads(body)
        message = str(status["message"]).rstrip(".")
        return status.get("reason", ""), message
    return None


def _error(status: int, reason: str, message: str) -> AuditionError:
    cause = f"The cluster answered {status}: {message}."
    # When a credential plugin fails, the client goes on without credentials.
    if status == 401 or '"system:anonymous"' in message:
        return Unavailable(
            cause, "Audition's credentials have expired or are wrong. Each try reads them afresh."
        )
    if status == 403 and " cannot " in message:
        return Blocked(cause, "Grant that right: deploy/rbac.yaml has all that Audition needs.")
    if status == 403 and "exceeded quota" in message:
        return Unavailable(cause, "Raise the namespace's ResourceQuota, or lower AUDITION_SLOTS.")
    if status == 404:
        return Absent(cause, "Check that the namespace exists, and KServe if it is asked for.")
    if reason == "AlreadyExists":
        return AlreadyExists(cause, TRY_LATER)
    if status in (408, 409, 410, 429) or status >= 500:  # 410: a listing's next page has expired
        return Unavailable(cause, TRY_LATER)
    return Blocked(cause, "Check the AUDITION_KUBERNETES_* settings against the cluster's rules.")
