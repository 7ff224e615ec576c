"""The job of `audition doctor`'s pod. To answer at all, it has to read and write the store."""

import os
from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel

from audition.storage.jobs import Job, Workspace
from audition.toolchain import can_compile


class ProbeResult(BaseModel):
    version: str
    has_hub_token: bool
    can_compile: bool = False
    """Whether it has what Triton needs to build a kernel's launcher."""


class ProbeJob(Job[ProbeResult]):
    kind: Literal["probe"] = "probe"

    def run(self, workspace: Workspace) -> ProbeResult:
        return ProbeResult(
            version=version("audition"),
            has_hub_token=bool(os.getenv("HF_TOKEN")),
            can_compile=can_compile(),
        )
