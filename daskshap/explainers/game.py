"""The Shapley game that a method plays: a model, its players, a background and a scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.explainers.background import Background
from daskshap.explainers.players import Players
from daskshap.models import links
from daskshap.models.binding import bind, refuse_unseen
from daskshap.models.model import Model
from daskshap.models.rows import Rows
from daskshap.models.targets import bind_targets
from daskshap.options import Options


@dataclass(frozen=True)
class Game:
    model: Model
    players: Players
    outputs: list[int]
    background: Background | None
    options: Options
    method_reason: str = ""  # why `auto` passed over an exact method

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

    def scaled(self, raw: Array, target: Array | None) -> Array:
        """Raw outputs, on the first axis, on the scale that was asked for."""
        link = self.model.link
        if self.options.scale == "loss":
            assert target is not None
            return link.loss(raw, target)
        return link.response(raw) if link.response and self.options.scale == "response" else raw

    def bind(self, table: Any, labels: Any = None) -> Rows:
        rows = bind(table, self.model.schema)
        if self.options.unseen == "error":
            refuse_unseen(rows)
        if self.options.scale == "loss":
            return replace(rows, target=bind_targets(labels, len(rows), self.model))
        return rows

    def named_after(self, columns: list[str]) -> Game:
        """For a model without feature names: the same game, taking these columns in order."""
        schema = self.model.schema
        if len(columns) != len(schema.features):
            raise InputError(
                f"the model takes {len(schema.features)} features and has no names for them, but "
                f"the data has {len(columns)} columns ({listing(columns)}). List them, in training "
                "order, in `features` (data.features in a job)."
            )
        given = dict(zip(schema.names, columns, strict=True))
        groups = self.options.groups
        names = [name if name in groups else given[name] for name in self.players.names]
        model = replace(self.model, schema=schema.renamed(columns))
        return replace(self, model=model, players=replace(self.players, names=names))
