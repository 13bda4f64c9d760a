"""scikit-learn's multi-layer perceptrons."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from daskshap.models import links
from daskshap.models.importers.networks.curves import CURVES
from daskshap.models.model import Model
from daskshap.models.networks import Affine, Curve, Network, Node
from daskshap.models.outputs import output_names

_CURVES = {"logistic": "sigmoid", "tanh": "tanh", "relu": "relu"}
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
        form=_network(fitted),
        epsilon=float(np.finfo(fitted.coefs_[0].dtype).eps),
    )


def _network(fitted: Any) -> Network:
    nodes: list[Node] = []
    for weights, bias in zip(fitted.coefs_, fitted.intercepts_, strict=True):
        if nodes and (name := _CURVES.get(fitted.activation)):
            nodes.append(Curve((len(nodes),), name, CURVES[name]))
        nodes.append(Affine((len(nodes),), (weights.T,), bias).cast(np.float64))
    return Network(nodes)
