"""The example in docs/development.md: a reducer is one class and one entry in a list."""

import re

import pandas as pd

import daskshap
from daskshap.reducers.summary import REDUCERS
from tests import jobs


def test_the_documented_reducer_is_stored_merged_and_published(tmp_path, table):
    page = (jobs.ROOT / "docs" / "development.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], module := {})
    REDUCERS.append(module["Raised"])
    try:
        jobs.run(tmp_path, data__end="2024-03-07")
        assert jobs.counts(jobs.run(tmp_path)) == (300, 300)
    finally:
        REDUCERS.pop()
    expected = (daskshap.Explainer(jobs.model())(table).values > 0).sum(axis=0)
    assert pd.read_parquet(tmp_path / "out" / "raised.parquet")["rows"].tolist() == list(expected)
