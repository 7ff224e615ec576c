"""A predictor as a process: bind, load, answer, and drain on SIGTERM."""

import gc
import socket
from pathlib import Path

import uvloop

from audition.serving.config import PredictorConfig
from audition.settings.serving import ServingSettings
from audition.web import bind, run_server


def serve(folder: Path, config: PredictorConfig, settings: ServingSettings) -> None:
    with bind(settings.host, settings.port) as listener:
        uvloop.run(_serve(folder, config, settings, listener))


async def _serve(
    folder: Path, config: PredictorConfig, settings: ServingSettings, listener: socket.socket
) -> None:
    from audition.serving.api.app import predictor_app
    from audition.serving.hardware import device_name
    from audition.serving.loading import load_predictor

    predictor = await load_predictor(folder, config, settings)
    gc.freeze()  # or else each full collection would halt the engine to walk torch's modules
    try:
        app = predictor_app(predictor, device_name(config.device))
        await run_server(app, listener, settings.drain_seconds)
    finally:
        await predictor.sampler.close()
