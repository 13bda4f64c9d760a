"""CatBoost models with numeric and one-hot splits."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.kernels.trees.tree import LEAF, Tree, float32_at_most
from daskshap.models import links
from daskshap.models.forms import Trees
from daskshap.models.importers import Categories
from daskshap.models.model import Model, output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema

_UNKNOWN = "unknown loss"
_LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal"), links.sigmoid()),
    **dict.fromkeys(("MultiClassOneVsAll", "MultiLogloss", "MultiCrossEntropy"), links.sigmoid()),
    **dict.fromkeys(("Poisson", "Tweedie"), links.LOG),
    **dict.fromkeys(("RMSEWithUncertainty", "Cox", "SurvivalAft"), links.MARGIN),
    "MultiClass": links.SOFTMAX,
}


def load(content: bytes) -> catboost.CatBoost:
    if content.startswith(b"CBM"):
        return catboost.CatBoost().load_model(blob=content)
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.json")).write_bytes(content)
        return catboost.CatBoost().load_model(str(path), format="json")


def convert(fitted: Any, categories: Categories) -> Model:
    if not fitted.is_fitted():
        raise InputError(f"the {type(fitted).__name__} is not fitted. Call fit first.")
    names, categorical = fitted.feature_names_, fitted.get_cat_feature_indices()
    textual = fitted.get_text_feature_indices()
    made_up = names == [str(index) for index in range(len(names))] or not all(names)
    schema = Schema.of(None if made_up else names, len(names))
    schema = schema.updated(
        {at: Feature(schema.names[at], "open", nullable=False) for at in categorical + textual}
    )
    loss = _loss(dict(fitted.get_metadata()))
    scale, bias = fitted.get_scale_and_bias()
    count = len(fitted.get_leaf_values()) // int(fitted.get_tree_leaf_counts().sum())
    classes = tuple(np.asarray(fitted.classes_ if fitted.classes_ is not None else ()).tolist())
    link = _link(fitted, loss, count if classes else 0)
    predict = partial(catboost.CatBoost.predict, fitted, thread_count=1)  # a ranker's has no types
    model = Model(
        f"CatBoost {loss}",
        "catboost",
        schema,
        output_names(count, classes),
        partial(_native, names),
        partial(predict, prediction_type="RawFormulaVal"),
        link,
        classes,
        respond=partial(_respond, fitted, predict, link, count),
        accept=partial(_accept, names, categorical),
        obstacle="it splits on text or embedding features",
        notes={"rounds": fitted.tree_count_},
    )
    if textual or fitted.get_embedding_feature_indices():
        return model
    with TemporaryDirectory() as folder:
        fitted.save_model(path := str(Path(folder, "model.json")), format="json")
        stored = json.loads(Path(path).read_bytes())
    features = stored["features_info"]
    if features.get("ctrs"):
        obstacle = (
            "it splits on target statistics of categories (raise one_hot_max_size to avoid them)"
        )
        return replace(model, obstacle=obstacle)
    roots = stored.get("trees") or [_unfolded(tree) for tree in stored["oblivious_trees"]]
    trees = [tree for root in roots for tree in _trees(root, features, count, scale)]
    decoders = {
        each["flat_feature_index"]: _decoder(each.get("values", []))
        for each in features.get("categorical_features", [])
    }
    form = Trees(trees, np.broadcast_to(np.asarray(bias, float), count), "sum of sample weights")
    return replace(model, form=form, design=partial(_design, decoders))


def _loss(metadata: dict[str, str]) -> str:
    """A sum of models has it under a key of its own, and loses it in a JSON file."""
    for text in (metadata.get("params", ""), metadata.get("loss_function", "")):
        settings = json.loads(text) if text.startswith("{") else {}
        if name := settings.get("loss_function", settings).get("type"):
            return str(name)
    return _UNKNOWN


def _link(fitted: Any, loss: str, class_outputs: int) -> links.Link:
    if loss in _LINKS:
        return _LINKS[loss]
    if class_outputs or isinstance(fitted, catboost.CatBoostClassifier):
        return links.SOFTMAX if class_outputs > 1 else links.sigmoid()
    typed = isinstance(fitted, catboost.CatBoostRegressor | catboost.CatBoostRanker)
    return links.MARGIN if loss == _UNKNOWN and not typed else links.IDENTITY


def _respond(fitted: Any, predict: Any, link: links.Link, count: int, data: Any) -> Any:
    if link.classifies:
        chances = predict(data, prediction_type="Probability")
        return chances[:, 1] if count == 1 else chances
    if isinstance(fitted, catboost.CatBoostRegressor):
        return fitted.predict(data, thread_count=1)
    return predict(data, prediction_type="Exponent" if link is links.LOG else "RawFormulaVal")


def _accept(names: list[str], categorical: list[int], data: Any) -> Any:
    if not isinstance(data, pd.DataFrame):
        return data
    types = {
        at: object if at in categorical else np.float64 for at in data if data[at].dtype != "O"
    }
    return data.astype(types).set_axis([name or at for at, name in enumerate(names)], axis=1)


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
    root: dict[str, Any], features: dict[str, Any], count: int, scale: float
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


def _decoder(hashes: list[int]) -> catboost.CatBoost | None:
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
    return load(json.dumps(stored).encode())


def _texts(rows: Rows, index: int) -> Array:
    """Labels as CatBoost hashes them. Booleans are integers, which may since have become floats."""
    labels = (
        int(x) if isinstance(x, bool | float) and float(x).is_integer() else x
        for x in rows.labels(index)
    )
    return np.array([str(label) for label in labels], object)


def _design(decoders: dict[int, Any], rows: Rows) -> Array:
    columns = rows.columns.copy()
    for index, decoder in decoders.items():
        if decoder is not None and rows.labels(index):
            codes = decoder.predict(_texts(rows, index)[:, None], thread_count=1)
            columns[index] = rows.by_label(index, codes, np.nan)
    return columns


def _native(names: list[str], rows: Rows) -> Any:
    columns = [
        pd.Series(rows.by_label(at, _texts(rows, at), ""), dtype=object)
        if each.categorical
        else rows.columns[at]
        for at, each in enumerate(rows.schema.features)
    ]
    return pd.DataFrame({name or at: columns[at] for at, name in enumerate(names)}, copy=False)
