"""What has expired from a table with a log stays, and no row counts twice."""

import shutil

import deltalake
import pandas as pd
import pytest

import daskshap
from tests import jobs
from tests.tables import lakes

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_page")]

FRAME = jobs.rows(120).assign(day=lambda rows: rows["ts"].dt.strftime("%d %b"))
DAYS = [rows for _, rows in FRAME.groupby("day")]
LAKES = {
    "plain": lakes.PlainDelta,
    "partitioned": lambda folder: lakes.PlainDelta(folder, ["day"]),
    "mapped": lakes.MappedDelta,
    "iceberg": lakes.Iceberg,
}


def ids(rows):
    return rows["id"].tolist()


@pytest.fixture(params=LAKES)
def lake(request, tmp_path):
    lake = LAKES[request.param](tmp_path / "data")
    for rows in DAYS[:4]:
        lake.append(rows[:10])
        lake.append(rows[10:])
    jobs.run(tmp_path)
    return lake


def assert_has(tmp_path, retained, lake, dropped=0, **changes):
    results = jobs.run(tmp_path, **changes)
    jobs.assert_explains(results, pd.concat([retained, lake.read()]))
    assert results.manifest["last_run"]["rows_dropped"] == dropped


def test_expired_rows_stay_through_compactions_and_updates(tmp_path, lake):
    lake.delete(ids(DAYS[0]))
    lake.append(DAYS[4])
    lake.compact()
    assert_has(tmp_path, DAYS[0], lake)
    lake.update(ids(DAYS[2])[:3])
    assert_has(tmp_path, DAYS[0], lake, dropped=3)
    assert_has(tmp_path, DAYS[0], lake)


def test_rows_that_were_compacted_and_then_expired_stay(tmp_path, lake):
    lake.compact()
    lake.delete(ids(DAYS[0]))
    assert_has(tmp_path, DAYS[0], lake)


def test_a_late_row_joins_the_expired_ones_but_a_reload_replaces_them(tmp_path, lake):
    lake.delete(ids(DAYS[0]))
    assert_has(tmp_path, DAYS[0], lake)
    lake.append(DAYS[0][4:5].assign(id=7))
    assert_has(tmp_path, DAYS[0], lake)
    lake.append(DAYS[0].assign(wind=1.0))
    assert_has(tmp_path, DAYS[0][:0], lake, dropped=20)


def test_a_part_of_a_file_expires_and_an_erased_row_goes(tmp_path, lake):
    lake.delete(ids(DAYS[0])[:13])
    assert_has(tmp_path, DAYS[0][:13], lake)
    lake.delete(ids(DAYS[2])[4:5])
    assert_has(tmp_path, DAYS[0][:13], lake, dropped=1)


def test_rows_before_the_period_stay_when_their_files_are_compacted(tmp_path, lake):
    lake.compact()
    assert_has(tmp_path, DAYS[0][:0], lake, data__start="2024-03-05")
    assert_has(tmp_path, DAYS[0][:0], lake)


def test_with_nothing_to_tell_rows_apart_the_log_decides(tmp_path):
    lake = lakes.PlainDelta(tmp_path / "data")
    job = {"output__retain": True, "data__keep": [], "data__time": None}
    for rows in DAYS[:3]:
        lake.append(rows)
    jobs.run(tmp_path, **job)
    lake.delete(ids(DAYS[0]))
    lake.compact()
    assert jobs.run(tmp_path, **job).manifest["rows"] == 60


def test_a_load_that_a_restore_undid_does_not_stay(tmp_path):
    lake = lakes.PlainDelta(tmp_path / "data")
    lake.append(FRAME)
    good = deltalake.DeltaTable(tmp_path / "data").version()
    lake.append(FRAME)
    jobs.run(tmp_path, output__retain=True)
    deltalake.DeltaTable(tmp_path / "data").restore(good)
    jobs.assert_explains(jobs.run(tmp_path, output__retain=True), FRAME)


@pytest.mark.parametrize("lake", ["plain"], indirect=True)
def test_a_table_that_was_made_anew_loses_nothing(tmp_path, lake):
    shutil.rmtree(tmp_path / "data")
    lake = lakes.PlainDelta(tmp_path / "data")
    lake.append(pd.concat(DAYS[3:5]))
    assert_has(tmp_path, pd.concat(DAYS[:3]), lake)


@pytest.mark.parametrize("lake", ["plain"], indirect=True)
def test_a_night_without_the_log_stops(tmp_path, lake):
    lake.compact()
    shutil.move(tmp_path / "data" / "_delta_log", tmp_path / "aside")
    with pytest.raises(daskshap.InputError, match="Restore its log"):
        jobs.run(tmp_path)
    shutil.move(tmp_path / "aside", tmp_path / "data" / "_delta_log")
    assert_has(tmp_path, FRAME[:0], lake)


def test_compacting_a_file_that_the_period_starts_in_keeps_its_earlier_rows(tmp_path):
    lake = lakes.PlainDelta(tmp_path / "data")
    lake.append(pd.concat(DAYS[:3]))
    lake.append(DAYS[3])
    assert_has(tmp_path, FRAME[:0], lake)
    lake.compact()
    for start in ("2024-03-05", "2024-03-05", "2024-03-06", "2024-03-04"):
        assert_has(tmp_path, FRAME[:0], lake, data__start=start)
