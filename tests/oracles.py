"""Shapley values straight from their definitions: the slow, plain twins of the kernels."""

import math
from functools import cache
from itertools import combinations

import numpy as np

from daskshap.kernels.trees.tree import ALMOST_ZERO, LEAF


def subsets(players):
    return [
        frozenset(each) for size in range(len(players) + 1) for each in combinations(players, size)
    ]


def shapley(worth, count):
    worth = cache(worth)
    return np.array(
        [
            sum(
                (worth(others | {player}) - worth(others))
                / (count * math.comb(count - 1, len(others)))
                for others in subsets(set(range(count)) - {player})
            )
            for player in range(count)
        ]
    )


def interactions(worth, count):
    worth = cache(worth)
    matrix = np.zeros((count, count, *np.shape(worth(frozenset()))))
    for i, j in combinations(range(count), 2):
        matrix[i, j] = matrix[j, i] = sum(
            (worth(s | {i, j}) - worth(s | {i}) - worth(s | {j}) + worth(s))
            / (2 * (count - 1) * math.comb(count - 2, len(s)))
            for s in subsets(set(range(count)) - {i, j})
        )
    matrix[range(count), range(count)] = shapley(worth, count) - matrix.sum(axis=1)
    return matrix


def interventional(predict, row, background, weights=None, player_of=None):
    """The game whose absent players take each background row's values."""
    player_of = range(len(row)) if player_of is None else player_of

    def worth(coalition):
        mixed = np.where([player in coalition for player in player_of], row, background)
        return np.average(predict(mixed), axis=0, weights=weights)

    return worth


def goes_left(tree, node, x):
    zero_is_missing = np.broadcast_to(tree.zero_is_missing, len(tree.left))[node]
    if np.isnan(x) or (zero_is_missing and abs(x) <= ALMOST_ZERO):
        return bool(tree.missing_left[node])
    if node in tree.categories:
        return tree.threshold[node] <= x < 2**31 and int(x) in tree.categories[node]
    return x <= tree.threshold[node]


def expectation(tree, row, known, node=0):
    """Follow the row at splits on known features, and both ways, by cover, at the others."""
    if tree.left[node] == LEAF:
        return tree.value[node]
    feature, children = tree.feature[node], [tree.left[node], tree.right[node]]
    if known(feature):
        return expectation(tree, row, known, children[not goes_left(tree, node, row[feature])])
    covers = tree.cover[children] if tree.cover[children].any() else None
    return np.average([expectation(tree, row, known, child) for child in children], weights=covers)


def predict_trees(trees, rows):
    return np.array([sum(expectation(tree, row, lambda _: True) for tree in trees) for row in rows])


def path_dependent(trees, row, player_of):
    return lambda coalition: sum(
        expectation(tree, row, lambda feature: player_of[feature] in coalition) for tree in trees
    )


def assert_close(actual, expected, tolerance):
    """Equal within a tolerance, relative to the largest expected value or to 1."""
    assert np.shape(actual) == np.shape(expected)
    scale = max(1.0, np.abs(np.asarray(expected)).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)
