"""The three questions that a page answers first."""

from typing import NamedTuple

from daskshap.logs import counted
from daskshap.monitoring.incidents import Incident
from daskshap.report import quality, verdicts
from daskshap.report.plot_data import PlotData

_OF_PERFORMANCE = {
    "loss": "Yes.",
    "auc": "Yes.",
    "label_rate": "Its labels have changed.",
    "label_mean": "Its labels have changed.",
    "unlabelled": "Labels are missing.",
    "age": "Labels are missing.",
}


class Answer(NamedTuple):
    question: str
    mood: str
    short: str
    more: str
    incidents: list[Incident]  # that are open


def answers(data: PlotData) -> list[Answer]:
    def opened(*kinds: str) -> list[Incident]:
        return [x for x in data.incidents if x.status == "open" and x.kind in kinds]

    questions = {
        "Is anything broken?": (_broken, opened("break", "table")),
        "Is the model worse?": (_worse, opened("performance")),
        "What is drifting?": (_drifting, opened("drift")),
    }
    return [Answer(x, *answer(data, own), own) for x, (answer, own) in questions.items()]


def _broken(data: PlotData, incidents: list[Incident]) -> tuple[str, str, str]:
    if incidents:
        count = f"{counted(len(incidents), 'incident')} {'are' if incidents[1:] else 'is'} open"
        silent = "" if any(x.pages for x in incidents) else ", paging nobody"
        return _mood(incidents), f"Yes: {count}{silent}.", verdicts.finding(data, incidents[0].lead)
    if skipped := data.manifest.get("inputs", {}).get("skipped"):
        return "alert", "Yes.", f"{counted(len(skipped), 'input file')} could not be read."
    if doubt := verdicts.unjudged(data):
        return "plain", "Unknown.", doubt
    ended = [x for x in data.incidents if x.kind in ("break", "table")]
    earlier = f"{counted(len(ended), 'earlier incident')} ended." if ended else ""
    is_worse = any(x.status == "open" and x.kind == "performance" for x in data.incidents)
    return "quiet", "Not in the inputs." if is_worse else "No.", earlier


def _worse(data: PlotData, incidents: list[Incident]) -> tuple[str, str, str]:
    if not (standing := quality.headline(data)):
        return "plain", "Unknown.", "That needs labels."
    if incidents:
        finding = verdicts.finding(data, incidents[0].lead)
        return _mood(incidents), _OF_PERFORMANCE[incidents[0].signal], f"{finding} {standing}"
    if decline := quality.decline(data):
        return "earlier", "It is worse than at first.", f"{decline} {standing}"
    if len(data.coverage.fair) < 2:
        return "plain", "There is nothing earlier to compare with.", standing
    return "quiet", "Not by its labels so far." if data.coverage.waiting else "No.", standing


def _drifting(data: PlotData, incidents: list[Incident]) -> tuple[str, str, str]:
    if data.monitor is None:
        return "plain", "Unknown.", "That needs monitoring."
    if incidents:
        finding = verdicts.finding(data, incidents[0].lead)
        return _mood(incidents), f"{counted(len(incidents), 'feature')}.", finding
    reference = verdicts.reference(data)
    if not data.monitor.can_drift:
        return "plain", "It is too early to tell.", f"Drift will be measured from {reference}."
    return "quiet", "Nothing.", f"Drift is measured from {reference}."


def _mood(incidents: list[Incident]) -> str:
    return "alert" if any(each.pages for each in incidents) else "earlier"
