"""What a method's values mean, for the manifest and the report."""

from typing import Any

import numpy as np

from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.models.fingerprints import fingerprint
from daskshap.models.forms import Trees


def unit_of(game: Game) -> str:
    link = game.model.link
    loss = "log loss" if link.classifies else "squared error"
    return {"raw": link.raw_unit, "response": link.response_unit, "loss": loss}[game.options.scale]


def describe_method(method: Method) -> dict[str, Any]:
    game, options, background = method.game, method.game.options, method.game.background
    trees = any(isinstance(leaf.form, Trees) for leaf in game.model.leaves())
    facts: dict[str, Any] = {
        "model": {"kind": game.model.kind, **game.model.notes},
        "method": options.method,
        "method_reason": game.method_reason or None,
        "game": "path-dependent" if trees else "absent kernel factors",
        "scale": options.scale,
        "unit": unit_of(game),
        "outputs_are_classes": bool(game.model.classes or game.model.link.classifies)
        and options.scale != "loss",
        "precision": options.precision,
        "seed": options.seed,
        "background": None,
        "offset": options.offset,
        "model_fingerprint": fingerprint(game.model),
    }
    if background is not None:
        facts["game"] = "interventional"
        facts["background"] = {
            "rows": len(background),
            "rows_offered": background.offered,
            "seed": options.seed,
            "weighted": bool(np.ptp(background.weights)),
            "hash": background.digest(),
            "unseen": background.rows.unseen_counts(),
        }
    return facts | method.facts()
