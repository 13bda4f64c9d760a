"""A coalition's worth: the mean output with its players from a row, others from the background."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.errors import InputError
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.kernels.mixing import mix
from daskshap.models.rows import Rows, concatenate

_CALL_ROWS = 2**15  # enough to hide a call's overhead, few enough to stay in the cache


class Agnostic(Method):
    def __init__(self, game: Game, coalitions: int) -> None:
        super().__init__(game)
        assert game.background is not None
        self.background = game.background
        self.background_raw = game.model.predict(self.background.rows)
        self.outputs = 1 if game.options.scale == "loss" else len(game.outputs)
        self.calls_per_row = coalitions * len(self.background) + 1
        self.cost = 200.0 * self.calls_per_row
        per_row = (coalitions + 1) * (2 * self.players + 40 * self.outputs)
        self.batch_rows = int(np.clip(min(game.budget // 2 // per_row, 2e9 / self.cost), 1, 4096))
        # The mixed rows, and a copy or two that the model may make of them.
        self.call_rows = min(_CALL_ROWS, game.budget // 2 // (24 * len(game.players.of_feature)))
        self.per_call = max(1, self.call_rows // len(self.background))
        self.slack = 1e-12 * float(np.abs(self.background_raw).max())

    def ends(self, rows: Rows) -> tuple[Array, Array]:
        """The worths of no player and of all, each as (outputs, rows)."""
        base = self.game.background_means(self.background_raw, rows)
        return self.game.chosen(base), self.outputs_for(rows)

    def outputs_for(self, rows: Rows) -> Array:
        raw = self.game.model.predict(rows)
        return self.game.chosen(self.game.scaled(raw, rows.target, rows.offset))

    def worths(self, rows: Rows, present: Array) -> Array:
        """(outputs, rows, coalitions), from (rows, coalitions, players)."""
        size, count = len(self.background), present.shape[1]
        both = concatenate([self.background.rows, rows])
        background, own = both.columns[:, :size].copy(), both.columns[:, size:].copy()
        player_of = self.game.players.of_feature
        worths = np.empty((self.outputs, len(rows) * count))
        for call in slices(len(rows) * count, self.per_call):
            row_of, coalition = np.divmod(np.arange(call.start, call.stop), count)
            mixed = mix(own, background, row_of, present[row_of, coalition], player_of)
            raw = self.game.model.predict(replace(both, columns=mixed))
            target = None if rows.target is None else rows.target[row_of, None]
            offset = None if rows.offset is None else rows.offset[row_of, None]
            scaled = self.game.scaled(raw.reshape(len(raw), -1, size), target, offset)
            worths[:, call] = self.game.chosen(scaled) @ self.background.weights
        return worths.reshape(self.outputs, len(rows), count)

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"model_calls_per_row": self.calls_per_row}
        if self.game.options.scale != "raw":
            facts["scale_rule"] = "The game is played on this scale itself."
        return facts

    def shortcuts(self) -> list[str]:
        return ["explainer.method = 'sampling' needs a few thousand calls a row at most"]


def budgeted(game: Game, least: int) -> int:
    """Coalitions per row for a sampled method."""
    options, players = game.options, len(game.players)
    samples = options.samples or max(2048 + 2 * players, 3 * least)
    if samples < least:
        raise InputError(
            f"samples is {samples}, but {options.method} needs at least {least} for {players} "
            "players. Raise it, or join columns into groups."
        )
    return samples


def stages(first: int, last: int, tolerance: float | None) -> list[int]:
    """Sample sizes at which to look at the error: they double, if there is an error to reach."""
    sizes = [last]
    while tolerance and sizes[0] // 2 >= first:
        sizes.insert(0, sizes[0] // 2)
    return sizes
