"""The results in an output folder."""

import os
from datetime import datetime
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array, packed
from daskshap.errors import InputError, listing, suggestion
from daskshap.monitoring.monitor import Monitor
from daskshap.reducers.cells import Cells
from daskshap.reducers.reducer import Cut
from daskshap.reducers.sample import Sample
from daskshap.reducers.versions import Versions
from daskshap.results.description import time_of
from daskshap.results.inputs import InputFinder
from daskshap.results.summarised import SummaryResults, monitor_of
from daskshap.store.names import output_folder, report_url
from daskshap.store.pooling import taken_in
from daskshap.store.reading import FinishedRun, read_whole
from daskshap.store.records import Ledger
from daskshap.store.seals import DamagedError
from daskshap.store.summaries import decode
from daskshap.store.values import ValuesFile, values_files
from daskshap.times import instants, stamps

_PARTITION_ROWS = 500_000
_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_NULLABLE = {pa.type_for_alias(name.lower()): name for name in [*_INTEGERS, "boolean"]}


class Results(SummaryResults):
    """The results in an output folder. `run` and `open_results` return them.

    They have all that a `SummaryResults` has, and every row's values too.

    Attributes:
        path: The output folder.

    Example:
        >>> results.manifest["rows"]
        1000
    """

    def __init__(
        self, run: FinishedRun, ledger: Ledger, versions: Versions, monitor: Monitor | None
    ) -> None:
        super().__init__(versions, run.manifest, monitor)
        self.path = run.folder.url
        self._folder = run.folder
        self._ledger = ledger

    @cached_property
    def _current(self) -> Ledger:
        """Others may have compacted a Delta output since the run."""
        return taken_in(self._folder, self._ledger)

    def values(self) -> Any:
        """Open every row's values.

        Returns:
            A Dask DataFrame, which reads `values/` when it is computed.

        Example:
            >>> results.values()[["id", "phi_rooms"]].head(2).round(6)
               id  phi_rooms
            0   0      -40.0
            1   1      -20.0
        """
        import dask
        import dask.dataframe as dd

        files = values_files(self._folder, self._current)
        most_rows = _PARTITION_ROWS / len(self.manifest["outputs"])
        groups = packed(files, lambda file: file.rows, most_rows)
        empty = files[0].empty()
        read = partial(_read, empty.column_names)
        with dask.config.set({"dataframe.convert-string": False}):  # or decimals would become text
            return dd.from_map(read, groups, meta=_to_pandas(empty), label="daskshap-values")

    def row(self, key: str, value: Any) -> pd.DataFrame:
        """Look up stored rows, without loading the table.

        Args:
            key: A kept column.
            value: What that column must equal.

        Returns:
            A DataFrame of the lines of `values/` that match. It is empty if none does.

        Example:
            >>> results.row("id", 4)[["phi_rooms", "model_output"]].round(6)
               phi_rooms  model_output
            0       40.0         219.5
        """
        files, wanted = self._search(key, value)
        found = [table for file in files for table in file.matching(key, wanted)]
        return _to_pandas(pa.concat_tables([files[0].empty(), *found]))

    def _sample_in(self, version: int, windows: Array, segment: str) -> Sample | None:
        """From the parts that have such rows, since a day has few in the sample of a year."""
        layout = next(x.summary.layout for x in self._versions.each if x.number == version)
        cut, size = Cut(np.empty(0, int), windows, 1, layout), layout.sampled_rows
        samples, limit = list[Sample](), np.iinfo(np.uint64).max
        for part in self._ledger.parts:
            if part.model == version and np.isin([x.start for x in part.windows], windows).any():
                try:
                    own = decode(self._folder.read(part.summary), layout)[Sample].uniform(size)
                except (FileNotFoundError, DamagedError):  # a later run may have replaced it
                    return None
                # Each row must have the same chance, whether its part is large or small.
                limit = min(limit, own.hashes[-1]) if len(own) == size else limit
                own = own.cut(cut).of_segment(segment) if segment else own.cut(cut)
                samples = [Sample.merge([*samples, own], Cells(layout, []), []).uniform(size)]
        return samples[0][np.flatnonzero(samples[0].hashes <= limit)] if samples else None

    def _inputs(self, key: str, value: Any, most: int) -> list[dict[str, Any]]:
        """For the first lines of `row`, their features; empty where the table has lost them."""
        files, wanted = self._search(key, value)
        ledger = self._current
        layouts = {each.number: each.summary.layout for each in self._versions.each}
        finder = InputFinder(self.manifest["inputs"]["path"], self._folder, ledger, key, wanted)
        owners = {each.name: part for part in ledger.parts for each in part.values}
        found, outputs = list[dict[str, Any]](), len(self.manifest["outputs"])
        for values, file in zip(ledger.readable_values(), files, strict=True):
            lines = file.lines_with(key, wanted)
            if len(lines) and values.name in owners:
                part = owners[values.name]
                layout = layouts.get(part.model, self._summary.layout)
                rows = finder.of(part, values, np.unique(lines // outputs), layout)
                found += [row for row in rows for _ in range(outputs)][: len(lines)]
            else:  # others have compacted the file
                found += [{}] * len(lines)
            if len(found) >= most:
                break
        return found[:most]

    def _search(self, key: str, value: Any) -> tuple[list[ValuesFile], pa.Scalar]:
        files = values_files(self._folder, self._current)
        empty = files[0].empty()
        kept = [name for name in empty.column_names if not name.startswith(("phi_", "stderr_"))]
        if key not in kept:
            every = f" The values have {listing(kept)}; data.keep adds more."
            raise InputError(f"there is no kept column {key!r}.{suggestion(key, kept) or every}")
        kind, zone = empty[key].type, self._summary.layout.timezone
        if getattr(kind, "tz", None) and isinstance(value, str):
            value = stamps(instants(pa.array([value]), key, zone), zone)[0]
        try:
            return files, pa.scalar(value).cast(kind)
        except pa.ArrowException:
            raise InputError(f"{key} holds {kind} values, and {value!r} is not one.") from None

    def new_alerts(self) -> pd.DataFrame:
        """Find the alerts that the last run brought.

        Returns:
            The lines of `drift()` that alert and are not muted, in the windows that the last run
            added or changed. One of the table, or of performance, is a line without a feature.

        Example:
            >>> set(results.new_alerts()["feature"].dropna())
            {'age'}
        """
        monitor = self._required_monitor(None, {})
        table, of_table = monitor.table, monitor.alerts.query("feature == ''")
        if len(of_table):
            of_table = monitor.as_shown(of_table).assign(alert=True).filter(table.columns)
            table = pd.concat([table, of_table], ignore_index=True)
        starts = self.manifest["last_run"]["windows"]
        # Old zones are whole seconds from UTC, which only Python's own parser reads.
        changed = pd.to_datetime([at and datetime.fromisoformat(at) for at in starts], utc=True)
        return table[
            table["alert"] & ~table["muted"] & table["window"].dt.tz_convert("UTC").isin(changed)
        ]

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        reference: Any = None,
        *,
        rows: bool | None = None,
    ) -> str:
        """Write the report as one HTML file.

        Args:
            path: Where to write it; by default the folder's `report.html`.
            reference: What drift is measured from, as for `drift`; by default the job's.
            rows: Whether the page holds whole rows and their kept columns; by default the job's
                `report.rows`, which is off.

        Returns:
            The file's path.

        Example:
            >>> Path(results.report()).name
            'report.html'
        """
        return super().report(path or report_url(self._folder), reference, rows=rows)


def open_results(path: str | os.PathLike[str]) -> Results:
    """Open the last finished run in an output folder, even while another one is under way.

    Args:
        path: The folder, on a disk or an object store.

    Returns:
        Its `Results`.

    Example:
        >>> daskshap.open_results("results").manifest["rows"]
        1000
    """
    run, ledger, versions = read_whole(output_folder(path))
    monitor = monitor_of(versions, run.manifest["drift"], run.memory(), time_of(run.manifest))
    return Results(run, ledger, versions, monitor)


def _read(names: list[str], files: list[ValuesFile], columns: list[str] | None = None) -> Any:
    wanted = names if columns is None else columns
    return _to_pandas(pa.concat_tables(file.read(wanted) for file in files))


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    """Integers stay integers, where a null would otherwise turn large ids into floats."""
    nullable = {kind: pd.api.types.pandas_dtype(name) for kind, name in _NULLABLE.items()}
    return table.to_pandas(types_mapper=nullable.get)
