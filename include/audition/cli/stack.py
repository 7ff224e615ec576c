"""Commands that start, stop and look after the stack."""

from typing import TYPE_CHECKING, Annotated

import typer

from audition.cli.output import AsJson, note, print_fields, print_json, print_table, say
from audition.errors import Unavailable

if TYPE_CHECKING:
    from audition.stack.control import Stack
    from audition.stack.home import Address, Home

app = typer.Typer()
PANEL = "Run the stack"


@app.command(rich_help_panel=PANEL)
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="Airflow's port.")] = 8080,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is ready.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start Airflow, the gateway and the deployed models on this machine."""
    import signal
    import time

    from audition.settings import load_settings
    from audition.stack.control import Stack

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    stack = Stack(load_settings())
    note("Starting Audition...")
    address = stack.up(port)
    try:
        _wait_for_models(stack)
        _print_places(address, stack.home, as_json)
        note("Ready. Stop it with `audition down`." if detach else "Ready. Stop it with Ctrl-C.")
        while not detach and stack.supervisor.running:
            time.sleep(0.5)
    except KeyboardInterrupt:
        stack.down()
        if detach:  # whatever was to follow must not take it for ready
            raise


def _wait_for_models(stack: "Stack") -> None:
    try:
        for model in stack.wait_for_models():
            note(f"{model} does not answer yet. `audition logs {model}` follows it.")
    except Unavailable as error:
        note(f"The deployed models may not answer yet. {error}")


@app.command(rich_help_panel=PANEL)
def down() -> None:
    """Stop the local stack and its models. They come back with the next `up`."""
    from audition.settings import load_settings
    from audition.stack.control import Stack

    Stack(load_settings()).down()
    note("Audition is stopped.")


@app.command(rich_help_panel=PANEL)
def reconcile(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    as_json: AsJson = False,
) -> None:
    """Bring registry, cluster and store into agreement now, not at the next scheduled run."""
    from audition.cli.connection import connect
    from audition.submission.runs import Dag, RunRequest

    airflow = connect()
    steps = airflow.get("/reconcile")
    if as_json:
        print_json(steps)
    elif steps:
        print_table(["Action", "Subject", "Reason"], [list(step.values()) for step in steps])
    else:
        say("Registry, cluster and store agree.")
    if not dry_run:
        airflow.trigger(RunRequest.new(Dag.RECONCILE, {}))
        note("Triggered the reconcile DAG.")


def _print_places(address: "Address", home: "Home", as_json: bool) -> None:
    from audition.stack.home import ADMIN

    if as_json:
        places = {
            "url": address.url,
            "console": address.console_url,
            "gateway": address.gateway_url,
        }
        print_json(places | {"username": ADMIN, "password_file": home.passwords_file})
    else:
        login = f"{ADMIN}, with the password in {home.passwords_file}"
        print_fields(
            {"Console": address.console_url, "Log in as": login, "Gateway": address.gateway_url}
        )
