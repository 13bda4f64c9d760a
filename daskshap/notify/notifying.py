"""Tell each destination once when an incident opens, and once when it ends."""

import time
from typing import Any

from daskshap.config.sections import NotifySection
from daskshap.errors import RunError
from daskshap.logs import log
from daskshap.monitoring.drift import Drift
from daskshap.monitoring.incidents import Incident
from daskshap.notify.destinations import Destination, destinations
from daskshap.report import wording
from daskshap.report.plot_data import PlotData
from daskshap.storage import Folder
from daskshap.store import notified
from daskshap.store.names import report_url
from daskshap.store.notified import Told
from daskshap.times import microseconds


def notify(settings: NotifySection, folder: Folder, data: PlotData) -> None:
    """What could not be delivered stays due. The results are whole, so nothing here fails."""
    try:
        _Notifier(settings, folder, data).run()
    except RunError as error:
        log.warning(f"Notifications are left for the next run: {error}")


class _Notifier:
    def __init__(self, settings: NotifySection, folder: Folder, data: PlotData) -> None:
        assert data.drift is not None
        self.folder, self.data, self.drift = folder, data, data.drift
        self.record = notified.read(folder)
        self.destinations = destinations(settings.urls_from, self.record.salt)
        self.failed: set[str] = set()

    def run(self) -> None:
        incidents = {each.id: each for each in self.drift.incidents}
        self._save(
            _followed(self.record.incidents, self.drift, self.record.through), _latest(self.drift)
        )
        for key, told in self.record.incidents.items():
            incident = incidents.get(key)
            if incident and incident.pages:
                self._tell(key, "opened", self.destinations, wording.notice(self.data, incident))
            elif not told.closed and (incident is None or incident.status == "ended"):
                self._tell_end(key, incident)

    def _tell_end(self, key: str, incident: Incident | None) -> None:
        told = self.record.incidents[key]
        # One that has gone, or is muted, concerns only those who heard of it.
        to_all = incident is not None and not incident.muted
        concerned = [each for each in self.destinations if to_all or each.key in told.opened]
        notice = (
            wording.notice(self.data, incident)
            if incident
            else wording.withdrawal(key, told.feature)
        )
        if self._tell(key, "ended", concerned, notice) and self.destinations:
            self._update(key, closed=True)

    def _tell(self, key: str, event: str, to: list[Destination], notice: tuple[str, str]) -> bool:
        """Whether all know now. Each delivery is recorded at once, so that a kill repeats few."""
        title, body = notice[0], f"{notice[1]}\nReport: {report_url(self.folder)}"
        for destination in to:
            knowing = getattr(self.record.incidents[key], event)
            if destination.key in knowing or destination.key in self.failed:
                continue
            if destination.send(title, body, "failure" if event == "opened" else "success"):
                self._update(key, **{event: [*knowing, destination.key]})
            else:
                self.failed.add(destination.key)
                log.warning(f"Could not notify {destination.name}. The next run will try again.")
        return all(each.key in getattr(self.record.incidents[key], event) for each in to)

    def _update(self, key: str, **changes: Any) -> None:
        told = self.record.incidents[key].model_copy(update=changes)
        self._save(self.record.incidents | {key: told}, self.record.through)

    def _save(self, incidents: dict[str, Told], through: int | None) -> None:
        self.record = self.record.model_copy(update={"incidents": incidents, "through": through})
        notified.write(self.folder, self.record)


def _followed(before: dict[str, Told], drift: Drift, through: int | None) -> dict[str, Told]:
    """The incidents to follow now. Those that ended before we began to look are not among them."""
    current = {each.id for each in drift.incidents}
    followed = {key: told for key, told in before.items() if key in current or not told.closed}
    for incident in drift.incidents:
        if incident.id in followed:
            if incident.pages and followed[incident.id].closed:  # late rows have opened it again
                followed[incident.id] = Told(feature=incident.feature)
            continue
        # Late rows can move an incident's start, and so change its id. It is still the same one,
        # unless it began after all that the last run saw.
        is_new = through is not None and microseconds(incident.first_window) > through
        gone = (
            key
            for key, told in followed.items()
            if key not in current and told.feature == incident.feature and not is_new
        )
        # The last run may have seen only a part of its latest window.
        is_recent = through is not None and microseconds(incident.last_window) >= through
        if (incident.status == "open" or is_recent) and (earlier := next(gone, None)):
            followed[incident.id] = followed.pop(earlier)
        elif not incident.muted and (incident.status == "open" or is_recent):
            followed[incident.id] = Told(feature=incident.feature)
    return followed


def _latest(drift: Drift) -> int:
    """A row that is dated in the future must not make every incident look old."""
    windows, now = drift.summary.windows, time.time_ns() // 1000
    return int(windows[windows <= now].max(initial=windows.min()))
