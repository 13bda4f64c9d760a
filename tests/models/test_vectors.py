"""Several features in one column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskshap
from tests import jobs, samples
from tests.oracles import assert_close

ROWS = samples.numeric(samples.table(50)).to_numpy()
MODEL = samples.booster(ROWS, np.nansum(ROWS, axis=1))
EXPECTED = daskshap.Explainer(MODEL)(ROWS).values


def as_spark_stores(row, dense):
    places = np.flatnonzero(row)
    if dense:
        return {"type": 1, "size": None, "indices": None, "values": row.tolist()}
    return {"type": 0, "size": len(row), "indices": places.tolist(), "values": row[places].tolist()}


COLUMNS = {
    "list": pa.array(ROWS.tolist()),
    "fixed": pa.FixedSizeListArray.from_arrays(ROWS.ravel(), 6),
    "spark": pa.array(as_spark_stores(row, at % 3) for at, row in enumerate(ROWS)),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_in_memory_in_frames_and_in_files(kind, tmp_path):
    table = pa.table({"id": range(50), "x": COLUMNS[kind]})
    explainer = daskshap.Explainer(MODEL, features=["x"])
    assert explainer.feature_names == [f"x_{at}" for at in range(6)]
    assert_close(explainer(table[7:]).values, EXPECTED[7:], 1e-12)
    found = daskshap.explain(table.to_pandas(), daskshap.Explainer(MODEL), keep="id")
    assert_close(found.filter(like="phi_x_").to_numpy(), EXPECTED, 1e-12)

    MODEL.save_model(tmp_path / "model.json")
    pq.write_table(table, path := tmp_path / "rows.parquet")
    job = {"data__path": path, "data__features": "x", "data__time": None, "reduce__by": []}
    results = jobs.run(tmp_path, explainer__background=path, reduce__interaction_rows=9, **job)
    expected = daskshap.Explainer(MODEL, ROWS)(ROWS).values
    assert_close(jobs.values(results).filter(like="phi_").to_numpy(), expected, 1e-12)


def test_a_null_vector_is_missing_throughout():
    found = daskshap.Explainer(MODEL)(pd.DataFrame({"x": [None, ROWS[0]]}))
    assert_close(found.values, daskshap.Explainer(MODEL)([[np.nan] * 6, ROWS[0]]).values, 1e-12)


@pytest.mark.parametrize(("cell", "said"), [([1.0, 2.0], "vector of 2 numbers"), ("[1]", "holds")])
def test_other_cells_are_refused(cell, said):
    with pytest.raises(daskshap.InputError, match=f"column 'x'.*{said}.*takes.* 6"):
        daskshap.Explainer(MODEL)(pd.DataFrame({"x": [cell]}))
