"""Try a network on the background, for the faults that would pass as noise."""

import numpy as np

from daskshap.errors import InputError
from daskshap.models.model import Model
from daskshap.models.outputs import outputs_of
from daskshap.models.rows import Rows

_ROWS = 8


def answers(model: Model, background: Rows) -> np.ndarray:
    """(outputs, rows) for a few rows, once they have proved the same in other company."""

    def ask(chosen: np.ndarray) -> np.ndarray:
        rows = background[chosen % len(background)]
        return outputs_of(lambda: model.call(model.native(rows)), len(rows))

    first, again = ask(np.arange(_ROWS)), ask(np.arange(_ROWS) // 2)[:, ::2]
    if not np.allclose(first[:, : _ROWS // 2], again, 1e-3, 1e-3 * np.abs(first).max()):
        raise InputError(
            f"this {model.kind} gives a row another output each time, or in another batch, as "
            "dropout and batch norms do in training. Call eval() before you export it."
        )
    return first
