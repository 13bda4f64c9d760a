"""Find the conditions, alone or in pairs, under which some number is too high.

One half of the rows proposes a slice, and the other must bear it out, or noise would always yield
one. The rows of a slice then leave the search, so that the next is no variant of it.
"""

import json
import keyword
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.reducers.reducer import label_keys

_CUTS = np.array([1, 2, 5, 10, 15, 20, 30, 40, 50, 60, 70, 80, 85, 90, 95, 98, 99]) / 100
_COMMONEST = 40  # labels of a feature
_PAIRED = 160  # the conditions that show most alone
_MOST_SLICES = 5
_LEAST_ROWS = 15  # in each half
_BORNE_OUT = 2.6  # standard errors, which chance gives once in 200 times
_ALIKE = 0.2  # of a slice's mean excess: rows that have so much belong to it
_SECOND_CONDITION = 12  # what it must add to the square of a slice's standard errors


class Condition(NamedTuple):
    feature: int
    sign: str  # >=, <= or ==
    key: float  # NaN for a missing value

    def of(self, keys: Array) -> Array:
        """`keys` is (features, rows)."""
        if self.key != self.key:
            return np.asarray(np.isnan(keys[self.feature]))
        test = {">=": np.greater_equal, "<=": np.less_equal, "==": np.equal}[self.sign]
        return np.asarray(test(keys[self.feature], np.float32(self.key)))


class Features(NamedTuple):
    names: list[str]
    labels: list[dict[float, object] | None]  # by their keys; None for a number

    @classmethod
    def of(cls, names: list[str], labels: list[list[str] | None]) -> "Features":
        """A feature whose labels are not known has its codes for keys, as a number has."""
        return cls(names, [_by_key(own) if own else None for own in labels])

    def spelt(self, conditions: list[Condition]) -> str:
        """As pandas' `query` takes it."""
        in_order = sorted(conditions, key=lambda each: (each.feature, each.sign == "<="))
        return " and ".join(map(self._spelt, in_order))

    def _spelt(self, condition: Condition) -> str:
        name, labels = self.names[condition.feature], self.labels[condition.feature]
        name = name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"
        if condition.key != condition.key:
            return f"{name}.isna()"
        if labels is None:
            return f"{name} {condition.sign} {str(np.float32(condition.key)).removesuffix('.0')}"
        label = str(labels[condition.key])
        are_plain = all(_is_plain(str(each)) for each in labels.values())
        return f"{name} == {label if are_plain else repr(label)}"


def slices_in(
    features: Features, keys: Array, excess: Array, weights: Array, halves: Array
) -> Iterator[list[Condition]]:
    """`excess` is about 0 where nothing is wrong, and `halves` tells the rows apart at random."""
    left = weights > 0
    for _ in range(_MOST_SLICES):
        proposing, judging = left & halves, left & ~halves
        if min(proposing.sum(), judging.sum()) < 4 * _LEAST_ROWS:
            return
        conditions = _Search(keys, excess, weights, proposing).best(features)
        judges = judging & rows_of(conditions, keys)
        if not conditions or _sureness(excess[judges], weights[judges]) < _BORNE_OUT:
            return
        conditions = _Search(keys, excess, weights, left).polished(conditions)
        yield conditions
        left &= ~rows_of(conditions, keys)
        excess = excess - max(np.average(excess[left], weights=weights[left]), 0)


def rows_of(conditions: list[Condition], keys: Array) -> Array:
    inside = np.ones(keys.shape[1], bool)
    for condition in conditions:
        inside &= condition.of(keys)
    return inside


class _Search:
    def __init__(self, keys: Array, excess: Array, weights: Array, chosen: Array) -> None:
        excess, weights = excess[chosen], weights[chosen]
        # A few wild rows would otherwise make the best slice, and then fail to recur.
        excess = excess.clip(*np.quantile(excess, [0.002, 0.998]))
        weights = weights / np.sqrt(np.mean(weights**2))
        gains = weights * excess
        self._keys = keys.compress(chosen, axis=1)
        self._gains = (gains / (gains.std() or 1)).astype(np.float32)
        self._squares = (weights**2).astype(np.float32)

    def best(self, features: Features) -> list[Condition]:
        candidates: list[Condition] = []
        for at, labels in enumerate(features.labels):
            candidates += self._candidates(at, labels)
        if not candidates:
            return []
        alone = np.array([self._score_of([each]) for each in candidates])
        chosen = [candidates[at] for at in np.argsort(-alone, kind="stable")[:_PAIRED]]
        members = np.array([each.of(self._keys) for each in chosen], np.float32)
        gains = (members * self._gains) @ members.T
        squares = (members * self._squares) @ members.T
        pairs = self._scores(gains, squares)
        if not pairs.max() > 0:
            return []
        first, second = np.unravel_index(pairs.argmax(), pairs.shape)
        single = self._sharpened([chosen[int(pairs.diagonal().argmax())]])
        pair = self._sharpened(list(dict.fromkeys([chosen[first], chosen[second]])))
        gain = self._score_of(pair) ** 2 - max(self._score_of(single), 0) ** 2
        if gain <= _SECOND_CONDITION:
            return single
        # The pair may be only the worst part of one of its conditions.
        return next(([each] for each in pair if self._is_bad_beside([each], pair)), pair)

    def polished(self, conditions: list[Condition]) -> list[Condition]:
        return self._rounded(self._sharpened(conditions))

    def _is_bad_beside(self, wide: list[Condition], narrow: list[Condition]) -> bool:
        inside = rows_of(narrow, self._keys)
        rest = rows_of(wide, self._keys) & ~inside
        gains, squares = (
            np.array([x[rest].sum(), x[inside].sum()]) for x in (self._gains, self._squares)
        )
        return bool(
            gains[0] > _BORNE_OUT * np.sqrt(squares[0])
            and gains[0] * squares[1] > _ALIKE * gains[1] * squares[0]
        )

    def _candidates(self, feature: int, labels: dict[float, object] | None) -> Iterator[Condition]:
        column = self._keys[feature]
        known = np.sort(column[np.isfinite(column)])
        if np.isnan(column).any():
            yield Condition(feature, "==", np.nan)
        if labels is not None:
            found, counts = np.unique(known, return_counts=True)
            commonest = found[np.argsort(-counts)[:_COMMONEST]].tolist()
            yield from (Condition(feature, "==", key) for key in commonest if key in labels)
        elif len(known):
            for cut in np.unique(known[(_CUTS * len(known)).astype(int)]).tolist():
                yield from (Condition(feature, sign, cut) for sign in (">=", "<="))

    def _scores(self, gains: Array, squares: Array) -> Array:
        """In standard errors. A slice has at most half of the rows."""
        share = squares / len(self._gains)
        is_fit = (squares >= _LEAST_ROWS) & (share <= 0.55)
        return np.where(is_fit, gains / np.sqrt((squares * (1 - share)).clip(1)), 0)

    def _score_of(self, conditions: list[Condition]) -> float:
        inside = rows_of(conditions, self._keys).astype(np.float32)
        return float(self._scores(inside @ self._gains, inside @ self._squares))

    def _sharpened(self, conditions: list[Condition]) -> list[Condition]:
        """With each threshold where it serves best."""
        for at in [*range(len(conditions))] * 2:
            feature, sign, _ = conditions[at]
            inside = rows_of(conditions[:at] + conditions[at + 1 :], self._keys)
            rows = np.flatnonzero(inside & np.isfinite(self._keys[feature]))
            if sign != "==" and len(rows):
                rows = rows[self._keys[feature, rows].argsort()[:: -1 if sign == ">=" else 1]]
                cuts = self._keys[feature, rows]
                scores = self._scores(self._gains[rows].cumsum(), self._squares[rows].cumsum())
                best = np.where(np.r_[cuts[1:] != cuts[:-1], True], scores, -np.inf).argmax()
                conditions[at] = Condition(feature, sign, float(cuts[best]))
        return conditions

    def _rounded(self, conditions: list[Condition]) -> list[Condition]:
        """To as few digits as cost hardly anything."""
        least = self._score_of(conditions) - 0.1
        for at, condition in enumerate(conditions):
            for digits in range(1, 8) if condition.sign != "==" else ():
                conditions[at] = condition._replace(key=float(f"{condition.key:.{digits}g}"))
                if self._score_of(conditions) >= least:
                    break
        return conditions


def _by_key(labels: list[str]) -> dict[float, object]:
    return dict(zip(label_keys(labels).tolist(), labels, strict=True))


def _sureness(excess: Array, weights: Array) -> float:
    """Their mean, in its standard errors."""
    if len(excess) < _LEAST_ROWS:
        return 0
    mean = np.average(excess, weights=weights)
    return float(mean * weights.sum() / (np.linalg.norm(weights * (excess - mean)) + 1e-300))


def _is_plain(label: str) -> bool:
    """Whether it is a number or a truth value, and so takes no quotes."""
    try:
        return label in ("True", "False") or type(json.loads(label)) in (int, float)
    except ValueError:
        return False
