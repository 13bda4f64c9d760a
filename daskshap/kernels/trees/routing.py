"""Answer every distinct split of a grove for every row, as one bit each.

Thresholds, missing values and categories end here: the Shapley kernels see only bits.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, above, at_most, load
from daskshap.kernels.trees.tree import ALMOST_ZERO

_LANES = simd.lanes(np.float64)
_BELOW_ZERO = float(np.nextafter(-ALMOST_ZERO, -1))
_NUMERIC = -1


class Questions(NamedTuple):
    feature: Array
    threshold: Array
    missing_left: Array
    zero_is_missing: Array
    category_set: Array
    set_start: Array
    members: Array  # of the sets, as indices into `labels`
    labels: Array  # feature << 32 | code, sorted

    def only(self, chosen: Array) -> Questions:
        each, shared = self[:5], self[5:]
        return Questions._make([*(field[chosen] for field in each), *shared])


def distinct_questions(
    feature: Array,
    threshold: Array,
    missing_left: Array,
    zero_is_missing: Array,
    categories: dict[int, Array],
) -> tuple[Questions, Array]:
    """The distinct splits among those given, and which of them each one is."""
    sets: dict[bytes, int] = {}
    category_set = np.full(len(feature), _NUMERIC)
    for at, codes in categories.items():
        labelled = feature[at] << 32 | np.asarray(codes, np.int64)
        category_set[at] = sets.setdefault(labelled.tobytes(), len(sets))
    labels, members = np.unique(np.frombuffer(b"".join(sets), np.int64), return_inverse=True)
    set_start = np.cumsum([0, *(len(each) // 8 for each in sets)])
    columns = (feature, threshold, missing_left, zero_is_missing, category_set)
    _, first, which = np.unique(np.column_stack(columns), True, True, axis=0)
    return Questions(*columns, set_start, members, labels).only(first), which


def padded(columns: Array) -> Array:
    """A (features, rows) array, widened to whole words of rows."""
    features, rows = columns.shape
    wide = np.zeros((features, -(-rows // WORD) * WORD))
    wide[:, :rows] = columns
    return wide


@compiled
def route(questions: Questions, columns: Array) -> Array:
    """Bit r of entry [question, word] is set if row `64 × word + r` of `padded` goes left."""
    words = columns.shape[1] // WORD
    holders = _rows_by_label(questions.labels, columns)
    answers = np.zeros((len(questions.feature), words), np.uint64)
    for question in range(len(answers)):
        chosen = questions.category_set[question]
        if chosen != _NUMERIC:
            for member in range(questions.set_start[chosen], questions.set_start[chosen + 1]):
                label = questions.members[member]
                for word in range(words):
                    answers[question, word] |= holders[label, word]

        threshold = questions.threshold[question]
        lowest_code = np.nextafter(threshold, -np.inf) if chosen != _NUMERIC else 0.0
        for word in range(words):
            at = questions.feature[question] * words + word
            left, right = _compare(columns, at, threshold)
            missing = ~(left | right)
            if chosen != _NUMERIC:
                left = answers[question, word] & _compare(columns, at, lowest_code)[1]
            elif questions.zero_is_missing[question]:
                small = _compare(columns, at, ALMOST_ZERO)[0]
                missing |= small & _compare(columns, at, _BELOW_ZERO)[1]
            answers[question, word] = (
                left | missing if questions.missing_left[question] else left & ~missing
            )
    return answers


@inlined
def _compare(columns: Array, word: int, limit: float) -> tuple[Any, Any]:
    """Which of 64 rows are at most the limit, and which are above it. NaN is neither."""
    low = high = np.uint64(0)
    for part in range(WORD // _LANES):
        x = load(columns, word * (WORD // _LANES) + part)
        low |= at_most(x, limit) << np.uint64(part * _LANES)
        high |= above(x, limit) << np.uint64(part * _LANES)
    return low, high


@compiled
def _rows_by_label(labels: Array, columns: Array) -> Array:
    """The rows that hold each label, so that a set of labels is answered 64 rows at a time."""
    holders = np.zeros((len(labels), columns.shape[1] // WORD), np.uint64)
    for first in range(len(labels)):
        feature = labels[first] >> 32
        if first and labels[first - 1] >> 32 == feature:
            continue
        for row in range(columns.shape[1]):
            x = columns[feature, row]
            if -1 < x < 2**31:
                label = feature << 32 | int(x)
                low, size = first, len(labels) - first
                while size > 1:  # a binary search without branches to mispredict
                    half = size >> 1
                    low += half * (labels[low + half] <= label)
                    size -= half
                holders[low, row // WORD] |= np.uint64(labels[low] == label) << np.uint64(
                    row % WORD
                )
    return holders
