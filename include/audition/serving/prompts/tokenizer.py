"""A model's tokenizer, made to tell a template's control tokens from text that spells them.

Control tokens are found in raw text, before it is normalized. So a `BREAK` put inside a spelling
hides it, the normalizer then removes the break, and the characters are encoded as any others.
"""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import AddedToken, normalizers

from audition.errors import Rejected

BREAK = "\ufdd0"  # a noncharacter: Unicode sets these aside for a program's own use
USUAL_CHARS_PER_TOKEN = 8
"""Generous: English has about four."""

# Fine-tunes often add their turn markers without flagging them as special.
_MARKUP = re.compile(r"<.+>|\[.+\]")


class Piece(NamedTuple):
    text: str
    inserted: bool
    """Whether a user wrote it, as against a template's author."""


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self.pretrained = _load(folder)
        self._backend = self.pretrained.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        added = self._backend.get_added_tokens_decoder()
        self.special_ids = {id for id, token in added.items() if token.special}
        self._controls = self._make_breakable(
            [token for token in added.values() if token.special or _MARKUP.fullmatch(token.content)]
        )
        self._anchor = self._backend.encode("a", add_special_tokens=False).ids
        self._anchor_chars = len(self._backend.decode(self._anchor))
        self.spell = cache(lambda token: self.decode([token]))
        bos = self.pretrained.bos_token_id
        self._bos = bos if self._backend.encode("a").ids[:1] == [bos] else None

        config = _read_json(folder / "config.json")
        text_config = config.get("text_config", config)
        self.embedded_tokens: int = text_config.get("vocab_size") or len(self.pretrained)
        ends = [self.pretrained.eos_token_id]
        for source in (text_config, _read_json(folder / "generation_config.json")):
            ids = source.get("eos_token_id")
            ends += ids if isinstance(ids, list) else [ids]
        self.end_ids = frozenset(id for id in ends if id is not None)

    def as_text(self, text: str) -> str:
        """`text`, with no control token in it."""
        return self.join([Piece(text, inserted=True)])

    def join(self, pieces: Iterable[Piece]) -> str:
        """The pieces as one text, in which no inserted character is part of a control token."""
        pieces = [Piece(text.replace(BREAK, ""), inserted) for text, inserted in pieces]
        whole = "".join(piece.text for piece in pieces)
        inserted = b"".join(bytes([piece.inserted]) * len(piece.text) for piece in pieces)
        breaks = [
            found.start() + 1
            for found in self._controls.finditer(whole)
            if 1 in inserted[slice(*found.span(1))]
        ]
        spans = zip([0, *breaks], [*breaks, len(whole)], strict=True)
        return BREAK.join(whole[start:end] for start, end in spans)

    def encode(self, text: str) -> list[int]:
        """Tokens that start with exactly one BOS, if the model uses one."""
        # The batch call is the one that lets other threads run.
        ids: list[int] = self._backend.encode_batch_fast([text], add_special_tokens=False)[0].ids
        if self._bos is None:
            return ids
        start = next((index for index, id in enumerate(ids) if id != self._bos), len(ids))
        return [self._bos, *ids[start:]]

    def encode_within(self, text: str, max_tokens: int) -> list[int] | None:
        """None if it has more tokens. The cost follows `max_tokens`, however long the text."""
        chars = 2 * max_tokens * USUAL_CHARS_PER_TOKEN
        while chars < len(text):
            # A text cut inside a word has a few tokens that the whole has not, so leave room.
            if len(self.encode(text[:chars])) > 2 * max_tokens:
                return None
            chars *= 2
        tokens = self.encode(text)
        return tokens if len(tokens) <= max_tokens else None

    def decode(self, ids: Sequence[int]) -> str:
        """What `ids` add to a text: unlike at its start, a leading space counts."""
        text: str = self._backend.decode([*self._anchor, *ids], skip_special_tokens=False)
        return text[self._anchor_chars :]

    def check_embedded(self, ids: Iterable[int]) -> None:
        if (id := max(ids)) >= self.embedded_tokens:
            spelling = self._backend.id_to_token(id) if id < len(self.pretrained) else id
            raise Rejected(
                f"The prompt uses the token {spelling!r}, which is outside the model's embedding "
                f"table of {self.embedded_tokens:,} rows.",
                "Leave that token out, or resize the embeddings and train them.",
            )

    def _make_breakable(self, controls: list[AddedToken]) -> re.Pattern[str]:
        """Returns a pattern that finds every spelling of a control token, overlapping or not."""
        self._backend.add_tokens([_unnormalized(token) for token in controls if token.normalized])
        steps = [normalizers.Replace(BREAK, ""), self._backend.normalizer]
        self._backend.normalizer = normalizers.Sequence([s for s in steps if s is not None])
        return re.compile(f"(?=({_any_of(sorted({token.content for token in controls}))}))")


def _unnormalized(token: AddedToken) -> AddedToken:
    flags = {name: getattr(token, name) for name in ("lstrip", "rstrip", "special")}
    return AddedToken(token.content, normalized=False, **flags)


def _any_of(words: list[str]) -> str:
    """A pattern for the longest of sorted words, shaped as a trie: there can be thousands."""
    if len(words) < 2:
        return re.escape(words[0]) if words else "(?!)"
    branches = [
        re.escape(first) + _any_of([word[1:] for word in alike])
        for first, alike in groupby(words, lambda word: word[:1])
    ]
    return f"(?:{'|'.join(reversed(branches))})"


def _load(folder: Path) -> Any:
    import transformers

    # AutoTokenizer imports torch, so it is kept for the vocabularies that need converting.
    ready = (folder / "tokenizer.json").exists()
    loader = transformers.PreTrainedTokenizerFast if ready else transformers.AutoTokenizer
    try:
        return loader.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # the tokenizers library raises bare Exceptions
        raise Rejected(
            f"The tokenizer cannot be loaded ({type(error).__name__}).",
            "Save it again with save_pretrained, so that there is a valid tokenizer.json.",
        ) from error


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}
