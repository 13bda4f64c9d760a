"""Results as plain text."""

from typing import Any

import pandas as pd
from rich.cells import cell_len, set_cell_size

from daskshap.logs import counted
from daskshap.report import wording
from daskshap.report.plot_data import PlotData, latest_alerts

_BAR = 30
_TOP = 10
_MOST_ALERTS = 10


def overview(data: PlotData, importance: pd.DataFrame, alerts: pd.DataFrame | None) -> str:
    """`alerts` are those in the windows that the run added or changed."""
    manifest = data.manifest
    top = importance.groupby("feature")["mean_abs"].mean().nlargest(_TOP)
    bars = [
        (name, f"{size:9.4g}  {'█' * round(_BAR * size / (top.max() or 1))}")
        for name, size in top.items()
    ]
    lines = [
        f"Top features of {counted(manifest['rows'], 'row')}, by mean |attribution| in "
        f"{data.unit}:",
        *_aligned(bars),
    ]
    if unseen := manifest["unseen"]:
        counts = ", ".join(f"{name} ({counted(rows, 'row')})" for name, rows in unseen.items())
        lines.append(f"Categories that the model never saw, explained as missing: {counts}.")
    if manifest["rows_without_time"]:
        lines.append(
            f"Without a time, and so in no window: {counted(manifest['rows_without_time'], 'row')}."
        )
    if alerts is not None and data.drift:
        lines += ["", wording.verdict(data)[1]]
        if not data.drift.table["calibrated"].all():
            lines.append(
                "Where the reference has too few windows to calibrate on, fixed thresholds apply."
            )
        shown = latest_alerts(alerts)
        for alert in shown.head(_MOST_ALERTS).itertuples():
            segment = f", {alert.segment}" if isinstance(alert.segment, str) else ""
            lines.append(f"  ALERT {data.window_name(alert.window)}{segment}: {alert.reason}")
        if len(shown) > _MOST_ALERTS:
            lines.append(f"  and {len(shown) - _MOST_ALERTS:,} more in drift.parquet")
    return "\n".join(map(_printable, lines))


def waterfall(row: dict[str, Any], manifest: dict[str, Any], most: int = 20) -> str:
    reasons = [f"reason_{rank}" for rank in range(1, 101) if f"reason_{rank}_phi" in row]
    steps = _steps(row, manifest["features"], most) or _steps_of_reasons(row, reasons)
    levels = pd.Series([row["base_value"], *(step for _, step in steps)]).cumsum()
    shares = (levels - levels.min()) / (levels.max() - levels.min() or 1)
    places = (shares * _BAR).round().astype(int)
    lines = [("base value", f"{row['base_value']:11.4g}  {' ' * places[0]}│")]
    for (name, step), start, end in zip(steps, places[:-1], places[1:], strict=True):
        bar = ("▶" if step > 0 else "◀") * abs(end - start) or "·"
        lines.append((name, f"{step:+11.4g}  {' ' * min(start, end)}{bar}"))
    lines.append(("model output", f"{row['model_output']:11.4g}  {' ' * places.iloc[-1]}│"))
    computed = {f"{kind}_{name}" for kind in ("phi", "stderr") for name in manifest["features"]}
    computed |= {f"{name}{end}" for name in reasons for end in ("", "_phi", "_value")}
    computed |= {"base_value", "model_output"}
    kept = ", ".join(f"{name} = {value}" for name, value in row.items() if name not in computed)
    return "\n".join(map(_printable, [f"{kept} (in {manifest['unit']})", *_aligned(lines)]))


def _steps(row: dict[str, Any], features: list[str], most: int) -> list[tuple[str, float]]:
    """None if only reasons were stored."""
    stored = {name: row[f"phi_{name}"] for name in features if f"phi_{name}" in row}
    values = pd.Series(stored, dtype=float).sort_values(key=abs, ascending=False)
    rest = [(f"{len(values) - most} others", values[most:].sum())] if len(values) > most else []
    return [*values[:most].items(), *rest]


def _steps_of_reasons(row: dict[str, Any], reasons: list[str]) -> list[tuple[str, float]]:
    steps = [(row[name], row[f"{name}_phi"]) for name in reasons if isinstance(row[name], str)]
    rest = row["model_output"] - row["base_value"] - sum(step for _, step in steps)
    return [*steps, ("all others", rest)]


def _aligned(lines: list[tuple[str, str]]) -> list[str]:
    width = max(cell_len(name) for name, _ in lines)
    return [f"  {set_cell_size(name, width)} {rest}".rstrip() for name, rest in lines]


def _printable(line: str) -> str:
    """Control characters in a label would otherwise command the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
