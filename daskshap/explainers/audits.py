"""How far a surrogate's values are from the model's, measured on some of the rows."""

from __future__ import annotations

import math
from typing import NamedTuple

from daskshap.errors import TableError

_MOST_ERROR = 0.25


class Audit(NamedTuple):
    rows: int = 0
    squared_error: float = 0.0
    squared_values: float = 0.0

    def joined(self, other: Audit) -> Audit:
        return Audit._make(own + theirs for own, theirs in zip(self, other, strict=True))

    @property
    def error(self) -> float | None:
        """The relative root mean square."""
        if self.squared_values <= 0:
            return None
        return math.sqrt(max(self.squared_error, 0) / self.squared_values)


NO_AUDIT = Audit()


def require_small(error: float, rows: str) -> None:
    if error > _MOST_ERROR:
        raise TableError(
            f"the surrogate's values are {error:.0%} off on {rows}, and the limit is "
            f"{_MOST_ERROR:.0%}. Use method = 'sampling', or a larger background of rows like "
            "those to explain."
        )
