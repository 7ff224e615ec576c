"""What is computed, and what is not: prefills, shared pages, and who is in the batch."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from audition.serving.engine.generation import NotANumber
from audition.serving.engine.loading import load_runner
from audition.serving.engine.paged import PagedRunner
from audition.serving.engine.pages import PAGE_TOKENS, PagePool
from audition.serving.engine.scheduler import Scheduler
from audition.serving.engine.segments import SHARED
from tests.support.predictor_engine import (
    VOCABULARY,
    generation,
    need,
    random_tokens,
    save_random_model,
    trace,
)


class Ledger:
    """A paged model that caches the tokens themselves, and notes what each row can read back."""

    def __init__(self, pages):
        self.slots, self.steps, self.read = [None] * pages * PAGE_TOKENS, [], []
        self.after_step = lambda: None

    def clear(self, page):
        for offset in range(PAGE_TOKENS):
            self.slots[page * PAGE_TOKENS + offset] = None

    def forward(self, segments):
        self.steps.append([row for segment in segments for row in segment.rows])
        for row in self.steps[-1]:
            self.slots[row.slot] = row.token
        for rows, pages, outputs in segments:
            for row in rows[len(rows) - outputs :]:
                own = [page for page in pages if page.owner in (SHARED, row.owner)]
                spans = [(page.id * PAGE_TOKENS, page.end - page.start) for page in own]
                self.read.append([token for at, n in spans for token in self.slots[at : at + n]])
        self.after_step()
        return torch.zeros(sum(segment.outputs for segment in segments), VOCABULARY)

    def prompt_rows(self):
        return sum(row.owner == SHARED for step in self.steps for row in step)


def ledger_runner(pages=64, resident=64, prefill_tokens=256):
    ledger = Ledger(pages)
    return ledger, PagedRunner(ledger, PagePool(pages, resident), prefill_tokens)


def run(runner, *generations):
    scheduler = Scheduler(runner)
    for each in generations:
        scheduler.submit(each)
    assert all(each.listener.done.wait(120) for each in generations)
    scheduler.stop()
    return [each.listener for each in generations]


def test_a_prompt_is_read_once_and_finished_candidates_leave_at_once():
    ledger, runner = ledger_runner()
    run(runner, generation(random_tokens(100), [1, 2, 2, 4]))
    assert [len(step) for step in ledger.steps] == [100, 3, 1, 1]


def test_requests_wait_while_a_step_has_all_the_candidates_that_it_may(monkeypatch):
    monkeypatch.setattr("audition.serving.engine.paged.MAX_CANDIDATES", 8)
    ledger, runner = ledger_runner()
    trace(runner, [generation([seed + 3], [3] * 4, seed) for seed in range(5)])
    assert max(map(len, ledger.steps)) == 8


def test_a_regenerated_reply_and_the_next_turn_read_only_what_is_new():
    (ledger, runner), prompt = ledger_runner(), random_tokens(200)
    for text, rows in [(prompt[:130], 130), (prompt[:130], 2), (prompt, 72), (prompt[:128], 32)]:
        ledger.steps.clear()
        trace(runner, [generation(text, [3, 3])])
        assert ledger.prompt_rows() == rows


def test_a_request_joins_one_under_way_and_does_not_hold_it_up():
    ledger, runner = ledger_runner(prefill_tokens=50)
    trace(runner, [generation([5], [9, 9]), generation(random_tokens(149), [2])])
    assert [len(step) for step in ledger.steps][:5] == [50, 52, 52, 3, 2]


def test_an_abandoned_request_leaves_after_the_step_in_hand():
    ledger, runner = ledger_runner(pages=9)
    abandoned, waiting = generation([5], [256]), generation([6], [2])
    ledger.after_step = lambda: setattr(abandoned, "abandoned", len(ledger.steps) >= 3)
    scheduler = Scheduler(runner)
    scheduler.submit(abandoned)
    scheduler.submit(waiting)
    assert waiting.listener.done.wait(120)
    scheduler.stop()
    assert len(abandoned.listener.tokens[0]) == 3 and len(ledger.steps) == 5


def test_a_step_that_fails_is_reported_and_the_engine_goes_on():
    ledger, runner = ledger_runner()
    ledger.after_step = lambda: 1 / (len(ledger.steps) - 1)
    assert isinstance(run(runner, generation([5], [3]))[0].error, ZeroDivisionError)
    assert run(runner, generation([5], [3]))[0].error is None


prompts = st.lists(st.sampled_from([[3] * 32, [4] * 32, [5] * 7]), min_size=1, max_size=4)
requests = st.tuples(prompts, st.lists(st.integers(1, 35), min_size=1, max_size=2))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(requests, min_size=1, max_size=8), st.integers(8, 14), st.integers(1, 14))
def test_in_a_tight_cache_every_candidate_reads_its_own_text(requests, pages, resident):
    ledger, runner = ledger_runner(pages, resident, prefill_tokens=40)
    generations = [
        generation([token for part in parts for token in part], lengths, seed)
        for seed, (parts, lengths) in enumerate(requests)
    ]
    trace(runner, generations)
    expected = {
        (*each.prompt, *reply[:written])
        for each in generations
        for reply in each.listener.tokens
        for written in range(len(reply))
    }
    assert set(map(tuple, ledger.read)) == expected
    assert runner.admit(generation([9], [(pages - 1) * PAGE_TOKENS])), "every page has come back"


@pytest.mark.parametrize("path", ["torch", "kernels", "cuda-torch", "cuda-triton"])
def test_nan_fails_its_own_request_and_no_other(tmp_path, path):
    options, file = need(path), save_random_model(tmp_path) / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    tensors["model.embed_tokens.weight"][1] = torch.nan
    save_file(tensors, file)
    runner = load_runner(tmp_path, cache_tokens=256, **options)
    bad, good = run(runner, generation([5, 6, 1, 7], [3]), generation([5], [3], top_k=1))
    [on_its_pages] = run(runner, generation([5], [3], top_k=1))
    assert isinstance(bad.error, NotANumber)
    assert good.error is on_its_pages.error is None and good.tokens == on_its_pages.tokens
