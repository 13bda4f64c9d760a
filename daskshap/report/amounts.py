"""A number together with what it is of. The pages print no other kind."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from daskshap.logs import counted
from daskshap.numbers import course, number, signed

ALL_ROWS = "all rows"


@dataclass(frozen=True)
class Scope:
    """In words. A part is empty if the job has no such thing, or if the number is of them all."""

    output: str
    rows: str
    period: str
    model: str = ""

    def __str__(self) -> str:
        return ", ".join(self.parts)

    @property
    def parts(self) -> list[str]:
        return [part for part in (self.output, self.rows, self.period, self.model) if part]

    def sampled(self, rows: int) -> Self:
        whose = "" if self.rows == ALL_ROWS else f" of {self.rows}"
        return replace(self, rows=f"a sample of {counted(rows, 'row')}{whose}")

    def of_inputs(self) -> Self:
        """They are the same for every output."""
        return replace(self, output="")


@dataclass(frozen=True)
class Amount:
    value: float
    unit: str
    scope: Scope
    form: Literal["level", "change", "share"] = "level"
    digits: int = 3
    name: str = ""  # such as its feature's, where nothing around it says that
    doubt: float = math.nan  # two standard errors
    before: float = math.nan  # if it went from there to its value

    def __str__(self) -> str:
        return self.given()

    @property
    def about(self) -> list[str]:
        return [self.unit, *self.scope.parts] if self.unit else self.scope.parts

    def given(self, *said: str) -> str:
        """With its unit and its scope, less the parts that the reader has just been told."""
        rest = ", ".join(part for part in self.about if part not in said)
        return " ".join(filter(None, [self.name, self._figures(), rest and f"({rest})"]))

    def _figures(self) -> str:
        if math.isnan(self.value):
            return "unknown"
        if self.form == "share":
            return _percent(self.value)
        if not math.isnan(self.before):
            return course(self.before, self.value)
        shown = (signed if self.form == "change" else number)(self.value, self.digits)
        return shown if math.isnan(self.doubt) else f"{shown} ± {number(self.doubt, 2)}"


def _percent(share: float) -> str:
    """It is 0% only of none, and 100% only of all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    return "over 99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"
