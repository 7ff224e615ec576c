import json

import pytest

from audition.errors import Rejected
from audition.submission.spec_files import read_conf, to_spec

YAML = 'model_repo: org/chat\nmodel_name: 1.10\ngeneration_params:\n  stopping_words: ["\\n", no]\n'


def read(path, data, *changes):
    path.write_bytes(data)
    return to_spec(read_conf(str(path)), changes)


@pytest.mark.parametrize(
    "saved", [YAML, "\ufeff" + YAML, YAML.replace("\n", "\r\n"), f"\n{YAML}\n\n"]
)
def test_yaml_is_read_as_it_was_typed_however_it_was_saved(tmp_path, saved):
    spec = read(tmp_path / "Spec.YML", saved.encode())
    assert (spec.model_name, spec.generation_params.stopping_words) == ("1.10", ["\n", "no"])


def test_json_with_tabs_and_escaped_emoji(tmp_path):
    text = json.dumps({"model_repo": "org/chat", "model_name": "🦊"}, indent="\t")
    assert read(tmp_path / "spec.json", text.encode("utf-8-sig")).model_name == "🦊"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "holds no keys"),
        (YAML.encode("utf-16"), "not UTF-8"),
        (b"model_repo: a/b\nmodel_repo: c/d", "more than once"),
        (b"model_repo: [", "not valid YAML.*line 1"),
        (b"formatter:\n\tbot_template: x", r"line 2, '\\tbot_template: x'.*plain spaces"),
        ("revision:\xa0main\nprofile: int8".encode(), "no-break space.*line 1"),
        ('model_name: "Note:\xa0bon"\nprofile: [int8'.encode(), "expected.*line [23]"),
        ('model_repo: a/b\nmodel_name: "\u200d"'.encode(), "no visible character"),
        ("model_repo: a/b\u200b".encode(), r"invisible character '\\u200b'"),
        ("model_repo: a/b\nmodel_name: a\u202eb".encode(), "invisible character"),
        (b"[" * 100_000, "not valid YAML"),
        (b"#" * 300_000, "larger than the limit"),
    ],
    ids=range(12),
)
def test_a_bad_file_names_its_cause(tmp_path, data, cause):
    with pytest.raises(Rejected, match=cause):
        read(tmp_path / "spec.yaml", data)


@pytest.mark.parametrize("name", ["Mechanic 👩\u200d🔧", "Best\xa0of\xa04", "通义\u3000二"])
def test_a_name_may_be_written_as_people_write(tmp_path, name):
    spec = read(tmp_path / "spec.yaml", f"model_repo: a/b\nmodel_name: {name}".encode())
    assert spec.model_name == name


def test_a_folder_is_relative_to_the_file_that_names_it(tmp_path):
    (tmp_path / "step-900").mkdir()
    spec = read(tmp_path / "spec.yaml", b"model_repo: step-900")
    assert spec.model_repo == str(tmp_path / "step-900")


def test_a_change_keeps_its_neighbours(tmp_path):
    spec = read(
        tmp_path / "spec.yaml", YAML.encode(), "generation_params.best_of=4", "profile=int4"
    )
    assert spec.profile == "int4"
    assert spec.generation_params.model_dump() == {"stopping_words": ["\n", "no"], "best_of": 4}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("### Response:", "### Response:"), ("{bot_name}:", "{bot_name}:"), ('"A:\\n"', "A:\n")],
)
def test_a_changed_template_is_what_was_typed(typed, meant):
    spec = to_spec({"model_repo": "a/b"}, [f"formatter.response_template={typed}"])
    assert spec.formatter.response_template == meant
