"""Which method answers a question, and why the others cannot."""

from __future__ import annotations

import warnings

from daskshap.errors import InputError
from daskshap.explainers.agnostic.exact import Exact
from daskshap.explainers.agnostic.kernelshap import KernelShap
from daskshap.explainers.agnostic.permutation import Permutation
from daskshap.explainers.method import Method, Question
from daskshap.explainers.structured.method import Rescaled, Structured
from daskshap.models import forms, links
from daskshap.models.model import UNREADABLE
from daskshap.options import MethodName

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


def choose(question: Question) -> tuple[MethodName, str]:
    """The method's name, and the reason if `auto` had to pass over an exact one."""
    name, model, reason = question.options.method, question.model, ""
    if name == "auto":
        name = _EXACT.get(type(model.form), "kernelshap")
        reason = _obstacle(question) if name != "kernelshap" or model.form is None else ""
        name, reason = "kernelshap" if reason else name, "" if reason == UNREADABLE else reason
    elif name in _NEEDS:
        shapes, description = _NEEDS[name]
        other_form = model.form is not None and not isinstance(model.form, shapes)
        if why := f"it is not {description}" if other_form else _obstacle(question):
            raise InputError(
                f"{name} cannot explain this {model.kind}: {why}. "
                "Use method = 'auto' or 'kernelshap', with a background."
            )
    _check_options(question, name, reason)
    if reason:
        warnings.warn(
            f"Explaining this {model.kind} with kernelshap, because {reason}.", stacklevel=4
        )
    return name, reason


def build(question: Question) -> Method:
    if question.options.method in _AGNOSTIC:
        return _AGNOSTIC[question.options.method](question)
    return Structured(question) if _is_raw(question) else Rescaled(question)


def _is_raw(question: Question) -> bool:
    scale = question.options.scale
    return scale == "raw" or (scale == "response" and question.model.link.response is links.same)


def _obstacle(question: Question) -> str:
    model, scale = question.model, question.options.scale
    if model.form is None:
        return model.obstacle
    if (scale == "response" and not model.link.elementwise) or (
        scale == "loss" and len(model.outputs) > 1
    ):
        return f"its {scale} depends on the margins of all classes at once"
    return ""


def _check_options(question: Question, name: str, reason: str) -> None:
    options, model = question.options, question.model
    if options.scale != "raw" and model.link.response is None:
        raise InputError(
            f"this {model.kind} has no {options.scale} that follows from its margin. "
            "Use scale = 'raw'."
        )
    if (
        options.scale == "loss"
        and len(model.outputs) > 1
        and not (model.link.classifies and _one_of(question))
    ):
        raise InputError(
            f"scale = 'loss' needs one target, but this {model.kind} has {len(model.outputs)}."
        )
    if question.background is None and (
        name not in ("treeshap", "quadrashap") or not _is_raw(question)
    ):
        what = f"scale = {options.scale!r}" if name in ("treeshap", "quadrashap") else name
        because = f"This {model.kind} needs kernelshap, because {reason}; and " if reason else ""
        raise InputError(
            f"{because}{what} needs a background: rows that stand in for absent features. "
            "Give one, such as a sample of the training data."
        )
    if options.max_features and name != "kernelshap":
        raise InputError(f"max_features is an option of kernelshap, not of {name}. Remove it.")


def _one_of(question: Question) -> bool:
    """Whether the outputs are the classes of one target, rather than several labels at once."""
    model = question.model
    return (
        not model.link.elementwise
        or len(model.classes) == len(model.outputs)
        or model.library == "function"
    )
