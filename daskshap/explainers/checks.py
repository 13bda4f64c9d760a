"""Choose the rows on which finished values are compared with the library's own predictions."""

import threading
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from daskshap.arrays import Array
from daskshap.explainers.agreement import Verdict, compare, require_separate_columns
from daskshap.explainers.audits import NO_AUDIT, Audit, require_small
from daskshap.explainers.method import Method
from daskshap.models.importers import LIBRARIES
from daskshap.models.importers.spark.transform import active_session
from daskshap.models.nested import as_labels
from daskshap.models.rows import Rows
from daskshap.models.tabular import arrow_column, column_types, feature_places, rows_at

_SPREAD_ROWS = 64
_MOST_CASES = 1000  # labels of one feature
_NEW_CASES = 64  # of one feature in one batch
_WORK_BETWEEN = 4e9  # nanoseconds of explaining, after which rows are checked in any case
_RECORDS = "records"  # in the place of a table's types
_AUDIT_ROWS = 128
_ENOUGH_ROWS = 64  # to judge by; fewer may be odd ones
_ROWS_BETWEEN_AUDITS = 200_000


def is_checked(method: Method) -> bool:
    """Other code is only called, and need not give one answer twice. Spark may not be here."""
    model = method.game.model
    if model.library == "pyspark":
        return active_session() is not None
    return model.library in LIBRARIES or model.form is not None


class Checker:
    """Asking the library is slow, so this remembers which kinds of row it has asked about."""

    def __init__(self) -> None:
        self.verdict = Verdict()  # so far
        self.audited = NO_AUDIT  # likewise
        self._work = 0.0
        self._unaudited_rows = 0
        self._cases: dict[Any, dict[int, set[Any]]] = {}  # by the table's types, then by feature
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, ()

    def check(self, method: Method, table: Any, rows: Rows, outputs: Array) -> Verdict:
        """`rows` are those of `table`, and `outputs` what their values add up to."""
        if not is_checked(method) or not len(rows):
            return self.verdict
        with self._lock:
            is_first = self._cases.keys() <= {_RECORDS}
            chosen = self._choose(method, table, rows)
            try:
                if len(chosen):
                    some = (rows_at(table, chosen), rows[chosen], outputs[:, chosen])
                    self.verdict = compare(method, *some, self.verdict)
                if is_first:
                    require_separate_columns(method.game.model, rows[chosen])
            except BaseException:
                self._cases.clear()  # so that the same call fails again
                raise
        return self.verdict

    def can_skip(self, method: Method, rows: Rows) -> bool:
        """Whether rows that were bound without a table are like those that have been checked."""
        if not is_checked(method):
            return True
        with self._lock:
            known = self._cases.setdefault(_RECORDS, defaultdict(set))
            self._work += method.cost * len(rows)
            is_usual = bool(known) and self._work <= _WORK_BETWEEN
            for at, (feature, line) in enumerate(
                zip(rows.schema.features, rows.columns.tolist(), strict=True)
            ):
                cases = {None if x != x else feature.categorical and x for x in line}
                if not cases <= known[at] and len(known[at]) < _MOST_CASES:
                    known[at] |= cases
                    is_usual = False
        return is_usual

    def audit(self, method: Method, rows: Rows, values: Array) -> Audit:
        """A surrogate's error on some of the first rows, and now and then on later ones."""
        if not method.is_audited or not len(rows):
            return NO_AUDIT
        with self._lock:
            self._unaudited_rows += len(rows)
            if self.audited.rows >= _ENOUGH_ROWS and self._unaudited_rows < _ROWS_BETWEEN_AUDITS:
                return NO_AUDIT
            chosen = np.unique(np.linspace(0, len(rows) - 1, _AUDIT_ROWS).astype(np.intp))
            audit = method.audit(rows[chosen], values[..., chosen])
            so_far = self.audited.joined(audit)
            for each in (audit, so_far):
                if each.rows >= _ENOUGH_ROWS:
                    require_small(each.error or 0, f"{each.rows} rows of the table")
            self.audited, self._unaudited_rows = so_far, 0
        return audit

    def _choose(self, method: Method, table: Any, rows: Rows) -> Array:
        """A row for each new label and missing value; now and then, also some from all over."""
        types, chosen = column_types(table), []
        self._work += method.cost * len(rows)
        if types not in self._cases or self._work > _WORK_BETWEEN:
            self._work = 0.0
            chosen += np.linspace(0, len(rows) - 1, _SPREAD_ROWS).astype(int).tolist()
        cases = self._cases.setdefault(types, defaultdict(set))
        for at in np.flatnonzero(np.isnan(rows.columns.min(axis=1))).tolist():
            if None not in cases[at]:
                cases[at].add(None)
                chosen.append(int(np.isnan(rows.columns[at]).argmax()))
        features = enumerate(rows.schema.features)
        labelled = [at for at, each in features if each.categorical]
        for at, column in _own_columns(table, rows, labelled).items():
            if len(cases[at]) < _MOST_CASES:
                chosen += _rows_of_new_labels(column, cases[at])
        return np.array(sorted(set(chosen)), np.intp)


def _own_columns(table: Any, rows: Rows, features: list[int]) -> dict[int, pa.Array]:
    """As the user gave them, since a mistake in binding could merge two labels."""
    if not features or sparse.issparse(table):
        return {at: pa.array(rows.columns[at], from_pandas=True) for at in features}
    places = feature_places(table, rows.schema)
    return {
        at: as_labels(arrow_column(table, places[at]), rows.schema.names[at]) for at in features
    }


def _rows_of_new_labels(column: pa.Array, known: set[Any]) -> list[int]:
    """One row for each; they become known."""
    labels = column.unique().to_pylist()
    new = [label for label in labels if label not in known and label == label][:_NEW_CASES]
    known.update(new)
    if not new or pa.types.is_null(column.type):
        return [0] if new else []
    plain = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return list(pc.index_in(pa.array(new, plain.type), plain).drop_null().to_pylist())
