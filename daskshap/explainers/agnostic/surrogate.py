"""The surrogate's own values, for one model call a row. Rows that it misses are sampled."""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.agnostic.sampling import LEAST_TRIAL_ROWS, Sampling, Trial
from daskshap.explainers.audits import Audit, require_small
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.explainers.surrogates.fitting import Effort
from daskshap.models.rows import Rows

_AUDIT_WALKS = 16


class SurrogateOnly(Sampling):
    is_audited = True
    effort = Effort(rows=2**19, rounds=1500, least_gain=0.002)
    trial: Trial

    def __init__(self, game: Game) -> None:
        assert game.background is not None
        if np.count_nonzero(game.background.weights) < 5 * LEAST_TRIAL_ROWS:
            raise InputError(
                f"a surrogate learns from the background, and needs {5 * LEAST_TRIAL_ROWS} of its "
                "rows or more. Give thousands, or use method = 'sampling'."
            )
        super().__init__(game)
        self.error = float(np.sqrt(np.mean(self.trial.error**2)) / (self.trial.size or 1))
        require_small(self.error, "rows of the background")
        self.calls_per_row = 1
        self.cost = 2000 + 2 * self.surrogate.trees.cost
        self.batch_rows = self.surrogate.trees.batch_rows

    def explain_batch(self, rows: Rows) -> Explained:
        to, base, values, gap = self.guess(rows)
        missed = self.missed(gap)
        rest, stderr = self._spread(gap), np.repeat(self.trial.error[:, None], len(rows), axis=1)
        rest[:, missed], stderr[:, missed] = self.walked(to[missed], gap[:, missed], self.walks)
        return Explained((values + rest).swapaxes(1, 2), base, to.output, stderr.swapaxes(1, 2))

    def audit(self, rows: Rows, values: Array) -> Audit:
        """Against walks whose own noise is known, and taken off."""
        to, _, guessed, gap = self.guess(rows)
        kept = ~self.missed(gap)  # the others were sampled
        rest, stderr = self.walked(to[kept], gap[:, kept], _AUDIT_WALKS)
        truth, noise = guessed[:, kept] + rest, np.sum(stderr**2)
        values = values.swapaxes(1, 2)
        error = np.sum((values[:, kept] - truth) ** 2) - noise
        return Audit(int(kept.sum()), float(error), float(np.sum(truth**2) - noise))

    def facts(self) -> dict[str, Any]:
        rule = (
            "The values are those of a surrogate. On rows of the background that it did not learn "
            f"from, their error is {self.error:.0%}. Rows whose output it misses are sampled."
        )
        return super().facts() | {"surrogate_error": self.error, "surrogate_rule": rule}

    def shortcuts(self) -> list[str]:
        return []

    def _spread(self, gap: Array) -> Array:
        """Over the players, by how much the surrogate errs for each."""
        shares = self.trial.error**2 + 1e-3 * self.trial.noise**2 + 1e-300
        return np.asarray(gap[..., None] * (shares / shares.sum(axis=1, keepdims=True))[:, None])
