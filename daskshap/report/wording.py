"""The report's sentences."""

from typing import Any

import pandas as pd

from daskshap.logs import counted, duration
from daskshap.monitoring.incidents import Incident
from daskshap.numbers import apart, number, signed
from daskshap.report.plot_data import PlotData
from daskshap.times import stamps

_UNITS_OF_CLASSES = ("log-odds", "probability", "class margin")
_SIGNALS = {
    "attribution": "The move of its attributions",
    "distance": "The distance of its input from the reference",
    "peak": "The share of rows that one value gained",
    "nulls": "The change in its share of nulls",
    "unseen": "The rise in its share of unseen labels",
    "outside": "Its share of values far outside the reference's range",
}


def period(data: PlotData) -> str | None:
    times = data.whole.total.distributions[0, -1]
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
        f"output.{_uncertainty(manifest)}"
    )


def _uncertainty(manifest: dict[str, Any]) -> str:
    stderr = manifest.get("typical_stderr")
    if stderr is None:
        return " They are sampled." * (manifest["method"] in ("kernelshap", "permutation"))
    return f" They are sampled, with a typical standard error of {number(stderr, 2)} for each."


def reference(data: PlotData) -> str:
    assert data.drift is not None
    reference, window = data.drift.reference, data.layout.window or "window"
    if reference.last:
        return f"the last {counted(reference.last, window)} that were in no incident"
    if reference.source is not data.whole:
        what = "a table" if data.drift.settings.reference.data else "other results,"
        return f"{what} of {counted(reference.source.rows, 'row')}"
    if not len(reference.windows):
        return "a reference that has too few of its labels yet"
    ends = stamps(reference.windows[[0, -1]], data.layout.timezone)
    first, last = (data.start_name(each) for each in ends)
    return f"a reference of {counted(len(reference.windows), window)} ({first} to {last})"


def season(data: PlotData) -> str:
    if data.drift is None or data.drift.season.length == 1:
        return ""
    own = data.drift.season
    like = {7: "day of the week", 24: "hour of the day", 168: "hour of the week"}[own.length]
    names = [
        name for name, follows in zip(data.layout.players, own.players, strict=True) if follows
    ]
    who = (
        "Every feature is"
        if own.players.all()
        else f"{joined(names)} {'are' if names[1:] else 'is'}"
    )
    return f"{who} compared with the same {like}."


def verdict(data: PlotData) -> tuple[str, str]:
    """A mood, and a sentence."""
    if data.drift is None:
        return "plain", "Drift was not checked, since no reference was set."
    table, window = data.drift.table, data.layout.window or "table"
    if table.empty:
        return "plain", f"No {window} lies outside the drift reference yet."
    paging = [each for each in data.incidents if each.pages]
    ended = sum(each.status == "ended" for each in data.incidents)
    muted = len(data.incidents) - len(paging) - ended
    others = [f"{count:,} {what}" for count, what in ((muted, "muted"), (ended, "ended")) if count]
    besides = f" Other incidents: {' and '.join(others)}." if others else ""
    if paging:
        are = "is" if len(paging) == 1 else "are"
        opening = f"{counted(len(paging), 'incident')} {are} open"
        return "alert", f"{opening}; the likeliest cause is {paging[0].feature}.{besides}"
    if others:
        return "earlier", f"No incident needs attention.{besides.replace('Other i', 'I')}"
    return "quiet", f"No drift in {counted(len(table['window'].unique()), window)}."


def incomplete(data: PlotData) -> str | None:
    """Of the latest window."""
    starts = data.whole.windows[data.whole.windowed()]
    if not data.layout.window or not len(starts) or starts[-1] in data.complete:
        return None
    start = data.start_name(stamps(starts[-1:], data.layout.timezone)[0])
    if starts[-1] in data.thin:
        return f"The latest {data.layout.window} ({start}) has too few of its labels to alert."
    return f"The latest {data.layout.window} ({start}) is incomplete, so it may yet change."


def uncompared(data: PlotData) -> str | None:
    """Of the latest window, after a change of model."""
    if data.drift is None or not data.versions.numbered or data.drift.table.empty:
        return None
    table = data.drift.table
    latest = table[(table["window"] == table["window"].iloc[-1]) & table["segment"].isna()]
    if latest.empty or latest["mean_shift"].notna().any():
        return None
    return (
        f"In the latest {data.layout.window} only inputs are compared: no one model has explained "
        "both its rows and the reference's. If that lasts, move drift.reference."
    )


def outputs(data: PlotData, names: list[str]) -> str:
    """Nothing for the one output of a regression."""
    manifest, several = data.manifest, len(names) > 1
    if not manifest.get("outputs_are_classes", manifest["unit"] in _UNITS_OF_CLASSES):
        return f"output{'s' * several} {joined(names)}" if len(data.layout.outputs) > 1 else ""
    return "the positive class" if names == ["output"] else f"class{'es' * several} {joined(names)}"


def place(data: PlotData, incident: Incident) -> str:
    """Its segments and outputs."""
    where = f"in {joined(incident.segments)}" if incident.segments else "in all rows"
    whose = outputs(data, incident.outputs)
    return f"{where}, for {whose}" if whose else where


def course(data: PlotData, incident: Incident) -> str:
    if pd.isna(incident.first_window):
        return "in the whole table"
    first, last = (data.start_name(each) for each in (incident.first_window, incident.last_window))
    windows = counted(incident.windows, data.layout.window or "window")
    if incident.status == "open":
        return f"since {first}, in {windows}" + f", last on {last}" * (last != first)
    return f"from {first} to {last}, in {windows}" if last != first else f"on {first}, in {windows}"


def impact(data: PlotData, incident: Incident) -> str:
    said = f"It moves the mean output by {signed(incident.output_shift)} ({data.unit})."
    echoes = f" The attributions of {joined(incident.echoes)} only follow it."
    assert data.drift is not None
    if pd.isna(data.drift.table.at[incident.line, "mean_shift"]):
        return "Its effect on the output could not be measured."
    return said + echoes * bool(incident.echoes)


def evidence(incident: Incident) -> str:
    value, threshold = apart(incident.value, incident.threshold)
    marginal = ", so this is marginal" * is_marginal(incident)
    return f"{_SIGNALS[incident.signal]} is {value}, against a threshold of {threshold}{marginal}."


def is_marginal(incident: Incident) -> bool:
    return incident.windows == 1 and incident.value < 1.5 * incident.threshold


def notice(data: PlotData, incident: Incident) -> tuple[str, str]:
    """The title and text of a notification."""
    event = "opened" if incident.status == "open" else "ended"
    title = f"daskshap incident {event}: {incident.feature} ({incident.severity} severity)"
    where, when = place(data, incident), course(data, incident)
    heading = f"Incident {incident.id}: {incident.feature}, {where}, {when}."
    lines = [heading, incident.reason, impact(data, incident)]
    return printable(title), "\n".join(map(printable, lines))


def withdrawal(key: str, feature: str) -> tuple[str, str]:
    text = f"Incident {key} no longer shows, since its rows or the drift settings have changed."
    return printable(f"daskshap incident ended: {feature}"), text


def printable(line: str) -> str:
    """Control characters in a label would otherwise command a terminal, or break a header."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)


def joined(names: list[str], most: int = 6) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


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
    if "rows_unlabelled" in manifest:
        checks["rows without a label"] = f"{manifest['rows_unlabelled']:,}"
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
