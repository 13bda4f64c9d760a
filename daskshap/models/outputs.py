"""Call a model that may misbehave, and make out its outputs and their names."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.errors import DaskshapError, InputError, with_cause


def outputs_of(predict: Callable[[], Any], rows: int) -> Array:
    """(outputs, rows)"""
    return _as_numbers(_returned(predict), rows)


def names_of_outputs(predict: Callable[[], Any], rows: int) -> tuple[str, ...]:
    returned = _returned(predict)
    count = len(_as_numbers(returned, rows))
    names = [str(name) for name in getattr(returned, "columns", ())]
    named = len(set(names)) == count and names != [str(at) for at in range(count)]
    return tuple(names) if named else output_names(count)


def output_names(count: int, classes: Iterable[Any] = ()) -> tuple[str, ...]:
    """Classes by their labels; a binary classifier's one output is its positive class."""
    labels = [str(label) for label in classes]
    if count == 1:
        return (labels[-1] if labels else "output",)
    return tuple(labels if len(labels) == count else map(str, range(count)))


def _returned(predict: Callable[[], Any]) -> Any:
    try:
        returned = predict()
        if isinstance(returned, dict):
            returned = pd.DataFrame(returned)
    except (DaskshapError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"the model raised {with_cause(error)}. "
            "It must predict for these rows, and for any mix of their values with the background's."
        ) from error
    if isinstance(returned, pd.DataFrame):  # it may hold a label or a reason beside its scores
        scores = returned.infer_objects().select_dtypes(["number", "bool"])
        return scores if scores.shape[1] else returned
    return returned


def _as_numbers(returned: Any, rows: int) -> Array:
    try:
        output = np.asarray(returned, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "the model returned something other than numbers. Explain scores or probabilities, "
            "not class labels."
        ) from None
    if output.ndim not in (1, 2) or len(output) != rows:
        raise InputError(
            f"the model returned shape {output.shape} for {rows} rows. "
            "It must return (rows,) or (rows, outputs)."
        )
    if not np.isfinite(output).all():
        raise InputError(
            "the model returned NaN or infinity. It must give a finite output for these rows, "
            "missing values included, and for any mix of their values with the background's."
        )
    return output.reshape(rows, -1).T
