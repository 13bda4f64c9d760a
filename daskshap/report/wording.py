"""The report's sentences."""

from typing import Any

import pandas as pd

from daskshap.logs import counted, duration
from daskshap.monitoring.reasons import number
from daskshap.report.plot_data import PlotData
from daskshap.times import stamps


def period(data: PlotData) -> str | None:
    times = data.summary.total.distributions[0, -1]
    if not times.count:
        return None
    days = stamps([times.low, times.high], data.layout.timezone).strftime("%Y-%m-%d")  # type: ignore[arg-type]
    return " to ".join(dict.fromkeys(days))


def meaning(manifest: dict[str, Any]) -> str:
    background = manifest["background"]
    if background is None:
        trees = manifest["game"] == "path-dependent"
        own = "the training data, as the trees recorded it"
        against = own if trees else "the kernel without that feature"
    else:
        against = f"a background of {counted(background['rows'], 'row')}"
        if background["rows"] < background["rows_offered"]:
            against += f", drawn from {background['rows_offered']:,} with seed {background['seed']}"
    return (
        f"An attribution is how far a feature moved a row's output, in {manifest['unit']} (the "
        f"{manifest['scale']} scale), measured against {against}. The values are those of the "
        f"{manifest['game']} game, by {manifest['method']}; with the base value they add up to the "
        "output."
    )


def reference(data: PlotData) -> str:
    assert data.drift is not None
    reference, window = data.drift.reference, data.layout.window or "window"
    if reference.last:
        return f"the {counted(reference.last, window)} before it"
    if reference.source is not data.summary:
        return f"other results, of {counted(reference.source.rows, 'row')}"
    ends = stamps(reference.windows[[0, -1]], data.layout.timezone)
    first, last = (_start(data, each) for each in ends)
    return f"a reference of {counted(len(reference.windows), window)} ({first} to {last})"


def verdict(data: PlotData) -> tuple[str, str]:
    """A mood, and a sentence."""
    if data.drift is None:
        return "plain", "Drift was not checked, since no reference was set."
    table, window = data.drift.table, data.layout.window or "table"
    if table.empty:
        return "plain", f"No {window} lies outside the drift reference yet."
    # A window that is incomplete and quiet says little, so the one before it speaks.
    telling = table.loc[table["complete"] | table["alert"], "window"]
    last = (telling if len(telling) else table["window"]).iloc[-1]
    latest = table if pd.isna(last) else table[table["window"] == last]
    alerting = len(table.loc[table["alert"], "window"].unique())
    count = f"{alerting:,} of {counted(len(table['window'].unique()), window)}"
    state = "" if latest["complete"].all() else ", still incomplete"
    whole = "whole " if last < table["window"].iloc[-1] else ""
    name = f"the latest {whole}{window} ({_start(data, last)}{state})"
    if latest["alert"].any():
        cause = latest["feature"].iloc[0]
        return "alert", f"Drift in {name}; the likeliest cause is {cause}. {count} alerted."
    if alerting:
        return "earlier", f"No drift in {name}, but {count} alerted before."
    return "quiet", f"No drift: {count} alerted."


def _start(data: PlotData, window: pd.Timestamp) -> str:
    return data.window_name(window).removeprefix("week of ")


def run_facts(manifest: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Small tables about the run, by their titles."""
    last, timings = manifest.get("last_run"), manifest.get("timings", {})
    checks = {
        "worst additivity error": number(manifest["max_additivity_error"]),
        "worst difference from the library": number(manifest["max_library_difference"]),
        "precision": manifest["precision"],
    }
    if manifest["rows_without_time"] is not None:
        checks["rows without a time"] = f"{manifest['rows_without_time']:,}"
    facts = {"Checks": checks}
    if last:
        facts["This run"] = {
            "rows explained": f"{last['rows_explained']:,}",
            "rows reused": f"{last['rows_reused']:,}",
            "engine": f"{last['engine']}, {counted(last['workers'], 'worker')}",
            **{
                stage: duration(seconds) for stage, seconds in timings.items() if stage != "workers"
            },
        }
    facts["Versions"] = manifest["versions"]
    for title, key in (("Nulls", "nulls"), ("Unseen categories", "unseen")):
        largest = sorted(manifest[key].items(), key=lambda each: -each[1])
        facts[title] = {
            name: f"{count:,} ({count / manifest['rows']:.1%})" for name, count in largest[:12]
        } or {"none": ""}
        if len(largest) > 12:
            facts[title][f"and {len(largest) - 12} more features"] = ""
    return facts
