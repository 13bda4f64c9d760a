"""The values of some rows: as arrays, and as the columns that users read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.audits import NO_AUDIT, Audit
from daskshap.explainers.findings import NONE, Findings


@dataclass(frozen=True)
class Explained:
    """Rows come last, as in columnar files."""

    values: Array  # (outputs, players, rows)
    base: Array  # (outputs, rows)
    output: Array
    stderr: Array | None = None
    nodes: int = 0  # the most quadrature nodes used
    error: float = 0.0  # the worst difference between base + values and the output
    mismatch: float = 0.0  # the worst difference from the library's own prediction
    findings: Findings = NONE
    audit: Audit = NO_AUDIT

    def __getitem__(self, rows: slice | Array) -> Explained:
        stderr = None if self.stderr is None else self.stderr[..., rows]
        values, base, output = self.values[..., rows], self.base[:, rows], self.output[:, rows]
        return replace(self, values=values, base=base, output=output, stderr=stderr)

    @classmethod
    def of_table(cls, table: pa.Table, players: list[str], outputs: int) -> Explained:
        """The way back from `table`."""

        def by_output(name: str) -> Array:
            return np.asarray(table[name]).reshape(-1, outputs).T

        def by_player(prefix: str) -> Array:
            return np.stack([by_output(prefix + name) for name in players], axis=1)

        stderr = by_player("stderr_") if f"stderr_{players[0]}" in table.column_names else None
        return cls(by_player("phi_"), by_output("base_value"), by_output("model_output"), stderr)

    def table(
        self, players: list[str], outputs: list[str], kept: Any = None, after: Any = None
    ) -> pa.Table:
        """One line per row and output, between the Arrow table `kept` and the columns `after`.

        With no `players`, their values are left out.
        """
        rows = self.output.shape[1]

        def by_player(prefix: str, array: Array) -> dict[str, Array]:
            return {prefix + name: array[:, at].T.ravel() for at, name in enumerate(players)}

        columns = {}
        if len(outputs) > 1:
            columns["output_name"] = pa.array(outputs).take(np.tile(np.arange(len(outputs)), rows))
        columns |= by_player("phi_", self.values)
        columns |= {"base_value": self.base.T.ravel(), "model_output": self.output.T.ravel()}
        if self.stderr is not None:
            columns |= by_player("stderr_", self.stderr)
        columns |= after or {}
        if kept is None or not kept.num_columns:
            return pa.table(columns)
        if clash := [name for name in kept.column_names if name in columns]:
            raise InputError(
                f"the kept column {clash[0]!r} has the name of a result column. "
                "Rename it, or do not keep it."
            )
        if len(outputs) > 1:
            kept = kept.take(np.repeat(np.arange(rows), len(outputs)))
        return pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | columns)


def joined(parts: list[Explained]) -> Explained:
    if len(parts) == 1:
        return parts[0]

    def whole(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

    nodes = max(part.nodes for part in parts)
    error = max(part.error for part in parts)
    return Explained(whole("values"), whole("base"), whole("output"), whole("stderr"), nodes, error)
