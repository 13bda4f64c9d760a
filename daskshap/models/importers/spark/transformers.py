"""What Spark's transformers do to (elements, rows) of numbers, in Spark's order of operations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.models.importers.spark.saved import SavedStage, vector


class Transform(NamedTuple):
    apply: Callable[[Array], Array]
    takes: int  # elements
    spreads: int = 1  # how many it makes of each


def _one_hot(stage: SavedStage, at: int) -> Transform:
    size, keeps = stage.data["categorySizes"][at], stage.params["handleInvalid"] == "keep"
    width = size + keeps - stage.params["dropLast"]

    def apply(codes: Array) -> Array:
        known = np.where((codes >= 0) & (codes < size), np.trunc(codes), size)
        return np.asarray(known == np.arange(width)[:, None], float)

    return Transform(apply, 1, width)


def _buckets(stage: SavedStage, at: int) -> Transform:
    several = stage.params.get("splitsArray")
    splits = np.array(several[at] if several else stage.params["splits"], float)

    def apply(numbers: Array) -> Array:
        buckets = (splits.searchsorted(numbers, "right") - 1).clip(0, len(splits) - 2)
        return np.where(np.isnan(numbers), len(splits) - 1, buckets).astype(float)

    return Transform(apply, 1)


def _vector_indexer(stage: SavedStage, _: int) -> Transform:
    lists = {element: dict(pairs) for element, pairs in stage.data["categoryMaps"]}

    def apply(numbers: Array) -> Array:
        indexed = numbers.copy()
        for element, codes in lists.items():
            indexed[element] = len(codes)
            for label, code in codes.items():
                indexed[element, numbers[element] == label] = code
        return indexed

    return Transform(apply, stage.data["numFeatures"])


def _standard(stage: SavedStage, _: int) -> Transform:
    centre, spread = vector(stage.data["mean"]), vector(stage.data["std"])
    return _scaling(centre * stage.params["withMean"], spread, stage.params["withStd"])


def _robust(stage: SavedStage, _: int) -> Transform:
    centre, spread = vector(stage.data["median"]), vector(stage.data["range"])
    return _scaling(centre * stage.params["withCentering"], spread, stage.params["withScaling"])


def _max_abs(stage: SavedStage, _: int) -> Transform:
    most = vector(stage.data["maxAbs"])
    return _scaling(np.zeros(len(most)), np.where(most == 0, 1, most), True)


def _min_max(stage: SavedStage, _: int) -> Transform:
    least, low, high = vector(stage.data["originalMin"]), stage.params["min"], stage.params["max"]
    spread = vector(stage.data["originalMax"]) - least
    factor = np.divide(high - low, spread, out=np.zeros(len(spread)), where=spread != 0)
    shift = np.where(spread == 0, (low + high) / 2, low)
    return Transform(lambda numbers: ((numbers.T - least) * factor + shift).T, len(least))


def _scaling(centre: Array, spread: Array, divides: bool) -> Transform:
    factor = np.divide(1, spread, out=np.zeros(len(spread)), where=spread != 0) if divides else 1
    return Transform(lambda numbers: ((numbers.T - centre) * factor).T, len(centre))


# Each takes the stage, and which of its columns is meant.
TRANSFORMERS: dict[str, Callable[[SavedStage, int], Transform]] = {
    "OneHotEncoderModel": _one_hot,
    "Bucketizer": _buckets,
    "VectorIndexerModel": _vector_indexer,
    "StandardScalerModel": _standard,
    "RobustScalerModel": _robust,
    "MaxAbsScalerModel": _max_abs,
    "MinMaxScalerModel": _min_max,
}
