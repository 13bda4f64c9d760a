"""The questions that a summary answers."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

import pandas as pd

from daskshap.errors import InputError
from daskshap.job import DriftSection
from daskshap.monitoring import tables
from daskshap.monitoring.drift import Drift
from daskshap.monitoring.references import Baseline, check_comparable
from daskshap.options import validated
from daskshap.reducers.summary import Summary
from daskshap.report.subject import Subject
from daskshap.tables.storage import Folder


class Findings:
    """What `summarize` returns. `manifest` says what the values mean and how they were checked."""

    def __init__(
        self, summary: Summary, manifest: dict[str, Any], other: Summary | None = None
    ) -> None:
        self._summary, self.manifest, self._other = summary, manifest, other

    def __repr__(self) -> str:
        manifest = self.manifest
        return (
            f"{type(self).__name__}({manifest['rows']:,} rows of {manifest['model']['kind']}, "
            f"{manifest['method']}, in {manifest['unit']})"
        )

    def _repr_html_(self) -> str:
        from daskshap.report.page import notebook_card

        return notebook_card(self._subject())

    def importance(self) -> pd.DataFrame:
        """Mean absolute value, mean and standard deviation per feature, the largest first."""
        return tables.importance(self._summary)

    def windows(self) -> pd.DataFrame:
        """The same per window and segment. `segment` is null for all of a window's rows."""
        return tables.windows(self._summary)

    def segments(self) -> pd.DataFrame:
        """The same per segment, over all time."""
        return tables.segments(self._summary)

    def interactions(self) -> pd.DataFrame:
        """Mean interaction values per pair of features, over all time and per window."""
        if self._summary.layout.pairs is None:
            raise InputError(
                "interactions were not computed. Set interactions = true, and run again."
            )
        return tables.interactions(self._summary)

    def drift(self, reference: Any = None, **settings: float) -> pd.DataFrame:
        """Every window against a reference, by default the job's.

        `reference` is a period `(start, end)`, a number of latest windows, or other results or
        their folder. The settings are `false_alarm_rate` and `min_effect`.
        """
        drift = self._drift(reference, settings)
        if drift is None:
            raise InputError(
                "drift needs a reference, such as reference=('2013-01-07', '2013-04-01')."
            )
        return drift.table.copy()

    def report(self, path: str | os.PathLike[str], reference: Any = None) -> str:
        """Write the report as one HTML file, and return its path."""
        from daskshap.report.page import page

        path, content = os.fspath(path), page(self._subject(reference)).encode()
        try:
            Folder(path).fs.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            Folder(path).fs.pipe_file(path, content)
        except OSError as error:
            raise InputError(
                f"cannot write {path}: {error.strerror}. Choose another place."
            ) from None
        return path

    def _subject(self, reference: Any = None) -> Subject:
        return Subject(self._summary, self.manifest, self._drift(reference, {}))

    @cached_property
    def _own_drift(self) -> Drift | None:
        settings = self.manifest.get("drift")
        return settings and self._compared(validated(DriftSection, settings), self._other)

    def _drift(self, reference: Any, changes: dict[str, float]) -> Drift | None:
        settings, other = (self.manifest.get("drift") or {}) | changes, self._other
        if reference is None and not (changes and "reference" in settings):
            return self._own_drift
        found = reference if isinstance(reference, Findings) else None
        if reference is not None:
            settings["reference"], other = "other results" if found else reference, None
        section = validated(DriftSection, settings)
        if section.reference.path and other is None:
            from daskshap.results.stored import open_results

            other = comparable(found or open_results(section.reference.path), self.manifest)
        return self._compared(section, other)

    def _compared(self, settings: DriftSection, other: Summary | None) -> Drift:
        if other is not None:
            check_comparable(self._summary.layout, other.layout)
        return Drift(self._summary, Baseline.of(self._summary, settings.reference, other), settings)


def comparable(reference: Findings, facts: dict[str, Any]) -> Summary:
    for key in ("unit", "game"):
        if reference.manifest[key] != facts[key]:
            raise InputError(
                f"the drift reference's {key} is {reference.manifest[key]!r}, not {facts[key]!r}. "
                "Explain it with the same model and options."
            )
    return reference._summary
