import shutil

from transformers import AutoTokenizer

from audition.console.api import preflight
from audition.serving.prompts.conversation import SAMPLE
from audition.submission.presets import PRESETS
from tests.support.cli import audition


def test_the_chatml_preset_writes_what_a_chatml_models_own_template_does(http, tiny_model):
    messages = [{"role": role, "content": text} for role, text in SAMPLE.lines()]
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    expected = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    answer = http.post("api/preview", json=PRESETS["ChatML"].formatter.model_dump())
    assert answer.json() == {"sample_prompt": expected}


def test_check_asks_a_remote_airflow_and_says_what_it_would_here(world, tiny_model):
    here = audition("check", tiny_model).stdout
    remote = {"AUDITION_URL": world.url.removesuffix("/audition/")}
    assert audition("check", tiny_model, env=remote).stdout == here
    refused = audition("check", tiny_model.parent.parent, env=remote, status=2)
    assert "outside the places that submissions may read" in refused.stderr


def test_a_chat_template_that_never_ends_is_given_up(http, tiny_model, monkeypatch):
    endless = shutil.copytree(tiny_model, tiny_model.with_name("endless"))
    loop = "{% for _ in range(99999) %}"
    (endless / "chat_template.jinja").write_text(loop * 3 + "{% endfor %}" * 3)

    def check(model):
        return http.post("api/preflight", json={"model_repo": str(model)})

    assert check(tiny_model).json()["model_architecture"] == "LlamaForCausalLM"
    with monkeypatch.context() as patch:
        patch.setattr(preflight, "TIMEOUT_SECONDS", 3)
        assert "did not finish in 3 s" in check(endless).json()["error"]
    assert check(tiny_model.parent.parent).status_code == 400
