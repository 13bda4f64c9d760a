import shutil

import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import jobs, samples
from tests.life import models
from tests.life.models import KEEP, assert_explains, day, deploy, span

pytestmark = pytest.mark.slow

ROWS = models.rows()
CORRECTED = ROWS.assign(wind=ROWS["wind"] + 3)


def mixed(old, new, first, end):
    return pd.concat(
        [old[~old["day"].between(first, end - 1)], new[new["day"].between(first, end - 1)]]
    )


def write(folder, frame, days_in_a_file, prefix=""):
    (folder / "data").mkdir(exist_ok=True)
    for at, part in frame.groupby(frame["day"] // days_in_a_file):
        part.to_parquet(folder / "data" / f"{prefix}{at}.parquet")


def assert_a_whole_run_catches_up(folder):
    fresh = jobs.run(folder, output__path=folder / "fresh")
    caught_up = jobs.run(folder, output__retain=False)
    for view in (jobs.values, daskshap.Results.windows):
        pd.testing.assert_frame_equal(view(caught_up), view(fresh))


def test_one_day_is_redone_and_no_other_file_is_touched(tmp_path, call):
    def stamps():
        return {x: x.stat().st_mtime_ns for x in (tmp_path / "out" / "values").rglob("*.parquet")}

    jobs.write_days(tmp_path / "data", ROWS[:500])
    jobs.run(tmp_path)
    before = stamps()
    jobs.write_days(tmp_path / "data", CORRECTED)
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    code, out, _ = call("run", jobs.job_file(tmp_path), "--only", span(2, 3), "--dry-run")
    assert code == 0 and "100 to explain" in out and stamps() == before
    assert call("run", jobs.job_file(tmp_path), "--only", span(2, 3))[0] == 0
    results = daskshap.open_results(tmp_path / "out")
    assert_explains(results, mixed(ROWS[:500], CORRECTED, 2, 3), 1)
    assert results.manifest["last_run"]["windows"] == [day(2).isoformat()]
    assert {x.parent.name for x, _ in before.items() ^ stamps().items()} == {"date=2024-03-06"}
    assert_a_whole_run_catches_up(tmp_path)


@pytest.mark.parametrize("change", ["rewritten", "compacted", "removed", "added"])
def test_files_that_span_the_edges(tmp_path, change):
    old, new = (
        ROWS[: 300 if change == "added" else 600],
        CORRECTED[: 300 if change == "removed" else 600],
    )
    write(tmp_path, old, 3)
    jobs.run(tmp_path)
    shutil.rmtree(tmp_path / "data")
    write(tmp_path, new, *((6, "all") if change == "compacted" else (3,)))
    assert_explains(jobs.run(tmp_path, only=span(2, 4)), mixed(old, new, 2, 4), 1)
    assert jobs.counts(jobs.run(tmp_path, only=span(2, 4)))[0] == 0
    assert_explains(jobs.run(tmp_path, only=(day(3), day(5))), mixed(old, new, 2, 5), 1)
    assert_a_whole_run_catches_up(tmp_path)


def test_overwrite_redoes_the_period_with_todays_model_and_that_lasts(tmp_path):
    write(tmp_path, ROWS, 3)
    jobs.run(tmp_path)
    assert jobs.counts(jobs.run(tmp_path, True, only=span(1, 4))) == (300, 300)
    assert jobs.counts(jobs.run(tmp_path)) == (0, 600)
    deploy(tmp_path, 2)
    with pytest.raises(daskshap.InputError, match="model changed"):
        jobs.run(tmp_path, True, only=span(2, 5))
    assert jobs.counts(jobs.run(tmp_path, True, only=span(2, 5), **KEEP)) == (300, 300)
    results = jobs.run(tmp_path, **KEEP)
    assert jobs.counts(results) == (0, 600)
    assert_explains(results, ROWS, np.where(ROWS["day"].between(2, 4), 2, 1))


def test_a_new_folder_an_open_end_and_rows_without_a_time(tmp_path):
    frame = ROWS.assign(ts=ROWS["ts"].mask(ROWS.index % 50 == 0))
    write(tmp_path, frame, 6)
    results = jobs.run(tmp_path, only="2024-03-08..")
    assert jobs.values(results)["id"].tolist() == frame["id"][frame["ts"] >= day(4)].tolist()
    assert_a_whole_run_catches_up(tmp_path)
    write(tmp_path, frame, 6)
    results = jobs.run(tmp_path, only="..2024-03-08")
    assert (results.manifest["rows"], results.manifest["rows_without_time"]) == (600, 12)


def test_a_part_of_a_window(tmp_path):
    write(tmp_path, ROWS, 6)
    jobs.run(tmp_path, reduce__window="week")
    write(tmp_path, CORRECTED, 6)
    results = jobs.run(tmp_path, only=span(2, 3), reduce__window="week")
    jobs.assert_explains(results, mixed(ROWS, CORRECTED, 2, 3))


@pytest.mark.parametrize(
    ("only", "changes", "message"),
    [
        ("2024-03-05", {}, r"START\.\.END"),
        ("..", {}, r"START\.\.END"),
        ("5 March..6 March", {}, "'5 March' is not a date"),
        ("2024-03-05..2024-03-05", {}, "no later than it starts"),
        ("2024-03-05..2024-03-06", {"data__start": "2024-03-07"}, r"outside data\.start"),
        ("2024-03-05..2024-03-06", {"data__time": None}, r"Set data\.time"),
    ],
)
def test_a_bad_period_is_refused(tmp_path, table, only, changes, message):
    with pytest.raises(daskshap.InputError, match=message):
        jobs.run(tmp_path, only=only, **changes)


def test_two_backfills_that_cover_a_file_leave_nothing_to_do(tmp_path):
    write(tmp_path, ROWS, 6)
    jobs.run(tmp_path, only=span(0, 3), **KEEP)
    deploy(tmp_path, 2)
    assert jobs.counts(jobs.run(tmp_path, only=span(0, 3), **KEEP)) == (0, 300)
    jobs.run(tmp_path, only=span(3, 6), **KEEP)
    results = jobs.run(tmp_path, **KEEP)
    assert jobs.counts(results) == (0, 600)
    assert_explains(results, ROWS, 1 + ROWS["day"] // 3)


def test_a_broken_file_elsewhere_and_a_renamed_one(tmp_path):
    write(tmp_path, ROWS, 3)
    jobs.run(tmp_path)
    (tmp_path / "data" / "0.parquet").write_bytes(b"not Parquet")
    (tmp_path / "data" / "1.parquet").rename(tmp_path / "data" / "2.parquet")
    results = jobs.run(tmp_path, only=span(4, 5))
    assert_explains(results, ROWS, 1)
    assert results.manifest["last_run"]["rows_dropped"] == 0


def test_a_trimmed_piece_keeps_the_labels_of_its_curves(tmp_path):
    write(tmp_path, ROWS, 6)
    jobs.run(tmp_path)
    for first in range(6):
        curve = daskshap.plots.dependence(
            jobs.run(tmp_path, True, only=span(first, first + 1)), "carrier"
        )
        assert set(curve.layout.yaxis.ticktext) == {*samples.CARRIERS, "(missing)"}
