"""Answer every distinct split of an ensemble for every row, as one bit each.

Thresholds, missing values and categories end here: the Shapley kernels see only bits.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, at_most, blank, load, store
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
        labelled = feature[at] << 32 | np.array(sorted(set(codes.tolist())), np.int64)
        category_set[at] = sets.setdefault(labelled.tobytes(), len(sets))
    labels, members = np.unique(np.frombuffer(b"".join(sets), np.int64), return_inverse=True)
    set_start = np.cumsum([0, *(len(each) // 8 for each in sets)])
    columns = (feature, threshold, missing_left, zero_is_missing, category_set)
    order = np.lexsort(columns[::-1])
    new = np.ones(len(order), bool)
    new[1:] = np.any([each[order[1:]] != each[order[:-1]] for each in columns], axis=0)
    which = np.empty(len(order), np.int64)
    which[order] = np.cumsum(new) - 1
    return Questions(*columns, set_start, members, labels).only(order[new]), which


def padded(columns: Array) -> Array:
    """A (features, rows) array, widened to whole words of rows."""
    features, rows = columns.shape
    if not rows % WORD and columns.flags.carray and columns.dtype == np.float64:
        return columns
    wide = np.zeros((features, -(-rows // WORD) * WORD))
    wide[:, :rows] = columns
    return wide


def widened(answers: Array, words: int) -> Array:
    """The answers, for a multiple of that many words of rows."""
    if not answers.shape[1] % words:
        return answers
    wide = np.zeros((len(answers), -(-answers.shape[1] // words) * words), np.uint64)
    wide[:, : answers.shape[1]] = answers
    return wide


@compiled
def route(questions: Questions, columns: Array) -> Array:
    """Bit r of entry [question, word] is set if row `64 × word + r` of `padded` goes left."""
    words = columns.shape[1] // WORD
    holders = _rows_by_label(questions.labels, columns)
    answers = np.empty((len(questions.feature), words), np.uint64)
    present, members = np.empty(words, np.uint64), np.empty(holders.shape[1], np.uint64)
    for question in range(len(answers)):
        feature, chosen = questions.feature[question], questions.category_set[question]
        if question == 0 or feature != questions.feature[question - 1]:  # they come sorted
            for word in range(words):
                present[word] = _at_most(columns, feature * words + word, np.inf)
        limit = questions.threshold[question]
        if chosen != _NUMERIC:
            _gather(questions, chosen, holders, members)
            limit = np.nextafter(limit, -np.inf)  # here it is the lowest valid code
        for word in range(words):
            at, missing = feature * words + word, ~present[word]
            left = _at_most(columns, at, limit)
            if chosen != _NUMERIC:
                left = members[word] & ~left
            elif questions.zero_is_missing[question]:
                missing |= _at_most(columns, at, ALMOST_ZERO) & ~_at_most(columns, at, _BELOW_ZERO)
            default_left = questions.missing_left[question]
            answers[question, word] = left | missing if default_left else left & ~missing
    return answers


@inlined
def _at_most(columns: Array, word: int, limit: float) -> Any:
    """Which of 64 rows are at most the limit. NaN is not."""
    found = np.uint64(0)
    for part in range(WORD // _LANES):
        x = load(columns, word * (WORD // _LANES) + part)
        found |= at_most(x, limit) << np.uint64(part * _LANES)
    return found


@inlined
def _gather(questions: Questions, chosen: int, holders: Array, rows: Array) -> None:
    """The rows that hold any label of a set."""
    vectors = len(rows) // _LANES
    for vector in range(vectors):
        found = blank(rows)
        for member in range(questions.set_start[chosen], questions.set_start[chosen + 1]):
            found = found ^ load(holders, questions.members[np.uint64(member)] * vectors + vector)
        store(rows, vector, found)


@compiled
def _rows_by_label(labels: Array, columns: Array) -> Array:
    """The rows that hold each label, so that a set of labels is answered 64 rows at a time."""
    holders = np.zeros((len(labels), -(-columns.shape[1] // (WORD * _LANES)) * _LANES), np.uint64)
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
                listed = np.uint64(labels[low] == label)
                holders[low, row // WORD] |= listed << np.uint64(row % WORD)
    return holders
