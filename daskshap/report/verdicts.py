"""The sentences on incidents, and on whether all is well."""

from dataclasses import replace

import numpy as np
import pandas as pd

from daskshap.logs import counted
from daskshap.monitoring.drift import LEAST_WINDOWS
from daskshap.monitoring.incidents import Finding, Incident
from daskshap.report import scopes
from daskshap.report.amounts import Amount
from daskshap.report.plot_data import PlotData
from daskshap.report.wording import joined, printable
from daskshap.times import stamps

_LEAST_ROWS = 10  # fewer cannot show even a column that is all null
_MOST_OUTPUTS = 4
_UNMONITORED = "Nothing is monitored: that needs a time column, and drift.enabled."


def verdict(data: PlotData) -> tuple[str, str]:
    """A mood, and a sentence. It is `quiet` only if the latest window is known to be ordinary."""
    if data.monitor is None:
        return "plain", _UNMONITORED
    opened = [each for each in data.incidents if each.status == "open"]
    paging = [each for each in opened if each.pages]
    silent = [each for each in opened if not each.pages and each.kind != "drift"]
    drifting = [each.subject for each in opened if not each.pages and each.kind == "drift"]
    said = []
    if paging:
        are = "is" if len(paging) == 1 else "are"
        said.append(f"{counted(len(paging), 'incident')} {are} open: {_subjects(paging)}.")
    if silent:
        said.append(f"Broken, but paging nobody: {_subjects(silent)}.")
    if doubt := unjudged(data):
        said.append(doubt)
    elif not said:
        said.append("Nothing is broken.")
    if drifting:
        said.append(f"Drifting: {joined(drifting)}.")
    if not opened and not doubt:
        judged = counted(len(data.monitor.calendar.starts), data.layout.window or "table")
        ended = f"{counted(len(data.incidents), 'earlier incident')} ended."
        return "quiet", f"{said[0]} {ended if data.incidents else f'No incident in {judged}.'}"
    return "alert" if paging else "earlier", " ".join(said)


def _subjects(incidents: list[Incident]) -> str:
    return joined(list(dict.fromkeys(each.subject for each in incidents)))


def unjudged(data: PlotData) -> str | None:
    if data.monitor is None:
        return _UNMONITORED
    calendar, window = data.monitor.calendar, data.layout.window
    if not window:
        return None
    if not len(calendar.starts):
        return "No row has a time, so nothing can be judged."
    latest = f"The latest {window} ({_name(data, calendar.starts[-1])})"
    if calendar.starts[-1] in calendar.thin:
        return f"{latest} has too few of its labels to be judged."
    if calendar.rows.iloc[-1] < _LEAST_ROWS:
        return f"{latest} has too few rows to be judged."
    history = len(calendar.starts) + LEAST_WINDOWS * data.monitor.settings.has_external_reference
    if history <= LEAST_WINDOWS:
        return f"With {counted(history, window)} of history, only gross faults can be told."
    return None


def incomplete(data: PlotData) -> str | None:
    """Of the latest window."""
    starts = data.whole.windows[data.whole.windowed()]
    if not data.layout.window or not len(starts) or starts[-1] in (*data.complete, *data.thin):
        return None
    latest = f"The latest {data.layout.window} ({_name(data, starts[-1])})"
    return f"{latest} is incomplete, so it may yet change."


def _name(data: PlotData, start: int) -> str:
    return data.start_name(stamps(np.array([start]), data.layout.timezone)[0])


def reference(data: PlotData) -> str:
    assert data.monitor is not None
    reference, window = data.monitor.drift.reference, data.layout.window or "window"
    external, setting = data.versions.latest.external, data.monitor.settings.reference
    if reference.last:
        return f"the last {counted(reference.last, window)} that had no break"
    if external and setting and setting.is_external:
        what = "a table" if setting.data else "other results,"
        return f"{what} of {counted(external.rows, 'row')}"
    if not len(reference.windows):
        lacking = "has too few of its labels" if len(data.thin) else f"has no whole {window}"
        return f"a reference that {lacking} yet"
    first, last = (_name(data, each) for each in reference.windows[[0, -1]])
    return f"a reference of {counted(len(reference.windows), window)} ({first} to {last})"


def uncompared(data: PlotData) -> str | None:
    """Of the latest window, after a change of model."""
    if data.monitor is None or not data.versions.numbered or data.monitor.table.empty:
        return None
    table = data.monitor.table
    latest = table[(table["window"] == table["window"].iloc[-1]) & table["segment"].isna()]
    if latest.empty or latest["mean_shift"].notna().any():
        return None
    return (
        f"In the latest {data.layout.window} only inputs are compared: no one model has explained "
        "both its rows and the reference's. If that lasts, move drift.reference."
    )


def heading(incident: Incident) -> str:
    others = len(incident.features) - 1
    return incident.subject + (f" and {counted(others, 'other feature')}" if others > 0 else "")


def place(incident: Incident) -> str:
    return f"in {joined(incident.segments)}" if incident.segments else "in all rows"


def finding(data: PlotData, found: Finding, is_brief: bool = False) -> str:
    """The monitor's sentence, after what its numbers are of."""
    if found.signal == "age":  # it is of the table as it is now
        return found.reason
    data = replace(data.of_output(found.output), segment=found.segment)
    scope = scopes.of_windows(data, [found.start])
    parts = [scope.period.replace("week", "Week"), scope.rows]
    if is_brief:
        parts = [scope.period, found.segment]
    parts += [scope.output, f"in {data.unit}"] if found.signal == "attribution" else []
    about = ", ".join(filter(None, parts))
    return f"{about}: {found.reason}" if about else found.reason


def course(data: PlotData, incident: Incident) -> str:
    if pd.isna(incident.first_window):
        return "in the whole table"
    first, last = (data.start_name(each) for each in (incident.first_window, incident.last_window))
    if incident.signal == "age":
        return f"after {first}"
    windows = counted(incident.windows, data.layout.window or "window")
    if incident.status == "open":
        return f"since {first}, in {windows}" + f", last on {last}" * (last != first)
    return f"from {first} to {last}, in {windows}" if last != first else f"on {first}, in {windows}"


def impact(data: PlotData, incident: Incident) -> str:
    if incident.feature is None or incident.kind == "performance":
        return ""
    said = [f"With it broke {joined(incident.features[1:])}."] if incident.features[1:] else []
    if np.isnan(incident.effect):
        return " ".join([*said, "Its effect on the output could not be measured."])
    (windows, shifts), unit = incident.impact, data.layout.window or "table"
    data = replace(data, segment=incident.lead.segment)
    about = scopes.of_windows(data, windows).of_inputs()
    amounts = (
        Amount(shifts[at], data.unit, scopes.of_windows(data.of_output(at), windows), "change")
        for at in np.argsort(-np.abs(shifts), kind="stable")[:_MOST_OUTPUTS]
    )
    moved = joined([each.given(*about.parts) for each in amounts])
    mean = f", on average over {counted(len(windows), unit)}" if windows[1:] else ""
    since = "the reference" if incident.kind == "drift" else f"the {unit}s before"
    moves = "they move" if said else "it moves"
    said.append(f"In {about}, {moves} the mean output by {moved}{mean}, against {since}.")
    if incident.echoes:
        said.append(
            f"That includes the attributions of {joined(incident.echoes)}, which only follow."
        )
    return " ".join(said)


def is_marginal(incident: Incident) -> bool:
    is_brief = incident.windows == 1 and incident.signal != "age"
    return is_brief and incident.value < 1.5 * incident.threshold


def notice(data: PlotData, incident: Incident) -> tuple[str, str]:
    """The title and text of a notification."""
    event = "opened" if incident.status == "open" else "ended"
    about = f"{incident.kind}, {incident.severity} severity"
    title = f"daskshap incident {event}: {heading(incident)} ({about}), in {data.name}"
    where, when = place(incident), course(data, incident)
    first = f"Incident {incident.id}: {incident.subject}, {where}, {when}."
    lines = filter(None, [first, finding(data, incident.lead), impact(data, incident)])
    return printable(title), "\n".join(map(printable, lines))


def withdrawal(data: PlotData, key: str, subject: str) -> tuple[str, str]:
    text = f"Incident {key} no longer shows, since its rows or the drift settings have changed."
    return printable(f"daskshap incident ended: {subject}, in {data.name}"), text
