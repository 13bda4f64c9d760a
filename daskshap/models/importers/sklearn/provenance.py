"""Trace each column that preprocessing puts out back to the one raw column that it came from."""

import copy
import re
from typing import Any, NamedTuple

import numpy as np
from sklearn import compose, feature_selection, frozen, impute, pipeline, preprocessing
from sklearn.feature_extraction import text

_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
_KEEP_VALUES = (impute.SimpleImputer, feature_selection.SelectorMixin)
_PER_COLUMN = (
    *_ENCODERS,
    *_KEEP_VALUES,
    impute.MissingIndicator,
    preprocessing.Binarizer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PolynomialFeatures,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
)
_VECTORIZERS = (text.CountVectorizer, text.HashingVectorizer)
_MARK = "\ue000"  # a private-use character, which no real label holds


class Origin(NamedTuple):
    feature: int
    verbatim: bool = True  # whether labels are still as the user gave them


def width_of(step: Any) -> int:
    """How many columns a step puts out, or 0 if it does not say."""
    if isinstance(step, pipeline.Pipeline):
        return width_of(step[-1])
    if isinstance(step, text.HashingVectorizer):
        return int(step.n_features)
    try:
        return len(step.get_feature_names_out())
    except AttributeError:
        return 0


class Trace:
    """Follows fitted steps, noting the encoders' labels and the steps that mix columns."""

    def __init__(self, thaws: bool, reads_text: bool = False) -> None:
        self.thaws = thaws  # whether to look inside frozen steps
        self.reads_text = reads_text  # into thousands of columns, which few forms can afford
        self.texts: set[int] = set()
        self.labels: dict[int, Any] = {}
        self.encoders: list[Any] = []
        self.mixers: list[str] = []

    def through(self, step: Any, origins: list[Origin]) -> list[Origin] | None:
        """The origins of the step's output columns, or None once they cannot be told apart."""
        if isinstance(step, str) or step is None:
            return [] if step == "drop" else origins
        if isinstance(step, frozen.FrozenEstimator) and self.thaws:
            return self.through(step.estimator, origins)
        if isinstance(step, pipeline.Pipeline):
            traced: list[Origin] | None = origins
            for _, each in step.steps:
                traced = None if traced is None else self.through(each, traced)
            return traced
        if isinstance(step, compose.ColumnTransformer):
            taken = step._transformer_to_input_indices
            branches = [
                (each, [origins[at] for at in taken[name]]) for name, each, _ in step.transformers_
            ]
            return self._side_by_side([branch for branch in branches if branch[1]])
        if isinstance(step, pipeline.FeatureUnion):
            return self._side_by_side([(each, origins) for _, each in step.transformer_list])
        if isinstance(step, preprocessing.FunctionTransformer):
            if step.func is None:
                return origins
            if isinstance(step.func, np.ufunc):
                return [origin._replace(verbatim=False) for origin in origins]
        if self.reads_text and isinstance(step, _VECTORIZERS) and len(origins) == 1:
            self.texts.add(origins[0].feature)
        features = {origin.feature for origin in origins}
        if len(features) == 1 and features <= self.texts and (width := width_of(step)):
            return [Origin(origins[0].feature, False)] * width  # it has nothing else to mix in
        traced = self._per_column(step, origins) if isinstance(step, _PER_COLUMN) else None
        if traced is None:
            self.mixers.append(type(step).__name__)
        return traced

    def _side_by_side(self, branches: list[tuple[Any, list[Origin]]]) -> list[Origin] | None:
        traced = [self.through(step, origins) for step, origins in branches]
        return None if None in traced else [origin for each in traced for origin in each or []]

    def _per_column(self, step: Any, origins: list[Origin]) -> list[Origin] | None:
        if isinstance(step, _ENCODERS):
            self.encoders.append(step)
            for origin, labels in zip(origins, step.categories_, strict=True):
                if origin.verbatim:
                    self.labels.setdefault(origin.feature, labels)
        # The step's own names for its outputs show which inputs went into each.
        nameless = copy.copy(step)
        vars(nameless).pop("feature_names_in_", None)
        if getattr(step, "indicator_", None) is not None:
            nameless.indicator_ = copy.copy(step.indicator_)
            vars(nameless.indicator_).pop("feature_names_in_", None)
        marks = [f"{_MARK}{at}{_MARK}" for at in range(len(origins))]
        traced = []
        for name in nameless.get_feature_names_out(marks):
            inputs = [
                origins[int(at)] for at in re.findall(f"{_MARK}(\\d+){_MARK}", name)
            ] or origins[:1]
            if len({origin.feature for origin in inputs}) > 1:
                return None
            verbatim = inputs[0].verbatim and isinstance(step, _KEEP_VALUES) and name in marks
            traced.append(Origin(inputs[0].feature, verbatim))
        return traced
