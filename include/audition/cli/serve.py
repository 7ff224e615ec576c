"""The predictor alone."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from audition.submission.files import resolve_source

app = typer.Typer()


@app.command(rich_help_panel="Without a stack")
def serve(
    model: Annotated[str, typer.Argument(help="A repo id, a model's folder or an artifact's.")],
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="8000 unless set.")] = None,
    reward_model: Annotated[
        str, typer.Option(help="What picks among candidates: default, none, a repo or a folder.")
    ] = "none",
    name: Annotated[str, typer.Option(help="The model's name in requests.")] = "model",
) -> None:
    """Serve a model over the KServe and OpenAI protocols, until interrupted."""
    from tempfile import TemporaryDirectory

    from audition.checkpoints.sources import Sources
    from audition.serving import service
    from audition.serving.config import PredictorConfig
    from audition.serving.sizing import read_architecture
    from audition.settings import load_settings
    from audition.submission.generation import CHAT_DEFAULTS, GenerationOverrides

    logging.basicConfig(format="%(message)s")
    logging.getLogger("audition").setLevel(logging.INFO)
    settings = load_settings()
    serving = settings.serving.model_copy(update={} if port is None else {"port": port})
    reward = {"none": None, "default": serving.reward_model}.get(reward_model, reward_model)
    pinned = Sources().pin_classifier(resolve_source(reward)) if reward else None
    with TemporaryDirectory(prefix="audition-") as scratch:
        folder = _servable_folder(resolve_source(model), Path(scratch) / "model")
        context_tokens = read_architecture(folder).context_tokens
        config = PredictorConfig(
            name=name,
            generation_params=GenerationOverrides().over(CHAT_DEFAULTS, context_tokens),
            reward_model=pinned,
            device=settings.device or "cpu",
        )
        service.serve(folder, config, serving)


def _servable_folder(source: str, scratch: Path) -> Path:
    """Safetensors are served where they lie. Adapters and older formats are converted first."""
    from audition.checkpoints.sources import Sources

    if _is_quantized(Path(source)):
        return Path(source)
    sources = Sources()
    checkpoint = sources.inspect(source)
    if not checkpoint.base:
        folder = sources.download(checkpoint.source)
        found = {path.name for path in folder.glob("model*.safetensors")}
        if found == set(checkpoint.source.weight_files):
            return folder
    from audition.quantization.standalone import quantize_to_folder
    from audition.submission.profiles import Profile

    quantize_to_folder(source, scratch, Profile.NONE, report=False)
    return scratch


def _is_quantized(folder: Path) -> bool:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return bool(config["quantization_config"]["quant_method"] == "compressed-tensors")
    except (OSError, ValueError, KeyError, TypeError):
        return False  # preflight says what is wrong with it, if anything is
