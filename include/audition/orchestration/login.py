"""The console behind Airflow's login. Airflow leaves a mounted app open to anyone by default."""

from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.base_auth_manager import COOKIE_NAME_JWT_TOKEN
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.executors.base_executor import get_execution_api_server_url
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.security.utils import get_authorization_scheme_param

from audition.clients.airflow import AirflowClient
from audition.console.access import Visitor
from audition.console.app import create_console
from audition.console.guard import Forbidden
from audition.orchestration.connections import open_platform
from audition.submission.runs import Dag

MayRead = Annotated[None, Depends(requires_access_dag("GET", DagAccessEntity.RUN, Dag.SUBMIT))]
_require_right_to_trigger = requires_access_dag("POST", DagAccessEntity.RUN, Dag.SUBMIT)


def guarded_console() -> FastAPI:
    """Whoever may see the runs of `submit_model` may read, and whoever may trigger it may act."""
    return create_console(open_platform, reader=_reader, actor=_actor)


def _reader(request: Request, user: GetUserDep, _: MayRead) -> Visitor:
    scheme, bearer = get_authorization_scheme_param(request.headers.get("authorization"))
    token = bearer if scheme.lower() == "bearer" else request.cookies.get(COOKIE_NAME_JWT_TOKEN)
    return Visitor(
        user.get_name(),
        lambda: AirflowClient.at(_own_url(), token),
        may_act=_may_act(request, user),
        may_manage_keys=get_auth_manager().is_authorized_connection(method="PUT", user=user),
    )


def _actor(visitor: Annotated[Visitor, Depends(_reader)]) -> Visitor:
    if not visitor.may_act:
        raise Forbidden(
            f"{visitor.name} may look, but not change anything.",
            f"Ask an Airflow admin for the right to trigger {Dag.SUBMIT}.",
        )
    return visitor


def _may_act(request: Request, user: BaseUser) -> bool:
    try:
        _require_right_to_trigger(request, user)
    except HTTPException:
        return False
    return True


def _own_url() -> str:
    """The address at which workers reach this server, which needs no ingress."""
    return get_execution_api_server_url().rstrip("/").removesuffix("/execution")
