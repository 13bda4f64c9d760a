"""The scores by which a model is held against its labels, whatever scale its values are on."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.special import expit

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.game import Game
from daskshap.models.rows import Rows

# A `margin` is that of two classes, from a model without probabilities.
Goal = Literal["binary", "classes", "number", "margin"]

# Scores come from sums of values. One that is this near a threshold lies on it, but for rounding.
TIE = 1e-12


def goal_of(game: Game) -> Goal | None:
    """None if one column of labels cannot say how good the model is."""
    model, link = game.model, game.model.link
    if link.classifies or model.probabilities:
        # Otherwise they are several targets, or pairs of classes.
        are_classes = len(model.classes) == len(model.outputs) or not link.elementwise
        if len(model.outputs) > 1 and not (are_classes or model.is_bare):
            return None
        return "binary" if len(model.outputs) <= 2 else "classes"
    if link.response is None:
        return "margin" if len(model.classes) == 2 else None
    return "number" if len(game.outputs) == 1 and not model.classes else None


def require_goal(game: Game) -> None:
    if goal_of(game) is None and game.options.scale != "loss":
        raise InputError(
            "labels serve metrics, which need one predicted number or the probabilities of one "
            f"set of classes. This {game.model.kind} gives neither. Leave the labels out, or "
            "choose one of several targets with `outputs`."
        )


def scored_outputs(game: Game) -> list[str]:
    return [game.model.outputs[at] for at in _scored(game)]


def threshold_of(game: Game) -> float:
    """The score above which a model of two classes predicts the second."""
    if (threshold := game.model.threshold) is None:
        return 0.5
    score = threshold.value
    if threshold.of_margin:
        score = _response(game, np.full((len(game.model.outputs), 1), score))[-1, 0]
    return float(score - 2 * TIE * threshold.inclusive)


def scores_in(game: Game, output: Array) -> Array | None:
    """(scored outputs, rows), from what the values add up to; None if that does not tell them."""
    model, scale = game.model, game.options.scale
    has_all = sorted(game.outputs) == list(range(len(model.outputs)))
    if scale == "loss" or (model.probabilities and model.link.response is None):
        return None
    if not (has_all or (model.link.elementwise and game.outputs == _scored(game))):
        return None
    output = output[np.argsort(game.outputs)].astype(float)
    scores = _response(game, output) if game.is_raw else output
    return scores[_scored(game)] if has_all else scores


def predicted_scores(game: Game, rows: Rows) -> Array:
    """The same, from the model."""
    model = game.model
    if model.probabilities and model.link.response is None:
        return np.asarray(replace(model, call=model.probabilities, form=None).predict(rows), float)
    raw = np.asarray(model.predict(rows), float)
    return _response(game, raw if rows.offset is None else raw + rows.offset)[_scored(game)]


def _response(game: Game, raw: Array) -> Array:
    """A margin is squeezed, which keeps its order and its sign."""
    response = game.model.link.response
    return response(raw) if response else np.asarray(expit(np.arcsinh(raw)))


def _scored(game: Game) -> list[int]:
    every = list(range(len(game.model.outputs)))
    return {"classes": every, "number": game.outputs}.get(goal_of(game) or "", every[-1:])
