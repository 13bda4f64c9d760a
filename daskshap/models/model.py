"""One description of a fitted model, whichever library made it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import DaskshapError, InputError, first_line
from daskshap.models import links
from daskshap.models.forms import Form
from daskshap.models.rows import Rows
from daskshap.models.schema import Labels, Schema

UNREADABLE = "its structure is not one that daskshap can read"


@dataclass(frozen=True)
class Model:
    kind: str
    library: str  # the module that a worker needs
    schema: Schema
    outputs: tuple[str, ...]  # empty until a black box has been tried on its background
    native: Callable[[Rows], Any]  # rows as the library takes them
    call: Callable[[Any], Any]  # the library's own raw prediction
    link: links.Link = links.IDENTITY
    classes: Labels = ()
    probabilities: Callable[[Any], Any] | None = None  # where they are no function of `call`
    form: Form | None = None
    obstacle: str = UNREADABLE  # why there is no form
    design: Callable[[Rows], Array] = Rows.known  # the form's input, as (columns, rows)
    source: Array | None = None  # the feature behind each design column, if not one to one
    epsilon: float = float(np.finfo(np.float64).eps)  # of the library's arithmetic
    notes: dict[str, Any] = field(default_factory=dict)  # for the manifest

    def predict(self, rows: Rows) -> Array:
        """The library's raw output, as (outputs, rows)."""
        output = outputs_of(lambda: self.call(self.native(rows)), len(rows))
        if len(output) != len(self.outputs):
            raise InputError(
                f"the model returned {len(output)} outputs per row, but {len(self.outputs)} "
                "before. It must return the same number for every table."
            )
        return output


def outputs_of(predict: Callable[[], Any], rows: int) -> Array:
    """Run a model that may misbehave, and give its outputs as (outputs, rows)."""
    try:
        returned = predict()
    except (DaskshapError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"the model raised {type(error).__name__}: {first_line(error)}. "
            "It must predict for these rows, and for any mix of their values with the background's."
        ) from error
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


def output_names(count: int, classes: Iterable[Any] = ()) -> tuple[str, ...]:
    """Classes by their labels; a binary classifier's one output is its positive class."""
    labels = [str(label) for label in classes]
    if count == 1:
        return (labels[-1] if labels else "output",)
    return tuple(labels if len(labels) == count else map(str, range(count)))
