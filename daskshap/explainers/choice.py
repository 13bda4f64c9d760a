"""Which method plays a game, and why the others cannot."""

import warnings
from dataclasses import replace
from typing import Any

from daskshap.errors import InputError
from daskshap.explainers.agnostic.exact import Exact
from daskshap.explainers.agnostic.kernelshap import KernelShap
from daskshap.explainers.agnostic.permutation import Permutation
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.explainers.structured.linear import LinearShap
from daskshap.explainers.structured.networks import DeepShap
from daskshap.explainers.structured.product_kernels import QuadraShap
from daskshap.explainers.structured.rescaled import Rescaled
from daskshap.explainers.structured.trees import TreeShap
from daskshap.models import forms, links
from daskshap.models.model import UNREADABLE
from daskshap.options import MethodName

_STRUCTURED: dict[type, Any] = {
    forms.Trees: TreeShap,
    forms.ProductKernel: QuadraShap,
    forms.Linear: LinearShap,
    forms.Network: DeepShap,
}
_AGNOSTIC: dict[str, type[Method]] = {
    "kernelshap": KernelShap,
    "permutation": Permutation,
    "exact": Exact,
}
_NEEDS: dict[str, tuple[tuple[type, ...], str]] = {
    "treeshap": ((forms.Trees,), "a sum of trees"),
    "quadrashap": ((forms.ProductKernel, forms.Trees), "a kernel machine or a sum of trees"),
    "linear": ((forms.Linear,), "a linear model"),
    "deep": ((forms.Network,), "a scikit-learn MLP"),
}
_EXACT: dict[type, MethodName] = {
    forms.Trees: "treeshap",
    forms.ProductKernel: "quadrashap",
    forms.Linear: "linear",
}


def choose_method(game: Game) -> Method:
    name, model, reason = game.options.method, game.model, ""
    if name == "auto":
        name = _EXACT.get(type(model.form), "kernelshap")
        if name != "kernelshap" or model.form is None:
            reason = _obstacle(game)
        name = "kernelshap" if reason else name
        reason = "" if reason == UNREADABLE else reason  # a plain black box surprises no one
    elif name in _NEEDS:
        shapes, description = _NEEDS[name]
        other_form = model.form is not None and not isinstance(model.form, shapes)
        if why := f"it is not {description}" if other_form else _obstacle(game):
            raise InputError(
                f"{name} cannot explain this {model.kind}: {why}. "
                "Use method = 'auto' or 'kernelshap', with a background."
            )
    _check_options(game, name, reason)
    if reason:
        message = f"Explaining this {model.kind} with kernelshap, because {reason}."
        warnings.warn(message, stacklevel=3)
    options = game.options.model_copy(update={"method": name})
    return build_method(replace(game, options=options, method_reason=reason))


def build_method(game: Game) -> Method:
    """For a game whose method has been chosen."""
    if game.options.method in _AGNOSTIC:
        return _AGNOSTIC[game.options.method](game)
    kind = _STRUCTURED[type(game.model.form)]
    return kind(game) if game.is_raw else Rescaled(game, kind)


def _obstacle(game: Game) -> str:
    model, scale = game.model, game.options.scale
    if model.form is None:
        return model.obstacle
    joint_response = scale == "response" and not model.link.elementwise
    if joint_response or (scale == "loss" and len(model.outputs) > 1):
        return f"its {scale} depends on the margins of all classes at once"
    return ""


def _check_options(game: Game, name: str, reason: str) -> None:
    options, model = game.options, game.model
    if options.scale != "raw" and model.link.response is None:
        raise InputError(
            f"this {model.kind} has no {options.scale} that follows from its margin. "
            "Use scale = 'raw'."
        )
    if options.scale == "loss" and len(model.outputs) > 1 and not _has_one_target(game):
        raise InputError(
            f"scale = 'loss' needs one target, but this {model.kind} has {len(model.outputs)}."
        )
    if game.background is None and (name not in ("treeshap", "quadrashap") or not game.is_raw):
        what = f"scale = {options.scale!r}" if name in ("treeshap", "quadrashap") else name
        because = f"This {model.kind} needs kernelshap, because {reason}; and " if reason else ""
        raise InputError(
            f"{because}{what} needs a background: rows that stand in for absent features. "
            "Give one, such as a sample of the training data."
        )
    if options.offset and (len(model.outputs) > 1 or model.link is links.PROBABILITY):
        raise InputError(
            f"an offset is added to one margin, which this {model.kind} does not have."
        )
    if options.max_features and name != "kernelshap":
        raise InputError(f"max_features is an option of kernelshap, not of {name}. Remove it.")


def _has_one_target(game: Game) -> bool:
    """Whether the outputs are the classes of one target, rather than several labels at once."""
    model = game.model
    per_class = len(model.classes) == len(model.outputs) or model.library == "function"
    return model.link.classifies and (per_class or not model.link.elementwise)
