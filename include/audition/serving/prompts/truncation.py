"""Fitting a conversation into a budget of tokens.

Only what users wrote is ever cut, so templates and their control tokens stay whole. The oldest
history goes first, then the end of the memory and prompt, and last the start of the newest turn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from audition.errors import Rejected
from audition.serving.prompts.conversation import Conversation, Line
from audition.serving.prompts.templates import TooLong, render
from audition.serving.prompts.tokenizer import BREAK, USUAL_CHARS_PER_TOKEN, Tokenizer
from audition.submission.formatter import Formatter

Render = Callable[[Conversation], str]


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]
    conversation: Conversation
    """What is left of it."""


def build_prompt(
    conversation: Conversation, tokenizer: Tokenizer, formatter: Formatter | None, max_tokens: int
) -> Prompt:
    write = partial(render, tokenizer=tokenizer, formatter=formatter)
    by_message = formatter is None or formatter.truncate_by_message
    return Budget(write, tokenizer, max_tokens).fit(conversation, by_message=by_message)


@dataclass(frozen=True)
class Budget:
    render: Render
    tokenizer: Tokenizer
    max_tokens: int

    def fit(self, whole: Conversation, *, by_message: bool) -> Prompt:
        chars = sum(len(line.text) for line in whole.lines())
        usual = chars < self.max_tokens * USUAL_CHARS_PER_TOKEN
        prompt = (
            (self._try(whole) if usual else None)
            or self._without_old_turns(whole, by_message)
            or self._largest(partial(_shortened, whole, cut_newest=False), chars)
            or self._largest(partial(_shortened, whole, cut_newest=True), chars)
        )
        if not prompt:
            raise Rejected(
                f"The templates and names alone take more than {self.max_tokens} tokens.",
                "Raise max_input_tokens, or shorten them.",
                "generation_params.max_input_tokens",
            )
        return prompt

    def _without_old_turns(self, whole: Conversation, by_message: bool) -> Prompt | None:
        history = whole.history
        prompt = self._largest(
            lambda older: replace(whole, history=history[-1 - older :]), len(history) - 1
        )
        if not prompt or by_message or len(kept := prompt.conversation.history) == len(history):
            return prompt
        role, text = history[-1 - len(kept)]
        with_an_ending = self._largest(
            lambda chars: replace(whole, history=[Line(role, text[-1 - chars :]), *kept]), len(text)
        )
        return with_an_ending or prompt

    def _largest(self, sized: Callable[[int], Conversation], most: int) -> Prompt | None:
        """The largest of `sized(0..most)` that fits. Sizes double, so cost follows the budget."""
        best, low, high = self._try(sized(0)), 0, most
        while best and low < high:
            size = min(2 * low + 8, high) if high == most else (low + high + 1) // 2
            if prompt := self._try(sized(size)):
                best, low = prompt, size
            else:
                high = size - 1
        return best

    def _try(self, conversation: Conversation) -> Prompt | None:
        try:
            text = self.render(conversation)
        except TooLong:
            return None
        tokens = self.tokenizer.encode_within(text, self.max_tokens)
        return None if tokens is None else Prompt(text.replace(BREAK, ""), tokens, conversation)


def _shortened(whole: Conversation, chars: int, *, cut_newest: bool) -> Conversation:
    """The newest turn alone, with the memory and prompt, each of at most `chars` characters."""
    newest = [
        Line(role, text[max(len(text) - chars, 0) :] if cut_newest else text)
        for role, text in whole.history[-1:]
    ]
    return replace(whole, memory=whole.memory[:chars], prompt=whole.prompt[:chars], history=newest)
