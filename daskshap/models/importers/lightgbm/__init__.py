"""LightGBM boosters and their scikit-learn wrappers, read from the lossless text model."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.kernels.trees.tree import ALMOST_ZERO, LEAF, Tree
from daskshap.models import links
from daskshap.models.forms import Trees
from daskshap.models.given import is_category, with_categories
from daskshap.models.importers import Categories, Request, not_fitted
from daskshap.models.importers.lightgbm.categories import Column, owners_in, sure_owners
from daskshap.models.model import Model, Obstacle
from daskshap.models.outputs import output_names
from daskshap.models.schema import Feature, Labels, Schema

_AS_ZERO, _ZERO, _NAN = range(3)  # a node's missing type
_MEAN_INTERCEPT = ("regression", "binary", "poisson", "gamma", "tweedie")


def load(content: bytes) -> lightgbm.Booster:
    # Not `splitlines`, which also ends a line at characters that a feature's name may hold.
    text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")) + "\n"
    sizes = re.search(r"^tree_sizes=(.*)$", text, re.MULTILINE)
    if "\nend of trees\n" not in text or (
        "\nparameters:" in text and "\nend of parameters" not in text
    ):
        raise ValueError("the file is cut short")
    # With the sizes, LightGBM parses trees in threads, where a damaged one aborts the process.
    booster = lightgbm.Booster(model_str=text.replace(f"{sizes[0]}\n", "", 1) if sizes else text)
    if sizes and booster.num_trees() != len(sizes[1].split()):
        raise ValueError("some of its trees are missing")
    return booster


def convert(fitted: Any, request: Request) -> Model:
    wrapped = isinstance(fitted, lightgbm.LGBMModel)
    if wrapped and not fitted.__sklearn_is_fitted__():
        raise not_fitted(fitted)
    booster = fitted.booster_ if wrapped else fitted
    text = booster.model_to_string()  # up to the best round, like predict
    head, *blocks = text.partition("\nend of trees")[0].split("\nTree=")
    header, stored = _fields(head), [_fields(block) for block in blocks]
    count, objective = int(header["num_tree_per_iteration"]), header.get("objective", "custom")
    rounds = len(stored) // count
    scale = 1 / rounds if "average_output" in header else 1.0
    classes = tuple(np.asarray(getattr(fitted, "classes_", ())).tolist())
    names = header["feature_names"].split(" ")
    made_up = names == [f"Column_{index}" for index in range(len(names))]
    arrays: dict[str, Any] = {"arrays_hold_codes": True, "integer_arrays": "float32"}
    own = lightgbm.Booster(model_str=text)
    own.pandas_categorical = booster.pandas_categorical
    model = Model(
        f"LightGBM {objective.split()[0]}",
        "lightgbm",
        Schema.of(None if made_up else names, len(names), **arrays),
        output_names(count, classes),
        lambda rows: np.ascontiguousarray(rows.known().T),
        partial(_predict, own, scale),
        _link(objective),
        classes,
        respond=partial(own.predict, num_threads=1),
        obstacle=Obstacle("its leaves are linear models (linear_tree)", "Train without that."),
        had_offset=_had_offset(objective, text, stored),
        notes={"rounds": rounds},
    )
    if not any(tree.get("is_linear") == "1" for tree in stored):
        trees = [_tree(tree, index % count, scale) for index, tree in enumerate(stored)]
        model = replace(model, form=Trees(trees, np.zeros(count), "count of rows"))
    return _with_labels(model, header, text, booster.pandas_categorical, request.categories)


def _had_offset(objective: str, text: str, trees: list[dict[str, str]]) -> bool:
    """Without one, LightGBM adds the labels' mean to its first tree, and marks it as not shrunk.

    It skips a mean of zero. Then that tree has no mean to correct, unless it samples its rows.
    """
    plain = "[boost_from_average: 1]" in text and "[boosting: gbdt]" in text
    if not (plain and trees and objective.split()[0] in _MEAN_INTERCEPT):
        return False
    sampled = re.search(r"bagging_freq: [1-9]|data_sample_strategy: goss", text)
    unclear = sampled and objective.startswith(("binary", "regression"))  # their mean is often 0
    root = float((trees[0].get("internal_value") or "0").split()[0])
    return trees[0].get("shrinkage") != "1" and abs(root) > 1e-6 and not unclear


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _predict(booster: Any, scale: float, data: Any) -> Any:
    # In forest mode the raw score is a sum, although the prediction is a mean.
    return booster.predict(data, raw_score=True, num_threads=1) * scale


def _link(objective: str) -> links.Link:
    name, *settings = objective.split()
    slope = next((float(each[8:]) for each in settings if each.startswith("sigmoid:")), 1.0)
    if name in ("binary", "multiclassova", "cross_entropy"):
        return links.sigmoid(slope)
    if name in ("poisson", "gamma", "tweedie"):
        return links.LOG
    if name == "cross_entropy_lambda":
        return links.Link("margin", "intensity", links.softplus)
    if "sqrt" in settings:
        return links.Link("square root of prediction", "prediction", lambda raw: raw * np.abs(raw))
    return {"multiclass": links.SOFTMAX, "custom": links.MARGIN}.get(name, links.IDENTITY)


def _tree(stored: dict[str, str], output: int, scale: float) -> Tree:
    def read(key: str, dtype: type = np.int64) -> Array:
        return np.array(stored.get(key, "").split(), dtype)

    leaves = read("leaf_value", np.float64)
    splits = len(leaves) - 1

    def nodes(values: Array, fill: Any = 0) -> Array:
        return np.concatenate([values[:splits], np.full(len(leaves), fill, values.dtype)])

    children = np.array([read("left_child"), read("right_child")])
    left, right = np.where(children < 0, splits + ~children, children)
    decision, threshold = read("decision_type"), read("threshold", np.float64)
    missing_type = decision >> 2 & 3
    missing_left = np.where(missing_type == _AS_ZERO, threshold >= 0, decision & 2 > 0)
    bounds, bits = read("cat_boundaries"), read("cat_threshold", np.uint32)
    categories = {}
    for node in np.flatnonzero(decision & 1):
        words = bits[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
        flags = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
        categories[node] = np.flatnonzero(flags)

    # LightGBM reads tiny inputs as zero, so a threshold among them moves to their edge.
    edge = np.where(threshold < 0, np.nextafter(-ALMOST_ZERO, -1), ALMOST_ZERO)
    threshold = np.where(np.abs(threshold) <= ALMOST_ZERO, edge, threshold)
    threshold[list(categories)], missing_left[list(categories)] = np.nextafter(-1, 0), False
    cover = np.concatenate([np.zeros(splits), np.resize(read("leaf_count"), len(leaves))])
    cover[:splits] = read("internal_count")[:splits]
    return Tree(
        nodes(left, LEAF),
        nodes(right, LEAF),
        nodes(read("split_feature")),
        nodes(threshold),
        nodes(missing_left),
        cover,
        np.concatenate([np.zeros(splits), leaves * scale]),
        output,
        categories,
        nodes(missing_type == _ZERO),
    )


def _with_labels(
    model: Model, header: dict[str, str], text: str, stored: list[Any] | None, given: Categories
) -> Model:
    """Labels that neither the model nor `given` places are left for a table to settle."""
    setting = re.search(r"^\[categorical_feature: ([\d,]*)\]$", text, re.MULTILINE)
    declared = {int(index) for index in re.findall(r"\d+", setting[1] if setting else "")}
    given = {name.replace(" ", "_"): labels for name, labels in given.items()}
    lists: list[Labels] = [tuple(each) for each in stored or []]
    count = len(lists)
    known = {}
    columns = []
    listed = set()  # the known features that own a list
    for at, seen in enumerate(header["feature_infos"].split(" ")):
        name = model.schema.names[at]
        values = [] if seen == "none" else [float(each) for each in seen.strip("[]").split(":")]
        if name not in given:
            columns.append(Column(at, name, values, at in declared or seen[0] not in "[n"))
            continue
        known[at] = given[name]
        if given[name] in lists:
            lists.remove(given[name])
            listed.add(at)
    if stored is None:  # trained on an array or a binary file, which may have been of codes
        coded = {x.place: Feature(x.name, recognises=_are_codes) for x in columns if x.may_be_codes}
        model = replace(model, schema=model.schema.updated(coded))

    def owned_by(owners: tuple[int, ...]) -> Model:
        labels = known | dict(zip(owners, lists, strict=False))
        names, typed = model.schema.names, {*listed, *owners}
        features = {
            at: Feature(names[at], "label", labels[at], as_category=at in typed) for at in labels
        }
        schema = model.schema.updated(features)
        return replace(model, schema=schema, accept=partial(_accept, schema, count))

    if (owners := sure_owners(lists, columns)) is not None:
        return owned_by(owners)
    return replace(owned_by(()), settle=lambda table: owned_by(owners_in(table, lists, columns)))


def _are_codes(labels: Labels) -> bool:
    return labels == tuple(range(len(labels)))


def _accept(schema: Schema, lists: int, data: Any) -> Any:
    """LightGBM hands its lists to the category columns in turn, so it checks our reading."""
    if not isinstance(data, pd.DataFrame):
        return data
    typed = [at for at in data if is_category(data[at])]
    labelled = [at for at, feature in enumerate(schema.features) if feature.categorical]
    owners = typed if len(typed) == lists else labelled
    if len(labelled) > lists or len(owners) != lists:
        raise ValueError("LightGBM takes codes for the labels that `categories` gave")
    features = {
        at: replace(feature, kind="label" if at in owners else "number")
        for at, feature in enumerate(schema.features)
    }
    return with_categories(schema.updated(features), data)
