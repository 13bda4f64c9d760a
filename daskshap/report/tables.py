"""The figures' main numbers as tables, for readers without a mouse. Each starts with headings."""

import numpy as np

from daskshap.numbers import number, signed
from daskshap.report.figures.importance import TOP, interaction_strengths
from daskshap.report.figures.timeline import Timeline
from daskshap.report.plot_data import PlotData
from daskshap.times import microseconds

Table = list[list[str]]

_MOST_FEATURES = 100
_MOST_WINDOWS = 60
_MOST_SEGMENTS = 40


def importance(data: PlotData) -> Table:
    found = data.summary.total.distributions[0, data.series]
    rows = [["Feature", "Mean |attribution|", "Mean", "Standard deviation"]]
    for at in data.ranked[:_MOST_FEATURES]:
        spread = "" if np.isnan(found.std[at]) else number(found.std[at])
        rows.append(
            [data.layout.players[at], number(found.mean_abs[at]), signed(found.mean[at]), spread]
        )
    return rows


def windows(data: PlotData) -> Table:
    """The latest first."""
    summary, time = data.whole, Timeline.of(data)
    cells = summary.windowed()[::-1][:_MOST_WINDOWS]
    names = dict(zip(time.edges, time.names, strict=False))
    means = summary.tallies.distributions[
        cells, summary.layout.predictions.start + data.output
    ].mean
    worst = {}
    if data.monitor:
        for line in data.drift_table.drop_duplicates("window")[-_MOST_WINDOWS:].itertuples():
            where = f" in {line.segment}" if isinstance(line.segment, str) else ""
            worst[microseconds(line.window)] = f"{number(line.score, 2)}: {line.feature}{where}"
    rows = [["Window", "Rows", "Mean output", "Highest score"]]
    for start, count, mean in zip(
        summary.windows[cells], summary.tallies.rows[cells], means, strict=True
    ):
        rows.append([names[start], f"{count:,}", number(mean, 4), worst.get(start, "")])
    return rows if data.monitor else [row[:-1] for row in rows]


def interactions(data: PlotData) -> Table:
    shown, names = data.ranked[:TOP], data.layout.players
    strengths = np.triu(np.nan_to_num(interaction_strengths(data, shown)[:, shown]))
    strongest = np.argsort(-strengths, axis=None)[: min(TOP, np.count_nonzero(strengths))]
    pairs = zip(*np.unravel_index(strongest, strengths.shape), strict=True)
    rows = [[f"{names[shown[a]]} × {names[shown[b]]}", number(strengths[a, b])] for a, b in pairs]
    return [["Pair", "Mean |interaction|"], *rows]


def segments(data: PlotData) -> Table:
    largest, pooled = data.largest_segments(_MOST_SEGMENTS)
    rows = [["Segment", "Rows", "Mean output", "Top feature"]]
    for at, name in enumerate(largest):
        found = pooled.distributions[at]
        sizes = found.mean_abs[data.series]
        top = f"{data.layout.players[sizes.argmax()]} ({number(sizes.max())})"
        mean = found.mean[data.layout.predictions.start + data.output]
        rows.append([name, f"{pooled.rows[at]:,}", number(mean, 4), top])
    return rows
