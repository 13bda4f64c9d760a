"""What a job's summaries hold, and how large they may get."""

from __future__ import annotations

from dataclasses import dataclass

from daskshap.errors import TableError
from daskshap.explainers.attributor import Attributor
from daskshap.job import DataSection, ReduceSection
from daskshap.kernels.histograms import BINS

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

    @classmethod
    def of(cls, attributor: Attributor, data: DataSection, reduce: ReduceSection) -> Layout:
        question, outputs = attributor.question, attributor.output_names
        features = question.model.schema.features
        interacting = reduce.interactions or reduce.interaction_rows
        width = len(outputs) * len(question.players)
        layout = cls(
            outputs,
            question.players.names,
            [feature.name for feature in features],
            question.players.of_feature.tolist(),
            [
                list(map(str, each.labels)) if each.categorical or each.kind == "code" else None
                for each in features
            ],
            data.keep[:4],
            data.time,
            data.timezone,
            reduce.window or "day" if data.time else None,
            list(dict.fromkeys(reduce.by)),
            attributor.method.pair_index().tolist() if interacting else None,
            reduce.interaction_rows,
            max(50, min(_SAMPLE_ROWS, _SAMPLE_VALUES // width)),
            reduce.summary_mb,
        )
        layout.check_size(1, 1)
        return layout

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

    def size(self, windows: int, cells: int) -> int:
        """Bytes in memory. A *cell* is one segment, or all rows, in one window."""
        outputs = len(self.outputs)
        curves = len(self.features) * (outputs + 2) * BINS * 8
        fixed = curves + self.sampled_rows * self.series * 8
        return (
            fixed + cells * self.series * (4 * BINS + 56) + windows * outputs * self.pair_count * 16
        )

    def check_size(self, windows: int, cells: int) -> None:
        megabytes = self.size(windows, cells) / 2**20
        if megabytes > self.summary_mb:
            segments = f" × {cells / windows - 1:,.0f} segments of {', '.join(self.by)}"
            raise TableError(
                f"the summaries would take at least {megabytes:,.0f} MB: {windows:,} windows"
                f"{segments if cells > windows else ''} × {len(self.players):,} features × "
                f"{len(self.outputs):,} outputs"
                f"{f', with {self.pair_count:,} interactions' if self.pairs else ''}. The limit is "
                f"{self.summary_mb:,} MB. Use longer windows, fewer segments (reduce.by) or fewer "
                "outputs, or raise reduce.summary_mb."
            )
