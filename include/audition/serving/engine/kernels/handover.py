"""Serving with plain torch until the kernels are compiled, and with them from then on."""

import logging
from collections.abc import Callable
from importlib import import_module
from threading import Event, Thread

from torch import Tensor

from audition.serving.engine.kernels.compiling import compile_aside, done_marker
from audition.serving.engine.plain import PlainLlama
from audition.serving.engine.segments import PagedModel, Segment
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Weights

log = logging.getLogger(__name__)


def fused_when_ready(shape: Shape, read: Callable[[], Weights], pages: int) -> PagedModel:
    if not done_marker().exists():
        return Handover(shape, read, pages)
    from audition.serving.engine.kernels.model import FusedLlama

    return FusedLlama(shape, read(), pages)


class Handover:
    """The change comes between two steps. Requests under way keep their keys and values."""

    def __init__(self, shape: Shape, read: Callable[[], Weights], pages: int) -> None:
        self._shape, self._read, self._pages = shape, read, pages
        self.model: PagedModel = PlainLlama(shape, read(), pages)
        self.compiled = Event()
        self._used: set[int] = set()
        Thread(target=self._compile, name="compiler", daemon=True).start()

    def clear(self, page: int) -> None:
        self._used.add(page)
        self.model.clear(page)

    def forward(self, segments: list[Segment]) -> Tensor:
        if isinstance(self.model, PlainLlama) and self.compiled.is_set():
            self._hand_over(self.model.cache)
        return self.model.forward(segments)

    def _compile(self) -> None:
        log.info("Compiling the CPU kernels in the background; plain torch serves until then.")
        if compile_aside().wait() == 0 and done_marker().exists():
            import_module(f"{__package__}.forward")
            self.compiled.set()
        else:
            log.warning("The CPU kernels did not compile, so plain torch goes on serving.")

    def _hand_over(self, cache: Tensor) -> None:
        from audition.serving.engine.kernels.model import FusedLlama

        weights = self._read()
        del self.model  # so that there are never two copies of the weights
        self.model = fused = FusedLlama(self._shape, weights, self._pages)
        for page in self._used:
            fused.adopt(page, cache[:, :, page])
        log.info("The CPU kernels have taken over.")
