"""The quantizer alone."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from audition.cli.output import AsJson, note, print_json, say
from audition.errors import Rejected
from audition.submission.files import resolve_source
from audition.submission.profiles import Profile

app = typer.Typer()


@app.command(rich_help_panel="Without a stack")
def quantize(
    source: Annotated[str, typer.Argument(help="A repo id, a folder or an s3:// prefix.")],
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new folder.")],
    profile: Annotated[Profile, typer.Option(help="How to quantize.")] = Profile.AUTO,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit.")] = None,
    report: Annotated[bool, typer.Option(help="Measure the damage against the original.")] = True,
    as_json: AsJson = False,
) -> None:
    """Quantize a model into a folder that transformers and vLLM load."""
    gc.disable()  # much of a short run would go on searching torch's modules for garbage
    atexit.register(gc.freeze)
    from audition.quantization.result import check_damage
    from audition.quantization.standalone import quantize_to_folder
    from audition.settings import load_settings

    result = quantize_to_folder(
        resolve_source(source), destination, profile, revision=revision, report=report, tell=note
    )
    try:
        check_damage(result, load_settings().quantization)
    except Rejected as error:
        note(f"A submission would be refused. {error}")
    if as_json:
        print_json(result)
    else:
        say(result.summary())
