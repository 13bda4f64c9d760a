"""The tree kernels against brute force, on random trees with every kind of split."""

import copy
import gc
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from daskshap.config.options import Options
from daskshap.explainers.choice import choose_method
from daskshap.explainers.setup import make_game
from daskshap.explainers.structured import kernel_choice
from daskshap.kernels import quadrature
from daskshap.kernels.trees import ensemble
from daskshap.kernels.trees.background_patterns import BackgroundPatterns
from daskshap.kernels.trees.background_row import BackgroundRow
from daskshap.kernels.trees.lanes import Lanes
from daskshap.kernels.trees.one_row import OneRow
from daskshap.kernels.trees.tables import Tables
from daskshap.kernels.trees.tree import LEAF, Tree, float32_at_most, float32_below
from daskshap.models.forms import Trees
from daskshap.models.model import Model
from daskshap.models.schema import Schema
from tests import oracles
from tests.oracles import assert_close

CELLS = [np.nan, -np.inf, -1.0, -0.5, 0.0, 1e-40, 0.5, 1.0, 2.0, 2.5, 3.0, 1e12, np.inf]


def random_tree(rng, features, depth):
    levels, left = [0], []
    for level in levels:
        splits = level < depth and rng.random() < 0.8
        left.append(len(levels) if splits else LEAF)
        levels += [level + 1] * 2 * splits
    left, size = np.array(left), len(left)
    categories = {
        node: rng.choice(4, rng.integers(4), replace=False)
        for node in np.flatnonzero((left != LEAF) & (rng.random(size) < 0.25))
    }
    threshold = rng.choice([-0.5, 0.0, 0.7, 1.0, 2.0, np.inf], size)
    threshold[list(categories)] = 0.0
    zero_is_missing = rng.random(size) < 0.2
    zero_is_missing[list(categories)] = False
    cover = rng.exponential(size=size) * (rng.random(size) > 0.15)
    split = (rng.integers(features, size=size), threshold, rng.random(size) < 0.5)
    return Tree(
        left, left + 1, *split, cover, rng.normal(size=size), 0, categories, zero_is_missing
    )


def chain(depth, rng):
    """Each split is on a feature of its own, with a leaf on the right."""
    left = np.full(2 * depth + 1, LEAF)
    left[[0, *range(1, 2 * depth - 1, 2)]] = range(1, 2 * depth, 2)
    feature = (np.arange(len(left)) + 1) // 2 % depth
    cover = np.where(np.arange(len(left)) % 2, 1, rng.choice([0.01, 1], len(left)))
    return Tree(
        left,
        left + 1,
        feature,
        np.zeros(len(left)),
        np.ones(len(left), bool),
        cover,
        rng.normal(size=len(left)),
    )


def tree_shap(trees, features, background=None, weights=None, **options):
    form = Trees(trees, np.zeros(1), "weight")
    model = Model("trees", "test", Schema.of(None, features), ("output",), None, None, form=form)
    return choose_method(make_game(model, background, Options(**options), None, weights))


def with_kernel(method, kind):
    """Leaves the method no other choice, wherever that kernel can play."""
    method = copy.copy(method)
    method.reference = [
        [each for each in choices if isinstance(each, kind) and getattr(each, "possible", True)]
        or choices
        for choices in method.reference
    ]
    return method


def matrices(method, rows):
    values, (first, second) = method.explain(rows).values[0].T, method.pair_index()
    full = np.zeros((*values.shape, values.shape[1]))
    full[:, first, second] = full[:, second, first] = method.pairs(rows)[0].T
    return full + np.eye(values.shape[1]) * (values - full.sum(axis=2))[:, None]


KINDS = {
    "few rows": Lanes | BackgroundPatterns,
    "tables": Tables,
    "one row": OneRow | BackgroundRow,
}


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(0, 7), st.booleans(), st.booleans())
def test_values_and_interactions_match_brute_force(
    kind, seed, features, depth, with_background, grouped
):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, features, depth) for _ in range(2)]
    rows = rng.choice(CELLS, (70, features))
    background, weights = (
        (rng.choice(CELLS, (5, features)), rng.random(5)) if with_background else (None, None)
    )
    groups = {"both": [0, features - 1]} if grouped else {}
    whole = tree_shap(trees, features, background, weights, groups=groups)
    method = with_kernel(whole, KINDS[kind])
    players, bound = method.game.players, method.game.bind(rows)
    explained, pairs = (
        method.explain(bound),
        matrices(whole if kind == "one row" else method, bound),
    )

    assert_close(explained.output[0], oracles.predict_trees(trees, rows), 1e-12)
    for row in (0, 37, 69):
        if with_background:
            predict = lambda mixed: oracles.predict_trees(trees, mixed)  # noqa: E731
            worth = oracles.interventional(
                predict, rows[row], background, weights, players.of_feature
            )
        else:
            worth = oracles.path_dependent(trees, rows[row], players.of_feature)
        assert_close(explained.base[0, row], worth(frozenset()), 1e-12)
        assert_close(explained.values[0, :, row], oracles.shapley(worth, len(players)), 1e-12)
        assert_close(pairs[row], oracles.interactions(worth, len(players)), 1e-12)


@pytest.mark.parametrize("background_rows", [0, 600])
@given(
    st.integers(0, 2**32), st.integers(1, 14), st.integers(1, 12), st.sampled_from([1, 17, 2100])
)
def test_all_kernels_and_both_ways_of_predicting_agree(
    background_rows, seed, features, depth, count
):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, features, depth) for _ in range(3)]
    rows, background = rng.choice(CELLS, (count, features)), rng.choice(CELLS, (600, features))
    method = tree_shap(trees, features, background if background_rows else None)
    walks, tables = (with_kernel(method, each) for each in (Lanes | BackgroundPatterns, Tables))
    values, output = walks.values_and_output(rows.T, walks.reference)
    assert_close(tables.values(rows.T, tables.reference), values, 1e-12)
    singly = with_kernel(method, KINDS["one row"])
    assert_close(singly.values(rows[:70].T, singly.reference), values[..., :70], 1e-12)
    assert_close(output[0, -60:], oracles.predict_trees(trees, rows[-60:]), 1e-12)
    pairs = (each.pair_values(rows[:20].T, each.reference) for each in (tables, walks))
    assert_close(*pairs, 1e-12)


@pytest.mark.parametrize("features", [7, 90])
def test_many_trees_fill_groups_and_blocks(features):
    rng = np.random.default_rng(features)
    trees = [random_tree(rng, features, 7) for _ in range(150)] + [chain(7, rng)]
    method, rows = tree_shap(trees, features), rng.choice(CELLS, (9000, features))
    by_tables, by_lanes = (with_kernel(method, each).reference for each in (Tables, Lanes))
    assert_close(method.values(rows.T, by_tables), method.values(rows.T, by_lanes), 1e-12)


def picked(method, rows):
    return {
        type(method._fastest(*each, np.zeros((20, rows)), None))
        for each in enumerate(method.reference)
    }


def test_tables_are_picked_only_where_they_are_repaid(monkeypatch):
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, 6, 5) for _ in range(9)]
    shallow, against_rows = tree_shap(trees, 6), tree_shap(trees, 6, rng.choice(CELLS, (50, 6)))
    assert picked(shallow, 10**5) == picked(against_rows, 10**5) == {Tables}
    assert picked(against_rows, 1) == {BackgroundRow}
    assert picked(shallow, 1) == {OneRow}
    assert picked(tree_shap([chain(20, rng)], 20), 10**5) == {Lanes}
    assert picked(tree_shap([chain(20, rng), *trees], 20), 10**5) == {Lanes, Tables}

    monkeypatch.setattr(Lanes, "nanoseconds", lambda *_: 1e9)
    assert picked(shallow, 100) == {OneRow}
    assert picked(tree_shap(trees, 6, method="quadrashap", nodes=1), 10**5) == {Lanes}


def test_a_race_corrects_wrong_prices_once_there_is_work_enough(monkeypatch):
    method = tree_shap([random_tree(np.random.default_rng(0), 6, 5)], 6)
    for kind, price in ((Lanes, 1e4), (Tables, 2e4), (OneRow, 1e6)):
        monkeypatch.setattr(kind, "nanoseconds", lambda *_, price=price: price)
    raced = []
    times = {Lanes: 5, Tables: 2}
    monkeypatch.setattr(kernel_choice, "timed", lambda x, *_: raced.append(x) or times[type(x)])
    picks = [picked(method, 30_000) for _ in range(60)]
    assert picks[:10] == [{Lanes}] * 10 and picks[-10:] == [{Tables}] * 10
    assert len(raced) == 2


@pytest.mark.parametrize("seed", range(3))
def test_long_paths_are_walked_apart_with_the_same_values(seed):
    rng = np.random.default_rng(seed)
    trees = [with_a_tail(random_tree(rng, 22, 9), chain(22, rng)), random_tree(rng, 22, 4)]
    method, rows = tree_shap(trees, 22), rng.choice(CELLS, (40, 22))
    lanes, whole = with_kernel(method, Lanes), with_kernel(method, OneRow)
    assert any(len(x[0].ensemble.roots) > len(x[-1].ensemble.roots) for x in method.reference)
    assert_close(
        lanes.values(rows.T, lanes.reference), whole.values(rows.T, whole.reference), 1e-12
    )
    undivided = tree_shap(trees, 22, method="quadrashap", nodes=11)
    assert_close(*(x.pair_values(rows.T, x.reference) for x in (lanes, undivided)), 1e-12)


def with_a_tail(tree, tail):
    """A new root, with a tree on each side."""
    firsts = 1, 1 + len(tree.left)

    def joined(name, root, shifted=False):
        parts = [np.broadcast_to(getattr(x, name), len(x.left)) for x in (tree, tail)]
        if shifted:
            moved = zip((tree, tail), parts, firsts, strict=True)
            parts = [np.where(x.left == LEAF, LEAF, own + first) for x, own, first in moved]
        return np.concatenate([[root], *parts])

    children = joined("left", firsts[0], True), joined("right", firsts[1], True)
    roots = {"feature": 0, "threshold": 0.7, "missing_left": True, "cover": 1, "value": 0}
    return Tree(*children, *(joined(*each) for each in roots.items()))


@pytest.mark.parametrize("count", [1, 3, 200, 2100])
@pytest.mark.parametrize(("backgrounds", "decay"), [(1, 1), (4, 0.1), (9, 0.1), (21, 0.7)])
def test_a_blend_of_backgrounds_is_the_sum_of_its_parts(count, backgrounds, decay):
    rng = np.random.default_rng(count)
    trees = [random_tree(rng, 11, depth) for depth in (2, 6, 6, 10)]
    rows, background = rng.choice(CELLS, (11, count)), rng.choice(CELLS, (11, 30))
    weights = rng.normal(size=(backgrounds, 30)) * (rng.random((backgrounds, 30)) < 0.8) / 30
    weights *= decay ** np.arange(backgrounds)[:, None]
    shares = rng.uniform(0.5, 1, (count, backgrounds))
    method = tree_shap(trees, 11, background.T)
    blend = method.blend_for(background, sparse.csr_array(weights))
    each = [method.values(rows, method.reference_for(background, own)) for own in weights]
    expected = np.einsum("bopr,rb->opr", each, shares)
    assert_close(method.blended(rows, blend, shares), expected, 1e-9)


@pytest.mark.parametrize("depth", [3, 6, 9])
def test_float32_tables_match_brute_force(depth):
    rng = np.random.default_rng(depth)
    trees, rows = [random_tree(rng, 6, depth) for _ in range(5)], rng.choice(CELLS, (5000, 6))
    single, double = (tree_shap(trees, 6, precision=each) for each in ("float32", "float64"))
    values = single.values(rows.T, with_kernel(single, Tables).reference)[0]
    assert_close(values, double.values(rows.T, with_kernel(double, Lanes).reference)[0], 1e-5)
    for row in (0, 2500, 4999):
        expected = oracles.shapley(oracles.path_dependent(trees, rows[row], range(6)), 6)
        assert_close(values[:, row], expected, 1e-5)


def exact_chain_values(tree, row, absent):
    """Each leaf's product game, integrated as a polynomial in exact rational arithmetic."""
    values, factors, node = [Fraction(0)] * len(row), [], 0
    product = [Fraction(1)]
    while tree.left[node] != LEAF:
        left = tree.left[node]
        for child in (left + 1, left):
            a, b = (
                Fraction(int((row[len(factors)] <= 0) == (child == left))),
                absent(len(factors), child, left),
            )
            longer = [
                b * low + (a - b) * high
                for low, high in zip([*product, 0], [0, *product], strict=True)
            ]
            if tree.left[child] == LEAF:
                for player, (own_a, own_b) in enumerate([*factors, (a, b)]):
                    if own_a != own_b:
                        values[player] += (
                            Fraction(tree.value[child])
                            * (own_a - own_b)
                            * integral_without(longer, own_a, own_b)
                        )
        factors.append((a, b))
        product, node = longer, left
    return np.array(values, float)


def integral_without(polynomial, a, b):
    total, carry = Fraction(0), Fraction(0)
    for power in range(len(polynomial) - 1, 0, -1):
        carry = (polynomial[power] - b * carry) / (a - b)
        total += carry / power
    return total


@pytest.mark.slow
@pytest.mark.parametrize("with_background", [False, True])
def test_a_hundred_distinct_features_on_one_path(with_background):
    rng = np.random.default_rng(1)
    tree = chain(100, rng)
    tree.cover[:] = np.where(np.arange(201) % 2, rng.choice([1, 15], 201), 1)
    rows = np.where(rng.random((40, 100)) < np.linspace(0, 0.1, 40)[:, None], 1.0, -1.0)
    other = np.where(np.isin(np.arange(100), [70, 71, 90]), 1.0, -1.0)
    method = tree_shap([tree], 100, other[None] if with_background else None)
    explained = method.explain(method.game.bind(rows))
    values = explained.values[0].T
    gap = np.abs(explained.base[0] + values.sum(axis=1) - oracles.predict_trees([tree], rows))
    assert (gap <= 1e-12 * np.abs(values).max(axis=1)).all()

    def absent(feature, child, left):
        if with_background:
            return Fraction(int((other[feature] <= 0) == (child == left)))
        return Fraction(int(tree.cover[child]), int(tree.cover[left] + tree.cover[left + 1]))

    expected = exact_chain_values(tree, rows[5], absent)
    assert np.abs(values[5] - expected).max() < 1e-12 * np.abs(expected).max()


@pytest.mark.slow
def test_a_small_memory_budget_recounts_the_background_to_the_same_values():
    rng = np.random.default_rng(2)
    trees = [random_tree(rng, 16, 13) for _ in range(6)]
    rows, background = rng.choice(CELLS, (50, 16)), rng.choice(CELLS, (3000, 16))
    roomy, tight = (tree_shap(trees, 16, background, memory_mb=size) for size in (512, 1))

    values = [each.explain(each.game.bind(rows)).values for each in (tight, roomy)]

    def kept(method):
        counts = (each for patterns, *_ in method.reference for each in patterns.kept.values())
        return sum(array.nbytes for each in counts for array in each)

    assert kept(tight) <= 2**19 < 2**20 < kept(roomy)
    assert_close(*values, 1e-13)
    tight.budget.kept = 0
    for _ in range(2):
        assert_close(tight.values(rows.T, with_kernel(tight, Tables).reference), values[1], 1e-12)


@pytest.mark.parametrize("background_rows", [0, 9])
def test_layout_and_batching_do_not_change_values(monkeypatch, background_rows):
    rng = np.random.default_rng(3)
    trees, rows = [random_tree(rng, 8, 6) for _ in range(20)], rng.choice(CELLS, (2500, 8))
    background = rows[:background_rows] if background_rows else None
    whole = tree_shap(trees, 8, background)
    expected = whole.explain(whole.game.bind(rows)).values
    monkeypatch.setattr(ensemble, "MOST_SPLITS", 40)
    split = tree_shap(trees, 8, background)
    assert len(split.ensembles) > 5
    assert_close(split.explain(split.game.bind(rows[1023:])).values, expected[..., 1023:], 1e-13)


@pytest.mark.parametrize("background_rows", [0, 100])
def test_float32_survives_a_large_offset_in_the_leaves(background_rows):
    rng = np.random.default_rng(4)
    trees, rows = [random_tree(rng, 8, 8) for _ in range(100)], rng.choice(CELLS, (200, 8))
    for tree in trees:
        tree.value[:] += 1e4
    background = rng.choice(CELLS, (background_rows, 8)) if background_rows else None
    single, double = (
        tree_shap(trees, 8, background, precision=each) for each in ("float32", "float64")
    )
    values = single.explain(single.game.bind(rows)).values
    assert values.dtype == np.float32
    assert_close(values, double.explain(double.game.bind(rows)).values, 1e-5)
    pairs = (method.pairs(method.game.bind(rows)) for method in (single, double))
    assert_close(*pairs, 1e-5)


@pytest.mark.parametrize("kernel", [Lanes, Tables, BackgroundPatterns])
def test_kernels_keep_no_memory_between_calls(kernel):
    rng = np.random.default_rng(6)
    trees, rows = [random_tree(rng, 8, 6) for _ in range(20)], rng.choice(CELLS, (2000, 8))
    method = tree_shap(trees, 8, rows[:9] if kernel is BackgroundPatterns else None)
    kernels = with_kernel(method, kernel).reference
    method.values(rows.T, kernels)
    tracemalloc.start()  # it sees Numba's arrays too
    for _ in range(10):
        method.values(rows.T, kernels)
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < rows.nbytes


def test_fewer_nodes_trade_accuracy_and_still_add_up():
    rng = np.random.default_rng(5)
    trees, rows = [chain(12, rng)], rng.choice([-1.0, 1.0], (30, 12), p=[0.9, 0.1])
    results = [
        method.explain(method.game.bind(rows))
        for method in (
            tree_shap(trees, 12, method="quadrashap", nodes=nodes) for nodes in (1, 2, 4, 6, None)
        )
    ]
    errors = [np.abs(each.values - results[-1].values).max() for each in results[:-1]]
    assert errors[0] > errors[1] > errors[2] > errors[3] == 0
    assert [each.nodes for each in results] == [1, 2, 4, 6, 6]
    assert results[0].error > 1e-3
    assert_close(results[0].base + results[0].values.sum(axis=1), results[0].output, 1e-12)


@given(st.floats(width=32, allow_nan=False), st.floats(allow_nan=False))
def test_thresholds_reproduce_float32_rounding(single, double):
    with np.errstate(over="ignore"):
        for limit in (single, double):
            edge = float32_at_most(np.array([limit]))[0]
            for x in (edge, np.nextafter(edge, np.inf), np.nextafter(edge, -np.inf), limit):
                assert (x <= edge) == (float(np.float32(x)) <= limit)
        edge = float32_below(np.array([single]))[0]
        for x in (edge, np.nextafter(edge, np.inf)) if single > -np.inf else ():
            assert (x <= edge) == (np.float32(x) < np.float32(single))


@pytest.mark.parametrize("count", [1, 2, 7, 50, 400])
def test_quadrature_is_exact_to_its_degree(count):
    nodes, weights = quadrature.rule(count)
    for degree in (0, count, 2 * count - 1):
        assert weights @ nodes**degree == pytest.approx(1 / (degree + 1), rel=1e-13)
