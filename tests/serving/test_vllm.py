"""The `vllm` engine, without vLLM: its client talks to llama.cpp's server."""

import json
import os
import shutil
import socket
import subprocess

import pytest
import torch
from safetensors.torch import load_file

from audition.checkpoints.checkpoint import PinnedSource
from audition.errors import AuditionError
from audition.serving.config import PredictorConfig
from audition.serving.prompts.reply import UNFINISHED
from audition.serving.prompts.tokenizer import Tokenizer
from audition.serving.remote import _deltas
from audition.serving.vllm import share_artifact, vllm_command
from audition.settings.serving import ServingSettings
from audition.storage.artifacts import ArtifactWriter
from audition.storage.folder import FolderStore
from audition.web import status_of
from tests.support.checkpoints import edit_weights
from tests.support.models import save_tiny_model
from tests.support.predictor import SHORT, predict, running_predictor

HISTORY = [{"sender": "User", "message": "Hello"}]


def test_vllm_starts_once_the_artifact_is_there_and_leaves_room_for_the_reward_model(tmp_path):
    config = PredictorConfig(
        name="$(HOME)",
        generation_params=SHORT,
        reward_model=PinnedSource(location="some/reward", size_bytes=4 * 2**30),
        device="cuda",
        device_count=2,
        engine="vllm",
        memory_bytes=160 * 2**30,
    )
    settings, store = ServingSettings(vllm_folder=str(tmp_path)), FolderStore(tmp_path / "store")
    (tmp_path / "config.json").write_text("the config\n")
    with ArtifactWriter(store, "artifact") as writer:
        writer.add(tmp_path / "config.json")
        writer.finish()
    (tmp_path / "vllm").write_text('#!/bin/sh\ncat "$2/config.json" && echo "$@"')
    (tmp_path / "vllm").chmod(0o755)

    command, path = vllm_command(config, settings), f"{tmp_path}:{os.environ['PATH']}"
    with subprocess.Popen(command, env={"PATH": path}, stdout=subprocess.PIPE, text=True) as vllm:
        assert share_artifact(store, "artifact", settings) == share_artifact(
            store, "artifact", settings
        )
        said, _ = vllm.communicate(timeout=120)
    assert said.startswith("the config\nserve ") and "$(" not in " ".join(command)
    assert "--tensor-parallel-size 2 --gpu-memory-utilization 0.8 --max-model-len 264" in said
    assert f"--shutdown-timeout {settings.drain_seconds} " in said


@pytest.mark.parametrize(("code", "status"), [(400, 400), (503, 429), (500, 500)])
def test_an_error_inside_a_stream_is_read_by_its_own_code(code, status):
    error = {"message": "Why not", "type": "BadRequestError", "param": None, "code": code}
    with pytest.raises(AuditionError, match="Why not") as raised:
        _deltas(f"data: {json.dumps({'error': error})}")
    assert status_of(raised.value) == status


def save_model_of_whole_characters(folder):
    """llama.cpp fails on a reply that is not UTF-8, so tokens that are part of a character lose."""
    tokenizer = Tokenizer(save_tiny_model(folder, dtype="float32", initializer_range=0.2))
    whole = [UNFINISHED not in tokenizer.spell(id) for id in range(tokenizer.embedded_tokens)]
    kept = torch.tensor(whole)[:, None]
    edit_weights(
        folder, lambda old: {k: v * kept if len(v) == len(kept) else v for k, v in old.items()}
    )
    return folder


def save_gguf(folder, path):
    import gguf

    config = json.loads((folder / "config.json").read_text())
    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_eos_token_id(config["eos_token_id"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp turns neighbours, not halves
            halves = tensor.unflatten(0, (-1, 2, config["head_dim"] // 2))
            tensor = halves.transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.skipif(not (shutil.which("llama-server") or os.getenv("CI")), reason="needs llama.cpp")
def test_another_openai_server_gives_the_replies_of_the_builtin_engine(tmp_path):
    folder = save_model_of_whole_characters(tmp_path / "model")
    save_gguf(folder, tmp_path / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = (
        f"--host 127.0.0.1 --port {port} -np 4 -c 2048 -t 1 -ctk f32 -ctv f32 -fa off --offline"
    )
    command = ["llama-server", "-m", tmp_path / "model.gguf", *options.split()]

    def ask(client, **params):
        return predict(client, chat_history=HISTORY, generation_params=params)

    with subprocess.Popen(command) as server:
        try:
            with (
                running_predictor(folder) as builtin,
                running_predictor(folder, ServingSettings(vllm_port=port), engine="vllm") as remote,
            ):
                greedy = ask(builtin, temperature=0)
                assert ask(remote, temperature=0) == ask(remote, top_k=1, best_of=4) == greedy
                stop = {"temperature": 0, "stopping_words": [greedy["model_output"][10:16]]}
                assert ask(remote, **stop)["model_output"] == greedy["model_output"][:10]
                several = remote.post("/v1/completions", json={"prompt": "a", "n": 4}).json()
                assert len({choice["text"] for choice in several["choices"]}) == 4
                seeded = {"prompt": "a", "seed": -1}
                one, same = (remote.post("/v1/completions", json=seeded).json() for _ in range(2))
                assert one["choices"] == same["choices"]

                server.terminate()
                server.wait()
                assert remote.get("/v1/models/model").status_code == 503
                assert remote.post("/v1/completions", json={"prompt": "a"}).status_code == 503
        finally:
            server.terminate()
