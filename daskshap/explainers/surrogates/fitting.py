"""Fit curves, and then boosted trees, to what a model says of mixed background rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.background import Background
from daskshap.explainers.game import Game
from daskshap.explainers.surrogates.curves import Curves, Knots
from daskshap.models.forms import Trees
from daskshap.models.importers import Request, import_model
from daskshap.models.rows import Rows

_MOST_CELLS = 2**24
_ROWS_PER_BACKGROUND_ROW = 256  # more mixes of a small background would teach nothing new
_ROWS_PER_KNOT = 50
_MOST_LABELS = 256  # that trees may part into any two sets; more are split in their order
_FULL_TERMS = 3  # more of them share the trees that so many would get
_ROUNDS_AT_ONCE = 25
_BOOSTING = {"max_depth": 6, "eta": 0.25, "max_bin": 32, "min_child_weight": 16, "base_score": 0}
_CHUNK_CELLS = 2**20


class Effort(NamedTuple):
    rows: int  # that the model is asked about, at most
    rounds: int  # of boosting, at most
    least_gain: float  # of `_ROUNDS_AT_ONCE`, as a share of the squared error


class Fit(NamedTuple):
    curves: Curves
    trees: Trees  # on the curves' positions


def no_fit(terms: int) -> Fit:
    """The surrogate that is zero everywhere."""
    return Fit(Curves(Knots(np.empty(0, np.intp), []), np.empty((terms, 0))), _no_trees(terms))


def fit(
    game: Game,
    background: Background,
    features: Array,
    terms: Callable[[Rows], Array],
    effort: Effort,
) -> Fit:
    """On `features` alone. `terms` asks the model."""
    width = len(game.players.of_feature)
    count = min(
        effort.rows,
        _MOST_CELLS // max(width, len(game.model.outputs)),
        _ROWS_PER_BACKGROUND_ROW * len(background),
    )
    mixed = _mixed_rows(game, background, count)
    chunks = slices(count, _CHUNK_CELLS // width)
    targets = np.concatenate([terms(mixed[chunk]) for chunk in chunks], axis=1)

    learnt, tested = slice(count // 8, None), slice(count // 8)
    knots = Knots.of(background.rows, features, int(np.clip(count / width / _ROWS_PER_KNOT, 2, 24)))
    curves = Curves.fit(knots, knots.positions(mixed[learnt]), targets[:, learnt])
    curves = curves.with_labels_in_order(mixed)
    positions = curves.knots.positions(mixed)
    chunks = slices(count, _CHUNK_CELLS // width // len(targets))
    sums = np.concatenate([curves.effects(positions[:, x]).sum(axis=1) for x in chunks], axis=1)
    trust = _trust(sums[:, tested], targets[:, tested])
    kinds = ["c" if _has_few_labels(mixed, at) else "q" for at in features]
    trees = _boosted(
        positions, kinds, targets - trust * sums, learnt, tested, targets.std(), effort
    )
    return Fit(replace(curves, heights=trust * curves.heights), trees)


def _has_few_labels(rows: Rows, feature: int) -> bool:
    own = rows.schema.features[feature]
    return own.categorical and len(own.labels) <= _MOST_LABELS


def _mixed_rows(game: Game, background: Background, count: int) -> Rows:
    """Each takes a uniformly drawn share of its players from one row, and the rest from another."""
    random = np.random.default_rng(game.options.seed)
    first, second = random.choice(len(background), (2, count), p=background.weights)
    from_first = random.random((len(game.players), count), np.float32) < random.random(count)
    columns = np.empty((len(game.players.of_feature), count))
    for at, player in enumerate(game.players.of_feature):
        columns[at] = background.rows.columns[at, np.where(from_first[player], first, second)]
    return replace(background.rows, columns=columns)


def _trust(sums: Array, targets: Array) -> Array:
    """For each term, the share of the curves that holds on other rows. Wide tables overfit them."""
    sums = sums - sums.mean(axis=1, keepdims=True)
    slopes = (sums * targets).sum(axis=1) / np.maximum((sums**2).sum(axis=1), 1e-300)
    return np.asarray(np.clip(slopes, 0, 1)[:, None])


def _no_trees(terms: int) -> Trees:
    return Trees([], np.zeros(terms), "rows")


def _boosted(
    positions: Array,
    kinds: list[str],
    rest: Array,
    learnt: slice,
    tested: slice,
    spread: float,
    effort: Effort,
) -> Trees:
    """Rounds are added for as long as they help on the rows that are `tested`."""
    import xgboost

    none = _no_trees(len(rest))
    rest = rest - rest.mean(axis=1, keepdims=True)
    unit = rest.std()  # XGBoost ignores gains below a fixed size
    rounds = effort.rounds * _FULL_TERMS // max(len(rest), _FULL_TERMS)
    if not len(positions) or unit <= 1e-3 * spread or rounds < _ROUNDS_AT_ONCE:
        return none
    design, labels = positions.T.astype(np.float32), rest.T / unit
    settings = {**_BOOSTING, "nthread": 1}  # so that every machine adds in the same order
    matrix = xgboost.QuantileDMatrix(
        design[learnt],
        labels[learnt],
        max_bin=settings["max_bin"],
        nthread=1,
        feature_types=kinds,
        enable_categorical=True,
    )
    booster, misses, kept = xgboost.Booster(settings, [matrix]), labels[tested], 0
    while kept + _ROUNDS_AT_ONCE <= rounds:
        more = (kept, kept + _ROUNDS_AT_ONCE)
        for number in range(*more):
            booster.update(matrix, number)
        added = booster.inplace_predict(design[tested], iteration_range=more)
        remaining = misses - added.reshape(misses.shape)
        if np.square(remaining).sum() > (1 - effort.least_gain) * np.square(misses).sum():
            break
        misses, kept = remaining, more[1]
    if not kept:
        return none
    form = import_model(booster[:kept], Request()).form
    assert isinstance(form, Trees)
    return replace(none, trees=[replace(tree, value=tree.value * unit) for tree in form.trees])
