"""What the kernels need to know of the GPU."""

from dataclasses import dataclass
from typing import Self

import torch

HOPPER = 9


@dataclass(frozen=True)
class Card:
    device: str
    processors: int
    shared_bytes: int
    """The most shared memory that one program can have."""
    is_hopper: bool
    """Or later: it has a copy engine for tiles, and kernels that overlap."""

    @classmethod
    def current(cls) -> Self:
        facts = torch.cuda.get_device_properties()
        return cls(
            "cuda",
            facts.multi_processor_count,
            facts.shared_memory_per_block_optin,  # type: ignore[attr-defined]
            facts.major >= HOPPER,
        )

    @property
    def launch(self) -> dict[str, bool]:
        """Every kernel's last arguments."""
        return {"OVERLAP": self.is_hopper, "launch_pdl": self.is_hopper}
