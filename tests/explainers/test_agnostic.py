import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import daskshap
from daskshap.kernels import regression
from tests import oracles, samples
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
HIDDEN, LAST = RNG.normal(size=(12, 16)) / 2, RNG.normal(size=16)
X = RNG.normal(size=(300, 12))
BACKGROUND = X[:4]
METHODS = ["exact", "kernelshap", "permutation"]


def network(rows):
    return np.tanh(rows @ HIDDEN) @ LAST


@pytest.fixture(scope="module")
def exact():
    return daskshap.Explainer(network, BACKGROUND, "exact")(X).values


@pytest.mark.parametrize("method", METHODS)
def test_known_answers(method):
    attribution = daskshap.Explainer(
        lambda x: 2 * x[:, 0] + x[:, 1] * x[:, 2], np.zeros((1, 3)), method
    )([1, 2, 3])
    assert_close(attribution.values, [[2, 3, 3]], 1e-12)


def test_a_game_from_the_textbook():
    worths = np.array([0, 1, 4, 8, 1, 2, 7, 10])
    explainer = daskshap.Explainer(lambda x: worths[(x @ [1, 2, 4]).astype(int)], np.zeros((1, 3)))
    assert_close(explainer(np.ones(3)).values, np.array([[13, 37, 10]]) / 6, 1e-12)


@pytest.mark.parametrize("players", [1, 2, 3, 6, 7])
def test_enumeration_and_a_full_design_match_brute_force(players):
    def model(rows):
        return np.c_[np.tanh(rows @ HIDDEN[:players]) @ LAST, rows.prod(axis=1)]

    rows, weights = X[:, :players], [1, 0, 2, 3]
    worth = oracles.interventional(model, rows[9], rows[:4], weights)
    full, exact = (
        daskshap.Explainer(model, rows[:4], each, background_weights=weights)
        for each in ("kernelshap", "exact")
    )
    assert_close(exact(rows[8:10]).values[1], oracles.shapley(worth, players), 1e-10)
    assert_close(
        exact.interactions(rows[8:10]).values[1], oracles.interactions(worth, players), 1e-10
    )
    assert_close(full(rows[8:10]).values[1], oracles.shapley(worth, players), 1e-10)
    assert not full(rows[8:10]).stderr.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "samples"),
    [
        ("kernelshap", 128),
        ("kernelshap", 512),
        ("kernelshap", 3000),
        ("permutation", 512),
        ("permutation", 2048),
    ],
)
def test_intervals_cover_the_exact_values(exact, method, samples):
    sampled = daskshap.Explainer(network, BACKGROUND, method, samples=samples)(X)
    assert 0.90 <= (np.abs(sampled.values - exact) <= 1.96 * sampled.stderr).mean() <= 0.99
    assert_close(sampled.base_values + sampled.values.sum(axis=1), network(X), 1e-12)


@pytest.mark.parametrize("method", METHODS[1:])
def test_errors_average_out_over_rows(exact, method):
    # Rows that differ only in digits too small to move their values.
    twins = X[10] + RNG.normal(size=(6000, 12)) * 1e-12
    errors = daskshap.Explainer(network, BACKGROUND, method, samples=96)(twins).values - exact[10]
    assert (np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / np.sqrt(len(twins))).all()


@pytest.mark.parametrize("method", METHODS[1:])
def test_values_depend_only_on_the_seed_and_the_row(method):
    def explain(rows, **options):
        return daskshap.Explainer(
            network, BACKGROUND, method, samples=600, tolerance=0.08, **options
        )(rows).values

    expected = explain(X[:40])
    assert_close(explain(X[39:9:-1], threads=2, memory_mb=1), expected[39:9:-1], 1e-12)
    assert np.abs(explain(X[:40], seed=1) - expected).max() > 1e-3


@pytest.mark.parametrize("method", METHODS[1:])
def test_tolerance_samples_only_until_it_is_met(method):
    asked = []

    def calls(**options):
        asked.clear()
        counting = daskshap.Explainer(
            lambda rows: asked.append(len(rows)) or network(rows),
            BACKGROUND,
            method,
            samples=4000,
            **options,
        )
        worst = counting(X[:20]).stderr.max()
        return sum(asked), worst

    (loose, loose_error), (tight, tight_error), (full, _) = (
        calls(tolerance=0.3),
        calls(tolerance=0.1),
        calls(),
    )
    assert loose < tight < full
    assert loose_error <= 0.3 and tight_error <= 0.1


def test_pairs_are_drawn_without_replacement():
    design = regression.draw(10, 400, seed=0)
    assert len(np.unique(np.vstack([design, ~design]), axis=0)) == 800


def test_no_feature_is_dropped_unless_asked():
    rows, weights = RNG.normal(size=(6, 20)), np.arange(1.0, 21)
    expected = (rows[1:] - rows[0]) * weights
    assert_close(
        daskshap.Explainer(lambda x: x @ weights, rows[:1], "kernelshap", samples=60)(
            rows[1:]
        ).values,
        expected,
        1e-10,
    )
    few = daskshap.Explainer(lambda x: x @ weights, rows[:1], max_features=3)(rows[1:]).values
    np.testing.assert_array_equal(few != 0, np.abs(expected) >= np.sort(np.abs(expected))[:, [-3]])
    assert_close(few.sum(axis=1), expected.sum(axis=1), 1e-10)


def test_a_function_gets_columns_of_the_backgrounds_types():
    frame = samples.table(missing=False).assign(
        city="Oslo", flag=True, day=pd.Timestamp("2020-01-03")
    )
    background, rows = (
        frame[:3],
        frame[3:6].assign(city="東京", flag=False, day=pd.Timestamp("2021-02-01")),
    )

    def model(table):
        assert list(table.dtypes.astype(str)) == list(frame.dtypes.astype(str))
        return (
            table["city"].str.len() * table["carrier"].cat.codes
            + ~table["flag"] * table["day"].dt.month
        )

    explainer = daskshap.Explainer(model, background, groups={"weather": ["temp", "wind"]})
    attribution = explainer(rows.astype({"carrier": object}).iloc[:, ::-1])
    assert_close(attribution.model_output, model(rows).to_numpy(), 1e-12)
    assert attribution.feature_names[:3] == ["weather", "carrier", "gate"]
    assert_close(attribution.values[:, -2:], np.tile([1.5, 0.5], (3, 1)), 1e-10)


def test_any_classifier_on_every_scale():
    labels = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    rows = X[:, :4]
    model = KNeighborsClassifier(40).fit(rows, labels)
    chances = model.predict_proba(rows[:9])
    chosen = daskshap.Explainer(model, rows[:5], outputs=["c", "a"], scale="response")(rows[:9])
    assert chosen.output_names == ["c", "a"]
    assert_close(chosen.model_output, chances[:, [2, 0]], 1e-12)
    loss = daskshap.Explainer(model, rows[:5], scale="loss")(rows[:9], labels[:9])
    expected = -np.log(chances[range(9), model.classes_.searchsorted(labels[:9])])
    assert_close(loss.base_values + loss.values.sum(axis=1), expected, 1e-10)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (network, {"background": None}, "needs a background"),
        (lambda rows: 1 / 0, {}, "raised ZeroDivisionError"),
        (lambda rows: np.where(rows[:, 0] == X[9, 0], np.nan, 1), {}, "NaN"),
        (lambda rows: np.zeros(2), {}, r"shape \(2,\) for 4 rows"),
        (lambda rows: ["yes"] * len(rows), {}, "other than numbers"),
        (network, {"samples": 10, "method": "kernelshap"}, "at least 32"),
        (
            lambda rows: rows[:, 0],
            {"background": np.zeros((1, 21)), "method": "exact"},
            "at most 20 players",
        ),
    ],
)
def test_faults_are_plain_errors(model, options, message):
    with pytest.raises(daskshap.InputError, match=message):
        daskshap.Explainer(model, **{"background": BACKGROUND, **options})(X[9:10])
