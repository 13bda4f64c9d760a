"""Tell one fitted model from another, however each was saved."""

import hashlib
from contextlib import suppress

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.kernels.trees.tree import LEAF
from daskshap.models.forms import Network, Trees
from daskshap.models.links import through
from daskshap.models.model import Model, Sum
from daskshap.models.rows import Rows

_TRIAL_ROWS = 256


def fingerprint(model: Model) -> str | None:
    """Of its weights or leaf values, and of a wrapper's curves. Not of its preprocessing."""
    if model.form is None:
        return None
    return hashlib.sha256(_as_bytes(_numbers(model) + _curves(model))).hexdigest()[:16]


def identity(model: Model) -> bytes:
    """For a model that has no file. Its answers to made-up rows cover its preprocessing too."""
    random, features = np.random.default_rng(0), model.schema.features
    count = max([_TRIAL_ROWS, *(len(feature.labels) for feature in features)])
    columns = 10 ** random.uniform(-2, 5, (len(features), count))
    for at, feature in enumerate(features):
        if feature.categorical:
            codes = np.arange(len(feature.labels)) if feature.labels else [np.nan]
            columns[at] = np.resize(codes, count)
    gaps = np.where(random.random(columns.shape) < 0.3, np.nan, columns)
    answers = []
    for trial in (columns, gaps) if model.form is not None else ():
        with suppress(InputError):  # not every model takes such rows
            answers.append(model.predict(Rows(model.schema, trial)))
    described = repr((model.kind, [(each.name, each.labels) for each in features]))
    return described.encode() + _as_bytes(_numbers(model) + answers)


def _numbers(model: Model) -> list[Array]:
    form = model.form
    if isinstance(form, Sum):
        return [each for part in form.parts for each in (part.weights, *_numbers(part.model))]
    if isinstance(form, Trees):
        return [tree.value[tree.left == LEAF] for tree in form.trees]
    if isinstance(form, Network):
        return form.weights
    return [] if form is None else [form.weights]


def _curves(model: Model) -> list[Array]:
    """Points on each part's links, since calibrating again changes nothing else."""
    points = []
    for part in model.form.parts if isinstance(model.form, Sum) else ():
        # Between 0 and 1, a score may be a margin or a probability.
        scores = np.linspace(0.01, 0.99, 32 * part.weights.shape[1]).reshape(-1, 32)
        points += [through(part.links, scores), *_curves(part.model)]
    return points


def _as_bytes(arrays: list[Array]) -> bytes:
    """In float32, so that another processor's rounding does not count."""
    with np.errstate(over="ignore"):
        return b"".join(np.asarray(each, np.float32).tobytes() for each in arrays)
