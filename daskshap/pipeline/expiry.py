"""Which files have left a Delta table for good, so that `output.retain` may keep their results.

The log says which files were replaced. The rows of any other may still have moved or been loaded
again, so we look for them in the new files that cover the same time.
"""

import posixpath

import pandas as pd
import pyarrow as pa

from daskshap.logs import log
from daskshap.pipeline.inspection import lies_outside
from daskshap.pipeline.opening import OpenRun
from daskshap.reducers.cells import times_of
from daskshap.store.records import FileRecord
from daskshap.store.values import values_files
from daskshap.tables import types
from daskshap.tables.files import DataFile
from daskshap.tables.formats import open_reader
from daskshap.tables.partitions import partition_path
from daskshap.times import within


class Expiry:
    def __init__(self, run: OpenRun, current: dict[str, FileRecord]) -> None:
        self._job, self._last, self._current = run.prepared, run.history.ledger, current
        since, fates = self._last.table_version, run.table.fates
        self._fates = fates(since) if fates and since is not None else {}
        self._fates |= dict.fromkeys(self._last.gone, "expired")
        self._warn_of_gaps({file.name for file in run.table.files}.union(run.table.empty))
        self._pieces = self._last.pieces_by_file()
        self._new = [file for file in run.table.files if self._has_new_rows(file.name)]
        self._kept = types.from_text(self._last.types or "")

    def stays(self, name: str) -> bool:
        """For a file that the table no longer has."""
        old, fate = self._last.files[name], self._fates.get(name, "moved")
        if fate == "replaced" and not lies_outside(old, self._job):
            return False
        suspects = [file for file in self._new if self._may_have_rows_of(name, file)]
        if not suspects:
            return True
        if self._kept.names and self._job.stores_values:
            stored = self._stored_rows(name)
            return not any(self._holds_any(file, stored) for file in suspects)
        # Nothing tells rows apart. Only if nothing placed them either does the log decide alone.
        return fate == "expired" and not (self._job.data.time or suspects[0].partition)

    def _warn_of_gaps(self, listed: set[str]) -> None:
        stored = {piece.file for piece in self._last.pieces}
        if unknown := stored - listed - set(self._fates):
            log.warning(
                f"The table's log does not say why {min(unknown)} left it: the log was cleaned, "
                "or the table was made anew. Rows that came back with other times or kept values "
                "will count twice. If so, run once without output.retain."
            )

    def _has_new_rows(self, name: str) -> bool:
        if name not in self._current:
            return False
        if name not in self._pieces or name in self._last.behind:
            return True
        return self._last.files[name].clip != self._current[name].clip

    def _may_have_rows_of(self, name: str, file: DataFile) -> bool:
        values = self._pieces[name][0].values
        if values and posixpath.dirname(values) != partition_path(file.partition).rstrip("/"):
            return False
        return not self._job.data.time or overlap(self._last.files[name], self._current[file.name])

    def _stored_rows(self, name: str) -> pd.Index:
        ledger = self._last.model_copy(update={"pieces": self._pieces[name]})
        files = values_files(self._job.staging.folder, ledger) if ledger.with_values() else []
        return self._hashes(
            pa.concat_tables([self._kept.empty_table(), *(x.read(self._kept.names) for x in files)])
        )

    def _holds_any(self, file: DataFile, stored: pd.Index) -> bool:
        job = self._job
        needs = {name: job.needs[name] for name in job.data.copied}
        with open_reader(file, job.data, self._current[file.name].readings) as reader:
            for rows in reader.batches(needs):
                wanted = rows.filter(within(times_of(rows, job.layout, len(rows)), job.period))
                typed = types.conformed(wanted, self._kept, job.data.time, job.data.timezone)
                if self._hashes(typed.select(self._kept.names)).isin(stored).any():
                    return True
        return False

    def _hashes(self, rows: pa.Table) -> pd.Index:
        """Of the kept columns and the time."""
        flat = [each for each in rows.columns if not pa.types.is_nested(each.type)]
        frame = pd.DataFrame(
            dict(enumerate(map(pd.arrays.ArrowExtensionArray, flat))), range(len(rows))
        )
        return pd.Index(pd.util.hash_pandas_object(frame.astype(str).assign(all=0), index=False))


def overlap(one: FileRecord, other: FileRecord) -> bool:
    """Whether the two may have rows with the same time, among those in their periods."""
    (first, end), (other_first, other_end) = (
        each.clip or (each.span[0], each.span[1] + 1) for each in (one, other)
    )
    both_timeless = all(each.span[2] and not each.clip for each in (one, other))
    return both_timeless or (first < other_end and other_first < end)
