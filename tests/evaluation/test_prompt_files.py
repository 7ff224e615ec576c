import json

import pytest

from audition.errors import Rejected
from audition.evaluation.prompts import load_bank, read_prompts

SAID = ['Well, say "hi"; then go', "Ça va? {x} $(HOME)"]
QUOTED = '"Well, say ""hi""; then go"'


def read(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return [[(m.role, m.content) for m in prompt.messages] for prompt in read_prompts(path)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"{SAID[0]}\n{SAID[1]}"),
        ("prompts", f"\ufeff{SAID[0]}  \r\n\r\n{SAID[1]}\r\n"),
        ("a.jsonl", f'{{"prompt": "Well, say \\"hi\\"; then go"}}\n\n{{"Text": "{SAID[1]}"}}\n'),
        ("a.json", json.dumps([{"prompt": text} for text in SAID], indent=2)),
        ("a.json", json.dumps([{"messages": [{"Role": "User", "Content": it}]} for it in SAID])),
        ("a.csv", f"id,prompt\n1,{QUOTED}\n2,{SAID[1]}\n"),
        ("A.CSV", f"\ufeffOur prompts;\r\n;\r\nID; Prompt \r\n1;{QUOTED}\r\n;\r\n2;{SAID[1]}\r\n"),
        ("a.csv", f'sep=,\n"id","question"\n1,{QUOTED},\n2,{SAID[1]},\n'),
        ("a.csv", f"id, prompt\n1, {QUOTED}\n2, {SAID[1]}\n"),
        ("a.csv", f"prompt\n{QUOTED}\n{SAID[1]}\n"),
        ("a.csv", f"prompt\n{SAID[0]}\n{SAID[1]}\n"),
        ("a.tsv", f"prompt\tnote\n{SAID[0]}\tx\n{SAID[1]}\n"),
    ],
)
def test_files_as_people_save_them_give_the_same_prompts(tmp_path, name, content):
    assert read(tmp_path, name, content) == [[("user", text)] for text in SAID]


def test_a_table_can_hold_a_system_prompt_and_several_lines(tmp_path):
    assert read(tmp_path, "a.csv", 'system,prompt\nBe brief. ,"One\r\nTwo"\n') == [
        [("system", "Be brief."), ("user", "One\nTwo")]
    ]


def test_an_instruction_keeps_its_input(tmp_path):
    assert read(tmp_path, "a.csv", "instruction,input\nTranslate.,Hello\nSing.,\n") == [
        [("user", "Translate.\n\nHello")],
        [("user", "Sing.")],
    ]


def test_a_recorded_chat_asks_for_its_last_reply_anew(tmp_path):
    turns = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]'
    assert read(tmp_path, "a.jsonl", f'{{"messages": {turns}}}') == [[("user", "Hi")]]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", "\n \n", "holds no prompts"),
        ("a.txt", "Ça va?".encode("utf-16"), "not UTF-8"),
        ("a.txt", "x" * 100_001, "line 1.*at most 100000"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": ', "line 2.*not valid JSON"),
        ("a.jsonl", '{"prompt": "\\ud83d"}', "line 1.*not valid JSON"),
        ("a.jsonl", "[" * 100_000, "line 1.*not valid JSON"),
        ("a.jsonl", '{"input": "a"}', "line 1.*no prompt"),
        ("a.jsonl", '{"messages": [{"role": "system", "content": "a"}]}', "says nothing"),
        ("a.json", '["a", "b"]', "item 1.*not a JSON object"),
        ("a.json", '[\n{"prompt": "a"},\n]', "line 3.*not valid JSON"),
        ("a.csv", "a,b\n1,2\n", "no prompt column"),
        ("a.csv", "id,prompt\n1,Well, then\n", "line 2.*more cells"),
        ("a.csv", 'id,prompt\n1,a\n2,"open\n3,b\n', "line 3.*not valid CSV"),
        ("a.csv", "id,prompt\n1,\n", "line 2.*says nothing"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, name, content, words):
    with pytest.raises(Rejected, match=words):
        read(tmp_path, name, content)


def test_the_built_in_bank_is_large_without_repeats_and_says_who_wrote_it():
    bank = load_bank(None)
    assert len({prompt.model_dump_json() for prompt in bank.prompts}) == len(bank.prompts) > 1000
    assert "model-written" in bank.name
