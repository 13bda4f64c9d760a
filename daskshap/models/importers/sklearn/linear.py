"""scikit-learn's linear and generalised linear models."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from daskshap.models import links
from daskshap.models.forms import Linear
from daskshap.models.model import Model
from daskshap.models.outputs import output_names

_LOGISTIC = (
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    LinearDiscriminantAnalysis,
)


def covers(fitted: Any) -> bool:
    if isinstance(fitted, svm.SVR | svm.NuSVR | svm.SVC | svm.NuSVC | svm.OneClassSVM):
        return bool(fitted.kernel == "linear" and len(getattr(fitted, "classes_", ())) <= 2)
    own = type(fitted).__module__.startswith("sklearn.linear_model")
    others = isinstance(fitted, svm.LinearSVC | svm.LinearSVR | LinearDiscriminantAnalysis)
    return (own or others) and hasattr(fitted, "coef_") and hasattr(fitted, "intercept_")


def read(fitted: Any, model: Model) -> Model:
    weights = np.atleast_2d(
        fitted.coef_.toarray() if sparse.issparse(fitted.coef_) else fitted.coef_
    )
    form = Linear(weights.astype(np.float64), np.broadcast_to(fitted.intercept_, len(weights)))
    epsilon = float(np.finfo(np.result_type(weights, np.float32)).eps)
    outputs = output_names(len(weights), model.classes)
    model = replace(model, outputs=outputs, form=form, epsilon=epsilon)
    binary_log_loss = getattr(fitted, "loss", "") == "log_loss" and len(weights) == 1
    if isinstance(fitted, _LOGISTIC) or binary_log_loss:
        if len(weights) > 1:  # by softmax, or one against the rest: only predict_proba knows
            return replace(model, link=links.SOFTMAX)
        return replace(model, link=links.sigmoid(), probabilities=None)
    if type(getattr(getattr(fitted, "_base_loss", None), "link", None)).__name__ == "LogLink":
        return replace(model, link=links.LOG, call=lambda data: np.log(fitted.predict(data)))
    return model
