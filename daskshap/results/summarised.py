"""The results that need only a summary."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from daskshap.config.options import validated
from daskshap.config.sections import DriftSection
from daskshap.errors import InputError, listing
from daskshap.monitoring.drift import Drift
from daskshap.monitoring.incidents import incidents_table
from daskshap.monitoring.references import against, usable_part
from daskshap.reducers.interactions import Interactions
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
        self, summary: Summary | Versions, manifest: dict[str, Any], drift: Drift | None = None
    ) -> None:
        self.manifest = manifest
        self._versions = summary if isinstance(summary, Versions) else Versions.single(summary)
        self._summary = self._versions.latest.summary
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

    def drift(self, reference: Any = None, **settings: Any) -> pd.DataFrame:
        """Compare every window with a reference.

        Args:
            reference: What is normal: a period as `(start, end)`, a number of windows before each
                one, or other results or their folder. The default is the job's.
            **settings: The other keys of a job's `[drift]`, such as `season`.

        Returns:
            A DataFrame with the drift measures of each window, segment, output and feature.

        Example:
            >>> alerts = results.drift().query("alert")
            >>> sorted(set(alerts["window"].dt.day))
            [9, 10]
        """
        return self._required_drift(reference, settings).table.copy()

    def incidents(self, reference: Any = None, **settings: Any) -> pd.DataFrame:
        """Gather the alerts by their cause.

        Args:
            reference: What is normal, as for `drift`.
            **settings: The other keys of a job's `[drift]`, such as `mute`.

        Returns:
            A DataFrame with one line for each incident, the most serious first.

        Example:
            >>> results.incidents()[["feature", "status", "severity"]]
              feature status severity
            0     age   open     high
        """
        drift = self._required_drift(reference, settings)
        return incidents_table(drift.incidents, drift.layout.timezone)

    def report(self, path: str | os.PathLike[str], reference: Any = None) -> str:
        """Write the report as one HTML file.

        Args:
            path: Where to write it.
            reference: What is normal, as for `drift`. Without one, the report shows no drift.

        Returns:
            The file's path.

        Example:
            >>> daskshap.summarize(homes, explainer).report("homes.html")
            'homes.html'
        """
        from daskshap.report.page import page

        return write_page(path, page(self._plot_data(reference)))

    def _plot_data(self, reference: Any = None) -> PlotData:
        return PlotData.of(self._versions, self.manifest, self._drift(reference, {}))

    def _required_drift(self, reference: Any, changes: dict[str, Any]) -> Drift:
        if drift := self._drift(reference, changes):
            return drift
        raise InputError("drift needs a reference, such as reference=('2013-01-07', '2013-04-01').")

    def _drift(self, reference: Any, changes: dict[str, Any]) -> Drift | None:
        own, settings = self._jobs_drift, (self.manifest.get("drift") or {}) | changes
        if reference is None:
            return drift_of(self._versions, settings) if own and changes else own
        if "accept" not in changes and type(reference) is not int:  # the job's are for its own
            settings.pop("accept", None)
        if not isinstance(reference, SummaryResults):
            settings["reference"] = reference
            chosen = validated(DriftSection, settings).reference
            if chosen.data:
                raise InputError(
                    "results do not hold their model, so they cannot explain a table. Give "
                    "reference=daskshap.summarize(table, explainer), or set it in the job."
                )
            if not chosen.path:
                return drift_of(self._versions, settings)
            run, _, versions = read_whole(output_folder(chosen.path))
            reference = SummaryResults(versions, run.manifest)
        layout = self._summary.layout
        other = usable_part(reference._summary, reference.manifest, layout, self.manifest)
        bare = [Version(each.number, each.summary) for each in self._versions.each]
        compared = against(replace(self._versions, each=bare), replace(bare[-1], reference=other))
        return drift_of(compared, settings | {"reference": "other results"})


def drift_of(versions: Versions, settings: Any) -> Drift | None:
    return None if settings is None else Drift(versions, validated(DriftSection, settings))
