"""Checking input against a model, with every problem worded for the person who typed it."""

from collections.abc import Iterator
from difflib import get_close_matches
from reprlib import repr as abbreviated
from typing import TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from audition.errors import Problem, Rejected

ModelT = TypeVar("ModelT", bound=BaseModel)

MAX_KEYS = 100
MAX_PROBLEMS = 20


class Input(BaseModel):
    """Something that a person wrote: an unknown key is a mistake, not an extension."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, data: object) -> object:
        """Or else each unknown key would cost an error of its own."""
        if isinstance(data, dict) and len(data) > MAX_KEYS:
            raise invalid(f"It has {len(data):,} keys.", "Send only those that are documented.")
        return data


def invalid(cause: str, remedy: str) -> PydanticCustomError:
    """What a validator raises to word its own problem."""
    return PydanticCustomError("audition", "{cause} {remedy}", {"cause": cause, "remedy": remedy})


def parse(model: type[ModelT], data: object) -> ModelT:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Rejected.of(explain(model, item) for item in error.errors()[:MAX_PROBLEMS]) from None


def explain(model: type[BaseModel], error: ErrorDetails) -> Problem:
    field = ".".join(map(str, error["loc"])) or None
    match error["type"]:
        case "audition":
            return Problem(error["ctx"]["cause"], error["ctx"]["remedy"], field)
        case "extra_forbidden":
            return Problem("There is no such key.", _suggest_key(model, error["loc"]), field)
        case "missing":
            return Problem("This key is required.", "Add it.", field)
        case "model_type":
            rule = "It should be a mapping of keys to values"
        case _:
            rule = error["msg"].replace("Input should", "It should")
    return Problem(f"{abbreviated(error['input'])} is not allowed.", f"{rule}.", field)


def _suggest_key(model: type[BaseModel], location: tuple[int | str, ...]) -> str:
    *parents, key = location
    known = {path: path[-1] for path in _key_paths(model)}
    parent = tuple(part for part in parents if isinstance(part, str))
    siblings = [name for path, name in known.items() if path[:-1] == parent]
    if elsewhere := [path for path, name in known.items() if name == key]:
        return f"It belongs at {'.'.join(elsewhere[0])}."
    if close := get_close_matches(str(key).lower(), siblings, n=1):
        return f"Did you mean {close[0]}?"
    return f"Remove it; the keys here are {', '.join(siblings)}."


def _key_paths(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        yield (name,)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from ((name, *path) for path in _key_paths(inner))
