"""Which method plays a game, and why the others cannot."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from daskshap.errors import InputError
from daskshap.explainers.agnostic.exact import Exact
from daskshap.explainers.agnostic.kernelshap import KernelShap
from daskshap.explainers.agnostic.permutation import Permutation
from daskshap.explainers.agnostic.sampling import Sampling, unless_enumerated
from daskshap.explainers.agnostic.surrogate import SurrogateOnly
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.explainers.structured.composed import Composed
from daskshap.explainers.structured.kinds import kind_of
from daskshap.explainers.structured.terms import terms_of
from daskshap.models import forms, links
from daskshap.models.importers import NO_EXACT_METHOD
from daskshap.models.model import Obstacle, Sum
from daskshap.models.networks import Network

_AGNOSTIC: dict[str, Callable[[Game], Method]] = {
    "sampling": partial(unless_enumerated, Sampling),
    "surrogate": partial(unless_enumerated, SurrogateOnly),
    "kernelshap": KernelShap,
    "permutation": Permutation,
    "exact": Exact,
}
_NEEDS: dict[str, tuple[tuple[type, ...], str]] = {
    "treeshap": ((forms.Trees,), "a sum of trees"),
    "quadrashap": ((forms.ProductKernel, forms.Trees), "a kernel machine or a sum of trees"),
    "linear": ((forms.Linear,), "a linear model"),
    "deep": ((Network,), "a neural network"),
}
_EXACT: dict[type, str] = {
    forms.Trees: "treeshap",
    forms.ProductKernel: "quadrashap",
    forms.Linear: "linear",
}


def choose_method(game: Game) -> Method:
    name: str = game.options.method
    model, obstacle = game.model, None
    shapes = [type(leaf.form) for leaf in model.leaves()]
    if name == "auto":
        obstacle = NO_EXACT_METHOD if Network in shapes else _obstacle(game)
        sampled = "kernelshap" if game.options.max_features else "sampling"
        name = sampled if obstacle else "+".join(sorted({_EXACT[each] for each in shapes}))
    elif name in _NEEDS and not model.complete:  # else it waits for a background
        fitting, description = _NEEDS[name]
        other_form = model.form is not None and not set(shapes) <= set(fitting)
        if refusal := Obstacle(f"it is not {description}") if other_form else _obstacle(game):
            raise InputError(
                f"{name} cannot explain this {model.kind}: {refusal.why}. "
                "Use method = 'auto' or 'sampling', with a background."
            )
    reason = obstacle.why if obstacle else ""
    _check_options(game, name, reason)
    options = game.options.model_copy(update={"method": name})
    method = build_method(replace(game, options=options, method_reason=reason))
    if advice := _about_sampling(method, obstacle) if obstacle else method.advice():
        warnings.warn(advice, stacklevel=6)
    return method


def build_method(game: Game) -> Method:
    """For a game whose method has been chosen."""
    if game.options.method in _AGNOSTIC:
        return _AGNOSTIC[game.options.method](game)
    plain = game.is_raw and not isinstance(game.model.form, Sum)
    return kind_of(game.model)(game) if plain else Composed(game)


def _about_sampling(method: Method, obstacle: Obstacle) -> str:
    name = method.game.options.method
    return (
        f"Explaining this {method.game.model.kind} with {name}, because {obstacle.why}. Each row "
        f"costs about {method.calls_per_row:,} predictions. {obstacle.remedy} To sample without "
        f"this warning, set method = {name!r}."
    )


def _obstacle(game: Game) -> Obstacle | None:
    model, scale = game.model, game.options.scale
    if model.form is None:
        return model.obstacle
    joint_response = scale == "response" and not model.link.elementwise
    if joint_response or (scale == "loss" and len(model.outputs) > 1):
        why = f"its {scale} depends on the margins of all classes at once"
        return Obstacle(why, "scale = 'raw' is exact.")
    return None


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
    if game.background is None and (what := _needs_background(game, name)):
        because = f"This {model.kind} needs {name}, because {reason}; and " if reason else ""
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


def _needs_background(game: Game, name: str) -> str:
    """What does, if anything."""
    if needy := [each for each in name.split("+") if each not in ("treeshap", "quadrashap")]:
        return needy[0]
    if not game.is_raw:
        return f"scale = {game.options.scale!r}"
    if isinstance(game.model.form, Sum) and any(term.bends for term in terms_of(game.model)):
        return f"the {game.model.link.raw_unit} of this {game.model.kind}"
    return ""


def _has_one_target(game: Game) -> bool:
    """Whether the outputs are the classes of one target, rather than several labels at once."""
    model = game.model
    per_class = len(model.classes) == len(model.outputs) or model.is_bare
    return model.link.classifies and (per_class or not model.link.elementwise)
