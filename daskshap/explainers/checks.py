"""Compare our reading of a model with its library's own predictions."""

import numpy as np

from daskshap.errors import RunError
from daskshap.explainers.method import Method
from daskshap.explainers.structured.base import Structured
from daskshap.explainers.structured.rescaled import Rescaled
from daskshap.models.rows import Rows

_CHECKED_ROWS = 64


def check_against_library(method: Method, rows: Rows) -> float:
    """The worst difference, on rows spread over the batch."""
    method = method.raw if isinstance(method, Rescaled) else method
    if not isinstance(method, Structured) or not len(rows):
        return 0.0  # the other methods only ever call the library
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _CHECKED_ROWS)).astype(np.intp)]
    model, design = method.game.model, method.design(rows)
    ours, theirs = method.predict(design), model.predict(rows)[method.game.outputs]
    worst = np.unravel_index(np.abs(ours - theirs).argmax(), ours.shape)
    difference = float(abs(ours[worst] - theirs[worst]))
    if not difference <= max(16 * model.epsilon, 1e-8) * method.magnitude(design):
        raise RunError(
            f"daskshap reads this {model.kind} model as predicting {ours[worst]:.9g} for a row "
            f"where {model.library} predicts {theirs[worst]:.9g}, so the values would be off. "
            "Please report this; method = 'kernelshap' explains the library's own predictions."
        )
    return difference
