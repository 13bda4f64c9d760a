"""`sampling` and `surrogate`, against enumeration."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import daskshap
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
HIDDEN, LAST = RNG.normal(size=(7, 12)) / 3, RNG.normal(size=(12, 3))
X = RNG.normal(size=(1300, 8))  # whose last column no model uses
BACKGROUND, ROWS = X[:60], X[1000:]


def margins(rows):
    return np.tanh(np.asarray(rows)[:, :7] @ HIDDEN) @ LAST


def network(rows):
    return margins(rows)[:, 0]


def gentle(rows):
    return rows[:, :7] @ HIDDEN[:, 0] + np.abs(rows[:, 0]) + rows[:, 1] * rows[:, 2] / 4


class Counted:
    def __init__(self, model):
        self.model, self.rows = model, 0

    def __call__(self, rows):
        self.rows += len(rows)
        return self.model(rows)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_honest(found, exact):
    assert 0.8 < np.linalg.norm(found.values - exact.values) / np.linalg.norm(found.stderr) < 1.25
    assert_close(found.base_values, exact.base_values, 1e-10)
    assert_close(found.base_values + found.values.sum(axis=1), exact.model_output, 1e-10)


@pytest.fixture(scope="module")
def sampling():
    return daskshap.Explainer(network, BACKGROUND, "sampling")


@pytest.fixture(scope="module")
def exact():
    return daskshap.Explainer(network, BACKGROUND, "exact")(ROWS)


def test_defaults_are_near_the_truth_and_say_how_near(sampling, exact):
    found = sampling(ROWS)
    assert error(found.values, exact.values) < 0.1
    assert_honest(found, exact)
    used = np.abs(found.values - exact.values)[:, :7] <= 1.96 * found.stderr[:, :7]
    assert 0.9 <= used.mean() <= 0.99
    assert_close(found.values[:, 7], np.zeros(len(ROWS)), 1e-12)


def test_there_is_no_bias_even_with_the_fewest_walks():
    weights = np.arange(60.0) % 7
    options = {"background_weights": weights, "outputs": [1]}
    # Rows that differ only in digits too small to move their values.
    twins = 2 * X[1001] + RNG.normal(size=(30_000, 8)) * 1e-12
    exact = daskshap.Explainer(margins, BACKGROUND, "exact", **options)(twins[0]).values
    few = daskshap.Explainer(margins, BACKGROUND, "sampling", samples=1, **options)
    errors = (few(twins).values - exact)[:, :7]
    assert (np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / np.sqrt(len(twins))).all()


def test_values_depend_only_on_the_seed_the_background_and_the_row(sampling):
    expected = sampling(ROWS).values
    other = daskshap.Explainer(network, BACKGROUND[::-1], "sampling", threads=2, memory_mb=1)
    assert_close(other(ROWS[39:9:-1]).values, expected[39:9:-1], 1e-10)
    reseeded = daskshap.Explainer(network, BACKGROUND, "sampling", seed=1)
    assert np.abs(reseeded(ROWS[:9]).values - expected[:9]).max() > 1e-3


@pytest.mark.slow
def test_the_surrogate_travels_and_the_cost_of_a_row_ignores_the_background():
    for size in (100, 1000):
        explainer = daskshap.Explainer(Counted(gentle), X[:size], "sampling", samples=280)
        copy = cloudpickle.loads(cloudpickle.dumps(explainer))
        model = copy._method.game.model.call
        assert model.rows == explainer._method.game.model.call.rows + size
        model.rows = 0
        assert_close(copy(ROWS[:10]).values, explainer(ROWS[:10]).values, 1e-12)
        assert model.rows == 10 * 281


def test_a_tolerance_is_met_with_no_more_calls_than_it_takes():
    calls = []
    for tolerance in (0.1, 0.02):
        explainer = daskshap.Explainer(
            model := Counted(network), BACKGROUND, "sampling", tolerance=tolerance
        )
        model.rows = 0
        assert explainer(ROWS[:20]).stderr.max() <= tolerance
        calls.append(model.rows)
    assert calls[0] < calls[1] / 5


@pytest.mark.parametrize(
    ("model", "options", "labels"),
    [
        (margins, {"groups": {"pair": [0, 5]}, "outputs": [2, 0]}, None),
        (margins, {"loss": "logit", "scale": "response"}, None),
        (
            lambda x: softmax(margins(x), axis=1),
            {"loss": "log", "scale": "loss"},
            np.arange(90) % 3,
        ),
        (lambda x: expit(network(x)), {"loss": "log", "scale": "loss"}, np.arange(90) % 2),
        (network, {"scale": "loss"}, 100 + ROWS[:90, 0]),
        (network, {"offset": "more"}, None),
        (network, {"offset": "more", "loss": "logit", "scale": "response"}, None),
    ],
)
def test_every_scale(model, options, labels):
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    rows = table[1000:1090].assign(more=np.linspace(-2, 2, 90))
    found, exact = (
        daskshap.Explainer(model, table[:20], method, samples=700, **options)(rows, labels)
        for method in ("sampling", "exact")
    )
    assert error(found.values, exact.values) < 0.2
    assert_honest(found, exact)


def test_categories_text_gaps_and_infinities():
    table = pd.DataFrame(X[:, :5], columns=list("abcde")).assign(
        shop=pd.Categorical(RNG.choice(["north", "south", None], len(X))),
        note=[f"order {at} is {'late ' * (at % 4)}" for at in range(len(X))],
        a=np.where(X[:, 0] > 1, np.nan, X[:, 0]),
        b=np.where(X[:, 1] > 1.5, np.inf, X[:, 1]),
    )

    def model(rows):
        late = rows["note"].map({x: x.count("late") for x in rows["note"].unique()})
        numbers = np.tanh(rows[list("abcde")].fillna(3)).to_numpy()
        return late * (1 + (rows["shop"] == "north")) + np.tanh(numbers.sum(axis=1))

    rows = table[1000:1040]
    explainer = daskshap.Explainer(model, table[:50], "sampling", samples=1200)
    found = explainer(rows)
    assert_honest(found, daskshap.Explainer(model, table[:50], "exact")(rows))
    assert_close(explainer(rows[::-3]).values, found.values[::-3], 1e-10)


@pytest.fixture(scope="module")
def surrogate():
    return daskshap.Explainer(Counted(gentle), X[:200], "surrogate")


def test_a_surrogate_calls_the_model_once_a_row_and_states_its_error(surrogate):
    found, model = surrogate(ROWS), surrogate._method.game.model.call
    exact = daskshap.Explainer(gentle, X[:200], "exact")(ROWS[:100])
    assert_close((found.base_values + found.values.sum(axis=1)), gentle(ROWS), 1e-10)
    true = error(found.values[:100], exact.values)
    assert true < 0.1
    assert 0.6 < true / surrogate._checker.audited.error < 1.6
    assert f"their error is {surrogate._method.error:.0%}" in found.notes[0]
    model.rows = 0
    surrogate(X[:160])
    assert model.rows < 160 + 4 * 225  # a few may be sampled


def test_a_faulty_feed_is_sampled(surrogate):
    faulty = ROWS[:50] + np.eye(8)[0] * 100
    exact = daskshap.Explainer(gentle, X[:200], "exact")(faulty).values
    assert np.abs(surrogate(faulty).values - exact).max() < 0.3


def test_a_poor_surrogate_is_refused():
    with pytest.raises(daskshap.InputError, match=r"off on rows of the background.*'sampling'"):
        daskshap.Explainer(lambda x: np.sin(5 * x.sum(axis=1)), X[:50], "surrogate")
    with pytest.raises(daskshap.InputError, match="needs 40"):
        daskshap.Explainer(network, X[:39], "surrogate")


def test_errors_that_cancel_in_the_output_are_found_on_the_table():
    explainer = daskshap.Explainer(lambda x: x[:, 0] - x[:, 1], X[:200], "surrogate")
    rows = ROWS.copy()
    rows[:, :2] = 30  # beyond the background, where the surrogate is flat
    explainer._method.trial.gap[:] = 1  # as if its two ends met exactly
    with pytest.raises(daskshap.InputError, match="off on 128 rows of the table"):
        explainer(rows)


def test_a_wide_tables_walks_are_asked_for_in_pieces():
    table, weights, sizes = RNG.normal(size=(5, 300)), RNG.normal(size=300), set()

    def model(rows):
        sizes.add(len(rows))
        return rows @ weights + rows[:, 0] * rows[:, -1]

    explainer = daskshap.Explainer(model, table[:1], "sampling", memory_mb=1)
    sizes.clear()
    expected = (table[1:] - table[0]) * weights
    expected[:, [0, -1]] += (
        (table[1:] - table[0])[:, [0, -1]] * (table[1:] + table[0])[:, [-1, 0]] / 2
    )
    assert_close(explainer(table[1:]).values, expected, 1e-10)
    assert max(sizes) * 300 * 8 < 2**20
