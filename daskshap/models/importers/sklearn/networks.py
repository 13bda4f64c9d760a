"""scikit-learn's multi-layer perceptrons."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.neural_network import MLPClassifier, MLPRegressor

from daskshap.models import links
from daskshap.models.forms import Network
from daskshap.models.model import Model
from daskshap.models.outputs import output_names

_ACTIVATIONS: dict[str, Any] = {
    "identity": links.same,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda sums: np.maximum(sums, 0),
}
_LINKS = {
    "identity": links.IDENTITY,
    "logistic": links.sigmoid(),
    "softmax": links.SOFTMAX,
    "exp": links.LOG,
}


def covers(fitted: Any) -> bool:
    return isinstance(fitted, MLPClassifier | MLPRegressor)


def read(fitted: Any, model: Model) -> Model:
    margin = copy.copy(fitted)
    margin.out_activation_ = "identity"
    return replace(
        model,
        outputs=output_names(fitted.n_outputs_, model.classes),
        call=margin._forward_pass_fast,
        link=_LINKS[fitted.out_activation_],
        form=Network(fitted.coefs_, fitted.intercepts_, _ACTIVATIONS[fitted.activation]),
        epsilon=float(np.finfo(fitted.coefs_[0].dtype).eps),
    )
