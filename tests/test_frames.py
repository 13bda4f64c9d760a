import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import daskshap
from tests import jobs, samples

FRAME = jobs.rows().set_axis(np.arange(600) * 2)
CLASSES = samples.booster(labels=np.arange(400) % 3, objective="multi:softprob", num_class=3)


@pytest.mark.parametrize("model", [jobs.model(), CLASSES], ids=["one output", "three"])
def test_pandas_and_dask_give_the_explainers_values(model):
    explainer = daskshap.Explainer(model)
    found = daskshap.explain(FRAME, explainer, keep=["id", "carrier"])
    pd.testing.assert_frame_equal(found.iloc[:, 2:], explainer(FRAME).to_frame())
    assert found["id"].drop_duplicates().equals(FRAME["id"])
    frame = dd.from_pandas(FRAME, npartitions=6)
    lazy = daskshap.explain(frame[frame["id"] >= FRAME["id"].iloc[150]], explainer, keep="id")
    assert lazy.dtypes.equals(lazy.compute(scheduler="sync").dtypes)
    pd.testing.assert_frame_equal(
        lazy.compute(scheduler="sync"), found.drop(columns="carrier").loc[300:]
    )


def test_on_a_cluster_with_a_function_and_other_category_lists(scheduler):
    explainer = daskshap.Explainer(
        lambda x: (x["carrier"] == "UA") * x["wind"], FRAME[["carrier", "wind"]][:9]
    )
    frame = dd.from_pandas(FRAME, npartitions=20).astype({"carrier": "category"})
    with Client(scheduler):
        found, summary = (
            daskshap.explain(frame, explainer).compute(),
            daskshap.summarize(frame, explainer),
        )
    pd.testing.assert_frame_equal(found, explainer(FRAME).to_frame())
    assert summary.importance()["mean_abs"].sum() == pytest.approx(
        found.filter(like="phi_").abs().mean().sum()
    )


def test_explaining_is_lazy_but_a_missing_column_shows_at_once():
    frame, explainer = (
        dd.from_map(lambda _: 1 / 0, [0], meta=FRAME[:0]),
        daskshap.Explainer(jobs.model()),
    )
    assert "phi_wind" in daskshap.explain(frame, explainer).columns
    with pytest.raises(daskshap.InputError, match="'wind'"):
        daskshap.explain(frame.drop(columns="wind"), explainer)
    with pytest.raises(daskshap.InputError, match="no rows"):
        daskshap.summarize(FRAME[:0], explainer)
