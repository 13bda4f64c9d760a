"""Keep a linear model exact behind steps that mix columns linearly, or that spread one very wide.

Its weights are pushed back through affine steps, such as PCA, which then drop out. If what is left
works column by column, each feature adds a term of its own, and those terms are the design.
"""

import copy
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import (
    compose,
    cross_decomposition,
    decomposition,
    discriminant_analysis,
    feature_selection,
    pipeline,
    preprocessing,
    random_projection,
    utils,
)

from daskshap.arrays import Array, slices
from daskshap.models.forms import Linear
from daskshap.models.importers.sklearn.provenance import width_of

_AFFINE = (
    cross_decomposition.PLSRegression,
    decomposition.FactorAnalysis,
    decomposition.FastICA,
    decomposition.IncrementalPCA,
    decomposition.PCA,
    decomposition.SparsePCA,
    decomposition.TruncatedSVD,
    discriminant_analysis.LinearDiscriminantAnalysis,
    feature_selection.SelectorMixin,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
    random_projection.BaseRandomProjection,
)
_PROBE = 2.0**40  # beside which a column's mean leaves no trace


class Pushed(NamedTuple):
    step: Any  # without its last affine parts
    weights: Array  # (outputs, the columns that it now puts out)
    shift: Array  # what those parts added to each output
    is_gone: bool = False  # whether nothing of the step is left


def pushed(step: Any, weights: Array) -> Pushed:
    """`weights` are for the step's own output."""
    unchanged = Pushed(step, weights, np.zeros(len(weights)))
    if isinstance(step, _AFFINE) and not getattr(step, "clip", False):
        identity = preprocessing.FunctionTransformer().fit(None)
        return Pushed(identity, *_through(step, weights), is_gone=True)
    if isinstance(step, pipeline.Pipeline):
        return _through_steps(step, weights)
    if getattr(step, "transformer_weights", None):
        return unchanged
    if isinstance(step, compose.ColumnTransformer):
        return _through_branches(step, weights)
    if isinstance(step, pipeline.FeatureUnion):
        return _through_union(step, weights)
    return unchanged


def folded(weights: Array, intercept: Array, source: Array, features: int) -> tuple[Linear, Any]:
    """A form with a column for each output and feature, and the matrix that makes its design."""
    outputs, columns = np.indices(weights.shape)
    places = (outputs * features + source[columns]).ravel(), columns.ravel()
    matrix = sparse.csr_array((weights.ravel(), places), (len(weights) * features, len(source)))
    return Linear(np.eye(len(weights)).repeat(features, axis=1), intercept), matrix


def terms(matrix: Any, transformed: Any) -> Array:
    """The design of a `folded` form."""
    if sparse.issparse(transformed):
        return np.asarray((matrix @ transformed.T).toarray())
    return np.asarray(matrix @ np.asarray(transformed, np.float64).T)


def _through(step: Any, weights: Array) -> tuple[Array, Array]:
    step = copy.deepcopy(step).set_output(transform="default")
    count = step.n_features_in_
    takes_sparse = utils.get_tags(step).input_tags.sparse

    def outputs(rows: Any) -> Array:
        with warnings.catch_warnings(action="ignore"):  # about the columns' names
            return np.asarray(step.transform(rows if takes_sparse else rows.toarray()) @ weights.T)

    shift = outputs(sparse.csr_matrix((1, count)))[0]
    probes = _PROBE * sparse.identity(count, format="csr")
    size = 2**22 // (weights.shape[1] if takes_sparse else count)
    changes = [outputs(probes[some]) - shift for some in slices(count, size)]
    return np.concatenate(changes).T / _PROBE, shift


def _through_steps(whole: pipeline.Pipeline, weights: Array) -> Pushed:
    steps, shift = list(whole.steps), np.zeros(len(weights))
    for at in reversed(range(len(steps))):
        name, step = steps[at]
        own = pushed(step, weights)
        steps[at], weights, shift = (name, own.step), own.weights, shift + own.shift
        if not own.is_gone:
            break
    return Pushed(pipeline.Pipeline(steps), weights, shift, own.is_gone)


def _through_branches(whole: compose.ColumnTransformer, weights: Array) -> Pushed:
    whole = copy.copy(whole)
    whole._sklearn_output_config = {"transform": "default"}  # its names no longer fit its columns
    branches = [
        pushed(step, weights[:, whole.output_indices_[name]]) if _is_used(whole, name) else None
        for name, step, _ in whole.transformers_
    ]
    whole.transformers_ = [
        (name, own.step if own else step, columns)
        for (name, step, columns), own in zip(whole.transformers_, branches, strict=True)
    ]
    return _side_by_side(whole, [each for each in branches if each])


def _through_union(whole: pipeline.FeatureUnion, weights: Array) -> Pushed:
    steps = [(name, step) for name, step in whole.transformer_list if step != "drop"]
    widths = [width_of(step) for _, step in steps]
    if sum(widths) != weights.shape[1]:
        return Pushed(whole, weights, np.zeros(len(weights)))
    shares = np.split(weights, np.cumsum(widths)[:-1], axis=1)
    branches = [pushed(step, share) for (_, step), share in zip(steps, shares, strict=True)]
    named = [(name, own.step) for (name, _), own in zip(steps, branches, strict=True)]
    return _side_by_side(pipeline.FeatureUnion(named), branches)


def _side_by_side(step: Any, branches: list[Pushed]) -> Pushed:
    shift = np.sum([each.shift for each in branches], axis=0)
    return Pushed(step, np.hstack([each.weights for each in branches]), shift)


def _is_used(whole: compose.ColumnTransformer, name: str) -> bool:
    return bool(whole.output_indices_[name].stop > whole.output_indices_[name].start)
