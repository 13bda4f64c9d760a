"""CatBoost models with numeric and categorical features."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import catboost
import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.models import links
from daskshap.models.forms import Trees
from daskshap.models.identities import identity_of
from daskshap.models.importers import Request, not_fitted
from daskshap.models.importers.catboost.probes import Statistics, as_json, from_json, label_decoder
from daskshap.models.importers.catboost.trees import read_trees
from daskshap.models.model import Model, Obstacle
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema

_UNKNOWN = "unknown loss"
_SEVERAL_TARGETS = ("MultiRMSE", "MultiRMSEWithMissingValues", "MultiLogloss", "MultiCrossEntropy")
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
    return from_json(content)


def convert(fitted: Any, request: Request) -> Model:
    if not fitted.is_fitted():
        raise not_fitted(fitted)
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
        partial(_native, names, textual),
        partial(predict, prediction_type="RawFormulaVal"),
        link,
        classes,
        respond=partial(_respond, fitted, predict, link, count),
        accept=partial(_accept, names, categorical),
        obstacle=Obstacle("it splits on text or embedding features"),
        had_offset=loss == "RMSE" and _skipped_the_mean(dict(fitted.get_metadata()), bias),
        notes={"rounds": fitted.tree_count_},
    )
    if textual or fitted.get_embedding_feature_indices():
        return model
    stored = as_json(fitted)
    features = stored["features_info"]
    if features.get("ctrs") and request.sampling:
        return replace(model, obstacle=request.sampling)
    if features.get("ctrs") and "trees" in stored and loss in _SEVERAL_TARGETS:
        why = "CatBoost cannot export statistics of several targets"
        return replace(model, obstacle=Obstacle(why, "Train with symmetric trees, the default."))
    statistics = Statistics.of(fitted, stored) if features.get("ctrs") else None
    trees = read_trees(stored, len(names), statistics, count, scale)
    decoders = {
        each["flat_feature_index"]: label_decoder(each.get("values", []))
        for each in features.get("categorical_features", [])
    }
    combines = [(at,) for at in range(len(names))] + statistics.inputs if statistics else None
    intercept = np.broadcast_to(np.asarray(bias, float), count)
    form = Trees(trees, intercept, "sum of sample weights", combines)
    design = partial(_design, decoders, statistics, names)
    hashed = [features.get(key) for key in ("categorical_features", "ctrs")]
    identity = identity_of(json.dumps([hashed, stored.get("ctr_data")], sort_keys=True))
    return replace(model, form=form, design=design, identity=identity)


def _loss(metadata: dict[str, str]) -> str:
    """A sum of models has it under a key of its own, and loses it in a JSON file."""
    for text in (metadata.get("params", ""), metadata.get("loss_function", "")):
        settings = json.loads(text) if text.startswith("{") else {}
        if name := settings.get("loss_function", settings).get("type"):
            return str(name)
    return _UNKNOWN


def _skipped_the_mean(metadata: dict[str, str], bias: Any) -> bool:
    """CatBoost starts from the labels' mean, unless it has a baseline or is told not to."""
    settings = json.loads(metadata.get("params") or "{}")
    skipped = settings.get("boosting_options", {}).get("boost_from_average") is False
    told = "boost_from_average" in settings.get("flat_params", {"boost_from_average": None})
    return skipped and not told and not np.any(bias)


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


def _texts(rows: Rows, index: int) -> Array:
    """Labels as CatBoost hashes them. Booleans are integers, which may since have become floats."""
    labels = (
        int(x) if isinstance(x, bool | float) and float(x).is_integer() else x
        for x in rows.labels(index)
    )
    return np.array([str(label) for label in labels], object)


def _design(
    decoders: dict[int, Any], statistics: Statistics | None, names: list[str], rows: Rows
) -> Array:
    count = len(rows.columns)
    design = np.empty((count + (len(statistics.inputs) if statistics else 0), len(rows)))
    design[:count] = rows.columns
    for index, decoder in decoders.items():
        if decoder is not None and rows.labels(index):
            codes = decoder.predict(_texts(rows, index)[:, None], thread_count=1)
            design[index] = rows.by_label(index, codes, np.nan)
    if statistics and len(rows):
        statistics.fill(design[count:], _native(names, [], rows))
    return design


def _native(names: list[str], textual: list[int], rows: Rows) -> Any:
    def labels(at: int) -> pd.Categorical:
        """As categories, so that CatBoost hashes each label once."""
        codes, texts = pd.factorize(np.append(_texts(rows, at), ""))
        return pd.Categorical.from_codes(rows.by_label(at, codes[:-1], codes[-1]), texts)

    features = enumerate(rows.schema.features)
    columns = [labels(at) if each.categorical else rows.columns[at] for at, each in features]
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False).astype(
        dict.fromkeys(textual, object)
    )
    return frame.set_axis([name or at for at, name in enumerate(names)], axis=1)
