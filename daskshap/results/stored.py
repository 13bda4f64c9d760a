"""The last finished run in an output folder."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskshap.errors import InputError, listing, suggestion
from daskshap.job import Dialect, anchored
from daskshap.reducers.encoding import decode
from daskshap.reducers.times import instants, stamps
from daskshap.results.findings import Findings
from daskshap.results.ledger import Ledger, read_manifest, read_state
from daskshap.tables import text
from daskshap.tables.listing import partition_of
from daskshap.tables.storage import Folder

_PARTITION_ROWS = 500_000


class Results(Findings):
    """What `run` and `open_results` return: the summaries, and every row's values."""

    def __init__(self, folder: Folder, manifest: dict[str, Any], findings: Findings) -> None:
        super().__init__(findings._summary, manifest, findings._other)
        self._folder, self.path = folder, folder.url
        stored = Ledger.read(folder, manifest).pieces
        self._files = {f"values/{each.values}": each.rows for each in stored if each.values}

    def values(self) -> Any:
        """Every row's values, as a Dask DataFrame."""
        import dask
        import dask.dataframe as dd

        groups: list[list[tuple[str, pa.Table]]] = []
        rows = _PARTITION_ROWS
        for name, keys in self._keyed_files():
            if rows >= _PARTITION_ROWS:
                groups, rows = [*groups, []], 0
            groups[-1].append((name, keys))
            rows += self._files[name] * len(self.manifest["outputs"])
        first = _with_keys(self._schema().empty_table(), groups[0][0][1])
        read = partial(_read, self._folder, first.column_names)
        with dask.config.set({"dataframe.convert-string": False}):  # or decimals would become text
            return dd.from_map(read, groups, meta=to_pandas(first), label="daskshap-values")

    def row(self, key: str, value: Any) -> pd.DataFrame:
        """The stored rows whose kept column `key` equals `value`, without loading the table."""
        files = self._keyed_files()
        empty = _with_keys(self._schema().empty_table(), files[0][1])
        kept = [name for name in empty.column_names if not name.startswith(("phi_", "stderr_"))]
        if key not in kept:
            hint = (
                suggestion(key, kept) or f" The values have {listing(kept)}; data.keep adds more."
            )
            raise InputError(f"there is no kept column {key!r}.{hint}")
        if getattr(empty[key].type, "tz", None) and isinstance(value, str):
            zone = self._summary.layout.timezone
            value = stamps(instants(pa.array([value]), key, zone), zone)[0]
        try:
            wanted = pa.scalar(value).cast(empty[key].type)
        except pa.ArrowException:
            raise InputError(
                f"{key} holds {empty[key].type} values, and {value!r} is not one."
            ) from None
        found = [empty]
        for name, keys in files:
            if key in keys.column_names and keys[key][0] != wanted:
                continue
            with self._folder.open(name) as file:
                parquet = pq.ParquetFile(file)
                for group in range(parquet.num_row_groups):
                    match = (
                        None
                        if key in keys.column_names
                        else pc.equal(parquet.read_row_group(group, [key])[0], wanted)
                    )
                    if match is None or pc.any(match).as_py():
                        whole = parquet.read_row_group(group)
                        found.append(
                            _with_keys(whole if match is None else whole.filter(match), keys)
                        )
        return to_pandas(pa.concat_tables(found))

    def new_alerts(self) -> pd.DataFrame:
        """The rows of `drift()` that alert, in the windows that the last run added or changed."""
        table = self.drift()
        changed = pd.to_datetime(self.manifest["last_run"]["windows"], utc=True)
        return table[table["alert"] & table["window"].dt.tz_convert("UTC").isin(changed)]

    def report(self, path: str | os.PathLike[str] | None = None, reference: Any = None) -> str:
        """Write the report, by default to the folder's `report.html`, and return its path."""
        return super().report(path or f"{self.path}/report.html", reference)

    def _schema(self) -> pa.Schema:
        with self._folder.open(next(iter(self._files))) as file:
            return pq.read_schema(file)

    def _keyed_files(self) -> list[tuple[str, pa.Table]]:
        """Each file of values, with its partition keys as one row."""
        if not self._files:
            raise InputError(
                f"{self.path} holds summaries only. Set output.values = true, and run again."
            )
        found = [partition_of(name) for name in self._files]
        keys = pa.table(
            {
                key: text.typed(key, [each.get(key) for each in found], "any", Dialect(decimal="."))
                for key in dict.fromkeys(key for each in found for key in each)
            }
        )
        return [
            (name, keys.take([at]) if keys.num_columns else keys)
            for at, name in enumerate(self._files)
        ]


def open_results(path: str | os.PathLike[str]) -> Results:
    """Open the last finished run in an output folder, even while another one is under way."""
    folder = Folder(anchored(os.fspath(path), Path.cwd()).rstrip("/"))
    manifest = read_manifest(folder)
    if manifest is None:
        raise InputError(f"{folder.url} holds no finished run. Check the path, or run the job.")
    summary, other = (manifest["state"].get(key) for key in ("summary", "reference"))
    try:
        findings = Findings(
            decode(read_state(folder, summary)),
            manifest,
            other and decode(read_state(folder, other)),
        )
        return Results(folder, manifest, findings)
    except InputError:
        if read_manifest(folder) == manifest:
            raise
    return open_results(path)  # a run committed, and cleared the old state, while we were reading


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Integers stay integers, where a null would otherwise turn large ids into floats."""
    return table.to_pandas(types_mapper=lambda kind: _NULLABLE.get(kind))


_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    **{
        pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
        for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
    },
}


def _read(
    folder: Folder,
    names: list[str],
    files: list[tuple[str, pa.Table]],
    columns: list[str] | None = None,
) -> pd.DataFrame:
    wanted, parts = names if columns is None else columns, []
    for name, keys in files:
        with folder.open(name) as file:
            stored = [each for each in wanted if each not in keys.column_names]
            parts.append(_with_keys(pq.ParquetFile(file).read(stored or ["base_value"]), keys))
    return to_pandas(pa.concat_tables(parts).select(wanted))


def _with_keys(table: pa.Table, keys: pa.Table) -> pa.Table:
    for name in keys.column_names:
        table = table.append_column(name, pa.repeat(keys[name][0], len(table)))
    return table
