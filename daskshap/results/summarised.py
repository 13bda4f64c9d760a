"""The results that need only a summary."""

import os
from typing import Any

import pandas as pd

from daskshap.errors import InputError
from daskshap.job import DriftSection
from daskshap.monitoring.drift import Drift
from daskshap.monitoring.incidents import incidents_table
from daskshap.monitoring.references import ReferenceWindows, check_comparable, check_same_meaning
from daskshap.options import validated
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.summary import Summary
from daskshap.report.plot_data import PlotData
from daskshap.storage import Folder
from daskshap.store.names import output_folder
from daskshap.store.reading import read_whole


class SummaryResults:
    """What `summarize` returns. `manifest` says what the values mean and how they were checked."""

    def __init__(
        self, summary: Summary, manifest: dict[str, Any], drift: Drift | None = None
    ) -> None:
        self.manifest = manifest
        self._summary = summary
        self._jobs_drift = drift

    def __repr__(self) -> str:
        manifest = self.manifest
        return (
            f"{type(self).__name__}({manifest['rows']:,} rows of {manifest['model']['kind']}, "
            f"{manifest['method']}, in {manifest['unit']})"
        )

    def _repr_html_(self) -> str:
        from daskshap.report.page import notebook_card

        return notebook_card(self._plot_data())

    def importance(self) -> pd.DataFrame:
        """Mean absolute value, mean and standard deviation per feature, the largest first."""
        return self._summary.tallies.importance(self._summary)

    def windows(self) -> pd.DataFrame:
        """The same per window and segment. `segment` is null for all of a window's rows."""
        return self._summary.tallies.by_window(self._summary)

    def segments(self) -> pd.DataFrame:
        """The same per segment, over all time."""
        return self._summary.tallies.by_segment(self._summary)

    def interactions(self) -> pd.DataFrame:
        """Mean interaction values per pair of features, over all time and per window."""
        if self._summary.layout.pairs is None:
            raise InputError(
                "interactions were not computed. Set interactions = true, and run again."
            )
        return self._summary[Interactions].results(self._summary)["interactions"]

    def drift(self, reference: Any = None, **settings: Any) -> pd.DataFrame:
        """Every window against a reference, by default the job's.

        `reference` is a period `(start, end)`, a number of latest windows, or other results or
        their folder. The settings are the other keys of a job's `[drift]`, such as `season`.
        """
        return self._required_drift(reference, settings).table.copy()

    def incidents(self, reference: Any = None, **settings: Any) -> pd.DataFrame:
        """One line for each cause of alerts, most serious first. The arguments are `drift`'s."""
        drift = self._required_drift(reference, settings)
        return incidents_table(drift.incidents, drift.layout.timezone)

    def report(self, path: str | os.PathLike[str], reference: Any = None) -> str:
        """Write the report as one HTML file, and return its path."""
        from daskshap.report.page import page

        path, content = os.fspath(path), page(self._plot_data(reference)).encode()
        try:
            Folder(path).fs.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            Folder(path).fs.pipe_file(path, content)
        except OSError as error:
            raise InputError(
                f"cannot write {path}: {error.strerror}. Choose another place."
            ) from None
        return path

    def _plot_data(self, reference: Any = None) -> PlotData:
        return PlotData(self._summary, self.manifest, self._drift(reference, {}))

    def _required_drift(self, reference: Any, changes: dict[str, Any]) -> Drift:
        if drift := self._drift(reference, changes):
            return drift
        raise InputError("drift needs a reference, such as reference=('2013-01-07', '2013-04-01').")

    def _drift(self, reference: Any, changes: dict[str, Any]) -> Drift | None:
        own, settings = self._jobs_drift, (self.manifest.get("drift") or {}) | changes
        if reference is None:
            if own is None or not changes:
                return own
            source = own.reference.source
            return drift_of(self._summary, settings, None if source is self._summary else source)
        if "accept" not in changes and type(reference) is not int:  # the job's are for its own
            settings.pop("accept", None)
        if isinstance(reference, SummaryResults):
            check_same_meaning(self.manifest, reference.manifest)
            settings["reference"] = "other results"
            return drift_of(self._summary, settings, reference._summary)
        settings["reference"] = reference
        other = read_reference(validated(DriftSection, settings), self.manifest)
        return drift_of(self._summary, settings, other)


def read_reference(settings: DriftSection | None, description: dict[str, Any]) -> Summary | None:
    """The summary of the drift reference, if that is another output folder."""
    if settings is None or settings.reference.path is None:
        return None
    run, _, summary, _ = read_whole(output_folder(settings.reference.path))
    check_same_meaning(description, run.manifest)
    return summary


def drift_of(summary: Summary, settings: Any, other: Summary | None) -> Drift | None:
    if settings is None:
        return None
    section = validated(DriftSection, settings)
    if other is not None:
        check_comparable(summary.layout, other.layout)
    return Drift(summary, ReferenceWindows.of(summary, section.reference, other), section)
