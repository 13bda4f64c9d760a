"""What the monitor reads from the labels: their share and rate, the loss and the AUC."""

from collections.abc import Collection

import numpy as np

from daskshap.arrays import Array
from daskshap.monitoring.readings import Reading, angle
from daskshap.monitoring.series import Series
from daskshap.quality.coverage import Coverage
from daskshap.quality.metrics import Measured, mean_loss, metrics_of
from daskshap.reducers.errors import TRUTH
from daskshap.reducers.summary import Summary

_LEAST_ROWS = 30
_LEAST_OF_CLASS = 5  # rows, for an AUC


class Performance:
    def __init__(
        self, summary: Summary, coverage: Coverage, complete: Collection[int], series: Series
    ) -> None:
        self._series, self._shares = series, coverage.shares
        self._place = {cell: at for at, cell in enumerate(summary.cells)}
        is_empty = coverage.shares == 0
        self._due = {x for x in coverage.due.tolist() if x in complete or is_empty[x]}
        self._fair = self._due.intersection(coverage.fair.tolist())
        self._rows = summary.errors.rows
        with np.errstate(divide="ignore", invalid="ignore"):
            self._readings = _readings(summary)

    def digest(self, start: int) -> tuple[object, ...]:
        """Of all that a window's reading depends on."""
        if start not in self._due:
            return ()
        cells = [self._place.get((start, name), -1) for name in self._series.segments]
        values = [x[0, cells].astype(np.float32).tobytes() for x in self._readings.values()]
        return start in self._fair, self._shares[start], values

    def reading(self, start: int) -> Reading:
        """Of the series of outcomes, in order."""
        series = self._series
        reading = np.full((3, *series.shape), np.nan)
        cells = np.array([self._place.get((start, name), -1) for name in series.segments])
        if start in self._due:
            rows = self._rows[cells[0], 0] if cells[0] >= 0 else _LEAST_ROWS
            unlabelled = angle(1 - self._shares[start])
            reading[:, 0, series.columns["unlabelled"].start] = unlabelled, rows, 0.5
        for name, own in self._readings.items() if start in self._fair else ():
            reading[:, cells >= 0, series.columns[name]] = own[:, cells[cells >= 0]]
        return Reading(*reading.reshape(3, -1)[:, series.is_of_outcomes])


def _readings(summary: Summary) -> dict[str, Array]:
    """Each as (3, cells, buckets)."""
    errors, metrics = summary.errors, metrics_of(summary)
    rows, loss = errors.effective_rows(), mean_loss(summary)

    def reading(measured: Measured, is_telling: Array | bool = True) -> Array:
        value = np.where((rows >= _LEAST_ROWS) & is_telling, measured.value, np.nan)
        return np.array(np.broadcast_arrays(value, rows, measured.stderr * np.sqrt(rows)))

    log_of_loss = Measured(np.log(loss.value), loss.stderr / loss.value)
    found = {"loss": reading(log_of_loss, loss.value > 0)}
    if summary.layout.goal == "number":
        return found | {"label_mean": reading(metrics["label_mean"][0])}
    rate, auc = errors.of_outputs(TRUTH).mean, metrics["auc"][-1]
    commonest = np.fmax(rate, 1 - rate.sum(axis=1, keepdims=True)).max(axis=1, keepdims=True)
    has_both = rows * (1 - commonest) >= _LEAST_OF_CLASS
    found["auc"] = reading(Measured(-auc.value, auc.stderr), has_both)
    return found | {"label_rate": reading(Measured(angle(rate), 0.5 / np.sqrt(rows)))}
