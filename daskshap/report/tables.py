"""The figures' main numbers as tables, for print and for readers without a mouse."""

from dataclasses import replace

import numpy as np

from daskshap.report import scopes
from daskshap.report.amounts import ALL_ROWS, Amount
from daskshap.report.figures.importance import TOP, strongest_pairs
from daskshap.report.figures.rows import Kind
from daskshap.report.figures.timeline import Timeline
from daskshap.report.plot_data import PlotData
from daskshap.report.tabulating import Cell, Table
from daskshap.times import microseconds

_MOST_FEATURES = 100
_MOST_WINDOWS = 60
_MOST_SEGMENTS = 40


def importance(data: PlotData) -> Table:
    found, scope = data.summary.total.distributions[0, data.series], scopes.of_summary(data)
    lines: list[list[Cell]] = [
        [
            data.layout.players[at],
            Amount(found.mean_abs[at], data.unit, scope),
            Amount(found.mean[at], data.unit, scope, "change"),
            Amount(found.std[at], data.unit, scope),
        ]
        for at in data.ranked[:_MOST_FEATURES]
    ]
    return Table("Attributions", ["Feature", "Mean size", "Mean", "Standard deviation"], lines)


def windows(data: PlotData) -> Table:
    """The latest first."""
    summary, time = data.whole, Timeline.of(data)
    cells = summary.windowed()[::-1][:_MOST_WINDOWS]
    notes = {x: name.partition(", ")[2] for x, name in zip(time.edges, time.names, strict=False)}
    means = summary.tallies.distributions[
        cells, summary.layout.predictions.start + data.output
    ].mean
    highest, lines = _highest_scores(data), list[list[Cell]]()
    for cell, mean in zip(cells, means, strict=True):
        start = summary.windows[cell]
        scope = scopes.of_windows(data, [start])
        numbers: list[Cell] = [
            int(summary.tallies.rows[cell]),
            Amount(mean, data.unit, scope, digits=4),
        ]
        lines.append([scope.period, *numbers, highest.get(start, notes[start])])
    return Table("The latest windows", ["Window", "Rows", "Mean output", "Highest score"], lines)


def _highest_scores(data: PlotData) -> dict[int, Amount]:
    found = {}
    if data.monitor:
        for line in data.drift_table.drop_duplicates("window")[-_MOST_WINDOWS:].itertuples():
            start = microseconds(line.window)
            rows = line.segment if isinstance(line.segment, str) else ALL_ROWS
            scope = replace(scopes.of_windows(data, [start]), rows=rows)
            found[start] = Amount(line.score, "", scope, name=f"{line.feature}:")
    return found


def interactions(data: PlotData) -> Table:
    names, scope = data.layout.players, scopes.of_interactions(data)
    lines: list[list[Cell]] = [
        [f"{names[a]} × {names[b]}", Amount(size, data.unit, scope)]
        for a, b, size in strongest_pairs(data, TOP)
    ]
    return Table("The strongest pairs", ["Pair", "Mean size"], lines)


def segments(data: PlotData) -> Table:
    (largest, pooled), lines = data.largest_segments(_MOST_SEGMENTS), list[list[Cell]]()
    for at, name in enumerate(largest):
        found, scope = pooled.distributions[at], replace(scopes.of_summary(data), rows=name)
        mean = found.mean[data.layout.predictions.start + data.output]
        sizes = found.mean_abs[data.series]
        best = int(np.nan_to_num(sizes).argmax())
        top = Amount(sizes[best], data.unit, scope, name=f"{data.layout.players[best]}:")
        lines.append([name, int(pooled.rows[at]), Amount(mean, data.unit, scope, digits=4), top])
    columns = ["Segment", "Rows", "Mean output", "Top feature's mean size"]
    return Table("The largest segments", columns, lines)


def kinds(data: PlotData, found: list[Kind]) -> Table:
    scope = scopes.of_sample(data)
    lines: list[list[Cell]] = [
        [
            kind.name,
            len(kind.rows),
            Amount(kind.output, data.unit, scope),
            [Amount(x, data.unit, scope, "change", 2, f"{name}:") for name, x in kind.drivers],
        ]
        for kind in found
    ]
    return Table("Kinds", ["Kind", "Rows", "Mean output", "Main drivers' means"], lines)
