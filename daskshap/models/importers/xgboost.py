"""XGBoost boosters and their scikit-learn wrappers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core
import xgboost

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.kernels.trees.tree import LEAF, Tree, float32_below
from daskshap.models import links
from daskshap.models.forms import Trees
from daskshap.models.given import with_categories
from daskshap.models.importers import Categories, Request, not_fitted, without_sentinel
from daskshap.models.model import Identity, Model, Obstacle
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Labels, Schema
from daskshap.models.sentinels import suspects

_LOGISTIC = ("binary:logistic", "reg:logistic")
_LOG = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_MEAN_INTERCEPT = ("reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie")
_NO_RESPONSE = ("binary:logitraw", "multi:softmax")  # they predict a margin, and a class
# The types of integer labels, by XGBoost's numbers for them.
_LABEL_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 9))
# Before 3.4 the labels' lengths were counted in characters and then applied to their bytes.
_CUTS_LABELS = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4)


def load(content: bytes) -> xgboost.Booster:
    """A file that a wrapper saved stops at its best round, as that wrapper does."""
    # Its binary parser reads on past the end of a file that is cut short, and may crash.
    if not content.rstrip().endswith(b"}"):
        raise ValueError("it is cut short")
    booster = xgboost.Booster(model_file=bytearray(content))
    best = booster.attr("best_iteration")
    if best is not None and booster.attr("scikit_learn"):
        booster.set_attr(daskshap_rounds=str(int(best) + 1))
    return booster


def convert(fitted: Any, request: Request) -> Model:
    wrapped = isinstance(fitted, xgboost.XGBModel)
    if wrapped and not fitted.__sklearn_is_fitted__():
        raise not_fitted(fitted)
    booster = (fitted.get_booster() if wrapped else fitted).copy()
    booster.set_param({"nthread": 1, "device": "cpu"})
    learner = _stored(booster)
    ensemble = learner["gradient_booster"]
    stored = ensemble.get("gbtree", ensemble)["model"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    count = max(1, int(sizes["num_class"]), int(sizes["num_target"]))
    best = booster.attr("best_iteration") if wrapped else None
    rounds = int(booster.attr("daskshap_rounds") or booster.num_boosted_rounds())
    rounds = rounds if best is None else int(best) + 1
    missing = fitted.missing if wrapped and fitted.missing is not None else np.nan
    link = _link(objective, count)
    listed = getattr(fitted, "classes_", ()) if int(sizes["num_target"]) == 1 else ()
    classes = tuple(np.asarray(listed).tolist())
    schema = _schema(learner, stored.get("cats", {}).get("enc", []), request.categories)
    intercept = np.broadcast_to(_intercept(sizes["base_score"], objective), count)
    predict = partial(_predict, booster, rounds, missing, "trees" in stored)
    supplied = set(request.categories)
    model = Model(
        f"XGBoost {objective}",
        "xgboost",
        schema,
        output_names(count, classes),
        partial(_native, schema, supplied),
        predict,
        link,
        classes,
        respond=None if objective in _NO_RESPONSE else partial(predict, margin=False),
        accept=partial(_accept, schema) if _recodes(schema, schema, supplied) else _matrix_only,
        identity=Identity(repr(float(missing))),
        offset_replaces=float(intercept[0]),
        obstacle=Obstacle("it is a gblinear booster, without trees"),
        design=partial(_design, missing),
        epsilon=float(np.finfo(np.float32).eps),
        notes={"rounds": rounds},
    )
    if "trees" not in stored:
        return model
    used = stored["iteration_indptr"][rounds]
    weights = ensemble.get("weight_drop") or stored.get("weight_drop") or [1.0] * used
    kept = stored["trees"][:used]
    every = zip(kept, _thresholds(kept), stored["tree_info"], weights, strict=False)
    trees = [tree for each in every for tree in _trees(*each)]
    return replace(
        model,
        form=Trees(trees, intercept, "sum of hessians"),
        sentinels={} if wrapped else suspects(trees, schema),  # a wrapper knows its own
        had_offset=bool(kept) and _had_offset(objective, sizes, kept[0]),
    )


def _had_offset(objective: str, sizes: dict[str, str], first: dict[str, Any]) -> bool:
    """Without one, the intercept leaves the first tree no mean to correct.

    Subsampling leaves it some, but far less than the tree gains by its first splits.
    """
    estimated = sizes.get("boost_from_average") == "1" and sizes["base_score"] != "[5E-1]"
    single = first["tree_param"]["size_leaf_vector"] in ("0", "1")
    gains = [gain for gain in first["loss_changes"][:15] if gain > 0]
    if not (estimated and single and gains and objective in _MEAN_INTERCEPT):
        return False
    return bool(first["base_weights"][0] ** 2 * first["sum_hessian"][0] > 3 * np.median(gains))


def _stored(booster: xgboost.Booster) -> Any:
    return pydantic_core.from_json(booster.save_raw("json"))["learner"]  # faster than json's


def _link(objective: str, count: int) -> links.Link:
    if objective in (*_LOGISTIC, "binary:logitraw"):
        return links.sigmoid()
    if objective in _LOG:
        return links.LOG
    if objective.startswith("multi:"):
        return links.SOFTMAX
    reordered = count > 1 and objective in ("reg:quantileerror", "reg:expectileerror")
    return links.MARGIN if reordered or objective == "binary:hinge" else links.IDENTITY


def _intercept(stored: str, objective: str) -> Array:
    """XGBoost stores it on the response scale, and converts it in float32."""
    score = np.array(stored.strip("[]").split(","), np.float32)
    if objective in _LOGISTIC:
        score = -np.log(1 / np.clip(score, 1e-6, 1 - 1e-6) - 1)
    elif objective in _LOG:
        score = np.log(score)
    elif objective == "reg:expectileerror":
        gaps = np.maximum(np.diff(score) - 1e-6, 1e-6)
        score[1:] = gaps + np.log(-np.expm1(-gaps))
    return score.astype(np.float64)


def _thresholds(trees: list[Any]) -> list[Array]:
    """For all trees in one step, which is far quicker than a step for each."""
    conditions = [np.array(tree["split_conditions"], np.float32) for tree in trees]
    ends = np.cumsum([len(each) for each in conditions], dtype=np.int64)
    return np.split(float32_below(np.concatenate([np.empty(0), *conditions])), ends[:-1])


def _trees(stored: dict[str, Any], threshold: Array, output: int, weight: float) -> Iterator[Tree]:
    left, right = np.array(stored["left_children"]), np.array(stored["right_children"])
    condition = np.array(stored["split_conditions"], np.float32)
    missing_left = np.array(stored["default_left"], bool)
    width = int(stored["tree_param"]["size_leaf_vector"])
    if width > 1:
        leaves = np.array(stored["leaf_weights"], np.float32).reshape(-1, width)
        values = leaves[np.where(left == LEAF, right, 0)]
    else:
        values = condition[:, None]

    categories = {}
    segments = (stored[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*segments, strict=True):
        if left[node] != LEAF:
            # XGBoost lists the codes that go right.
            categories[node] = np.array(stored["categories"][start : start + size])
            left[node], right[node] = right[node], left[node]
            missing_left[node], threshold[node] = not missing_left[node], 0.0
    feature, cover = np.array(stored["split_indices"]), np.array(stored["sum_hessian"], np.float32)
    for offset, value in enumerate(values.T.astype(np.float64) * float(np.float32(weight))):
        splits = (left, right, feature, threshold, missing_left)
        yield Tree(*splits, cover, value, output + offset, categories)


def _schema(learner: dict[str, Any], encodings: list[Any], given: Categories) -> Schema:
    count = int(learner["learner_model_param"]["num_feature"])
    schema = Schema.of(learner["feature_names"], count, absent=np.nan, arrays_hold_codes=True)
    encodings = encodings or [{}] * count
    places = [at for at, kind in enumerate(learner["feature_types"]) if kind == "c"]
    features = {at: _categorical(schema.names[at], encodings[at], given) for at in places}
    return schema.updated({at: replace(x, as_category=x.categorical) for at, x in features.items()})


def _categorical(name: str, encoding: dict[str, Any], given: Categories) -> Feature:
    if not encoding.get("values") and not encoding.get("offsets"):
        return Feature(name, "label", given[name]) if name in given else Feature(name, "code")
    if "offsets" not in encoding:
        return Feature(name, "label", tuple(encoding["values"]), _LABEL_TYPES.get(encoding["type"]))
    stored = encoding["utf8_bytes" if "utf8_bytes" in encoding else "values"]  # renamed in 3.5
    text = np.array(stored).astype(np.uint8).tobytes()
    labels = tuple(text[a:b].decode(errors="replace") for a, b in pairwise(encoding["offsets"]))
    if text.isascii() or not (_CUTS_LABELS or "\ufffd" in "".join(labels)):
        return Feature(name, "label", labels)

    def recognises(listed: Labels) -> bool:
        ends = np.cumsum([0, *(len(str(label)) for label in listed)]).tolist()
        cut = ends == encoding["offsets"] and "".join(map(str, listed)).encode().startswith(text)
        return cut or listed == labels

    if name not in given:
        return Feature(name, "code", recognises=recognises)
    if not recognises(given[name]):
        raise InputError(
            f"categories.{name} is not the list that the model was trained with. Give all of the "
            "training column's categories, in their order."
        )
    return Feature(name, "label", given[name])


def _design(missing: float, rows: Rows) -> Array:
    columns = rows.known()
    return columns if np.isnan(missing) else without_sentinel(missing, columns)


def _recodes(schema: Schema, bound: Schema, supplied: set[str]) -> bool:
    """Whether XGBoost knows all the labels that rows were bound to."""
    pairs = zip(schema.features, bound.features, strict=True)
    return all(
        x.categorical and own.name not in supplied for own, x in pairs if own.kind != "number"
    )


def _accept(schema: Schema, data: Any) -> Any:
    if not isinstance(data, pd.DataFrame):
        return data
    frame = with_categories(schema, data)
    for at, feature in enumerate(schema.features):
        if feature.categorical:  # XGBoost takes an unseen label for its neighbour in the alphabet
            unseen = frame[at].cat.categories.difference(feature.labels)
            frame[at] = frame[at].cat.remove_categories(unseen)
    return frame


def _matrix_only(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        raise ValueError("XGBoost takes codes where it has lost the labels")
    return data


def _native(schema: Schema, supplied: set[str], rows: Rows) -> Any:
    """Labels where XGBoost can recode them itself, so that it checks our reading of them."""
    columns = rows.known()
    labelled = {at: each for at, each in enumerate(schema.features) if each.kind != "number"}
    if not (labelled and _recodes(schema, rows.schema, supplied)):
        return columns.T
    frame: dict[int, Any] = dict(enumerate(columns))
    for at, each in labelled.items():
        codes = np.nan_to_num(columns[at], nan=-1).astype(np.int64)
        frame[at] = pd.Categorical.from_codes(codes, pd.Index(each.labels, each.dtype))
    return pd.DataFrame(frame, copy=False)


def _predict(
    booster: Any, rounds: int, missing: float, has_trees: bool, data: Any, margin: bool = True
) -> Any:
    if not has_trees:
        matrix = xgboost.DMatrix(data, missing=missing, nthread=1)
        return booster.predict(matrix, output_margin=margin, validate_features=False)
    return booster.inplace_predict(
        data,
        iteration_range=(0, rounds),
        predict_type="margin" if margin else "value",
        missing=missing,
        validate_features=False,
    )
