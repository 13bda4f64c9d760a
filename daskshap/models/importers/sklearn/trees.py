"""scikit-learn's trees, forests and boosted trees."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.dummy import DummyClassifier, DummyRegressor

from daskshap.arrays import Array
from daskshap.kernels.trees.tree import LEAF, Tree, float32_at_most
from daskshap.models import links
from daskshap.models.forms import Trees
from daskshap.models.model import Model, Obstacle
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Schema, labelled

_SINGLE = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BOOSTED = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_BITSET, _HASH = 1, 2  # kinds of categorical split
_WEIGHTS = "sum of sample weights"


def covers(fitted: Any) -> bool:
    kinds = (*_SINGLE, *_FORESTS, *_BOOSTED, *_HISTOGRAM, ensemble.IsolationForest)
    return isinstance(fitted, kinds)


def read(fitted: Any, model: Model) -> Model:
    model = replace(model, schema=_with_labels(fitted, model.schema), probabilities=None)
    if isinstance(fitted, _HISTOGRAM):
        return _histogram(fitted, model)
    native = partial(_finite, model.native)
    model = replace(model, native=native, design=lambda rows: _clipped(rows.known()))
    if isinstance(fitted, _BOOSTED):
        return _boosted(fitted, model)
    if isinstance(fitted, ensemble.IsolationForest):
        return _isolation(fitted, model)
    members = [fitted] if isinstance(fitted, _SINGLE) else fitted.estimators_
    classes = np.atleast_1d(getattr(fitted, "n_classes_", [1] * fitted.n_outputs_))
    columns = [
        (at, each) for at, size in enumerate(classes.tolist()) for each in range(size == 2, size)
    ]
    trees: list[Tree] = []
    for member in members:
        values = member.tree_.value[:, *np.transpose(columns)] / len(members)
        trees += _trees(member, values, model.schema)
    form = Trees(trees, np.zeros(len(columns)), _WEIGHTS)
    return replace(model, form=form, outputs=output_names(len(columns), model.classes))


def _clipped(columns: Array) -> Array:
    """These trees refuse infinities; the largest float32 goes where they would."""
    most = float(np.finfo(np.float32).max)
    return np.asarray(np.clip(columns, -most, most))


def _finite(native: Any, rows: Rows) -> Any:
    return native(replace(rows, columns=_clipped(rows.columns)))


def _with_labels(fitted: Any, schema: Schema) -> Schema:
    categorical = getattr(fitted, "is_categorical_", None)
    if categorical is None:
        return schema
    encoder = fitted._preprocessor.transformers_[0][1]
    lists = zip(np.flatnonzero(categorical).tolist(), encoder.categories_, strict=True)
    return schema.updated({at: labelled(schema.names[at], labels) for at, labels in lists})


def _trees(
    member: Any, values: Array, schema: Schema, features: Array | None = None
) -> Iterator[Tree]:
    """One tree for each column of `values`."""
    nodes = member.tree_.__getstate__()["nodes"]
    feature = nodes["feature"] if features is None else features[nodes["feature"].clip(0)]
    threshold, categories = float32_at_most(nodes["threshold"]), {}
    kinds = nodes["split_kind"] if "split_kind" in nodes.dtype.names else ()
    for node in np.flatnonzero(np.isin(kinds, (_BITSET, _HASH))):
        bits, codes = nodes["left_cat_bitset"][node], len(schema.features[feature[node]].labels)
        if kinds[node] == _BITSET:
            left = _bits(bits)
        else:
            left = _mixed(bits[0] ^ np.arange(codes, dtype=np.uint32)) & 1
        categories[node], threshold[node] = np.flatnonzero(left), 0.0
    children = (nodes["left_child"], nodes["right_child"])
    shared = (*children, feature, threshold, nodes["missing_go_to_left"])
    for output, value in enumerate(values.T):
        yield Tree(*shared, nodes["weighted_n_node_samples"], value, output, categories)


def _bits(words: Array) -> Array:
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")


def _mixed(codes: Array) -> Array:
    """The lowbias32 hash, by which extra trees deal categories to the two sides."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        codes = (codes ^ codes >> shift) * np.uint32(factor)
    return codes


def _boosting_link(fitted: Any, count: int) -> links.Link:
    if hasattr(fitted, "classes_"):
        slope = 2 if fitted.loss == "exponential" else 1
        return links.SOFTMAX if count > 1 else links.sigmoid(slope)
    return links.LOG if fitted.loss in ("poisson", "gamma") else links.IDENTITY


def _boosted(fitted: Any, model: Model) -> Model:
    count = fitted.estimators_.shape[1]
    strict = tuple(replace(feature, nullable=False) for feature in model.schema.features)
    model = replace(
        model,
        schema=replace(model.schema, features=strict),
        outputs=output_names(count, model.classes),
        link=_boosting_link(fitted, count),
    )
    if not isinstance(fitted.init_, str | DummyClassifier | DummyRegressor):
        why = "its init estimator predicts differently for each row"
        return replace(model, obstacle=Obstacle(why, "Train without init."))
    trees = [
        replace(each, output=output)
        for (_, output), member in np.ndenumerate(fitted.estimators_)
        for each in _trees(member, member.tree_.value[:, 0] * fitted.learning_rate, model.schema)
    ]
    intercept = fitted._raw_predict_init(np.zeros((1, fitted.n_features_in_), np.float32))[0]
    return replace(model, form=Trees(trees, intercept, _WEIGHTS))


def _histogram(fitted: Any, model: Model) -> Model:
    # Inside the estimator, categorical columns come first.
    order = np.argsort([not each.categorical for each in model.schema.features], kind="stable")
    trees = []
    for predictors in fitted._predictors:
        for output, predictor in enumerate(predictors):
            nodes = predictor.nodes
            categorical = (nodes["is_categorical"] > 0) & (nodes["is_leaf"] == 0)
            bitsets = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][categorical]]
            codes = (np.flatnonzero(_bits(words)) for words in bitsets)
            categories = dict(zip(np.flatnonzero(categorical), codes, strict=True))
            left = np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64))
            threshold = np.where(categorical, 0.0, nodes["num_threshold"])
            feature = order[nodes["feature_idx"]]
            split = (left, nodes["right"], feature, threshold, nodes["missing_go_to_left"])
            trees.append(Tree(*split, nodes["count"], nodes["value"], output, categories))
    intercept = np.ravel(fitted._baseline_prediction)
    return replace(
        model,
        outputs=output_names(len(intercept), model.classes),
        call=partial(fitted._raw_predict, n_threads=1),
        link=_boosting_link(fitted, len(intercept)),
        form=Trees(trees, intercept, "count of rows"),
    )


def _isolation(fitted: Any, model: Model) -> Model:
    trees: list[Tree] = []
    for member, features in zip(fitted.estimators_, fitted.estimators_features_, strict=True):
        depths = member.tree_.compute_node_depths() - 1
        length = depths + _search_length(member.tree_.n_node_samples)
        subset = features if len(features) < fitted.n_features_in_ else None
        trees += _trees(member, length[:, None] / len(fitted.estimators_), model.schema, subset)
    typical = float(_search_length(np.array(fitted.max_samples_)))
    return replace(
        model,
        outputs=("path_length",),
        respond=lambda data: -fitted.score_samples(data),
        call=lambda data: -typical * np.log2(-fitted.score_samples(data)),
        link=links.Link(
            "mean path length", "anomaly score", lambda length: 2 ** (-length / typical)
        ),
        form=Trees(trees, np.zeros(1), _WEIGHTS),
    )


def _search_length(rows: Array) -> Array:
    """The mean depth at which a random tree would isolate one of this many rows."""
    many = np.maximum(rows, 3)
    harmonic = np.log(many - 1) + np.euler_gamma
    return np.where(rows > 2, 2 * harmonic - 2 * (many - 1) / many, rows == 2)
