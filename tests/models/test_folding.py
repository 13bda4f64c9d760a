"""Linear models stay exact behind affine steps and vectorizers."""

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition as dec
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import text
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.random_projection import SparseRandomProjection

import daskshap
from tests import oracles
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
WORDS = np.array(["late", "early", "rain", "bag", "lost", "crew", "fine", "gate"])
TABLE = pd.DataFrame(RNG.normal(size=(90, 3)) + np.array([0, 50, 1e4]), columns=list("abc")).assign(
    shop=RNG.choice(["north", "south", "west"], 90),
    note=[" ".join(RNG.choice(WORDS, 4)) for _ in range(90)],
)
NUMBERS, CLASSES = list("abc"), np.arange(90) % 3


def columns(*branches, **options):
    return make_column_transformer(*branches, **options)


@pytest.mark.parametrize(
    ("steps", "names"),
    [
        ([pre.StandardScaler(), dec.PCA(2, whiten=True), pre.MinMaxScaler()], NUMBERS),
        (
            [SimpleImputer(), pre.SplineTransformer(), dec.FactorAnalysis(3), SelectKBest(k=2)],
            NUMBERS,
        ),
        ([make_union(dec.PCA(1), pre.QuantileTransformer(n_quantiles=9))], NUMBERS),
        ([columns((dec.PCA(2), NUMBERS), (pre.OneHotEncoder(), ["shop"]))], list(TABLE)),
        (
            [
                columns((dec.PCA(1), ["a", "b"]), remainder="passthrough").set_output(
                    transform="pandas"
                ),
                SparseRandomProjection(2),
            ],
            NUMBERS,
        ),
        ([columns((text.TfidfVectorizer(), "note"), (pre.StandardScaler(), NUMBERS))], list(TABLE)),
        (
            [
                columns(
                    (make_pipeline(text.CountVectorizer(), dec.NMF(2)), "note"),
                    ("passthrough", ["a"]),
                )
            ],
            ["a", "note"],
        ),
        (
            [
                columns((text.HashingVectorizer(n_features=2**14), "note"), ("passthrough", ["a"])),
                dec.TruncatedSVD(3),
            ],
            ["a", "note"],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_values_match_enumeration(steps, names):
    table = TABLE[names]
    model = make_pipeline(*steps, LogisticRegression()).fit(table, CLASSES)
    rows = table[40:44].copy()
    if "note" in names:
        rows.loc[41, "note"] = "rain rain unheard of"
    explainer = daskshap.Explainer(model, table[:5])
    assert explainer.method == "linear"

    def predict(cells):
        return model.decision_function(pd.DataFrame(cells, columns=names).astype(table.dtypes))

    worth = oracles.interventional(predict, rows.to_numpy()[1], table[:5].to_numpy())
    assert_close(explainer(rows).values[1], oracles.shapley(worth, len(names)), 1e-9)


def test_a_pipeline_of_text_alone_has_one_player():
    model = make_pipeline(text.TfidfVectorizer(), Ridge()).fit(TABLE["note"], TABLE["a"])
    explainer = daskshap.Explainer(model, TABLE[["note"]][:9], "linear")
    expected = model.predict(TABLE["note"]) - model.predict(TABLE["note"][:9]).mean()
    assert_close(explainer(TABLE).values, expected[:, None], 1e-10)


@pytest.mark.parametrize(
    "steps",
    [
        [dec.PCA(2), pre.SplineTransformer()],
        [dec.KernelPCA(2)],
        [dec.PCA(2), pre.MinMaxScaler(clip=True)],
    ],
)
def test_a_curve_after_the_mixing_is_sampled(steps):
    model = make_pipeline(*steps, Ridge()).fit(TABLE[NUMBERS], CLASSES)
    with pytest.warns(UserWarning, match="may mix columns"):
        assert daskshap.Explainer(model, TABLE[:5]).method == "sampling"
