"""What a job's summaries hold."""

from __future__ import annotations

from dataclasses import dataclass, replace

from daskshap.config.sections import DataSection, ReduceSection
from daskshap.explainers.method import Method
from daskshap.explainers.players import Players
from daskshap.models.schema import Schema

_SAMPLE_ROWS = 2000
_SAMPLE_VALUES = 400_000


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
    by: list[str]
    pairs: list[list[int]] | None
    interaction_rows: int | None
    sample_rows: int
    summary_mb: int
    time_format: str | None = None  # only for reading rows, so it is not stored

    @classmethod
    def of(cls, method: Method, data: DataSection, reduce: ReduceSection) -> Layout:
        game = method.game
        layout = cls.of_columns(game.model.schema, game.players, game.output_names, data, reduce)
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
            by=list(dict.fromkeys(reduce.by)),
            pairs=None,
            interaction_rows=reduce.interaction_rows,
            sample_rows=max(50, min(_SAMPLE_ROWS, _SAMPLE_VALUES // width)),
            summary_mb=reduce.summary_mb,
            time_format=data.time_format,
        )

    @property
    def columns(self) -> list[str]:
        """Those that reducers read, besides the features."""
        return list(dict.fromkeys([*self.ids, *filter(None, [self.time]), *self.by]))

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
