"""Tell each destination once when an incident opens, and once when it ends."""

from typing import Any

from daskshap.config.monitoring import NotifySection
from daskshap.errors import RunError
from daskshap.logs import log
from daskshap.monitoring.incidents import Incident
from daskshap.monitoring.monitor import Monitor
from daskshap.notify.destinations import Destination, Message, destinations
from daskshap.report import verdicts
from daskshap.report.plot_data import PlotData
from daskshap.storage import Folder
from daskshap.store import notified
from daskshap.store.names import report_url
from daskshap.store.notified import Told
from daskshap.times import NO_TIME, microseconds


def notify(settings: NotifySection, folder: Folder, data: PlotData) -> None:
    """What could not be delivered stays due. The results are whole, so nothing here fails."""
    try:
        _Notifier(settings, folder, data).run()
    except RunError as error:
        log.warning(f"Notifications are left for the next run: {error}")


class _Notifier:
    def __init__(self, settings: NotifySection, folder: Folder, data: PlotData) -> None:
        assert data.monitor is not None
        self.folder, self.data, self.monitor = folder, data, data.monitor
        self.record = notified.read(folder)
        self.destinations = destinations(settings.urls_from, self.record.salt)
        self.failed: set[str] = set()

    def run(self) -> None:
        incidents = {each.id: each for each in self.monitor.incidents}
        self._save(
            _followed(self.record.incidents, self.monitor, self.record.through),
            _latest(self.monitor),
        )
        for key, told in self.record.incidents.items():
            incident = incidents.get(key)
            if incident and incident.is_paging:
                self._tell(key, "opened", self.destinations, verdicts.notice(self.data, incident))
            elif not told.closed and (incident is None or incident.status == "ended"):
                self._tell_end(key, incident)

    def _tell_end(self, key: str, incident: Incident | None) -> None:
        told = self.record.incidents[key]
        # One that has gone, or that does not page, concerns only those who heard of it.
        to_all = incident is not None and incident.pages
        concerned = [each for each in self.destinations if to_all or each.key in told.opened]
        notice = (
            verdicts.notice(self.data, incident)
            if incident
            else verdicts.withdrawal(self.data, key, told.feature)
        )
        if self._tell(key, "ended", concerned, notice) and self.destinations:
            self._update(key, closed=True)

    def _tell(self, key: str, event: str, to: list[Destination], notice: tuple[str, str]) -> bool:
        """Whether all know now. Each delivery is recorded at once, so that a kill repeats few."""
        page = self.record.incidents[key].page
        message = Message(*notice, report_url(self.folder), page, has_ended=event == "ended")
        for destination in to:
            knowing = getattr(self.record.incidents[key], event)
            if destination.key in knowing or destination.key in self.failed:
                continue
            if destination.send(message):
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


def _followed(before: dict[str, Told], monitor: Monitor, through: int | None) -> dict[str, Told]:
    """The incidents to follow now. Those that ended before we began to look are not among them."""
    current = {each.id for each in monitor.incidents}
    followed = {key: told for key, told in before.items() if key in current or not told.closed}
    for incident in monitor.incidents:
        if incident.id in followed:
            if (
                incident.is_paging and followed[incident.id].closed
            ):  # late rows have opened it again
                followed[incident.id] = Told(feature=incident.subject, kind=incident.kind)
            continue
        # Late rows can move an incident's start, and so change its id. It is still the same one,
        # unless it began after all that the last run saw.
        is_new = through is not None and microseconds(incident.first_window) > through
        gone = (
            key
            for key, told in followed.items()
            if key not in current and _is_about(told, incident) and not is_new
        )
        # The last run may have seen only a part of its latest window.
        is_recent = through is not None and microseconds(incident.last_window) >= through
        if (incident.status == "open" or is_recent) and (earlier := next(gone, None)):
            followed[incident.id] = followed.pop(earlier)
        elif incident.pages and (incident.status == "open" or is_recent):
            followed[incident.id] = Told(feature=incident.subject, kind=incident.kind)
    return followed


def _is_about(told: Told, incident: Incident) -> bool:
    return told.kind == incident.kind and told.feature in (incident.subject, *incident.features)


def _latest(monitor: Monitor) -> int:
    """A row that is dated in the future must not make every incident look old."""
    return int(monitor.calendar.starts.max(initial=NO_TIME))
