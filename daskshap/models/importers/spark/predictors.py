"""The last stage of a Spark ML model, as a model of its vector of features."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.trees.tree import LEAF, Tree
from daskshap.models import links
from daskshap.models.forms import Linear, Trees
from daskshap.models.importers import Request
from daskshap.models.importers.spark.saved import SavedStage, matrix, vector
from daskshap.models.model import Model
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Schema

_CONTINUOUS = -1  # a split's number of categories


def _model(form: Trees | Linear, features: int, link: links.Link, classes: int = 0) -> Model:
    outputs = output_names(len(form.intercept), range(classes))
    schema, call = Schema.of(None, features), partial(_predict, form)
    return Model(
        "", "pyspark", schema, outputs, Rows.known, call, link, (*range(classes),), form=form
    )


def _linear(stage: SavedStage) -> Model:
    weights = vector(stage.data["coefficients"])
    form = Linear(weights[None], np.array([stage.data["intercept"]]))
    if stage.kind == "LinearSVCModel":
        return _model(form, len(weights), links.MARGIN, 2)
    return _model(form, len(weights), links.IDENTITY)


def _logistic(stage: SavedStage) -> Model:
    weights = matrix(stage.data["coefficientMatrix"])
    intercept = vector(stage.data["interceptVector"])
    if len(weights) == 2:  # the multinomial family, whose two margins differ by the log-odds
        weights, intercept = np.diff(weights, axis=0), np.diff(intercept)
    link = links.SOFTMAX if len(weights) > 1 else links.sigmoid()
    return _model(Linear(weights, intercept), weights.shape[1], link, stage.data["numClasses"])


def _forest(stage: SavedStage) -> Model:
    members, classes = _members(stage), stage.metadata.get("numClasses", 0)
    trees = []
    for nodes in members.values():
        counts = np.array([node["impurityStats"] for node in nodes])
        if classes:
            values = counts / counts.sum(axis=1, keepdims=True).clip(min=1e-300)
            values, cover = values[:, 1:] if classes == 2 else values, counts.sum(axis=1)
        else:
            values, cover = np.array([[node["prediction"]] for node in nodes]), counts[:, 0]
        trees += _trees(nodes, values / len(members), cover)
    form = Trees(trees, np.zeros(values.shape[1]), "sum of sample weights")
    link = links.PROBABILITY if classes else links.IDENTITY
    return _model(form, stage.metadata["numFeatures"], link, classes)


def _boosted(stage: SavedStage) -> Model:
    weights = dict(
        zip(*stage.table("treesMetadata").select([0, 2]).to_pydict().values(), strict=True)
    )
    trees = []
    for number, nodes in _members(stage).items():
        values = weights[number] * np.array([[node["prediction"]] for node in nodes])
        trees += _trees(nodes, values, np.array([node["impurityStats"][0] for node in nodes]))
    form = Trees(trees, np.zeros(1), "sum of sample weights")
    if stage.kind == "GBTClassificationModel":
        return _model(form, stage.metadata["numFeatures"], links.sigmoid(2), 2)
    return _model(form, stage.metadata["numFeatures"], links.IDENTITY)


def _members(stage: SavedStage) -> dict[int, list[Any]]:
    """The nodes of each tree, in the order of their numbers."""
    members = defaultdict(list)
    for row in stage.table().to_pylist():
        members[row.get("treeID", 0)].append(row.get("nodeData", row))
    return {at: sorted(members[at], key=lambda node: node["id"]) for at in sorted(members)}


def _trees(nodes: list[Any], values: Array, cover: Array) -> list[Tree]:
    left, right = (np.array([node[side] for node in nodes]) for side in ("leftChild", "rightChild"))
    feature = np.array([max(node["split"]["featureIndex"], 0) for node in nodes])
    threshold, categories = np.zeros(len(nodes)), {}
    for at in np.flatnonzero(left != LEAF):
        split = nodes[at]["split"]
        listed, count = split["leftCategoriesOrThreshold"], split["numCategories"]
        if count == _CONTINUOUS:
            threshold[at] = listed[0]
        elif len(listed) <= count // 2:
            categories[at] = np.array(listed, int)
        else:  # Spark tests the shorter list, so here an unknown category goes left
            categories[at] = np.setdiff1d(np.arange(count), listed).astype(int)
            left[at], right[at] = right[at], left[at]
    splits = (left, right, feature, threshold, np.zeros(len(nodes), bool), cover)
    return [Tree(*splits, value, output, categories) for output, value in enumerate(values.T)]


def _xgboost(stage: SavedStage) -> Model:
    from daskshap.models.importers import xgboost

    booster = xgboost.load(stage.text("model"))
    if (best := booster.attr("best_iteration")) is not None:
        booster.set_attr(daskshap_rounds=str(int(best) + 1))
    model = xgboost.convert(booster, Request())
    classes = max(2, len(model.outputs)) if "Classifier" in stage.kind else 0
    return replace(model, classes=tuple(range(classes)))


def _predict(form: Trees | Linear, rows: Array) -> Array:
    """What the methods that only call a model ask, since workers have no Spark."""
    if isinstance(form, Linear):
        return np.asarray(rows @ form.weights.T + form.intercept)
    output = np.zeros((len(rows), len(form.intercept)))
    for tree in form.trees:
        waiting = [(0, np.arange(len(rows)))]
        while waiting:
            node, here = waiting.pop()
            if tree.left[node] == LEAF:
                output[here, tree.output] += tree.value[node]
            elif len(here):
                x, listed = rows[here, tree.feature[node]], tree.categories.get(node)
                left = x <= tree.threshold[node] if listed is None else np.isin(x, listed)
                waiting += [(tree.left[node], here[left]), (tree.right[node], here[~left])]
    return output


PREDICTORS: dict[str, Callable[[SavedStage], Model]] = {
    "DecisionTreeClassificationModel": _forest,
    "DecisionTreeRegressionModel": _forest,
    "RandomForestClassificationModel": _forest,
    "RandomForestRegressionModel": _forest,
    "GBTClassificationModel": _boosted,
    "GBTRegressionModel": _boosted,
    "LinearRegressionModel": _linear,
    "LinearSVCModel": _linear,
    "LogisticRegressionModel": _logistic,
    "SparkXGBClassifierModel": _xgboost,
    "SparkXGBRankerModel": _xgboost,
    "SparkXGBRegressorModel": _xgboost,
}
