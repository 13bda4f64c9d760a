"""An axis for amounts so skewed that most would lie on one line."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskshap.arrays import Array
from daskshap.numbers import number
from daskshap.report.figures.style import Figure

_CRAMPED = 0.08  # of the axis, for the middle four fifths of the values
_MOST_TICKS = 5


@dataclass(frozen=True)
class Stretch:
    """Linear; or logarithmic; or, with 0 among the values, linear only within `knee` of it."""

    settings: Figure  # of the axis
    knee: float | None = None

    @classmethod
    def of(cls, *groups: Array) -> Self:
        """So that each group of values has room."""
        finite = [own for each in groups if len(own := each[np.isfinite(each)])]
        values = np.concatenate([np.empty(0), *finite])
        if len(np.unique(values)) < 5:
            return cls({})
        spreads = [np.ptp(np.quantile(each, [0.1, 0.9])) for each in finite]
        spread = min(filter(None, spreads), default=0)  # a constant needs no room
        knee = float(np.quantile(np.abs(values[values != 0]), 0.1))
        if spread >= _CRAMPED * np.ptp(values) or np.abs(values).max() < 30 * knee:
            return cls({})
        if values.min() > 0:
            return cls(_ticks(values, values.min(), None) | {"type": "log"})
        return cls(_ticks(values, 3 * knee, knee), knee)

    @property
    def note(self) -> str:
        return " (log scale)" if self.settings else ""

    def hover(self, values: Array, other: str) -> Figure:
        """The keys of a trace that show its values as they are, and then the other axis."""
        if self.knee is None:
            return {"hovertemplate": f"%{{x}}: {other}<extra></extra>"}
        shown = {"hovertext": [number(each, 6) for each in values]}
        return shown | {"hovertemplate": f"%{{hovertext}}: {other}<extra></extra>"}

    def __call__(self, values: Array) -> Array:
        return values if self.knee is None else np.arcsinh(values / self.knee)


def _ticks(values: Array, least: float, knee: float | None) -> Figure:
    powers = np.arange(np.ceil(np.log10(least)), np.log10(np.abs(values).max()) + 1e-9)
    sides = 1 + (values.min() < -least and values.max() > least)
    sizes = 10.0 ** powers[:: max(1, -(-len(powers) * sides // _MOST_TICKS))]
    marks = np.r_[-sizes[::-1], 0, sizes]
    marks = marks[(marks >= values.min()) & (marks <= values.max())]
    places = Stretch({}, knee)(marks)
    return {"tickvals": places.tolist(), "ticktext": [number(each) for each in marks]}
