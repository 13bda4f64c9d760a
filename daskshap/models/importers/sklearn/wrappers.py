"""scikit-learn's estimators that are made of others, as weighted sums of linked parts."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble, model_selection, multioutput
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from daskshap.arrays import Array
from daskshap.models import links
from daskshap.models.forms import Linear
from daskshap.models.identities import identity_of
from daskshap.models.importers import Request, import_model
from daskshap.models.importers.black_boxes import black_box, recorded_names
from daskshap.models.importers.sklearn import targets
from daskshap.models.importers.sklearn.calibration import Calibration, UnknownRule
from daskshap.models.model import Model, Obstacle, Part, Threshold
from daskshap.models.networks import Network
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Labels, Schema
from daskshap.models.sums import summed

_MARGIN, _CHANCES, _PREDICTION = "decision_function", "predict_proba", "predict"
_THRESHOLDS = (model_selection.FixedThresholdClassifier, model_selection.TunedThresholdClassifierCV)


class _NoSum(Exception):
    """Its arguments are those of an Obstacle."""


def passes_on(fitted: Any) -> bool:
    """Whether its scores are those of one estimator inside it."""
    return isinstance(fitted, (FrozenEstimator, *_THRESHOLDS))


def read_inner(fitted: Any, request: Request) -> Model:
    model = _read_inner(fitted, request)
    return replace(model, threshold=_threshold(fitted, model.classes))


def _threshold(fitted: Any, classes: Labels) -> Threshold | None:
    if isinstance(fitted, FrozenEstimator):
        return _threshold(fitted.estimator, classes)
    if not isinstance(fitted, _THRESHOLDS):
        return None
    of_margin = fitted.response_method == _MARGIN or not hasattr(fitted, _CHANCES)
    value = fitted.best_threshold_ if hasattr(fitted, "best_threshold_") else fitted.threshold
    if value == "auto":
        value = 0.0 if of_margin else 0.5
    if getattr(fitted, "pos_label", None) in classes[:1]:
        return Threshold(-value if of_margin else 1 - value, of_margin, inclusive=False)
    return Threshold(value, of_margin, inclusive=True)


def _read_inner(fitted: Any, request: Request) -> Model:
    estimator = _inner(fitted)
    inner = import_model(estimator, replace(request, sampling=None))
    if not hasattr(fitted, "estimator_") and not isinstance(fitted, FrozenEstimator):
        fitted = estimator  # a threshold that was never fitted has no record of its columns
    wrapper = black_box(fitted, names_of(fitted))
    if obstacle := inner.obstacle if inner.form is None else request.sampling:
        return replace(wrapper, obstacle=obstacle)
    same_output = hasattr(fitted, _MARGIN) or inner.link.response is links.same
    # The wrapper has only the response. That takes a background; without one, the margin stands in.
    if request.raw and request.background and not same_output:
        return _read(partial(_alone, estimator), fitted, wrapper, request)
    return replace(inner, kind=f"{wrapper.kind} of {inner.kind}")


def names_of(fitted: Any) -> list[str] | None:
    """Those of its columns. A wrapper takes its record from one part, which may not serve.

    CatBoost keeps its names elsewhere, and LightGBM has underscores where the others need spaces.
    """
    found = filter(None, [recorded_names(fitted), *map(names_of, _members(fitted))])
    return max(found, key=lambda names: "".join(names).count(" "), default=None)


def _members(fitted: Any) -> list[Any]:
    """Those that get the wrapper's own table."""
    if passes_on(fitted):
        return [_inner(fitted)]
    if isinstance(fitted, Pipeline):
        return [fitted[0]]
    if not covers(fitted) or hasattr(fitted, "estimators_features_"):
        return []
    folds = [each.estimator for each in getattr(fitted, "calibrated_classifiers_", [])]
    return folds or list(getattr(fitted, "estimators_", None) or [fitted.regressor_])


def _inner(fitted: Any) -> Any:
    frozen = isinstance(fitted, FrozenEstimator)
    return fitted.estimator if frozen else getattr(fitted, "estimator_", fitted.estimator)


def covers(fitted: Any) -> bool:
    return isinstance(fitted, tuple(_READERS))


def read(fitted: Any, wrapper: Model, request: Request) -> Model:
    reader = next(each for kind, each in _READERS.items() if isinstance(fitted, kind))
    return _read(reader, fitted, wrapper, request)


def _read(reader: Any, fitted: Any, wrapper: Model, request: Request) -> Model:
    try:
        model: Model = reader(fitted, wrapper, replace(request, background=False, sampling=None))
    except _NoSum as refusal:
        return replace(wrapper, obstacle=Obstacle(*refusal.args))
    return replace(wrapper, obstacle=request.sampling) if request.sampling else model


def _part(estimator: Any, method: str, request: Request) -> Part:
    """With the links that turn its raw outputs into what the method returns."""
    model = import_model(estimator, replace(request, raw=method == _MARGIN))
    link, name = model.link, f"its part {model.kind}"
    if model.form is None:
        raise _NoSum(f"of {name}: {model.obstacle.why}", model.obstacle.remedy)
    if not model.schema.features:
        raise _NoSum(f"{name} has no record of its columns")
    if isinstance(model.form, Network):
        raise _NoSum(f"{name} has no exact method")
    if method == _PREDICTION and model.classes:
        raise _NoSum(f"{name} votes for a class, rather than scoring it")
    if method != _MARGIN and (model.probabilities or not link.response or not link.elementwise):
        raise _NoSum(f"the output of {name} is no curve of one margin at a time")
    chain = () if method == _MARGIN or link.response is links.same else (link,)
    return Part(model, chain, np.eye(len(model.outputs)), np.arange(len(model.schema.features)))


def _response(estimator: Any) -> str:
    return _CHANCES if hasattr(estimator, _CHANCES) else _PREDICTION


def _mean(wrapper: Model, parts: list[Part], weights: Any = None) -> Model:
    shares = np.ones(len(parts)) if weights is None else np.asarray(weights, float)
    if any(len(part.weights) != len(wrapper.outputs or parts[0].weights) for part in parts):
        raise _NoSum("some of its parts never saw some classes")
    pairs = zip(parts, shares / shares.sum(), strict=True)
    weighted = [replace(part, weights=part.weights * share) for part, share in pairs]
    return summed(wrapper, weighted, np.zeros(len(parts[0].weights)))


def _alone(estimator: Any, fitted: Any, wrapper: Model, request: Request) -> Model:
    return _mean(wrapper, [_part(estimator, _response(fitted), request)])


def _calibrated(fitted: Any, wrapper: Model, request: Request) -> Model:
    if len(wrapper.classes) > 2:
        raise _NoSum(
            "it divides each class's probability by the sum of all",
            "The estimator inside it can be explained on its own scale.",
        )
    parts = []
    for fold in fitted.calibrated_classifiers_:
        try:
            calibration = Calibration(fold)
            part = _part(fold.estimator, calibration.method, request)
            curve = calibration.link(part)
        except UnknownRule:
            why = f"daskshap does not know how scikit-learn {sklearn.__version__} calibrates it"
            raise _NoSum(why, "The estimator inside it can be explained exactly.") from None
        parts.append(replace(part, links=(*part.links, curve)))
    return _mean(wrapper, parts)


def _voting(fitted: Any, wrapper: Model, request: Request) -> Model:
    if getattr(fitted, "voting", "soft") != "soft":
        raise _NoSum("it counts votes for classes", "Set voting='soft'.")
    parts = [_part(each, _response(fitted), request) for each in fitted.estimators_]
    return _mean(wrapper, parts, fitted._weights_not_none)


def _bagging(fitted: Any, wrapper: Model, request: Request) -> Model:
    method = _MARGIN if request.raw and hasattr(fitted, _MARGIN) else _response(fitted.estimator_)
    if method != _MARGIN and wrapper.probabilities:
        wrapper = replace(wrapper, call=wrapper.probabilities, link=links.PROBABILITY)
    members = zip(fitted.estimators_, fitted.estimators_features_, strict=True)
    parts = [replace(_part(each, method, request), columns=taken) for each, taken in members]
    return replace(_mean(wrapper, parts), design=_as_one_array)


def _as_one_array(rows: Rows) -> Rows:
    """Bagging hands its parts an array, which has one type for all columns."""
    alike = len(rows.narrow) == len(rows.columns)
    common = np.result_type(*set(rows.narrow.values())) if alike else None
    return replace(rows, narrow=dict.fromkeys(rows.narrow if alike else (), common))


def _stacking(fitted: Any, wrapper: Model, request: Request) -> Model:
    final = import_model(fitted.final_estimator_, request)
    if not isinstance(final.form, Linear) or final.source is not None:
        raise _NoSum(
            f"its final step, {final.kind}, is not a plain linear model",
            "Stack with a linear or logistic regression.",
        )
    joint = not request.raw and (final.probabilities or not final.link.elementwise)
    if joint or (final.link.response is not links.same and not wrapper.classes):
        raise _NoSum("its output is no curve of one margin at a time", "Use scale = 'raw'.")
    methods = [each for each in fitted.stack_method_ if each != "drop"]
    parts, weights = [], final.form.weights
    for estimator, method in zip(fitted.estimators_, methods, strict=True):
        part = _part(estimator, method, request)
        own, weights = np.split(weights, [len(part.weights)], axis=1)
        parts.append(replace(part, weights=own))
    if fitted.passthrough:
        parts.append(_passed_through(weights, wrapper.schema))
    wrapper = replace(wrapper, link=final.link, epsilon=final.epsilon)
    return summed(wrapper, parts, np.array(final.form.intercept, float))


def _passed_through(weights: Array, schema: Schema) -> Part:
    outputs, count = weights.shape
    model = Model(
        "its own columns",
        "sklearn",
        Schema.of(schema.names if schema.named else None, count, sklearn_rules=True),
        output_names(outputs),
        Rows.known,
        lambda columns: (weights @ columns).T,
        form=Linear(weights, np.zeros(outputs)),
    )
    return Part(model, (), np.eye(outputs), np.arange(count))


def _transformed_target(fitted: Any, wrapper: Model, request: Request) -> Model:
    part = _part(fitted.regressor_, _PREDICTION, request)
    count = len(part.weights)
    if (line := targets.straight_inverse(fitted.transformer_, count)) is not None:
        return summed(wrapper, [replace(part, weights=np.diag(line.slopes))], line.intercepts)
    curve = targets.inverse(fitted.transformer_, count)
    if curve is None:
        raise _NoSum("it may transform its targets together", "Explain its regressor_.")
    wrapper = replace(wrapper, identity=identity_of(fitted.transformer_))
    return _mean(wrapper, [replace(part, links=(*part.links, curve))])


def _multi_output(fitted: Any, wrapper: Model, request: Request) -> Model:
    parts = [_part(each, _response(fitted), request) for each in fitted.estimators_]
    ends = np.cumsum([len(part.weights) for part in parts])
    blocks = np.split(np.eye(ends[-1]), ends[:-1], axis=1)
    placed = [replace(part, weights=block) for part, block in zip(parts, blocks, strict=True)]
    return summed(wrapper, placed, np.zeros(ends[-1]))


_READERS = {
    CalibratedClassifierCV: _calibrated,
    ensemble.VotingClassifier: _voting,
    ensemble.VotingRegressor: _voting,
    ensemble.BaggingClassifier: _bagging,
    ensemble.BaggingRegressor: _bagging,
    ensemble.StackingClassifier: _stacking,
    ensemble.StackingRegressor: _stacking,
    TransformedTargetRegressor: _transformed_target,
    multioutput.MultiOutputClassifier: _multi_output,
    multioutput.MultiOutputRegressor: _multi_output,
}
