"""Changes to the weights that leave a model's answers as they are and tame its activations.

An RMS norm commutes with a rotation once its gain has moved into the layers after it, so the
residual stream can be rotated inside the weights, and each head's values likewise (QuaRot,
arXiv:2404.00456). An MLP's neurons cannot, but each can be scaled down in `up` and back up in
`down`. None of it needs data, and none of it leaves anything to do at run time.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from threading import Lock

import torch
from torch import Tensor

from audition.checkpoints.layout import Layout, Slot
from audition.quantization.chunks import chunks
from audition.quantization.rotation import Rotation
from audition.serving.hardware import fastest_float

BALANCE_EXPONENT = 0.6
"""How much of a neuron's loudness moves into `down`: at 1, all of it."""
MAX_BALANCE = 32


class Smoother:
    def __init__(self, layout: Layout, read: Callable[[str], Tensor], device: str) -> None:
        self._layout, self._read, self._dtype = layout, read, fastest_float(device)
        self._residual = Rotation(layout.dimensions.width, device, self._dtype)
        self._values = Rotation(layout.dimensions.head_width, device, self._dtype)
        self._balances: dict[tuple[str, ...], Tensor] = {}
        self._measuring: dict[tuple[str, ...], Lock] = {}

    def chunks(self, slot: Slot, weight: Tensor) -> Iterator[Tensor]:
        """The new tensor, some rows at a time."""
        if slot.role == "gain":
            return iter([torch.ones_like(weight)])
        return map(self._columns(slot), self._rows(slot, weight))

    def _rows(self, slot: Slot, weight: Tensor) -> Iterable[Tensor]:
        match slot.rows:
            case "residual":
                return self._residual.rows(weight)
            case "values":
                start = len(weight) - self._layout.dimensions.value_width
                return chain(chunks(weight[:start]), self._values.rows(weight[start:]))
            case "neurons":
                start = len(weight) - len(balance := self._balance(slot.mlp))
                return chain(chunks(weight[:start]), _divided(weight[start:], balance))
        return chunks(weight)

    def _columns(self, slot: Slot) -> Callable[[Tensor], Tensor]:
        match slot.columns:
            case "residual" if slot.gain:
                gain = self._read(slot.gain).to(self._dtype)
                return lambda rows: self._residual.columns(rows.to(self._dtype) * gain)
            case "residual":
                return self._residual.columns
            case "values":
                return self._values.columns
            case "neurons":
                return self._balance(slot.mlp).mul
        return lambda rows: rows

    def _balance(self, mlp: tuple[str, ...]) -> Tensor:
        """Measured once, though `up` and `down` are often converted at the same moment."""
        with self._measuring.setdefault(mlp, Lock()):
            if mlp not in self._balances:
                self._balances[mlp] = self._measure_balance(mlp)
            return self._balances[mlp]

    def _measure_balance(self, mlp: tuple[str, ...]) -> Tensor:
        """A neuron's output grows with the product of the lengths of its two rows."""
        *readers, down = mlp
        gain = self._read(str(self._layout.slots[readers[0]].gain)).float().square()
        squares = [
            rows.float().square() @ gain for name in readers for rows in chunks(self._read(name))
        ]
        loudness = torch.cat(squares).view(2, -1).sqrt().prod(0)
        reach = sum(rows.float().square().sum(0) for rows in chunks(self._read(down))) ** 0.5
        ratios = (loudness / reach) ** BALANCE_EXPONENT
        balance = (ratios / ratios.nanmedian()).nan_to_num(1).clamp(1 / MAX_BALANCE, MAX_BALANCE)
        return balance.to(self._dtype)


def _divided(weight: Tensor, divisors: Tensor) -> Iterator[Tensor]:
    pieces = chunks(weight)
    by_row = divisors.view(-1, *[1] * (weight.ndim - 1))
    return map(torch.div, pieces, by_row.split(len(pieces[0])))
