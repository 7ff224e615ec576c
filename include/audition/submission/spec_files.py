"""From what was typed on a command line to a submission's conf."""

# ruff: noqa: PTH111, PTH112 (pathlib's own raise on an unknown user or an overlong name)
import json
import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import yaml

from audition.errors import Rejected
from audition.submission.files import read_text, resolve_source
from audition.submission.spec import Spec
from audition.submission.validation import parse

MAX_SPEC_BYTES = 256 * 1024
SPEC_SUFFIXES = (".yaml", ".yml", ".json")
STRUCTURED_KEYS = ("generation_params", "formatter", "stopping_words")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as typed, for the spec to convert. To YAML, `1.10` is 1.1."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        return _without_repeats(self.construct_pairs(node, deep))


def read_conf(argument: str) -> dict[str, Any]:
    """A spec file's contents, or the conf that submits a repo, a folder or an s3:// prefix."""
    path = Path(os.path.expanduser(argument))
    if path.suffix.lower() in SPEC_SUFFIXES and not os.path.isdir(path):
        conf, base = _read_file(path), path.parent
    else:
        conf, base = {"model_repo": argument}, Path()
    return _with_absolute_folders(conf, base)


def to_spec(conf: dict[str, Any], changes: Iterable[str] | None) -> Spec:
    return parse(Spec, _with_absolute_folders(_with_changes(conf, changes or []), Path()))


def _with_absolute_folders(conf: dict[str, Any], base: Path) -> dict[str, Any]:
    sources = {key: conf.get(key) for key in ("model_repo", "reward_model")}
    return conf | {
        key: resolve_source(source, base)
        for key, source in sources.items()
        if isinstance(source, str)
        and source.isprintable()
        and source not in ("", "default", "none")
    }


def _with_changes(conf: dict[str, Any], changes: Iterable[str]) -> dict[str, Any]:
    """Apply changes such as `generation_params.best_of=4`. Text is taken as it is typed.

    A value in double quotes is YAML, so that it can hold `\\n`, and so is a list or a mapping.
    """
    for change in changes:
        path, equals, text = change.partition("=")
        if not equals:
            raise Rejected(f"{change!r} sets no value.", "Write it as KEY=VALUE.", "--set")
        key, _, inner = path.strip().partition(".")
        is_yaml = text.startswith('"') or (inner or key) in STRUCTURED_KEYS
        value = _parse(text, f"The value of {path}", as_json=False) if is_yaml else text
        siblings = conf[key] if isinstance(conf.get(key), dict) else {}
        conf = conf | {key: siblings | {inner: value} if inner else value}
    return conf


def _read_file(path: Path) -> dict[str, Any]:
    text = read_text(path, max_bytes=MAX_SPEC_BYTES)
    conf = _parse(text, str(path), as_json=path.suffix.lower() == ".json")
    if not isinstance(conf, dict):
        raise Rejected(
            f"{path} holds no keys.", "Start it with a line like `model_repo: org/name`."
        )
    return conf


def _parse(text: str, what: str, *, as_json: bool) -> Any:
    try:
        if as_json:
            return json.loads(text, object_pairs_hook=_without_repeats)
        return yaml.load(text, _TextLoader)
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise Rejected(
            f"{what} is not valid {'JSON' if as_json else 'YAML'}: {_reason(error, text)}.",
            "Use plain spaces, and put a template or a stop word in straight double quotes.",
        ) from None


def _reason(error: Exception, text: str) -> str:
    """With the line as it really is, since the fault is often a character that cannot be seen."""
    match error:
        case json.JSONDecodeError(msg=problem, lineno=number):
            pass
        case yaml.MarkedYAMLError(problem=str(problem), problem_mark=yaml.Mark(index=index)):
            # YAML reads on past a no-break space, and stumbles a line later.
            if pasted := re.search(r"(?m)^ *\w+:\xa0", text[:index]):
                problem, index = "a no-break space follows a key", pasted.start()
            number = text.count("\n", 0, index) + 1
        case _:
            return " ".join(str(error).split())
    line = text.split("\n")[number - 1]
    return f"{problem}, at line {number}, {line[:80]!r}"


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise Rejected("This key is given more than once.", "Keep one.", str(repeated[0]))
    return dict(pairs)
