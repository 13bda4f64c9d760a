"""Learn what a model does not say of itself, by calling it on the background."""

from dataclasses import replace

import numpy as np

from daskshap.errors import InputError, listing
from daskshap.models import links
from daskshap.models.model import Model
from daskshap.models.outputs import names_of_outputs
from daskshap.models.rows import Rows
from daskshap.models.schema import Shape

_TRIED_ROWS = 200


def tried_outputs(model: Model, rows: Rows) -> tuple[str, ...]:
    """The names of its outputs. A model that takes each column for a row must not pass."""
    count = 3 if len(rows.columns) == 2 else 2
    some = rows[np.arange(count) % len(rows)]
    return names_of_outputs(lambda: model.call(model.native(some)), count)


def link_of_loss(model: Model, loss: str, background: Rows) -> links.Link:
    if loss == "logit":
        return links.sigmoid() if len(model.outputs) == 1 else links.SOFTMAX
    if loss == "squared":
        return links.IDENTITY
    outputs = model.predict(background[:_TRIED_ROWS])
    if (odd := outputs[np.abs(outputs - 0.5) > 0.5 + 1e-6]).size:
        raise InputError(
            f"loss = 'log' is for probabilities, but this {model.kind} returns {odd[0]:.3g}. If it "
            "returns log-odds or class margins, set loss = 'logit'."
        )
    return links.PROBABILITY


def in_a_form_that_works(model: Model, rows: Rows, framed: bool) -> tuple[Model, Rows]:
    """A model with no record of its columns gets the first kind of table that it takes."""
    schema = model.schema
    like = replace(schema, takes="frame" if framed else "array")
    schemas = [like, replace(schema, absent=0.0)] if rows.sparse else [like]
    if model.library != "function" and not rows.sparse:
        shapes: list[Shape] = [like.takes, "array", "records"]
        if len(schema.features) == 1:
            # Text first, since a vectorizer takes a table without complaint, and reads its header.
            shapes.insert(0 if schema.features[0].textual else 2, "column")
        schemas = [replace(schema, takes=shape) for shape in dict.fromkeys(shapes)]
    refusals: dict[Shape, InputError] = {}
    for each in schemas:
        trial = replace(model, schema=each, accept=model.accept if each.takes == "array" else None)
        own = replace(rows, schema=each, sparse=rows.sparse and each is like)
        try:
            tried_outputs(trial, own)
        except InputError as refusal:
            refusals.setdefault(each.takes, refusal)
        else:
            return trial, own
    if model.library == "function" or len(schema.features) == 1:
        raise refusals[like.takes]
    raise InputError(
        f"{refusals[like.takes]} It was given the columns {listing(schema.names)}. If it "
        "takes only some, such as one of text, list them in `features`."
    )
