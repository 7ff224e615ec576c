"""Commands that submit models and follow them."""

from typing import Annotated

import typer

from audition.cli.output import AsJson, note, print_json, say
from audition.errors import Rejected
from audition.submission.status import Status

app = typer.Typer()
PANEL = "Submit and follow"

SpecArgument = Annotated[
    str, typer.Argument(help="A repo id, a folder, an s3:// prefix, or a YAML or JSON file.")
]
Id = Annotated[str, typer.Argument(metavar="ID", help="A submission's id.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key: generation_params.best_of=4."),
]
Wait = Annotated[bool, typer.Option("--wait", help="Follow it to the end.")]


@app.command(rich_help_panel=PANEL)
def check(spec: SpecArgument, changes: Changes = None, as_json: AsJson = False) -> None:
    """Run preflight alone: what would be served, and what it would need. It needs no stack."""
    from audition.cli.connection import connect
    from audition.cli.views import print_plan
    from audition.settings import load_settings
    from audition.submission.spec_files import read_conf, to_spec

    settings, checked = load_settings(), to_spec(read_conf(spec), changes)
    if settings.url:  # its GPUs, folders and Hub token decide, not this machine's
        plan = connect().post("/preflight", checked.model_dump(mode="json"))
    else:
        from audition.checkpoints.sources import Sources
        from audition.lifecycle.preflight import make_plan

        plan = make_plan(checked, settings, Sources(settings.allowed_roots or None)).report()
    report = checked.model_dump(include={"model_repo", "model_name"}) | plan
    (print_json if as_json else print_plan)(report)


@app.command(rich_help_panel=PANEL)
def submit(
    spec: SpecArgument, changes: Changes = None, wait: Wait = False, as_json: AsJson = False
) -> None:
    """Submit a model. Without --wait, return as soon as it has passed preflight."""
    from audition.cli.following import submit_and_report
    from audition.submission.spec_files import read_conf, to_spec

    submit_and_report(to_spec(read_conf(spec), changes), wait=wait, as_json=as_json)


@app.command(rich_help_panel=PANEL)
def resubmit(
    submission_id: Id, changes: Changes = None, wait: Wait = False, as_json: AsJson = False
) -> None:
    """Submit the same weights again, with the same settings but for those given with --set."""
    from audition.cli.connection import connect
    from audition.cli.following import submit_and_report
    from audition.submission.spec_files import to_spec

    if (record := connect().record(submission_id)).spec is None:
        raise Rejected(f"The conf of {submission_id} was refused.", "Correct it, and submit that.")
    submit_and_report(to_spec(record.resubmission(), changes), wait=wait, as_json=as_json)


@app.command(rich_help_panel=PANEL)
def show(submission_id: Id, as_json: AsJson = False) -> None:
    """Show a submission's record."""
    from audition.cli.connection import connect
    from audition.cli.views import print_record

    (print_json if as_json else print_record)(connect(offline_ok=True).record(submission_id))


@app.command("list", rich_help_panel=PANEL)
def list_submissions(
    status: Annotated[Status | None, typer.Option(help="Only those with this status.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to show.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List submissions, the newest first."""
    from audition.cli.connection import connect
    from audition.cli.views import print_records

    records = connect(offline_ok=True).records(status=status, limit=limit)
    (print_json if as_json else print_records)(records)
    if len(records) == limit:
        note(f"These are the newest {limit}. --limit shows more.")


@app.command(rich_help_panel=PANEL)
def logs(submission_id: Id, as_json: AsJson = False) -> None:
    """Tell one submission's story, with each stage's time."""
    from audition.cli.connection import connect
    from audition.cli.views import print_story

    (print_json if as_json else print_story)(connect(offline_ok=True).story(submission_id))


@app.command(rich_help_panel=PANEL)
def chat(
    submission_id: Id,
    message: Annotated[str | None, typer.Argument(help="Without one, chat until Ctrl-D.")] = None,
    as_json: AsJson = False,
) -> None:
    """Talk to a deployed model."""
    import sys

    from audition.cli.connection import connect

    airflow, messages = connect(), []
    if message is None and sys.stdin.isatty():
        note("Type a message and press Enter. Ctrl-D ends the chat.")
    for text in [message] if message is not None else filter(None, map(str.strip, sys.stdin)):
        messages.append({"role": "user", "content": text})
        messages.append({"role": "assistant", "content": airflow.chat(submission_id, messages)})
        if not as_json:
            say(messages[-1]["content"].strip())
    if as_json:
        print_json({"reply": messages[-1]["content"] if messages else None, "messages": messages})


@app.command(rich_help_panel=PANEL)
def deactivate(submission_id: Id, wait: Wait = False, as_json: AsJson = False) -> None:
    """Take a model out of service and free its slot, or cancel a pending submission."""
    from audition.cli.following import deactivate_and_report

    deactivate_and_report(submission_id, wait=wait, as_json=as_json)
