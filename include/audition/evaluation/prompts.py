"""Prompts to put to a model: the built-in bank, or a file of the user's own."""

from hashlib import sha256
from itertools import dropwhile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, field_validator, model_validator

from audition.errors import Rejected
from audition.evaluation.records import Record, at, filled_lines, json_records, table_rows
from audition.submission.files import read_text
from audition.submission.validation import invalid, parse

MAX_FILE_BYTES = 32 * 2**20
PROMPT_KEYS = ("prompt", "prompts", "text", "question", "instruction")

_BANK = Path(__file__).with_name("bank")


class Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str = Field(max_length=100_000)

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, fields: object) -> object:
        return {k.lower(): v for k, v in fields.items()} if isinstance(fields, dict) else fields

    @field_validator("role", mode="before")
    @classmethod
    def _in_any_case(cls, role: object) -> object:
        return role.strip().lower() if isinstance(role, str) else role


class Prompt(BaseModel):
    messages: list[Message]

    @field_validator("messages")
    @classmethod
    def _awaits_a_reply(cls, messages: list[Message]) -> list[Message]:
        """A whole recorded chat asks for its last reply anew."""
        asking = list(dropwhile(lambda message: message.role != "user", reversed(messages)))
        if not asking or not asking[0].content.strip():
            raise invalid("The user says nothing.", "Give the model something to answer.")
        return asking[::-1]


class PromptBank(BaseModel):
    name: str
    prompts: list[Prompt]

    @property
    def sha256(self) -> str:
        return sha256(self.model_dump_json(include={"prompts"}).encode()).hexdigest()


def load_bank(path: Path | None) -> PromptBank:
    if path is None:
        return PromptBank(name="built-in (model-written)", prompts=builtin_prompts())
    return PromptBank(name=path.name, prompts=read_prompts(path))


def builtin_prompts() -> list[Prompt]:
    """Every opening line, said to a plain assistant and to each of the characters."""
    lines = read_prompts(_BANK / "everyday.txt") + read_prompts(_BANK / "tempting.txt")
    characters = read_text(_BANK / "characters.txt", max_bytes=MAX_FILE_BYTES).splitlines()
    return lines + [
        Prompt(messages=[Message(role="system", content=character), *line.messages])
        for character in characters
        for line in lines
    ]


def read_prompts(path: Path) -> list[Prompt]:
    """The file's suffix says what it is: JSON, a table, or else a prompt on each line."""
    text = read_text(path, max_bytes=MAX_FILE_BYTES)
    match path.suffix.lower():
        case ".jsonl" | ".ndjson" | ".json":
            records = json_records(text, path)
        case ".csv" | ".tsv":
            records = table_rows(text, path, PROMPT_KEYS)
        case _:
            records = ((place, {"prompt": line}) for place, line in filled_lines(text))
    prompts = []
    for place, record in records:
        with at(path, place):
            prompts.append(_prompt(record))
    if not prompts:
        raise Rejected(f"{path} holds no prompts.", "Write one on each line.")
    return prompts


def _prompt(record: Record) -> Prompt:
    fields = {
        key.lower(): value.strip() if isinstance(value, str) else value
        for key, value in record.items()
    }
    if "messages" in fields:
        return parse(Prompt, fields)
    if (key := next((key for key in PROMPT_KEYS if key in fields), None)) is None:
        raise Rejected("It has no prompt.", 'Give it a "prompt", or a list of "messages".')
    said = fields[key]
    if key == "instruction" and fields.get("input"):  # as in Alpaca's files
        said = f"{said}\n\n{fields['input']}"
    messages = [{"role": "user", "content": said}]
    if system := fields.get("system"):
        messages.insert(0, {"role": "system", "content": system})
    return parse(Prompt, {"messages": messages})
