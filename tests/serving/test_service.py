"""The predictor as a process."""

import socket

import httpx
import pytest
import torch
from safetensors.torch import load_file, save_file

from audition.quantization.standalone import quantize_to_folder
from audition.serving.sampler import ModelFailed
from audition.submission.profiles import Profile
from audition.web.limits import MAX_HEAD_BYTES
from tests.support.cli import audition
from tests.support.models import CHAT_MODEL, REWARD_MODEL, save_tiny_model
from tests.support.predictor import predict, running_predictor, serve_command


def test_a_real_model_answers_with_a_real_reward_model():
    question = [{"sender": "User", "message": "What is the capital of France?"}]
    with (
        serve_command(CHAT_MODEL, "--reward-model", REWARD_MODEL) as (_, url),
        httpx.Client(base_url=url, timeout=300, trust_env=False) as client,
    ):
        params = {"best_of": 8, "temperature": 0.3, "max_output_tokens": 16}
        assert (
            "Paris"
            in predict(client, chat_history=question, generation_params=params)["model_output"]
        )
        params = {"temperature": 0, "max_output_tokens": 64}
        assert (
            predict(client, chat_history=question, generation_params=params)["finish_reason"]
            == "stop"
        )


def test_sigterm_finishes_the_reply_under_way(tiny_model, tmp_path):
    quantize_to_folder(str(tiny_model), tmp_path / "artifact", Profile.INT8, report=False)
    body = {"prompt": "a", "max_tokens": 300, "ignore_eos": True, "stream": True}
    patient = {"AUDITION_SERVING_DRAIN_SECONDS": "300"}
    with serve_command(tmp_path / "artifact", env=patient) as (process, url):
        with httpx.stream(
            "POST", f"{url}/v1/completions", json=body, timeout=300, trust_env=False
        ) as r:
            process.terminate()
            rest = r.read().decode()
        assert '"finish_reason": "length"' in rest and rest.endswith("data: [DONE]\n\n")
        assert process.wait(300) == 0


def test_headers_that_never_end_are_cut_off(tiny_model):
    with serve_command(tiny_model) as (_, url):
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=300) as client:
            client.sendall(b"GET /health HTTP/1.1\r\nLong: ".ljust(MAX_HEAD_BYTES + 1, b"x"))
            assert b"headers are over 65,536 bytes" in client.makefile("rb").read()
        long = {"prompt": "a", "max_tokens": 1, "user": "x" * 10 * MAX_HEAD_BYTES}
        assert httpx.post(
            f"{url}/v1/completions", json=long, timeout=300, trust_env=False
        ).is_success


def test_a_port_in_use_is_named(tiny_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            f"Cannot listen on port {port}"
            in audition("serve", tiny_model, "--port", port, status=1).stderr
        )


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    assert "Traceback" not in audition("serve", tmp_path, status=2).stderr


def poison(folder, name, row):
    tensors = {key: value.clone() for key, value in load_file(folder / "model.safetensors").items()}
    tensors[name][row] = torch.nan
    save_file(tensors, folder / "model.safetensors")
    return folder


def test_a_model_that_gives_only_nan_never_becomes_ready(tmp_path):
    folder = poison(save_tiny_model(tmp_path), "model.norm.weight", 0)
    with pytest.raises(ModelFailed, match="NaN"), running_predictor(folder):
        pass


@pytest.mark.parametrize("stream", [False, True])
def test_nan_is_a_500_that_says_so(tmp_path, stream):
    with running_predictor(
        poison(save_tiny_model(tmp_path), "model.embed_tokens.weight", 7)
    ) as client:
        response = client.post("/v1/completions", json={"prompt": [7], "stream": stream})
    assert response.status_code == 500 and "NaN" in response.json()["error"]["message"]
