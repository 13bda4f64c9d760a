from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import daskshap
from tests import samples
from tests.oracles import assert_close

X = samples.table()
EXPLAINER = daskshap.Explainer(samples.booster())
EXPECTED = EXPLAINER(X).values

SAME_ROWS = {
    "reordered, with more columns": X.iloc[:, ::-1].assign(other=object()),
    "plain labels": X.astype({"carrier": object, "gate": int}),
    "other category order": X.assign(
        carrier=X["carrier"].cat.set_categories(["ZZ", *sorted(samples.CARRIERS)])
    ),
    "integer labels as floats": X.astype({"gate": float}),
    "integer labels as text": X.astype({"gate": str}),
    "numbers as categories": X.astype({"hour": "category"}),
    "nullable types": X.astype({"carrier": object, "gate": int}).convert_dtypes(),
    "decimals": X.assign(temp=[None if np.isnan(x) else Decimal(str(x)) for x in X["temp"]]),
    "case and spaces": X.rename(columns={"temp": " Temp ", "carrier": "CARRIER"}),
    "arrow with two dictionaries": pa.concat_tables(
        pa.Table.from_pandas(
            part.assign(
                carrier=part["carrier"].astype(object).astype("category").cat.set_categories(order)
            )
        )
        for part, order in ((X[:100], samples.CARRIERS), (X[100:], samples.CARRIERS[::-1]))
    ),
}


@pytest.mark.parametrize("form", SAME_ROWS)
def test_the_same_rows_in_another_form_get_the_same_values(form):
    np.testing.assert_array_equal(EXPLAINER(SAME_ROWS[form]).values, EXPECTED)


def test_one_row_and_no_rows():
    assert_close(EXPLAINER(X.iloc[7]).values, EXPECTED[7:8], 1e-15)
    assert EXPLAINER(X[:0]).values.shape == (0, 6)
    assert EXPLAINER.interactions(X[:0]).values.shape == (0, 6, 6)
    assert EXPLAINER(X[:0]).to_frame().shape == (0, 8)


def test_unseen_labels_and_null_columns_are_missing():
    missing = EXPLAINER(X.assign(carrier=None, temp=None))
    unseen = EXPLAINER(X.assign(carrier="ZZ", temp=np.nan))
    np.testing.assert_array_equal(unseen.values, missing.values)
    assert (unseen.unseen, missing.unseen) == ({"carrier": len(X)}, {})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            X.rename(columns={"wind": "wnd"}),
            "no column for the model's feature 'wind'. Did you mean 'wnd'",
        ),
        (pd.concat([X, X["hour"]], axis=1), "'hour' matches several columns"),
        (X.rename(columns={"hour": "Hour"}).assign(HOUR=1), "'Hour', 'HOUR'"),
        (X.assign(wind=["1.5", "calm"] * 200), "'wind' holds text such as 'calm'"),
        (X.assign(wind=[1.5, "calm"] * 200), "'wind' mixes types"),
        (X.assign(hour=pd.Timestamp("2020-01-01")), "'hour' holds timestamp"),
        (X.assign(gate="north"), "'gate' holds 'north', but the model's categories are numbers"),
        (np.zeros((3, 4)), "takes 6 features, but the data has 4"),
    ],
)
def test_rows_that_do_not_fit_are_refused_by_name(rows, message):
    with pytest.raises(daskshap.InputError, match=message):
        EXPLAINER(rows)


def test_codes_are_not_taken_for_labels():
    with pytest.raises(daskshap.InputError, match="categories are text"):
        EXPLAINER(X.assign(carrier=X["carrier"].cat.codes))


def test_a_model_without_names_takes_features():
    frame = samples.numeric(X)
    booster = samples.booster(frame.to_numpy(), samples.target(X))
    nameless, expected = daskshap.Explainer(booster), daskshap.Explainer(booster)(frame.to_numpy())
    assert expected.feature_names[0] == "f0"
    assert nameless(frame).feature_names == list(frame)
    with pytest.raises(daskshap.InputError, match="features"):
        nameless(frame.assign(id=1))
    named = daskshap.Explainer(booster, features=frame.columns)
    np.testing.assert_array_equal(named(frame.iloc[:, ::-1].assign(id=1)).values, expected.values)
