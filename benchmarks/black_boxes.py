"""Models with no exact method, each with a background of 5,000 rows, and their true values."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.workloads import flight_features, flights, kept, synthetic
from daskshap import demo

NAMES = ("MLP pipeline", "PCA and trees", "PCA and overfit trees", "network")
BACKGROUND_ROWS = 5000
JUDGED_ROWS = 200  # whose true values are known
_TRAINING_ROWS = 30_000
_UNTRAINED_UNTIL = 135_000


class BlackBox(NamedTuple):
    model: Any
    background: pd.DataFrame
    rows: pd.DataFrame  # of which the first 100,000 are neither trained on nor in the background

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """The raw output that daskshap explains, from the library alone."""
        if hasattr(self.model, "decision_function"):
            return self.model.decision_function(table)
        if not hasattr(self.model, "predict_proba"):
            return self.model.predict(table)
        network = self.model[-1]
        sums = self.model[:-1].transform(table) @ network.coefs_[0] + network.intercepts_[0]
        for weights, bias in zip(network.coefs_[1:], network.intercepts_[1:], strict=True):
            sums = np.maximum(sums, 0) @ weights + bias
        return sums[:, 0]


def black_box(name: str) -> BlackBox:
    table = _table(name)[0]
    rest = table[_TRAINING_ROWS:].reset_index(drop=True)
    return BlackBox(trained(name), rest[:BACKGROUND_ROWS], rest[BACKGROUND_ROWS:])


def _table(name: str) -> tuple[pd.DataFrame, Any]:
    if name == "network":
        x, y = synthetic(60)
        return pd.DataFrame(x).add_prefix("x"), y
    return flight_features(), flights()["late"]


@kept
def trained(name: str) -> Any:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    trees = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    model = {
        "MLP pipeline": make_pipeline(
            make_column_transformer((one_hot, demo.CATEGORIES), remainder=numbers),
            MLPClassifier((64, 32), max_iter=15, random_state=0),
        ),
        "PCA and trees": make_pipeline(*numbers, PCA(10), trees),
        "PCA and overfit trees": make_pipeline(*numbers, PCA(10), trees),
        "network": MLPRegressor(hidden_layer_sizes=(128, 64), max_iter=15, random_state=0),
    }[name]
    table, labels = _table(name)
    used = table.index < _TRAINING_ROWS
    if name == "PCA and trees":  # on few rows the trees learn noise, which no surrogate can follow
        used |= table.index >= _UNTRAINED_UNTIL
    with warnings.catch_warnings(action="ignore"):
        return model.fit(table[used], labels[used])


@kept
def true_values(name: str) -> tuple[np.ndarray, np.ndarray]:
    """By plain NumPy: for each background row, one order of the features, forth and back.

    Also the variance that the orders leave, from the difference between two such passes over a
    tenth of the background.
    """
    box, random = black_box(name), np.random.default_rng(0)
    background = box.background.to_numpy()

    def mean_gains(row: np.ndarray, starts: np.ndarray) -> np.ndarray:
        rank = random.random(starts.shape).argsort(axis=1)
        gains = np.zeros(starts.shape)
        for order in (rank, len(row) - 1 - rank):
            steps = (np.where(order < k, row, starts) for k in range(len(row) + 1))
            outputs = [box.predict(pd.DataFrame(x, columns=box.rows.columns)) for x in steps]
            gains += np.take_along_axis(np.diff(outputs, axis=0).T, order, axis=1) / 2
        return gains.mean(axis=0)

    rows, tenth = box.rows[:JUDGED_ROWS].to_numpy(), background[: BACKGROUND_ROWS // 10]
    twice = [mean_gains(row, tenth) - mean_gains(row, tenth) for row in rows[:10]]
    return np.array([mean_gains(row, background) for row in rows]), np.mean(np.square(twice)) / 20
