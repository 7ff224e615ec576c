import pytest

from audition.errors import Rejected
from audition.submission.spec import Spec
from audition.submission.validation import parse


def spec(**keys):
    return parse(Spec, {"model_repo": "org/chat"} | keys)


def test_every_problem_is_listed_with_its_remedy():
    with pytest.raises(Rejected) as refusal:
        spec(
            profil="int8",
            best_of=4,
            generation_params={"top_p": 0, "best_of": 17, "temprature": 1},
            formatter={"bot_template": "{bot}: {message}"},
        )
    assert {problem.field: problem.remedy for problem in refusal.value.problems} == {
        "profil": "Did you mean profile?",
        "best_of": "It belongs at generation_params.best_of.",
        "generation_params.top_p": "It should be greater than 0.",
        "generation_params.best_of": "It should be less than or equal to 16.",
        "generation_params.temprature": "Did you mean temperature?",
        "formatter.bot_template": "This template can use {bot_name}, {user_name}, {message}.",
    }


@pytest.mark.parametrize("count", ["top_k", "max_input_tokens", "max_output_tokens"])
def test_a_number_that_airflow_cannot_carry_is_refused(count):
    with pytest.raises(Rejected, match=f"{count}.*less than or equal"):
        spec(generation_params={count: 2**64})


def test_a_plain_submission_uses_the_chat_template_and_no_reward_model():
    plain = spec()
    params = plain.generation(context_tokens=8192)
    assert (plain.formatter, plain.reward_source("the/default")) == (None, None)
    assert (params.best_of, params.stopping_words) == (1, [])


def test_a_formatter_brings_the_references_defaults_except_best_of():
    assert dict(spec(formatter={}).generation(context_tokens=8192)) == {
        "temperature": 1.0,
        "top_p": 1.0,
        "min_p": 0.0,
        "top_k": 40,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "stopping_words": ["\n"],
        "max_input_tokens": 1024,
        "max_output_tokens": 64,
        "best_of": 1,
    }


def test_several_candidates_load_the_default_reward_model():
    several = {"best_of": 8}
    assert spec(generation_params=several).reward_source("the/default") == "the/default"
    assert spec(generation_params=several, reward_model="none").reward_source("the/default") is None


def test_default_lengths_shrink_to_the_context_and_chosen_ones_must_fit():
    params = spec().generation(context_tokens=512)
    assert (params.max_input_tokens, params.max_output_tokens) == (384, 128)
    long_prompts = {"max_input_tokens": 500}
    assert spec(generation_params=long_prompts).generation(512).max_output_tokens == 12
    with pytest.raises(Rejected, match="context of 512"):
        spec(generation_params=long_prompts | {"max_output_tokens": 13}).generation(512)


def test_a_stored_spec_keeps_its_gaps_for_the_defaults_to_fill():
    stored = spec(generation_params={"top_k": 3}).model_dump(mode="json")
    assert parse(Spec, stored).generation(8192).temperature == 0.7


def test_cleared_form_fields_count_as_unset():
    assert spec(revision="", model_name=None, reward_model=None, generation_params=None) == spec()


def test_the_address_of_a_repos_page_is_that_repo():
    assert spec(model_repo=" https://huggingface.co/org/chat/ ").model_repo == "org/chat"
