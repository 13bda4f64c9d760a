"""Understand, or put right, what a user of shap will type."""

from typing import Any

import numpy as np
import pandas as pd

from daskshap.errors import InputError

_BACKGROUND = "Give the rows as `background`, the second argument."
_SAMPLES = "Use `samples`."
_KEYWORDS = {
    "data": _BACKGROUND,
    "masker": _BACKGROUND,
    "model_output": "Use scale='raw', scale='response' for probabilities, or scale='loss'.",
    "link": "Use scale='raw' for log-odds, or scale='response' for probabilities.",
    "feature_perturbation": "With a background the game is interventional, else path-dependent.",
    "feature_names": "Use `features`.",
    "algorithm": "Use `method`.",
    "nsamples": _SAMPLES,
    "max_evals": _SAMPLES,
    "check_additivity": "Additivity is always checked.",
}
MEMBERS = {
    "shap_values": "Use explainer(X).values.",
    "shap_interaction_values": "Use explainer.interactions(X).values.",
    "expected_value": "Use explainer(X).base_values.",
}


def refuse_keywords(options: dict[str, Any]) -> None:
    for keyword in (each for each in options if each in _KEYWORDS):
        raise InputError(f"{keyword!r} is a keyword of shap. {_KEYWORDS[keyword]}")


def unmasked(background: Any, weights: Any) -> tuple[Any, Any]:
    """The rows and weights of a shap masker, or of the summary that `shap.kmeans` makes."""
    kind = type(background).__name__
    if not type(background).__module__.startswith("shap."):
        return background, weights
    if kind not in ("Independent", "DenseData"):
        groups = "; `groups` makes columns play as one" if kind == "Partition" else ""
        raise InputError(f"shap's {kind} masker has no equal here. {_BACKGROUND[:-1]}{groups}.")
    rows = np.asarray(background.data)
    names = getattr(background, "feature_names", getattr(background, "group_names", None))
    weights = getattr(background, "weights", None) if weights is None else weights
    if names is None or list(names) == list(map(str, range(rows.shape[1]))):
        return rows, weights
    return pd.DataFrame(rows, columns=names).infer_objects(), weights
