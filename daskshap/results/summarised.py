"""The results that need only a summary."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.config.options import validated
from daskshap.errors import InputError, listing
from daskshap.monitoring.incidents import incidents_table
from daskshap.monitoring.memory import Memory
from daskshap.monitoring.monitor import Monitor
from daskshap.monitoring.references import against, usable_part
from daskshap.quality import contrasts, groups, rates
from daskshap.quality.slices import latest_labelled, worst_slices
from daskshap.quality.table import metrics_overall
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Version, Versions
from daskshap.report.plot_data import PlotData
from daskshap.storage import write_page
from daskshap.store.names import output_folder
from daskshap.store.reading import read_whole


class SummaryResults:
    """The summaries of a table's values. `summarize` returns them, and `Results` has them too.

    Attributes:
        manifest: A dict that says what the values mean, and how they were checked.

    Example:
        >>> daskshap.summarize(homes, explainer).manifest["method"]
        'exact'
    """

    def __init__(
        self, summary: Summary | Versions, manifest: dict[str, Any], monitor: Monitor | None = None
    ) -> None:
        self.manifest = manifest
        self._versions = summary if isinstance(summary, Versions) else Versions.single(summary)
        self._summary = self._versions.latest.summary
        self._own_monitor = monitor or monitor_of(self._versions, manifest.get("drift"))

    def __repr__(self) -> str:
        manifest = self.manifest
        return (
            f"{type(self).__name__}({manifest['rows']:,} rows of {manifest['model']['kind']}, "
            f"{manifest['method']}, in {manifest['unit']})"
        )

    def _repr_html_(self) -> str:
        from daskshap.report.page import notebook_card

        return notebook_card(self._plot_data())

    def importance(self, model_version: int | None = None) -> pd.DataFrame:
        """Rank the features by the mean size of their values.

        Args:
            model_version: Count only the rows that this version of the model explained.

        Returns:
            A DataFrame with `mean_abs`, `mean` and `std` by feature and output, largest first.

        Example:
            >>> results.importance()[["feature", "mean_abs"]].round(1)
              feature  mean_abs
            0     age      26.1
            1   rooms      24.0
        """
        summaries = {each.number: each.summary for each in self._versions.each}
        if model_version not in (None, *summaries):
            raise InputError(
                f"no row has model_version {model_version!r}. There are {listing(summaries)}."
            )
        summary = self._versions.whole if model_version is None else summaries[model_version]
        return summary.tallies.importance(summary)

    def windows(self) -> pd.DataFrame:
        """Give the importance in each window and segment.

        Returns:
            A DataFrame like `importance()`, with `window`, `segment`, `null_rate` and
            `unseen_rate`. `segment` is null on the lines for all of a window's rows.

        Example:
            >>> results.windows()["window"].nunique()
            10
        """
        summaries = (each.summary for each in self._versions.each)
        return self._versions.stacked([each.tallies.by_window(each) for each in summaries])

    def segments(self) -> pd.DataFrame:
        """Give the importance in each segment, over all time.

        Returns:
            A DataFrame like `importance()`, with `segment`.

        Example:
            >>> sorted(set(results.segments()["segment"]))
            ['city=Oslo', 'city=Rome']
        """
        return self._versions.whole.tallies.by_segment(self._versions.whole)

    def interactions(self) -> pd.DataFrame:
        """Give the mean interaction values, if they were computed.

        Returns:
            A DataFrame with `mean_abs` and `mean` for each pair of features and each window.
            `window` is null on the lines for all time.

        Example:
            >>> pairs = results.interactions().query("feature_a != feature_b")
            >>> print(pairs["mean_abs"].max().round(6))
            0.0
        """
        if self._summary.layout.pairs is None:
            raise InputError(
                "interactions were not computed. Set interactions = true, and run again."
            )
        summaries = (each.summary for each in self._versions.each)
        tables = [each[Interactions].results(each)["interactions"] for each in summaries]
        return self._versions.stacked(tables)

    def metrics(self, *, by_window: bool = True) -> pd.DataFrame:
        """Say how good the model is, in each window and segment.

        Args:
            by_window: With False, the metrics are of all time.

        Returns:
            A DataFrame with a line for each `metric`: its `value` and `stderr` where there are
            labels, and its `estimate` from the scores alone.

        Example:
            >>> rmse = results.metrics().query("metric == 'rmse' and segment.isna()")
            >>> rmse["value"].round().tolist()[-3:]
            [2.0, 128.0, 128.0]
        """
        return self._metrics.copy() if by_window else metrics_overall(self._versions)

    @cached_property
    def _metrics(self) -> pd.DataFrame:
        return self._plot_data().metrics

    def slices(self, start: Any = None, end: Any = None) -> pd.DataFrame:
        """Find the rows on which the model does worst, by one feature or by two.

        Args:
            start: Leave out the windows before this time.
            end: Leave out those from this time on.

        Returns:
            A DataFrame with each `slice`, its `rows`, their `loss` and the `loss_elsewhere`, the
            worst first. It is empty if no slice stands out.

        Example:
            >>> results.slices()["slice"][0].split()[:2]
            ['age', '>=']
        """
        windows = groups.windows_in(self._versions.whole, (start, end))
        if (version := latest_labelled(self._versions, windows)) is None:
            raise InputError(
                "slices need labels, and these rows have none. Set `label`, or [labels]."
            )
        return worst_slices(version.summary, windows)

    def contrast(self, a: Any, b: Any) -> pd.DataFrame:
        """Say why the mean output differs between two groups or two periods.

        Args:
            a: A segment, such as `"shop=north"`, or a period as `(start, end)`.
            b: Another.

        Returns:
            A DataFrame with each feature's `change`, which is b's mean attribution less a's, and
            its `stderr`, the largest first. The changes add up to that of the mean output.

        Example:
            >>> parts = results.contrast(("2026-03-01", "2026-03-09"), ("2026-03-09", None))
            >>> parts[["feature", "change"]].round()[:1]
              feature  change
            0     age  -110.0
        """
        whole = self._versions.whole
        return contrasts.contrast(whole, groups.cells_in(whole, a), groups.cells_in(whole, b))

    def rates(self, threshold: float = 0.5, start: Any = None, end: Any = None) -> pd.DataFrame:
        """Give the rates that a fairness review asks of a classifier, for each segment.

        Args:
            threshold: The probability from which a row is selected.
            start: Leave out the windows before this time.
            end: Leave out those from this time on.

        Returns:
            A DataFrame with the `selection_rate` and, where there are labels, the
            `false_positive_rate` and the `false_negative_rate`, each with its standard error.

        Example:
            >>> def is_dear(homes):
            ...     return 1 / (1 + np.exp(4.5 - homes["rooms"]))
            >>> chances = daskshap.Explainer(is_dear, background, method="exact", loss="log")
            >>> daskshap.summarize(homes, chances, by="city").rates()["selection_rate"].tolist()
            [0.4, 0.4, 0.4]
        """
        whole = self._versions.whole
        inside = np.isin(whole.windows, groups.windows_in(whole, (start, end)))
        cells = {
            name: own[inside[own]] for name, own in whole.segments.items() if inside[own].any()
        }
        return rates.rates(whole, cells, threshold)

    def drift(self, reference: Any = None, **settings: Any) -> pd.DataFrame:
        """Measure every window against a reference, and say which of its features alert.

        Args:
            reference: What drift is measured from: a period as `(start, end)`, a number of windows
                before each one, or other results or their folder. The default is the job's, or
                else the first windows.
            **settings: The other keys of a job's `[drift]`, such as `season`.

        Returns:
            A DataFrame with the drift measures of each window, segment, output and feature.

        Example:
            >>> alerts = results.drift().query("alert")
            >>> sorted(set(alerts["window"].dt.day))
            [9, 10]
        """
        return self._required_monitor(reference, settings).table.copy()

    def incidents(self, reference: Any = None, **settings: Any) -> pd.DataFrame:
        """Gather the alerts by their cause.

        Args:
            reference: What drift is measured from, as for `drift`.
            **settings: The other keys of a job's `[drift]`, such as `mute`.

        Returns:
            A DataFrame with one line for each incident, the most serious first.

        Example:
            >>> results.incidents()[["kind", "feature", "status", "severity"]]
                      kind feature status severity
            0  performance     age   open     high
            1        break     age   open     high
        """
        monitor = self._required_monitor(reference, settings)
        return incidents_table(monitor.incidents, monitor.layout.timezone)

    def report(
        self, path: str | os.PathLike[str], reference: Any = None, *, rows: bool | None = None
    ) -> str:
        """Write the report as one HTML file.

        Args:
            path: Where to write it.
            reference: What drift is measured from, as for `drift`.
            rows: Whether the page holds whole rows and their kept columns; by default the job's
                `report.rows`, which is off.

        Returns:
            The file's path.

        Example:
            >>> daskshap.summarize(homes, explainer).report("homes.html")
            'homes.html'
        """
        from daskshap.report.page import page

        return write_page(path, page(self._plot_data(reference), rows))

    def _plot_data(self, reference: Any = None) -> PlotData:
        return PlotData.of(self._versions, self.manifest, self._monitor(reference, {}))

    def _sample_in(self, version: int, windows: Array, segment: str) -> Sample | None:
        """A larger sample of these rows than the summary's has, if one is to be had."""
        return None

    def _required_monitor(self, reference: Any, changes: dict[str, Any]) -> Monitor:
        if monitor := self._monitor(reference, changes):
            return monitor
        raise InputError(
            "these results are not monitored. That needs a time column or other results as the "
            "reference, and drift.enabled left on."
        )

    def _monitor(self, reference: Any, changes: dict[str, Any]) -> Monitor | None:
        own, versions = self._own_monitor, self._versions
        if reference is None and not changes:
            return own
        settings = (self.manifest.get("drift") or {}) | {"enabled": True} | changes
        if reference is not None:
            other = self._other_results(reference)
            settings["reference"] = reference if other is None else "other results"
            if other or versions.latest.external:
                bare = [Version(each.number, each.summary) for each in versions.each]
                versions = replace(versions, each=bare)
            if other:
                layout = self._summary.layout
                usable = usable_part(other._summary, other.manifest, layout, self.manifest)
                versions = against(versions, replace(versions.latest, reference=usable))
        if own is None:
            return monitor_of(versions, settings)
        return monitor_of(versions, settings, own.before, own.now)

    @staticmethod
    def _other_results(reference: Any) -> "SummaryResults | None":
        if isinstance(reference, SummaryResults):
            return reference
        chosen = validated(DriftSection, {"reference": reference}).reference
        assert chosen is not None
        if chosen.data:
            raise InputError(
                "results do not hold their model, so they cannot explain a table. Give "
                "reference=daskshap.summarize(table, explainer), or set it in the job."
            )
        if not chosen.path:
            return None
        run, _, versions = read_whole(output_folder(chosen.path))
        return SummaryResults(versions, run.manifest | {"drift": {"enabled": False}})


def monitor_of(
    versions: Versions, settings: Any, memory: Memory | None = None, now: int | None = None
) -> Monitor | None:
    """`settings` are the keys of a job's `[drift]`, if it has any."""
    drift = validated(DriftSection, settings or {})
    can_judge = versions.whole.layout.window or drift.reference
    return Monitor(versions, drift, memory, now) if drift.enabled and can_judge else None
