"""The report's figures, for notebooks. Each takes results or a summary.

`output` names one of several outputs; the default is the first. `reference` is as in `drift()`.
"""

from __future__ import annotations

from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from daskshap.errors import InputError, listing, suggestion
from daskshap.report.figures import dependence as _dependence
from daskshap.report.figures import drift as _drift
from daskshap.report.figures import importance as _importance
from daskshap.report.figures import rows as _rows
from daskshap.report.figures.style import literal
from daskshap.report.subject import Subject
from daskshap.results.findings import Findings

__all__ = [
    "attribution_change",
    "beeswarm",
    "dependence",
    "drift",
    "drift_score",
    "importance",
    "input_change",
    "interactions",
    "kinds",
    "mean_output",
    "segments",
    "shift",
    "waterfall",
]


def importance(results: Findings, *, top: int = 15, output: Any = None) -> Figure:
    return Figure(_importance.importance(_subject(results, output), top))


def beeswarm(results: Findings, *, top: int = 15, output: Any = None) -> Figure:
    subject = _subject(results, output)
    return _sampled(_importance.beeswarm(subject, top), subject)


def dependence(results: Findings, feature: str, *, output: Any = None) -> Figure:
    subject = _subject(results, output)
    _column(subject, feature)
    return _sampled(_dependence.dependence(subject, _player(subject, feature)), subject)


def interactions(results: Findings, *, top: int = 15, output: Any = None) -> Figure:
    subject = _subject(results, output)
    _require(subject.layout.pairs is not None, "interactions = true")
    return Figure(_importance.interactions(subject, top))


def segments(
    results: Findings, by: str | None = None, *, top: int = 15, output: Any = None
) -> Figure:
    subject = _subject(results, output)
    _require(subject.layout.by, "segments (`by`)")
    column = subject.layout.by[0 if by is None else _place(by, subject.layout.by, "segment column")]
    return Figure(_importance.segments(subject, column, top))


def kinds(results: Findings, *, output: Any = None) -> Figure:
    """Sampled rows clustered by their attributions, as a stacked force plot."""
    subject = _subject(results, output)
    return Figure(_rows.force(subject, _rows.kinds(subject)))


def waterfall(results: Findings, *, lowest: bool = False, output: Any = None) -> Figure:
    """Of the row with the highest output, or the lowest."""
    subject = _subject(results, output)
    row = _rows.extremes(subject, 1)[-lowest]
    return _titled(_rows.waterfall(subject, row), literal(_rows.row_name(subject, row)))


def mean_output(results: Findings, *, output: Any = None) -> Figure:
    subject = _subject(results, output)
    _require(subject.layout.window, "a time column")
    return Figure(_drift.mean_output(subject))


def drift(results: Findings, *, reference: Any = None, output: Any = None) -> Figure:
    """Scores by feature and window, with the alerts marked."""
    return Figure(_drift.heatmap(_compared(results, output, reference)))


def shift(results: Findings, *, reference: Any = None, output: Any = None) -> Figure:
    """The mean output's shift from the reference, stacked by feature."""
    return Figure(_drift.shift(_compared(results, output, reference)))


def drift_score(
    results: Findings, feature: str, *, reference: Any = None, output: Any = None
) -> Figure:
    subject = _compared(results, output, reference)
    return Figure(_drift.scores(subject, _player(subject, feature), None))


def attribution_change(
    results: Findings,
    feature: str,
    window: Any = None,
    *,
    reference: Any = None,
    output: Any = None,
) -> Figure:
    """The reference against a window, given by its start; by default the latest."""
    subject = _compared(results, output, reference)
    return Figure(
        _drift.attribution_change(
            subject, _player(subject, feature), _window(subject, window), None
        )
    )


def input_change(
    results: Findings, feature: str, window: Any = None, *, reference: Any = None
) -> Figure:
    subject = _compared(results, None, reference)
    return Figure(
        _drift.input_change(subject, _column(subject, feature), _window(subject, window), None)
    )


def _subject(results: Findings, output: Any, reference: Any = None) -> Subject:
    subject = results._subject(reference)
    at = 0 if output is None else _place(str(output), subject.layout.outputs, "output")
    return subject.of_output(at, subject.layout.sample_rows)


def _compared(results: Findings, output: Any, reference: Any) -> Subject:
    subject = _subject(results, output, reference)
    _require(subject.drift and subject.layout.window, "a time column and a drift `reference`")
    _require(len(subject.drift_table), "a window outside the reference")
    return subject


def _window(subject: Subject, start: Any) -> pd.Timestamp:
    windows = subject.drift_table["window"]
    if start is None:
        return windows.iloc[-1]
    moment = pd.Timestamp(start)
    moment = moment if moment.tz else moment.tz_localize(subject.layout.timezone, ambiguous=True)
    _require((windows == moment).any(), f"a window outside the reference that starts at {start}")
    return moment


def _player(subject: Subject, name: str) -> int:
    return _place(name, subject.layout.players, "feature")


def _column(subject: Subject, name: str) -> int:
    feature = subject.feature_of(_player(subject, name))
    if feature is None:
        raise InputError(f"{name!r} is a group of several columns, and so has no value to plot.")
    return feature


def _place(name: str, known: list[str], what: str) -> int:
    if name not in known:
        raise InputError(
            f"there is no {what} {name!r}."
            + (suggestion(name, known) or f" There are {listing(known)}.")
        )
    return known.index(name)


def _require(present: object, what: str) -> None:
    if not present:
        raise InputError(f"this plot needs {what}.")


def _sampled(figure: dict[str, Any], subject: Subject) -> Figure:
    return _titled(figure, f"The points are a sample of {len(subject.sample):,} rows")


def _titled(figure: dict[str, Any], title: str) -> Figure:
    return Figure(figure).update_layout(
        title={"text": title, "font": {"size": 13}, "y": 0.98}, margin={"t": 56}
    )
