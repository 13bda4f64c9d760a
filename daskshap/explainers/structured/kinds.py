"""The method that reads each form."""

from typing import Any

from daskshap.explainers.structured.base import Structured
from daskshap.explainers.structured.combinations import CombinedTreeShap
from daskshap.explainers.structured.linear import LinearShap
from daskshap.explainers.structured.networks import DeepShap
from daskshap.explainers.structured.product_kernels import QuadraShap
from daskshap.explainers.structured.trees import TreeShap
from daskshap.models import forms
from daskshap.models.model import Model
from daskshap.models.networks import Network

_KINDS: dict[type, type[Structured[Any]]] = {
    forms.Trees: TreeShap,
    forms.ProductKernel: QuadraShap,
    forms.Linear: LinearShap,
    Network: DeepShap,
}


def kind_of(model: Model) -> type[Structured[Any]]:
    """For a model that is no sum."""
    if isinstance(model.form, forms.Trees) and model.form.combines:
        return CombinedTreeShap
    return _KINDS[type(model.form)]
