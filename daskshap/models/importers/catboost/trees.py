"""The trees of a CatBoost model's JSON form."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from daskshap.kernels.trees.tree import LEAF, Tree, float32_at_most
from daskshap.models.importers.catboost.probes import Statistics


def read_trees(
    stored: dict[str, Any], inputs: int, statistics: Statistics | None, count: int, scale: float
) -> list[Tree]:
    """In the design, the columns of the statistics follow the inputs."""
    places = statistics.places if statistics else {}
    cuts = {index: (inputs + column, rank + 0.5) for index, (column, rank) in places.items()}
    roots = stored.get("trees") or [_unfolded(tree) for tree in stored["oblivious_trees"]]
    features = stored["features_info"]
    return [tree for root in roots for tree in _trees(root, features, cuts, count, scale)]


def _unfolded(tree: dict[str, Any], leaf: int = 0, level: int | None = None) -> dict[str, Any]:
    """A symmetric tree as nested nodes. Split k sets bit k of the leaf; the last is the root."""
    splits = tree["splits"] or []
    level = len(splits) if level is None else level
    if level == 0:
        width = len(tree["leaf_values"]) >> len(splits)
        value = tree["leaf_values"][leaf * width : (leaf + 1) * width]
        return {"value": value, "weight": tree["leaf_weights"][leaf]}
    left, right = (_unfolded(tree, leaf | bit << (level - 1), level - 1) for bit in (0, 1))
    return {"split": splits[level - 1], "left": left, "right": right}


def _trees(
    root: dict[str, Any], features: dict[str, Any], cuts: dict[int, Any], count: int, scale: float
) -> Iterator[Tree]:
    nodes, children = [root], []
    for node in nodes:
        children.append((len(nodes), len(nodes) + 1) if "split" in node else (LEAF, LEAF))
        nodes += [node["left"], node["right"]] if "split" in node else []
    left, right = np.array(children).T
    feature, missing_left = np.zeros(len(nodes), int), np.zeros(len(nodes), bool)
    border = np.zeros(len(nodes), np.float32)
    cover = np.zeros(len(nodes))
    values = np.zeros((len(nodes), count))
    categories = {}
    for at, node in reversed(list(enumerate(nodes))):
        if "split" not in node:
            values[at], cover[at] = node["value"], node["weight"]
            continue
        split, cover[at] = node["split"], cover[left[at]] + cover[right[at]]
        if split["split_type"] == "OnlineCtr":
            feature[at], border[at] = cuts[split["split_index"]]
            continue
        if split["split_type"] == "FloatFeature":
            column = features["float_features"][split["float_feature_index"]]
            border[at] = split["border"]
            missing_left[at] = column["nan_value_treatment"] != "AsTrue"
        else:
            column = features["categorical_features"][split["cat_feature_index"]]
            categories[at] = np.array([1 + column["values"].index(split["value"])])
            left[at], right[at] = right[at], left[at]
        feature[at] = column["flat_feature_index"]
    splits = (left, right, feature, float32_at_most(border), missing_left)
    for output, value in enumerate(values.T * scale):
        yield Tree(*splits, cover, value, output, categories)
