"""Small CatBoost models that work out what only CatBoost can: hashes and target statistics."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import catboost
import numpy as np
import pydantic_core

from daskshap.arrays import Array, packed, slices

_ROWS_AT_ONCE = 2048  # each gets a leaf of every tree
_DEPTH = 8  # of a probe's trees


def as_json(fitted: Any) -> Any:
    with TemporaryDirectory() as folder:
        fitted.save_model(path := str(Path(folder, "model.json")), format="json")
        return pydantic_core.from_json(Path(path).read_bytes())


def from_json(content: bytes) -> catboost.CatBoost:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.json")).write_bytes(content)
        return catboost.CatBoost().load_model(str(path), format="json")


def label_decoder(hashes: list[int]) -> catboost.CatBoost | None:
    """A model that predicts k for the label with the kth hash, else 0: only CatBoost can hash."""
    if not hashes:
        return None
    column = {"feature_index": 0, "flat_feature_index": 0, "values": hashes}
    split = {"split_type": "OneHotFeature", "cat_feature_index": 0}
    stumps = [
        {
            "leaf_values": [0, at + 1],
            "leaf_weights": [1, 1],
            "splits": [{**split, "split_index": at, "value": value}],
        }
        for at, value in enumerate(hashes)
    ]
    stored = {"features_info": {"categorical_features": [column]}, "oblivious_trees": stumps}
    return from_json(json.dumps(stored).encode())


@dataclass(frozen=True)
class Statistics:
    """Each statistic is a column of the design: the number of its borders that a row is above.

    In a symmetric tree, bit k of the number of a row's leaf is the answer to the kth split. So a
    model of such trees is its own probe. For any other, the probe has the same statistics, in
    symmetric trees that ask about each border once.
    """

    probe: catboost.CatBoost
    inputs: list[tuple[int, ...]]  # each statistic's categorical columns
    places: dict[int, tuple[int, int]]  # by a split's index: its statistic, and its border's rank
    bits: dict[tuple[int, int], int]  # by a tree of the probe and a statistic

    @classmethod
    def of(cls, fitted: Any, stored: dict[str, Any]) -> Self:
        features = stored["features_info"]
        categorical = features["categorical_features"]
        # Splits are numbered through the borders of numbers, one-hot labels, and then statistics.
        first = sum(len(each["borders"] or []) for each in features.get("float_features", []))
        first += sum(len(each.get("values", [])) for each in categorical)
        borders = [
            (column, rank)
            for column, statistic in enumerate(features["ctrs"])
            for rank in range(len(statistic["borders"]))
        ]
        places = dict(enumerate(borders, first))
        trees = stored.get("oblivious_trees")
        if trees is None:
            trees = [_asking(group) for group in packed(places, lambda _: 1, _DEPTH)]
            probe = {key: stored[key] for key in ("features_info", "ctr_data")}
            fitted = from_json(pydantic_core.to_json(probe | {"oblivious_trees": trees}))
        unasked = dict(places)
        bits: dict[tuple[int, int], int] = {}
        for number, tree in enumerate(trees):
            for bit, split in enumerate(tree["splits"] or []):
                if place := unasked.pop(split["split_index"], None):
                    bits[number, place[0]] = bits.get((number, place[0]), 0) | 1 << bit
        inputs = [_categorical_columns(each, categorical) for each in features["ctrs"]]
        return cls(fitted, inputs, places, bits)

    def fill(self, columns: Array, table: Any) -> None:
        """Write (statistics, rows)."""
        counts = np.zeros(columns.shape, np.uint8)
        for rows in slices(len(table), _ROWS_AT_ONCE):
            found = self.probe.calc_leaf_indexes(table[rows], thread_count=1)
            leaves = np.ascontiguousarray(found.astype(np.uint16).T)
            for (tree, column), mask in self.bits.items():
                counts[column, rows] += np.bitwise_count(leaves[tree] & mask)
        columns[:] = counts


def _asking(indexes: list[int]) -> dict[str, Any]:
    splits = [{"split_type": "OnlineCtr", "split_index": index} for index in indexes]
    leaves = [0] * 2 ** len(splits)
    return {"splits": splits, "leaf_values": leaves, "leaf_weights": leaves}


def _categorical_columns(statistic: dict[str, Any], categorical: list[Any]) -> tuple[int, ...]:
    """CatBoost gives no share to a number or a single label that a combination is split by."""
    whole = (x for x in statistic["elements"] if x["combination_element"] == "cat_feature_value")
    return tuple(categorical[each["cat_feature_index"]]["flat_feature_index"] for each in whole)
