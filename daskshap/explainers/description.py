"""What a method's values mean, for the manifest and the report."""

from typing import Any

import numpy as np

from daskshap.explainers.agnostic.coalitions import Agnostic
from daskshap.explainers.agreement import library_name
from daskshap.explainers.findings import Findings
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.models.fingerprints import fingerprint
from daskshap.models.forms import Trees
from daskshap.models.importers import LIBRARIES
from daskshap.models.model import Model

_COMPARED = {
    Findings.TABLE: "rows of the table",
    Findings.BACKGROUND: "rows of the background",
    Findings.MADE_ROWS: "rows made for the purpose",
}
_LEFT_OUT = {
    Findings.REFUSED_ROWS: "The library refuses some of the rows, such as those with unseen "
    "labels. Rows like them were compared in their place.",
    Findings.PARTS_ONLY: "The library could not bind some of the rows. The model's parts got them "
    "as daskshap read them, which does not check that reading.",
}
_NO_SPARK = "The driver had no Spark session, so nothing was compared with `transform`."
_ONLY_CALLED = "The model is only called, so there is no second answer to compare with."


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
        "offset": options.offset or None,
        "model_fingerprint": fingerprint_of(method),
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


def fingerprint_of(method: Method) -> str:
    answers = method.background_raw if isinstance(method, Agnostic) else None
    return fingerprint(method.game.model, answers)


def describe_checks(model: Model, findings: Findings) -> dict[str, Any]:
    compared = [rows for finding, rows in _COMPARED.items() if finding in findings]
    left_out = [sentence for finding, sentence in _LEFT_OUT.items() if finding in findings]
    if not findings and model.library not in LIBRARIES:
        left_out = [_NO_SPARK if model.library == "pyspark" else _ONLY_CALLED]
    return {
        "library": library_name(model) if findings else None,
        "compared": compared,
        "not_compared": left_out,
    }
