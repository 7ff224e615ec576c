"""Continuous batching: requests join and leave between any two steps."""

from collections import defaultdict, deque
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from audition.serving.engine.generation import Generation, NotANumber
from audition.serving.engine.sampling import NO_TOKEN, Sampling, sample


class Runner(Protocol):
    """A model, with the keys and values of the requests that it has admitted."""

    def can_hold(self, generation: Generation) -> bool:
        """Whether it would fit if it were alone."""

    def admit(self, generation: Generation) -> bool:
        """Set aside all the memory that it can come to need, or say that it must wait."""

    def step(self, generations: list[Generation]) -> dict[Generation, Tensor]:
        """Logits for each live candidate. A prompt has none until its end, and then one row."""

    def release(self, generation: Generation) -> None: ...


class Choices(NamedTuple):
    """For each live candidate of some generations."""

    tokens: Tensor
    log_probabilities: Tensor


class Scheduler:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._arrivals: SimpleQueue[Generation | None] = SimpleQueue()
        self._waiting: deque[Generation] = deque()
        self._running: list[Generation] = []
        self._thread = Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()

    def can_hold(self, generation: Generation) -> bool:
        return self._runner.can_hold(generation)

    def submit(self, generation: Generation) -> None:
        self._arrivals.put(generation)

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._arrivals.put(None)
        self._thread.join()

    @torch.inference_mode()
    def _run(self) -> None:
        while self._receive():
            self._admit()
            try:
                self._extend(self._runner.step(self._running))
            except Exception as error:
                for generation in self._running:
                    generation.fail(error)
            self._retire()

    def _receive(self) -> bool:
        """Take what has arrived, sleeping while there is nothing to do. False means stop."""
        while not (self._arrivals.empty() and (self._waiting or self._running)):
            if (generation := self._arrivals.get()) is None:
                return False
            self._waiting.append(generation)
        return True

    def _admit(self) -> None:
        """In order of arrival, so that small requests cannot starve a large one."""
        self._waiting = deque(each for each in self._waiting if not each.abandoned)
        while self._waiting and self._runner.admit(self._waiting[0]):
            self._running.append(self._waiting.popleft())

    def _extend(self, logits: dict[Generation, Tensor]) -> None:
        alike: dict[Sampling, list[Generation]] = defaultdict(list)
        for generation in logits:
            alike[generation.sampling].append(generation)
        # A GPU is given every group's work before its first answer is waited for.
        for choices, group in [(_choose(group, logits), group) for group in alike.values()]:
            _hand_out(choices, group)

    def _retire(self) -> None:
        for generation in [each for each in self._running if each.is_over]:
            self._running.remove(generation)
            self._runner.release(generation)


def _choose(alike: list[Generation], logits: dict[Generation, Tensor]) -> Choices:
    parts = [
        logits[each] if each.written else logits[each].repeat(len(each.live), 1) for each in alike
    ]
    rows = torch.cat(parts) if parts[1:] else parts[0]
    candidates = [candidate for each in alike for candidate in each.live]
    draws = torch.tensor([each.random.random() for each in candidates])
    written = [each.tokens for each in candidates]
    tokens = sample(rows, alike[0].sampling, written, draws.to(rows.device, non_blocking=True))
    if not any(each.with_likelihood for each in alike):
        return Choices(tokens, torch.zeros(len(candidates)))
    return Choices(tokens, rows.log_softmax(-1).gather(1, tokens.clamp_min(0)[:, None])[:, 0])


def _hand_out(choices: Choices, generations: list[Generation]) -> None:
    tokens, log_probabilities, end = choices.tokens.tolist(), choices.log_probabilities.tolist(), 0
    for generation in generations:
        own = slice(end, end := end + len(generation.live))
        if NO_TOKEN in tokens[own]:
            generation.fail(NotANumber())
        else:
            generation.extend(tokens[own], log_probabilities[own])
