"""Whether labels have stopped coming. How long they usually take is learnt from night to night."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from daskshap.logs import counted
from daskshap.monitoring.findings import Alert
from daskshap.monitoring.memory import Delay
from daskshap.monitoring.series import PERFORMANCE
from daskshap.quality.coverage import Coverage

_OVERDUE = 1.5  # times the usual delay
_GRACE = {"hour": 48, "day": 3}  # windows, so that a weekend passes; otherwise 1
_MOST_DELAYS = 30


def delays_after(before: list[Delay], coverage: Coverage) -> list[Delay]:
    frontier, waiting = coverage.frontier, coverage.waiting
    if frontier is None:
        return []
    first = next((each.first for each in before if each.frontier == frontier), waiting)
    older = [each for each in before if each.frontier < frontier]
    return [*older, Delay(frontier, first, waiting)][-_MOST_DELAYS:]


def delay_alerts(delays: list[Delay], window: str | None) -> pd.DataFrame:
    return pd.DataFrame(list(_alerts(delays, window or "window"))).assign(kind="performance")


def _alerts(delays: list[Delay], window: str) -> Iterator[dict[str, object]]:
    ordinary: list[int] = []
    for delay in delays:
        usual = max(ordinary, default=delays[0].first)
        limit = np.ceil(_OVERDUE * usual) + _GRACE.get(window, 1)
        if delay.last <= limit:
            ordinary.append(delay.last)
            continue
        reason = (
            f"Labels have stopped coming: {counted(delay.last, window)} lack theirs, where up to "
            f"{usual:,} did before."
        )
        start = delay.frontier
        alert = Alert(
            start,
            start,
            PERFORMANCE,
            "",
            "age",
            delay.last,
            limit,
            delay.last / limit,
            reason,
            True,
        )
        yield alert._asdict() | {"is_open": delay is delays[-1]}
