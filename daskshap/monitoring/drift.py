"""The drift table and its incidents. Each window is judged by the model that explained it."""

from functools import cached_property

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.config.sections import DriftSection
from daskshap.monitoring.decisions import Decisions
from daskshap.monitoring.incidents import Incident, incidents_of
from daskshap.monitoring.judges import Court
from daskshap.monitoring.references import ReferenceWindows, complete_windows, thin_windows
from daskshap.monitoring.scores import Scores
from daskshap.monitoring.seasons import Season, season_of
from daskshap.monitoring.views import view_of, windows_seen
from daskshap.reducers.columns import texts
from daskshap.reducers.versions import MODEL_VERSION, Version, Versions


class Drift:
    def __init__(self, versions: Versions, settings: DriftSection) -> None:
        self.versions, self.settings = versions, settings
        self.summary, self.layout = versions.whole, versions.whole.layout
        self.thin = thin_windows(versions)
        self.complete = np.setdiff1d(complete_windows(self.summary), self.thin)
        self.decisions = Decisions.of(settings, self.layout)
        self.reference = self._reference(versions.latest)
        self._scores = self._by_version()

    @property
    def table(self) -> pd.DataFrame:
        return self._found[0]

    @property
    def incidents(self) -> list[Incident]:
        """The most serious first."""
        return self._found[1]

    @property
    def season(self) -> Season:
        """That of the latest window."""
        return self.scores_of(self.versions.owners.index[-1]).court.season

    def scores_of(self, window: int) -> Scores:
        return self._scores[self.versions.owners[window]]

    def _by_version(self) -> dict[int, Scores]:
        """In order of time, since a version looks back beyond the alerts of those before it."""
        owners, found = self.versions.owners, dict[int, Scores]()
        versions, alerting = {each.number: each for each in self.versions.each}, set[int]()
        for number in owners.unique().tolist():
            owned = owners.index[owners == number].to_numpy()
            windows = windows_seen(self.reference, owned, alerting)
            found[number] = Scores(self._court(versions[number], windows))
            if len(versions) > 1:
                table, evidence = found[number].lines
                alerting.update(evidence.loc[table["alert"], "start"])
        return found

    def _reference(self, version: Version) -> ReferenceWindows:
        other = version.external if self.settings.reference.is_external else None
        return ReferenceWindows.of(self.summary, self.settings.reference, other, self.thin)

    def _court(self, version: Version, windows: Array) -> Court:
        view, reference = view_of(self.versions, version, windows), self._reference(version)
        layout, source = view.layout, reference.source
        if source is self.summary:
            reference, telling = reference.within(view), self.complete
        elif layout.window and source.layout.window == layout.window:
            telling = complete_windows(source)
        else:
            telling = np.empty(0, np.int64)
        season = season_of(self.settings.season, layout, reference, telling)
        decisions = self.decisions.among(pd.Index(self.layout.players).get_indexer(layout.players))
        settled = (self.settings, season, decisions, self.complete, telling, self.thin)
        return Court(view, reference, *settled)

    @cached_property
    def _found(self) -> tuple[pd.DataFrame, list[Incident]]:
        tables, evidences = [], []
        for number, scores in self._scores.items():
            table, evidence = scores.lines
            own = self.versions.owners.reindex(evidence["start"]).to_numpy() == number
            tables.append(table[own].assign(**{MODEL_VERSION: number}))
            evidences.append(evidence[own])
        table, evidence = (pd.concat(each, ignore_index=True) for each in (tables, evidences))
        table = table.sort_values(["window", "score"], ascending=[True, False])
        lines = pd.concat([table, evidence.loc[table.index]], axis=1).reset_index(drop=True)
        incidents, owners = incidents_of(lines, self.layout, self.decisions)
        muted = np.array([*(each.muted for each in incidents), False])[owners]
        ids = texts([*(each.id for each in incidents), None], owners)
        table = table.reset_index(drop=True).assign(incident=ids, muted=muted)
        return table if self.versions.numbered else table.drop(columns=MODEL_VERSION), incidents
