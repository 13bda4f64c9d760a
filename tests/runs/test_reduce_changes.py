"""A change of `[reduce]` summarises the stored values anew, and explains nothing."""

import shutil

import pandas as pd
import pytest

from tests import jobs

pytestmark = pytest.mark.usefixtures("no_page")


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"reduce__by": []},
        {"reduce__by": ["gate", "carrier"]},
        {"reduce__window": "week"},
        {"reduce__window": "hour"},
        {"reduce__interactions": True},
    ],
    ids=str,
)
def test_it_equals_a_fresh_run(tmp_path, table, changes):
    def files():
        return {x: x.stat().st_mtime_ns for x in (tmp_path / "out" / "values").rglob("*.parquet")}

    jobs.run(tmp_path)
    before = files()
    results = jobs.run(tmp_path, **changes)
    assert jobs.counts(results) == (0, 600) and files() == before
    fresh = jobs.run(tmp_path, output__path=tmp_path / "fresh", **changes)
    jobs.assert_same(results, fresh)
    if "reduce__interactions" in changes:
        pd.testing.assert_frame_equal(results.interactions(), fresh.interactions())


@pytest.mark.slow
def test_windows_whose_inputs_have_expired_are_named_and_still_count(tmp_path, table, caplog):
    jobs.run(tmp_path)
    shutil.move(tmp_path / "data" / "date=2024-03-04", tmp_path / "aside")
    results = jobs.run(tmp_path, reduce__by=["gate"])
    assert "summaries of 2024-03-04 cannot be made anew" in caplog.text
    jobs.assert_explains(results, table)
    days = results.windows().dropna(subset="segment")["window"].dt.day
    assert set(days) == {5, 6, 7, 8, 9}

    shutil.move(tmp_path / "aside", tmp_path / "data" / "date=2024-03-04")
    results = jobs.run(tmp_path, reduce__by=["gate"])
    assert jobs.counts(results) == (0, 600)
    jobs.assert_same(
        results, jobs.run(tmp_path, output__path=tmp_path / "new", reduce__by=["gate"])
    )


def test_expired_days_join_a_week_with_their_segments(tmp_path, table):
    fresh = jobs.run(tmp_path, output__path=tmp_path / "fresh", reduce__window="week")
    jobs.run(tmp_path)
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    results = jobs.run(tmp_path, reduce__window="week")
    pd.testing.assert_frame_equal(results.windows(), fresh.windows())
