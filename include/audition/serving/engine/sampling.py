"""From logits to tokens: penalties, temperature, then top-k, top-p and min-p, as transformers."""

from typing import NamedTuple

import torch
from torch import Tensor

GREEDY_BELOW = 1e-5
HOTTEST = 1e30  # float32 must hold it
CHUNK = 64
NO_TOKEN = -1


class Sampling(NamedTuple):
    temperature: float = 1.0
    top_k: int = 40
    top_p: float = 1.0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0


def sample(logits: Tensor, sampling: Sampling, written: list[list[int]], draws: Tensor) -> Tensor:
    """A token for each row of float32 [rows, vocabulary], given a uniform draw for each.

    It is NO_TOKEN where the logits are not finite.
    """
    if sampling.presence_penalty or sampling.frequency_penalty:
        logits = _penalized(logits, sampling, written)
    greedy = sampling.temperature < GREEDY_BELOW
    values, tokens = _top(logits, 1 if greedy else min(sampling.top_k, logits.shape[1]))
    if not greedy:
        tokens = tokens.gather(1, _draw(values, sampling, draws))
    return tokens[:, 0].where(values[:, 0].isfinite(), NO_TOKEN)  # NaN sorts first


def _draw(values: Tensor, sampling: Sampling, draws: Tensor) -> Tensor:
    """[rows, 1]: a place in each row of logits, which are in falling order."""
    weights = ((values - values[:, :1]) / min(sampling.temperature, HOTTEST)).exp()
    if sampling.top_p < 1:
        before = weights.cumsum(-1) - weights
        weights[:, 1:] *= (before < sampling.top_p * weights.sum(-1, keepdim=True))[:, 1:]
    if sampling.min_p:
        weights *= weights >= sampling.min_p  # the likeliest token's weight is 1
    cumulative = weights.cumsum(-1)
    return (cumulative < draws[:, None] * cumulative[:, -1:]).sum(-1, keepdim=True)


def _penalized(logits: Tensor, sampling: Sampling, written: list[list[int]]) -> Tensor:
    """OpenAI's penalties, which count the reply's own tokens and not the prompt's."""
    width = logits.shape[1]
    places = [row * width + token for row, tokens in enumerate(written) for token in tokens]
    seen, counts = torch.tensor(places, dtype=torch.long).unique(return_counts=True)
    gains = -(sampling.presence_penalty + sampling.frequency_penalty * counts.float())
    seen, gains = (each.to(logits.device, non_blocking=True) for each in (seen, gains))
    return logits.flatten().index_add(0, seen, gains).view_as(logits)


def _top(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times sooner: the k largest lie in the k chunks with the largest peaks."""
    rows, vocabulary = logits.shape
    if vocabulary % CHUNK or 4 * k * CHUNK > vocabulary:
        return logits.topk(k)
    chunks = logits.view(rows, -1, CHUNK)
    best = chunks.amax(-1).topk(k, sorted=False).indices
    values, places = chunks.gather(1, best[..., None].expand(-1, -1, CHUNK)).flatten(1).topk(k)
    return values, best.gather(1, places // CHUNK) * CHUNK + places % CHUNK
