"""The working core of an explainer: binds tables, explains batches, and checks every result."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError, RunError, listing
from daskshap.explainers import choice
from daskshap.explainers.columns import value_table
from daskshap.explainers.method import Explained, Method, Question, slices
from daskshap.explainers.players import Players
from daskshap.explainers.questions import refuse_unseen
from daskshap.models.binding import bind, numbers
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature

_CHECKED_ROWS = 64
_ADDITIVITY = {"float64": 1e-9, "float32": 1e-5}  # relative to the sum of the terms' sizes
_PREPARING = threading.Lock()


class Attributor:
    def __init__(self, question: Question) -> None:
        name, self.reason = choice.choose(question)
        self.question = replace(
            question, options=question.options.model_copy(update={"method": name})
        )
        self._method: Method | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_method": None}  # tables are larger than the model, and per processor

    @property
    def method(self) -> Method:
        with _PREPARING:
            if self._method is None:
                self._method = choice.build(self.question)
            return self._method

    @property
    def output_names(self) -> list[str]:
        question = self.question
        return (
            ["loss"]
            if question.options.scale == "loss"
            else [question.model.outputs[at] for at in question.outputs]
        )

    @property
    def sampled(self) -> bool:
        return self.question.options.method in ("kernelshap", "permutation")

    def named_after(self, columns: list[str]) -> Attributor:
        """For a model without feature names: the same, taking these columns in order."""
        question, schema = self.question, self.question.model.schema
        if schema.named:
            return self
        if len(columns) != len(schema.features):
            raise InputError(
                f"the model takes {len(schema.features)} features and has no names for them, but "
                f"the data has {len(columns)} columns ({listing(columns)}). List them, in training "
                "order, in `features` (data.features in a job)."
            )
        given = dict(zip(schema.names, columns, strict=True))
        names = [
            name if name in question.options.groups else given[name]
            for name in question.players.names
        ]
        schema = schema.renamed(columns)
        background = question.background and replace(
            question.background, rows=replace(question.background.rows, schema=schema)
        )
        twin = object.__new__(Attributor)
        vars(twin).update(vars(self))
        twin.question = replace(
            question,
            model=replace(question.model, schema=schema),
            players=Players(names, question.players.of_feature),
            background=background,
        )
        return twin

    def bind(self, table: Any, labels: Any = None) -> Rows:
        rows = bind(table, self.question.model.schema)
        refuse_unseen(rows, self.question.options)
        return (
            replace(rows, target=self._targets(labels, len(rows)))
            if self.question.options.scale == "loss"
            else rows
        )

    def check(self, rows: Rows) -> float:
        """The worst difference from the library's own prediction, on rows spread over the batch."""
        spread = np.unique(
            np.linspace(0, len(rows) - 1, min(len(rows), _CHECKED_ROWS)).astype(np.intp)
        )
        return self.method.check(rows[spread]) if len(rows) else 0.0

    def explain(self, rows: Rows) -> Explained:
        if len(rows):
            return joined(
                [
                    self._added_up(self.method.explain(rows[each]))
                    for each in slices(len(rows), self.method.batch_rows)
                ]
            )
        return self.explain_nothing()

    def explain_nothing(self) -> Explained:
        values = np.empty(
            (len(self.output_names), len(self.question.players), 0), self.question.options.precision
        )
        ends = np.empty((len(values), 0))
        return Explained(values, ends, ends, values if self.sampled else None)

    def explain_checked(self, rows: Rows) -> Explained:
        mismatch = self.check(rows)
        return replace(self.explain(rows), mismatch=mismatch)

    def pair_batches(self, rows: int) -> list[slice]:
        """Batches whose interaction values fit in a quarter of the memory budget."""
        width = 8 * len(self.output_names) * (self.method.pair_index().shape[1] + 1)
        return slices(rows, min(self.method.batch_rows, self.question.budget // 4 // width))

    def table(self, kept: pa.Table | None, explained: Explained) -> pa.Table:
        return value_table(kept, explained, self.question.players.names, self.output_names)

    def check_kept(self, names: list[str]) -> None:
        """Refuse names that a result column has."""
        self.table(pa.table({name: pa.nulls(0) for name in names}), self.explain_nothing())

    def facts(self) -> dict[str, Any]:
        """What the values mean, for the manifest and the report."""
        question, model = self.question, self.question.model
        options, background, link = question.options, question.background, model.link
        own = "path-dependent" if "cover" in self.method.facts() else "absent kernel factors"
        loss = "log loss" if link.classifies else "squared error"
        return {
            "method": options.method,
            "method_reason": self.reason or None,
            "game": "interventional" if background else own,
            "scale": options.scale,
            "unit": {"raw": link.raw_unit, "response": link.response_unit, "loss": loss}[
                options.scale
            ],
            "precision": options.precision,
            "seed": options.seed,
            "background": background
            and {
                "rows": len(background),
                "rows_offered": background.offered,
                "seed": options.seed,
                "weighted": bool(np.ptp(background.weights)),
                "hash": background.digest(),
            },
        } | self.method.facts()

    def _added_up(self, explained: Explained) -> Explained:
        values, precision = explained.values, self.question.options.precision
        gap = explained.output - explained.base - values.sum(axis=1)
        sizes = np.abs(values).sum(axis=1)
        allowed = (
            _ADDITIVITY[precision] * sizes
            + 1e-13 * (np.abs(explained.base) + np.abs(explained.output))
            + self.method.slack
        )
        if not self.method.exact:
            shares = np.where(sizes[:, None] > 0, np.abs(values), 1)
            values = values + gap[:, None] * shares / shares.sum(axis=1, keepdims=True)
        if not (np.abs(gap) <= allowed if self.method.exact else np.isfinite(gap)).all():
            raise RunError(
                f"the values of a row miss its output by {np.abs(gap).max():.3g}, more than "
                "rounding explains. Please report this, with the model if you can."
            )
        stderr = (
            None if explained.stderr is None else explained.stderr.astype(precision, copy=False)
        )
        return replace(
            explained,
            values=values.astype(precision, copy=False),
            stderr=stderr,
            error=float(np.abs(gap).max()),
        )

    def _targets(self, labels: Any, rows: int) -> Array:
        if labels is None or len(labels) != rows:
            raise InputError(
                "scale = 'loss' needs one label for each row: explainer(X, y), or data.label."
            )
        model = self.question.model
        column = (
            labels
            if isinstance(labels, pa.Array)
            else pa.array(pd.Series(np.ravel(labels)), from_pandas=True)
        )
        if model.classes:
            classes = Feature("label", "label", model.classes)
            targets = bind(
                pa.table({"label": column}), replace(model.schema, features=(classes,), named=True)
            ).known()[0]
        elif "string" in str(column.type):
            raise InputError(
                f"the labels are text, such as {column[0].as_py()!r}, but this {model.kind} does "
                "not store the names of its classes. Give their numbers, from 0 in training order."
            )
        else:
            targets = numbers(column, Feature("label"))
        valid = np.isfinite(targets)
        if model.link.classifies:
            several = len(model.outputs) > 1
            valid &= (
                np.isin(targets, range(len(model.outputs)))
                if several
                else (targets >= 0) & (targets <= 1)
            )
        if not valid.all():
            raise InputError(
                f"the label {column[int(valid.argmin())].as_py()!r} is missing or not one that the "
                "model predicts. A loss needs a valid label on every row."
            )
        return targets


def joined(parts: list[Explained]) -> Explained:
    if len(parts) == 1:
        return parts[0]

    def whole(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

    nodes, error = max(part.nodes for part in parts), max(part.error for part in parts)
    return Explained(whole("values"), whole("base"), whole("output"), whole("stderr"), nodes, error)
