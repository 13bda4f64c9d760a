"""One small page for several jobs, the worst first."""

import os
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from daskshap.errors import DaskshapError, first_line, without_credentials
from daskshap.logs import counted
from daskshap.report import quality, verdicts
from daskshap.report.plot_data import PlotData
from daskshap.report.rendering import rendered
from daskshap.results.stored import open_results
from daskshap.storage import write_page
from daskshap.store import status
from daskshap.store.names import default_name, output_folder, report_url

_MOODS = ("alert", "earlier", "plain", "quiet")  # from the worst
_MOST_INCIDENTS = 3
_MOST_LETTERS = 400


class Line(NamedTuple):
    name: str
    mood: str
    verdict: str
    weight: tuple[int, int] = (0, 0)  # its paging incidents of high severity, and all of them
    incidents: tuple[str, ...] = ()
    freshness: tuple[str, ...] = ()
    quality: str = ""
    report: str = ""
    link: str = ""  # to the report, if a browser can follow one


def write_overview(folders: list[str], path: str) -> str:
    now = datetime.now(UTC)
    lines = _told_apart({folder: _line(folder, path, now) for folder in folders})
    lines.sort(key=lambda x: (_MOODS.index(x.mood), [-each for each in x.weight], x.name))
    return write_page(path, rendered("overview.html", lines=lines, now=now, most=_MOST_LETTERS))


def _told_apart(by_folder: dict[str, Line]) -> list[Line]:
    """Jobs of one name, such as "results", also show their folders."""
    uses = Counter(line.name for line in by_folder.values())
    return [
        line._replace(name=f"{line.name} ({without_credentials(folder)})")
        if uses[line.name] > 1
        else line
        for folder, line in by_folder.items()
    ]


def _line(given: str, page: str, now: datetime) -> Line:
    try:
        folder = output_folder(given)
        data, last = open_results(given)._plot_data(), status.latest(folder)
    except (DaskshapError, OSError) as error:
        said = f"It cannot be read: {first_line(error)}."
        return Line(without_credentials(given), "alert", said)
    mood, verdict = verdicts.verdict(data)
    if last and last.state in ("failed", "lost"):
        mood = "alert"
        verdict = f"The last run {'failed' if last.error else 'was lost'}. Before it: {verdict}"
    paging = [each for each in data.incidents if each.is_paging]
    listed = [f"Open {verdicts.course(data, x)}. {verdicts.finding(data, x.lead)}" for x in paging]
    if more := len(listed[_MOST_INCIDENTS:]):
        listed[_MOST_INCIDENTS:] = [f"And {counted(more, 'other')}."]
    return Line(
        name=data.manifest.get("name") or default_name(folder),
        mood=mood,
        verdict=verdict,
        weight=(sum(each.severity == "high" for each in paging), len(paging)),
        incidents=tuple(listed),
        freshness=_freshness(data, now),
        quality=quality.headline(data) or "",
        report=report_url(folder),
        link=_link(report_url(folder), page),
    )


def _freshness(data: PlotData, now: datetime) -> tuple[str, ...]:
    moments = {"Last good run": datetime.fromisoformat(data.manifest["created"])}
    moments |= {"Newest row": data.newest_row} if data.newest_row else {}
    return tuple(f"{name}: {_ago(now, moment)}" for name, moment in moments.items())


def _ago(now: datetime, moment: datetime) -> str:
    hours = (now - moment).total_seconds() / 3600
    if hours < 1:
        return "within the hour" if hours > -1 else "in the future"
    return f"{counted(int(hours), 'hour') if hours < 48 else counted(int(hours / 24), 'day')} ago"


def _link(report: str, page: str) -> str:
    """Relative, so that it holds wherever the page and the folders are served together."""
    own, theirs = (each.split("/")[:3] if "://" in each else [] for each in (page, report))
    if own != theirs:
        return ""
    return "./" + quote(os.path.relpath(report, os.path.dirname(page) or ".").replace(os.sep, "/"))
