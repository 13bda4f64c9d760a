"""What one batch job asks for."""

from __future__ import annotations

import math
import re
from typing import Annotated

from dask.utils import parse_bytes
from pydantic import Field, field_validator, model_validator

from daskshap.config.options import Section, shaped

Memory = Annotated[str, shaped(r"\d+(\.\d+)? ?[KMGT]i?B", "Write it like 4GB or 500MiB")]
Directive = Annotated[str, shaped(r"[^\r\n]+", "Each must be one line of text")]

_WITH_DAYS = re.compile(r"(\d+)-(\d+)(?::(\d+))?(?::(\d+))?")
_IN_FULL = re.compile(r"()(\d+):(\d+):(\d+)")


class Resources(Section):
    cores: int = Field(1, gt=0)
    memory: Memory = "4GB"
    walltime: str = "04:00:00"
    directives: list[Directive] = []

    @field_validator("walltime")
    @classmethod
    def _a_duration(cls, given: str) -> str:
        if not (_WITH_DAYS.fullmatch(given) or re.fullmatch(r"[\d:]+", given)):
            raise ValueError(f"{given!r} is no duration. Write HH:MM:SS, or DAYS-HH:MM:SS.")
        return given

    def walltime_for(self, kind: str) -> str:
        """Only Slurm knows days, and LSF knows no seconds. Short forms are the scheduler's own."""
        found = _WITH_DAYS.fullmatch(self.walltime) or _IN_FULL.fullmatch(self.walltime)
        if kind == "slurm" or not found:
            return self.walltime
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        hours += 24 * days
        if kind != "lsf":
            return f"{hours:02}:{minutes:02}:{seconds:02}"
        minutes += math.ceil(seconds / 60)
        return f"{hours + minutes // 60:02}:{minutes % 60:02}"

    def mebibytes_per_core(self) -> int:
        return math.ceil(parse_bytes(self.memory) / self.cores / 2**20)

    def directs(self, pattern: str) -> bool:
        """Whether the user's own directives already settle something."""
        return any(re.search(pattern, directive) for directive in self.directives)


class Workers(Resources):
    jobs: int | None = Field(None, gt=0)
    minimum_jobs: int = Field(0, ge=0)
    maximum_jobs: int | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _fixed_or_adaptive(self) -> Workers:
        if (self.jobs is None) == (self.maximum_jobs is None):
            raise ValueError("give either jobs, or maximum_jobs to adapt to the work.")
        return self
