"""What a job's summaries hold."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from daskshap.config.sections import By, DataSection, ReduceSection, columns_in
from daskshap.explainers.method import Method
from daskshap.explainers.players import Players
from daskshap.explainers.scoring import Goal, goal_of, scored_outputs, threshold_of
from daskshap.models.schema import Schema

_SAMPLE_ROWS = 2000
_SAMPLE_VALUES = 400_000
_LOSSES = {"number": "mean squared error", "margin": "share of wrong classes"}


@dataclass(frozen=True)
class Layout:
    """A summary's *series* are the attributions, then the outputs, the inputs and the time."""

    outputs: list[str]
    players: list[str]
    features: list[str]
    player_of: list[int]
    labels: list[list[str] | None]  # None for a numeric feature
    ids: list[str]
    time: str | None
    timezone: str
    window: str | None
    by: By
    pairs: list[list[int]] | None
    interaction_rows: int | None
    sample_rows: int
    summary_mb: int
    bins: dict[str, list[float]] = field(default_factory=dict)  # of the columns that are cut
    goal: Goal | None = None
    scored: list[str] = field(default_factory=list)  # the outputs that have a score
    threshold: float = 0.5  # the score above which the second of two classes is predicted
    label: str | None = None
    weight: str | None = None
    weight_unit: float = 1.0  # a usual weight. A row whose own has expired counts as much.
    time_format: str | None = None  # only for reading rows, so it is not stored

    @classmethod
    def of(cls, method: Method, data: DataSection, reduce: ReduceSection) -> Layout:
        game = method.game
        layout = cls.of_columns(game.model.schema, game.players, game.output_names, data, reduce)
        if goal := goal_of(game):
            layout = replace(
                layout, goal=goal, scored=scored_outputs(game), threshold=threshold_of(game)
            )
        interacting = reduce.interactions or reduce.interaction_rows
        return replace(layout, pairs=method.pair_index().tolist()) if interacting else layout

    @classmethod
    def of_columns(
        cls,
        schema: Schema,
        players: Players,
        outputs: list[str],
        data: DataSection,
        reduce: ReduceSection,
    ) -> Layout:
        """Without interactions."""
        features, width = schema.features, len(outputs) * len(players)
        return cls(
            outputs=outputs,
            players=players.names,
            features=[feature.name for feature in features],
            player_of=players.of_feature.tolist(),
            labels=[
                list(map(str, each.labels)) if each.categorical or each.kind == "code" else None
                for each in features
            ],
            ids=data.keep[:4],
            time=data.time,
            timezone=data.timezone,
            window=(reduce.window or "day") if data.time else None,
            by=reduce.by,
            pairs=None,
            interaction_rows=reduce.interaction_rows,
            sample_rows=max(50, min(_SAMPLE_ROWS, _SAMPLE_VALUES // width)),
            summary_mb=reduce.summary_mb,
            bins={name: edges for name, edges in reduce.bins.items() if edges},
            label=data.label,
            weight=data.weight,
            time_format=data.time_format,
        )

    @property
    def columns(self) -> list[str]:
        """Those that reducers read, besides the features."""
        others = filter(None, [self.time, self.weight])
        return list(dict.fromkeys([*self.ids, *others, *self.segment_columns]))

    @property
    def is_of_loss(self) -> bool:
        """Whether the values add up to the loss."""
        return self.outputs == ["loss"] != self.scored

    @property
    def loss_name(self) -> str:
        return _LOSSES.get(self.goal or "", "log loss")

    @property
    def segment_columns(self) -> list[str]:
        return columns_in(self.by)

    @property
    def reduce(self) -> dict[str, Any]:
        """What a run may change. Its summaries are then made anew."""
        names = ["window", "by", "bins", "pairs", "interaction_rows"]
        names += ["threshold", "label", "weight", "weight_unit"]
        return {name: getattr(self, name) for name in names}

    @property
    def attributions(self) -> slice:
        return slice(0, len(self.outputs) * len(self.players))

    @property
    def predictions(self) -> slice:
        return slice(self.attributions.stop, self.attributions.stop + len(self.outputs))

    @property
    def inputs(self) -> slice:
        return slice(self.predictions.stop, self.predictions.stop + len(self.features))

    @property
    def series(self) -> int:
        return self.inputs.stop + 1

    @property
    def sampled_rows(self) -> int:
        return max(self.sample_rows, self.interaction_rows or 0)

    @property
    def pair_count(self) -> int:
        """Each player's own effect counts as a pair too."""
        return 0 if self.pairs is None else len(self.pairs[0]) + len(self.players)
