import numpy as np
import pandas as pd
import polars as pl
import pytest

import daskshap
from tests import jobs, samples

FRAME = jobs.rows(90)


@pytest.fixture(params=[pl.String, pl.Categorical, pl.Enum(sorted(samples.CARRIERS))])
def frame(request):
    return pl.from_pandas(FRAME).with_columns(pl.col("carrier").cast(request.param), other=[1])


@pytest.mark.parametrize("outputs", [1, 2])
def test_explain_returns_the_same_kind_with_the_values_of_pandas(frame, outputs):
    targets = np.outer(samples.target(samples.table()), [1, -2][:outputs])
    explainer = daskshap.Explainer(samples.booster(labels=targets))
    settings = {"keep": ["id", "carrier", "ts"], "reasons": {"top": 1}}
    expected = daskshap.explain(FRAME, explainer, **settings).drop(columns="carrier")
    eager, lazy = (daskshap.explain(each, explainer, **settings) for each in (frame, frame.lazy()))
    assert isinstance(eager, pl.DataFrame) and isinstance(lazy, pl.LazyFrame)
    for found in (eager, lazy.collect(), lazy.collect(engine="streaming")):
        assert (
            found.schema == lazy.collect_schema()
            and found["carrier"].dtype == frame["carrier"].dtype
        )
        plain = found.drop("carrier").to_pandas()
        pd.testing.assert_frame_equal(plain, expected.reset_index(drop=True), rtol=1e-10)
    late = lazy.filter(pl.col("phi_wind") > 0).select("id").head(7).collect()
    assert late["id"].to_list() == expected.query("phi_wind > 0")["id"][:7].tolist()
    assert daskshap.explain(frame[:0], explainer, **settings).schema == eager.schema


def test_summarize_streams(frame, monkeypatch):
    monkeypatch.setattr("daskshap.frames.summarize._POLARS_ROWS", 25)
    explainer = daskshap.Explainer(jobs.model(), frame.lazy().head(5))
    expected = daskshap.summarize(FRAME, explainer, "ts", by="carrier").windows()
    for each in (frame, frame.lazy()):
        found = daskshap.summarize(each, explainer, "ts", by="carrier").windows()
        pd.testing.assert_frame_equal(found, expected)


def test_a_lazy_frame_is_not_read_until_it_is_collected(tmp_path):
    FRAME.to_parquet(path := tmp_path / "rows.parquet")
    lazy = pl.scan_parquet(path).with_columns(pl.col("wind").cast(pl.String) + "?")
    explained = daskshap.explain(lazy, daskshap.Explainer(jobs.model()))
    with pytest.raises(daskshap.InputError, match="'wind' holds text"):
        explained.collect()
