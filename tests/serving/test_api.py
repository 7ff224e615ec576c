"""Both protocols, over real HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
import torch
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from transformers import AutoModelForCausalLM, AutoTokenizer

from audition.checkpoints.sources import Sources
from audition.serving.prompts.conversation import Conversation, Line
from audition.serving.reward import RewardModel
from audition.settings.serving import ServingSettings
from audition.submission.formatter import Formatter
from tests.support.models import REWARD_MODEL, save_tiny_model
from tests.support.predictor import SHORT, metric, predict, running_predictor, wait_until_held

# The SDK says this of `completions.create`, which other servers and their clients still use.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

PREDICT, CHAT, COMPLETE = "/v1/models/model:predict", "/v1/chat/completions", "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]
HISTORY = [{"sender": "User", "message": "Hello"}]
ENDLESS = {"prompt": "a", "max_tokens": 30_000, "ignore_eos": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In float32, so that its choices can be compared with transformers' exactly."""
    shape = {"initializer_range": 0.3, "max_position_embeddings": 32768}
    return save_tiny_model(tmp_path_factory.mktemp("exact"), dtype="float32", **shape)


@pytest.fixture(scope="module")
def client(folder):
    with running_predictor(folder, ServingSettings(max_requests=4), memory_bytes=2**30) as client:
        yield client


@pytest.fixture
def sdk(client):
    with openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="none", max_retries=0) as sdk:
        yield sdk


def test_it_describes_itself_in_both_protocols(client, sdk):
    expected = {
        "name": "model",
        "ready": True,
        "engine": "builtin",
        "device_count": 1,
        "best_of": 1,
    }
    assert client.get("/v1/models/model").json().items() >= expected.items()
    assert [model.id for model in sdk.models.list()] == [sdk.models.retrieve("model").id]
    assert client.get("/").json()["status"] == "alive"


def test_replies_have_the_types_of_the_openai_package(client):
    whole = client.post(CHAT, json={"messages": HELLO}).json()
    assert ChatCompletion.model_validate(whole, strict=True).id.startswith("chatcmpl-")
    Completion.model_validate(client.post(COMPLETE, json={"prompt": "a"}).json(), strict=True)
    asked = {"messages": HELLO, "stream": True, "stream_options": {"include_usage": True}}
    *events, done = client.post(CHAT, json=asked).text.strip().split("\n\n")
    *chunks, last = (json.loads(event.removeprefix("data: ")) for event in events)
    assert done == "data: [DONE]" and ChatCompletionChunk.model_validate(last).usage
    assert all(ChatCompletionChunk.model_validate(each) and not each["usage"] for each in chunks)


def test_what_openai_clients_send_unasked_changes_nothing(sdk):
    def reply(content, **options):
        messages = [*HELLO, {"role": "assistant", "content": content, "refusal": None}, *HELLO]
        return sdk.chat.completions.create(model="model", messages=messages, **options).choices

    idle = {"store": False, "metadata": {"a": "b"}, "safety_identifier": "c", "logprobs": False}
    plain = {"tools": [], "tool_choice": "none", "response_format": {"type": "text"}}
    assert reply(None, top_p=0, **idle, **plain) == reply("", temperature=0)


def test_every_way_of_asking_gives_the_greedy_reply_of_transformers(client, sdk, folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(HELLO, add_generation_prompt=True)["input_ids"]
    written = AutoModelForCausalLM.from_pretrained(folder).generate(
        torch.tensor([prompt]), max_new_tokens=8
    )
    expected, greedy = (
        tokenizer.decode(written[0, len(prompt) :]),
        {"model": "model", "temperature": 0},
    )

    assert predict(client, chat_history=HISTORY, generation_params={"temperature": 0}) == {
        "model_output": expected,
        "model_input": tokenizer.decode(prompt),
        "finish_reason": "length",
        "input_tokens": len(prompt),
        "output_tokens": 8,
    }
    assert (
        sdk.chat.completions.create(messages=HELLO, **greedy).choices[0].message.content == expected
    )
    with sdk.chat.completions.stream(messages=HELLO, **greedy) as stream:
        message = stream.until_done().current_completion_snapshot.choices[0].message
    assert (message.role, message.content) == ("assistant", expected)
    for form in (prompt, [prompt], tokenizer.decode(prompt)):
        assert sdk.completions.create(prompt=form, **greedy).choices[0].text == expected


def test_a_stream_of_several_replies_is_the_same_as_asking_for_them_whole(sdk):
    asked = {"model": "model", "prompt": "Once", "n": 3, "seed": 5}
    whole, texts = sdk.completions.create(**asked), [""] * 3
    *chunks, last = sdk.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    for chunk in chunks:
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == [choice.text for choice in whole.choices] and len(set(texts)) == 3
    assert last.usage == whole.usage and whole.usage.completion_tokens == 24


def test_a_stop_word_ends_the_reply_and_the_work(sdk):
    asked = {"model": "model", "prompt": "Once", "temperature": 0, "max_tokens": 30}
    text = sdk.completions.create(**asked).choices[0].text
    stopped = sdk.completions.create(**asked, stop=text[12:20])
    assert (stopped.choices[0].text, stopped.choices[0].finish_reason) == (text[:12], "stop")
    assert stopped.usage.completion_tokens < 15


def test_with_no_reward_model_the_likeliest_candidate_wins(client, folder):
    asked = {"prompt": [5, 6], "seed": 2, "max_tokens": 1, "temperature": 9}
    candidates = [c["text"] for c in client.post(COMPLETE, json=asked | {"n": 8}).json()["choices"]]
    top = (
        AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([[5, 6]])).logits[0, -1].topk(40)
    )
    ranked = AutoTokenizer.from_pretrained(folder).batch_decode(top.indices[:, None])
    [best] = client.post(COMPLETE, json=asked | {"best_of": 8}).json()["choices"]
    assert best["text"] == min(candidates, key=ranked.index) != candidates[0]


def test_the_reward_model_chooses_under_a_formatter(folder):
    pinned, params = Sources().pin_classifier(REWARD_MODEL), SHORT.model_copy(update={"best_of": 8})
    judge, conversation = (
        RewardModel(Sources().download(pinned)),
        Conversation([Line("user", "Hello")]),
    )
    config = {"reward_model": pinned, "generation_params": params, "formatter": Formatter()}
    with running_predictor(folder, **config) as client:
        assert predict(client, chat_history=HISTORY)["model_input"].endswith("User: Hello\nBot:")
        for seed in range(3):
            choices = client.post(CHAT, json={"messages": HELLO, "seed": seed, "n": 8}).json()[
                "choices"
            ]
            replies = [choice["message"]["content"] for choice in choices]
            _, best = max(zip(judge.score(conversation, replies), replies, strict=True))
            stream = client.post(CHAT, json={"messages": HELLO, "seed": seed, "stream": True}).text
            chunk = json.loads(stream.splitlines()[0].removeprefix("data: "))
            assert chunk["choices"][0]["delta"]["content"] == best
        assert metric(client, "audition_scoring_seconds_count") == 4


@pytest.mark.parametrize(
    ("name", "allowed", "refused"),
    [
        ("temperature", [0, 1e308], [-1e-9]),
        ("top_p", [5e-324, 1], [0, 1.001]),
        ("min_p", [0, 1], [-0.001, 1.001]),
        ("top_k", [1, 2**31 - 1], [0, 2**31]),
        ("presence_penalty", [-2, 2], [-2.001, 2.001]),
        ("frequency_penalty", [-2, 2], [-2.001, 2.001]),
        ("best_of", [1, 16], [0, 17]),
        ("max_output_tokens", [1], [0, 32768]),
        ("max_input_tokens", [40, 32760], [15, 32768]),
        ("stopping_words", [[], ["x" * 200] * 64], [[""], ["x" * 201], ["x"] * 65]),
    ],
)
def test_each_parameter_at_the_edges_of_its_bounds(client, name, allowed, refused):
    for value in allowed:
        assert predict(client, chat_history=HISTORY, generation_params={name: value})[
            "output_tokens"
        ]
    for value in refused:
        response = client.post(PREDICT, json={"instances": [{"generation_params": {name: value}}]})
        assert response.status_code == 400 and name in response.json()["error"]


def test_every_problem_of_a_request_is_listed_with_its_remedy(client):
    instance = {
        "memroy": "",
        "generation_params": {"top_p": 2},
        "formatter": {"bot_template": "{x}"},
    }
    error = client.post(PREDICT, json={"instances": [instance]}).json()["error"]
    assert all(
        part in error for part in ("Did you mean memory?", "top_p", "Unknown placeholder {x}")
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("/v1/models/other:predict", '{"instances": [{}]}', 404, "Ask for 'model'"),
        (CHAT, json.dumps({"model": "other", "messages": HELLO, "stream": True}), 404, "Ask for"),
        (PREDICT, '{"instances": [', 400, "not valid JSON"),
        (PREDICT, "", 400, "required"),
        (PREDICT, "[" * 100_000, 400, "recursion limit"),
        (PREDICT, " " * (2**20 + 1), 413, "1,048,576 bytes"),
        (PREDICT, json.dumps({"instances": [{}] * 17}), 400, "at most 16"),
        (CHAT, json.dumps({"messages": HELLO * 4097}), 400, "at most 4096"),
        (COMPLETE, r'{"prompt": "\ud83d"}', 400, "not valid JSON"),
        (COMPLETE, '{"prompt": "a", "temperature": NaN}', 400, "not valid JSON"),
        (COMPLETE, '{"prompt": "a", "temperature": 1e999}', 400, "finite"),
        (COMPLETE, json.dumps({"prompt": "a " * 500_000}), 400, "exceeds the context of 32,768"),
        (COMPLETE, '{"prompt": ""}', 400, "prompt is empty"),
        (COMPLETE, '{"prompt": [49152]}', 400, "outside the model's embedding table"),
        (
            COMPLETE,
            '{"prompt": "a", "max_tokens": 32768, "stream": true}',
            400,
            "context of 32,768",
        ),
        (COMPLETE, '{"prompt": "a", "max_tokens": 32000, "n": 16}', 400, "more memory"),
        (COMPLETE, '{"prompt": "a", "suffix": "b"}', 400, "suffix is not supported"),
        (COMPLETE, '{"prompt": "a", "temprature": 1}', 400, "Did you mean temperature?"),
        (COMPLETE, '{"prompt": ["a", "b"]}', 400, "a batch of prompts"),
        (CHAT, json.dumps({"messages": HELLO, "tools": [{}]}), 400, "tools is not supported"),
        (CHAT, '{"messages": [{"role": "user", "content": null}]}', 400, "content"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_are_refused_with_their_cause(client, path, body, status, said):
    response = client.post(path, content=body, headers={"content-type": "application/json"})
    assert response.status_code == status and said in response.text


def test_a_long_reply_is_refused_rather_than_given_the_room_of_the_history(client):
    messages = [{"role": "user", "content": "word " * 100}] * 2
    response = client.post(CHAT, json={"messages": messages, "max_tokens": 32700})
    assert response.status_code == 400 and "exceed the context" in response.text


def test_a_body_of_no_stated_length_is_bounded_too(client):
    assert client.post(PREDICT, content=iter([b" " * 2**16] * 17)).status_code == 413


def test_json_sent_as_a_form_is_told_about_the_header(client):
    assert "application/json" in client.post(PREDICT, data={'{"instances": [{}]}': ""}).text


def test_overload_gets_429_and_clients_that_leave_make_room(client):
    streams = [client.stream("POST", COMPLETE, json=ENDLESS | {"stream": True}) for _ in range(4)]
    with streams[0], streams[1], streams[2], streams[3]:
        refused = client.post(COMPLETE, json={"prompt": "a"})
        assert refused.status_code == 429 and refused.headers["retry-after"] == "1"
    wait_until_held(client, 0)
    assert client.post(COMPLETE, json={"prompt": "a"}).status_code == 200
    assert metric(client, 'audition_responses_total{status="429"}') == 1


def test_a_client_that_gives_up_waiting_ends_its_work(client):
    written = metric(client, "audition_generated_tokens_total")
    with pytest.raises(httpx.ReadTimeout):
        client.post(COMPLETE, json=ENDLESS, timeout=httpx.Timeout(300, read=0.5))
    wait_until_held(client, 0)
    assert metric(client, "audition_generated_tokens_total") == written


def test_requests_with_different_settings_get_together_what_they_get_alone(client):
    bodies = [
        {
            "prompt": "word " * 90 * n + "and",
            "n": n + 1,
            "seed": n,
            "top_k": 5 + n,
            "max_tokens": 20 + n,
        }
        for n in range(4)
    ]

    def ask(body):
        return client.post(COMPLETE, json=body).json()["choices"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, bodies)) == list(map(ask, bodies))
