"""A reply as it is written, token by token."""

from collections.abc import Sequence

from audition.serving.prompts.tokenizer import Tokenizer

UNFINISHED = "\N{REPLACEMENT CHARACTER}"


class Reply:
    """Hands out text once it is sure: whole characters that cannot become part of a stop word."""

    def __init__(self, tokenizer: Tokenizer, stop_words: Sequence[str]) -> None:
        self.stopped = False
        self._tokenizer, self._stop_words = tokenizer, stop_words
        self._unsure = {UNFINISHED, *(word[0] for word in stop_words)}
        self._undecoded: list[int] = []
        self._held = ""
        # Special tokens can be stop words, so they are matched with the rest and hidden only later.
        self._hidden: list[bool] = []

    def add(self, token: int) -> str:
        text = self._tokenizer.spell(token)
        if token in self._tokenizer.special_ids:
            self._decode()
            self._hold(text, hidden=True)
        elif not (self._held or self._undecoded) and self._unsure.isdisjoint(text):
            return text  # as most tokens are, and the engine waits for this
        else:
            self._undecoded.append(token)
            text = self._tokenizer.decode(self._undecoded)
            if not text.endswith(UNFINISHED) or self._first_stop(self._held + text) is not None:
                self._undecoded = []
                self._hold(text)
        return self._release(self._sure_chars())

    def finish(self) -> str:
        """What was held back, less a character that was never finished."""
        if self.stopped:
            return ""
        self._decode()
        return self._release(len(self._held))

    def _decode(self) -> None:
        self._hold(self._tokenizer.decode(self._undecoded).rstrip(UNFINISHED))
        self._undecoded = []

    def _hold(self, text: str, hidden: bool = False) -> None:
        self._held += text
        self._hidden += [hidden] * len(text)

    def _first_stop(self, text: str) -> int | None:
        return min((text.find(word) for word in self._stop_words if word in text), default=None)

    def _sure_chars(self) -> int:
        if (stop := self._first_stop(self._held)) is not None:
            self.stopped = True
            return stop
        for start in range(len(self._held)):
            if any(word.startswith(self._held[start:]) for word in self._stop_words):
                return start
        return len(self._held)

    def _release(self, chars: int) -> str:
        shown = zip(self._held[:chars], self._hidden, strict=False)
        self._held, self._hidden = self._held[chars:], self._hidden[chars:]
        return "".join(char for char, hidden in shown if not hidden)
