"""Support vector machines, kernel ridge and Gaussian processes whose kernel is a product."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge

from daskshap.arrays import Array
from daskshap.models.forms import ProductKernel
from daskshap.models.model import Model, Obstacle
from daskshap.models.outputs import output_names

_MACHINES = (svm.SVR, svm.NuSVR, svm.SVC, svm.NuSVC, svm.OneClassSVM)


def covers(fitted: Any) -> bool:
    return isinstance(fitted, (*_MACHINES, KernelRidge, GaussianProcessRegressor))


def read(fitted: Any, model: Model) -> Model:
    if isinstance(fitted, _MACHINES) and len(model.classes) > 2:
        return replace(model, obstacle=Obstacle("it votes among several one-against-one machines"))
    kernel, intercept, scale, power = fitted.kernel, np.zeros(1), np.ones(1), 2
    if isinstance(fitted, GaussianProcessRegressor):
        kernel, support, weights = fitted.kernel_, fitted.X_train_, fitted.alpha_.T
        intercept, scale = np.ravel(fitted._y_train_mean), np.ravel(fitted._y_train_std)
    elif isinstance(fitted, KernelRidge):
        support, weights = fitted.X_fit_, fitted.dual_coef_.T
    else:
        support, weights, intercept = fitted.support_vectors_, fitted.dual_coef_, fitted.intercept_
    support, weights = _dense(support), np.atleast_2d(_dense(weights))
    epsilon = float(np.finfo(np.result_type(support, weights, np.float32)).eps)
    model = replace(model, outputs=output_names(len(weights), model.classes), epsilon=epsilon)

    if kernel in ("rbf", "laplacian"):
        gamma = fitted._gamma if isinstance(fitted, _MACHINES) else fitted.gamma
        terms = [(1.0, 1 / support.shape[1] if gamma is None else gamma)]
        power = 2 if kernel == "rbf" else 1
    else:
        terms = _terms(kernel)
    varying = [term for term in terms or [] if np.any(term[1])]
    if len(varying) != 1:
        name = getattr(kernel, "__name__", kernel)
        obstacle = Obstacle(f"its kernel, {name}, is not an RBF or Laplacian product over features")
        return replace(model, obstacle=obstacle)
    [(height, gamma)] = varying
    weights = weights * scale[:, None].astype(np.float64)
    offset = sum(level for level, rate in terms if not np.any(rate)) * weights.sum(axis=1)
    gamma = np.broadcast_to(gamma, support.shape[1])
    support = support.astype(np.float64)
    form = ProductKernel(weights * height, intercept + offset, support, gamma, power)
    return replace(model, form=form)


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _terms(kernel: Any) -> Any:
    """The kernel as a sum of height × RBF(gamma), or None. Constants have gamma 0."""
    if isinstance(kernel, kernels.Sum | kernels.Product):
        first, second = _terms(kernel.k1), _terms(kernel.k2)
        if first is None or second is None:
            return None
        if isinstance(kernel, kernels.Sum):
            return first + second
        return [(a * b, rate_a + rate_b) for a, rate_a in first for b, rate_b in second]
    if isinstance(kernel, kernels.WhiteKernel):
        return []  # noise on the training rows, which no prediction includes
    if isinstance(kernel, kernels.ConstantKernel):
        return [(kernel.constant_value, 0.0)]
    if isinstance(kernel, kernels.RBF) and getattr(kernel, "nu", np.inf) == np.inf:
        return [(1.0, 0.5 / np.asarray(kernel.length_scale, float) ** 2)]
    return None
