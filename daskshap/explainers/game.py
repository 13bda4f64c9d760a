"""The Shapley game that a method plays: a model, its players, a background and a scale."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.config.options import Options
from daskshap.errors import InputError, listing
from daskshap.explainers.background import Background
from daskshap.explainers.doubts import require_clear_columns
from daskshap.explainers.findings import NONE, Findings
from daskshap.explainers.players import Players
from daskshap.models import links
from daskshap.models.binding import bind, refuse_unseen
from daskshap.models.model import Model
from daskshap.models.records import plain_rows
from daskshap.models.rows import Rows
from daskshap.models.tabular import column_names
from daskshap.models.targets import bind_offsets, bind_targets


@dataclass(frozen=True)
class Game:
    model: Model
    players: Players
    outputs: list[int]
    background: Background | None
    options: Options
    method_reason: str = ""  # why `auto` passed over an exact method
    tried: Findings = NONE  # on the background, before any row was explained
    sharers: int = 1  # how many such games hold memory at once
    learnt: Any = None  # what a method has fitted to the model, which is too dear to do again

    @property
    def budget(self) -> int:
        return self.options.memory_mb * 2**20

    @property
    def output_names(self) -> list[str]:
        if self.options.scale == "loss":
            return ["loss"]
        return [self.model.outputs[at] for at in self.outputs]

    @property
    def is_raw(self) -> bool:
        scale = self.options.scale
        return scale == "raw" or (scale == "response" and self.model.link.response is links.same)

    def scaled(self, raw: Array, target: Array | None, offset: Array | None) -> Array:
        """Raw outputs, on the first axis, on the scale that was asked for."""
        link, margin = self.model.link, raw if offset is None else raw + offset
        if self.options.scale == "loss":
            assert target is not None
            return link.loss(margin, target)
        return link.response(margin) if link.response and not self.is_raw else margin

    def chosen(self, scaled: Array) -> Array:
        """The outputs that are explained."""
        return scaled if self.options.scale == "loss" else scaled[self.outputs]

    def background_means(self, raw: Array, rows: Rows) -> Array:
        """(outputs, rows): the mean scaled output of the background, whose raw ones are given."""
        assert self.background is not None
        nothing = np.zeros(len(rows))
        own = [nothing if each is None else each for each in (rows.target, rows.offset)]
        distinct, which = np.unique(own, axis=1, return_inverse=True)
        means = [
            self.scaled(raw[:, None], *distinct[:, some, None]) @ self.background.weights
            for some in slices(distinct.shape[1], 2**20 // raw.size)
        ]
        return np.concatenate(means, axis=1)[:, which]

    def bind(self, table: Any, labels: Any = None) -> Rows:
        rows = bind(table, self.model.schema)
        require_clear_columns(self.model, table, rows)
        if self.options.unseen == "error":
            refuse_unseen(rows)
        if self.options.scale == "loss":
            rows = replace(rows, target=bind_targets(labels, len(rows), self.model))
        if self.options.offset:
            offset = bind_offsets(table, self.options.offset) - self.model.offset_replaces
            rows = replace(rows, offset=offset)
        return rows

    def bind_plainly(self, records: list[dict[Any, Any]]) -> Rows | None:
        """None where it takes `bind` to read them, or to say what is wrong."""
        model, options = self.model, self.options
        if options.scale == "loss" or options.offset or model.settle or not model.schema.named:
            return None
        rows = plain_rows(records, model.schema)
        if rows is not None:
            require_clear_columns(model, records, rows)
        return rows

    def settled(self, table: Any, others: Collection[str] = ()) -> Game:
        """With what the model leaves open taken from a table, whose `others` are no features."""
        game, schema, names = self, self.model.schema, column_names(table)
        if names is not None and not schema.named:
            if len(names) != len(schema.features):
                names = [name for name in names if name not in {*others, self.options.offset}]
            game = self._named_after(names)
        model = game.model.settled(table)
        if model is game.model:
            return game
        background = game.background
        if background is not None:  # it was an array, which holds codes
            background = replace(background, rows=replace(background.rows, schema=model.schema))
        return replace(game, model=model, background=background)

    def _named_after(self, columns: list[str]) -> Game:
        schema = self.model.schema
        if len(columns) not in (1, len(schema.features)):  # one may be a vector
            raise InputError(
                f"the model takes {len(schema.features)} features and has no names for them, but "
                f"the data has {len(columns)} columns ({listing(columns)}). List them, in training "
                "order, in `features` (data.features in a job)."
            )
        named = schema.renamed(columns)
        given = dict(zip(schema.names, named.names, strict=True))
        groups = self.options.groups
        names = [name if name in groups else given[name] for name in self.players.names]
        model = replace(self.model, schema=named)
        return replace(self, model=model, players=replace(self.players, names=names))
