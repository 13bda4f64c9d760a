"""Results as plain text."""

import json
from typing import Any

import pandas as pd
from rich.cells import cell_len, set_cell_size

from daskshap.logs import counted
from daskshap.monitoring.incidents import Incident
from daskshap.numbers import number, signed
from daskshap.report import quality, verdicts, wording
from daskshap.report.plot_data import PlotData

_MOST_STEPS = 20
_BAR = 30
_TOP = 10
_MOST_INCIDENTS = 10


def overview(data: PlotData, importance: pd.DataFrame, alerts: pd.DataFrame | None) -> str:
    """`alerts` are those in the windows that the run added or changed."""
    manifest = data.manifest
    top = importance.groupby("feature")["mean_abs"].mean().nlargest(_TOP)
    bars = [
        (name, f"{number(size, 4):>9}  {'█' * round(_BAR * size / (top.max() or 1))}")
        for name, size in top.items()
    ]
    lines = [
        f"Top features of {counted(manifest['rows'], 'row')}, by mean |attribution| in "
        f"{data.unit}{', over all outputs' * (len(data.layout.outputs) > 1)}:",
        *aligned(bars),
    ]
    if unseen := manifest["unseen"]:
        counts = ", ".join(f"{name} ({counted(rows, 'row')})" for name, rows in unseen.items())
        lines.append(f"Categories that the model never saw, explained as missing: {counts}.")
    if manifest["rows_without_time"]:
        lines.append(
            f"Without a time, and so in no window: {counted(manifest['rows_without_time'], 'row')}."
        )
    lines += filter(None, [quality.headline(data)])
    if alerts is not None and data.monitor:
        lines += ["", verdicts.verdict(data)[1]]
        lines += filter(None, [verdicts.incomplete(data), verdicts.uncompared(data)])
        new = set(alerts["incident"])
        shown = [
            each
            for each in data.incidents
            if each.status == "open" or (each.pages and each.id in new)
        ]
        lines += [line for each in shown[:_MOST_INCIDENTS] for line in _incident(data, each)]
        if len(shown) > _MOST_INCIDENTS:
            lines.append(f"  and {len(shown) - _MOST_INCIDENTS:,} more in incidents.json")
    return "\n".join(map(wording.printable, lines))


def _incident(data: PlotData, incident: Incident) -> list[str]:
    label = "ALERT" if incident.is_paging else "Ended" if incident.status == "ended" else "Noted"
    about = f"{incident.kind}, {incident.severity} severity" + (", muted" if incident.muted else "")
    when = verdicts.course(data, incident)
    when += f", {verdicts.place(incident)}" if incident.segments[1:] else ""
    impact = verdicts.impact(data, incident)
    return [
        f"  {label} {verdicts.finding(data, incident.lead, is_brief=True)}",
        f"        Incident {incident.id} ({about}), {incident.status}: {when}. {impact}".rstrip(),
    ]


def contrast(
    table: pd.DataFrame, rates: pd.DataFrame | None, names: tuple[str, str], unit: str
) -> str:
    """Of the output that differs most."""
    totals = table.groupby("output_name", sort=False)[["change", "mean_a", "mean_b"]].sum()
    output = totals["change"].abs().idxmax()
    whose = f" for {output}" if len(totals) > 1 else ""
    change = signed(totals["change"][output])
    lines = [f"From {names[0]} to {names[1]}, the mean output{whose} changes by {change} ({unit}):"]
    lines += _shares(table[table["output_name"] == output])
    if rates is not None:
        has_one_output = len(rates) == len(names)
        lines += ["", *_rates(rates if has_one_output else rates[rates["output_name"] == output])]
    return "\n".join(map(wording.printable, lines))


def _shares(contrast: pd.DataFrame) -> list[str]:
    steps = []
    for line in contrast[:_MOST_STEPS].itertuples():
        doubt = "" if pd.isna(line.stderr) else f" ± {number(2 * line.stderr, 2)}"
        steps.append((line.feature, f"{signed(line.change):>11}{doubt}"))
    if len(rest := contrast[_MOST_STEPS:]):
        steps.append((f"{len(rest)} others", f"{signed(rest['change'].sum()):>11}"))
    return aligned(steps)


def _rates(rates: pd.DataFrame) -> list[str]:
    names = [name for name in rates if name.endswith("_rate") and rates[name].notna().any()]
    lines = [("", "".join(f"{name.replace('_', ' '):>22}" for name in names))]
    for line in rates.to_dict("records"):
        cells = [f"{line[name]:.1%} ± {2 * line[f'{name}_stderr']:.1%}" for name in names]
        lines.append((line["segment"], "".join(f"{cell:>22}" for cell in cells)))
    return aligned(lines)


def as_json(data: PlotData, report: str) -> str:
    last_run = data.manifest["last_run"]
    counts = {key: last_run[key] for key in ("rows_explained", "rows_reused", "rows_dropped")}
    incidents = [each.as_json() for each in data.incidents if each.status == "open"]
    return json.dumps({"name": data.name} | counts | {"incidents": incidents, "report": report})


def waterfall(row: dict[str, Any], inputs: dict[str, Any], manifest: dict[str, Any]) -> str:
    reasons = [f"reason_{rank}" for rank in range(1, 101) if f"reason_{rank}_phi" in row]
    steps = _steps(row, manifest["features"]) or _steps_of_reasons(row, reasons)
    levels = pd.Series([row["base_value"], *(step for _, step in steps)]).cumsum()
    shares = (levels - levels.min()) / (levels.max() - levels.min() or 1)
    places = (shares * _BAR).round().astype(int)
    lines = [("base value", f"{number(row['base_value'], 4):>11}  {' ' * places[0]}│")]
    for (name, step), start, end in zip(steps, places[:-1], places[1:], strict=True):
        bar = ("▶" if step > 0 else "◀") * abs(end - start) or "·"
        label = f"{name} = {_shown(inputs[name])}" if name in inputs else name
        lines.append((label, f"{signed(step, 4):>11}  {' ' * min(start, end)}{bar}"))
    lines.append(
        ("model output", f"{number(row['model_output'], 4):>11}  {' ' * places.iloc[-1]}│")
    )
    computed = {f"{kind}_{name}" for kind in ("phi", "stderr") for name in manifest["features"]}
    computed |= {f"{name}{end}" for name in reasons for end in ("", "_phi", "_value")}
    computed |= {"base_value", "model_output"}
    kept = wording.kept({name: value for name, value in row.items() if name not in computed})
    shown = [f"{kept} (in {manifest['unit']})", *aligned(lines)]
    if given := [name for name in reasons if isinstance(row[name], str)]:
        shown += ["Its reasons:", *(f"  {_reason(row, name)}" for name in given)]
    return "\n".join(map(wording.printable, shown))


def _reason(row: dict[str, Any], column: str) -> str:
    value = row[f"{column}_value"]
    behind = f" ({value})" if isinstance(value, str) else ""
    return f"{row[column]}{behind}: {signed(row[f'{column}_phi'], 4)}"


def _steps(row: dict[str, Any], features: list[str]) -> list[tuple[str, float]]:
    """Empty if only reasons were stored."""
    stored = {name: row[f"phi_{name}"] for name in features if f"phi_{name}" in row}
    values = pd.Series(stored).dropna().astype(float)  # another model's features are null
    values = values.sort_values(key=abs, ascending=False)
    named, rest = values[:_MOST_STEPS], values[_MOST_STEPS:]
    if len(rest) <= 1:
        return list(values.items())
    return [*named.items(), (f"{len(rest)} others", rest.sum())]


def _steps_of_reasons(row: dict[str, Any], reasons: list[str]) -> list[tuple[str, float]]:
    steps = [(row[name], row[f"{name}_phi"]) for name in reasons if isinstance(row[name], str)]
    rest = row["model_output"] - row["base_value"] - sum(step for _, step in steps)
    return [*steps, ("all others", rest)]


def aligned(lines: list[tuple[str, str]]) -> list[str]:
    width = max(cell_len(name) for name, _ in lines)
    return [f"  {set_cell_size(name, width)} {rest}".rstrip() for name, rest in lines]


def _shown(value: Any) -> str:
    if value is None or value != value:
        return "missing"
    return number(value, 6) if isinstance(value, float) else str(value)[:40]
