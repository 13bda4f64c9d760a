"""Parquet as its writers really leave it."""

from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskshap
from tests import jobs

pytestmark = pytest.mark.usefixtures("no_page")

ODD = {"UA": "U/A=1 %", "AA": "항공 A"}


def by_pandas(frame, folder):
    frame.to_parquet(folder, partition_cols=["gate", "carrier"])


def by_duckdb(frame, folder):
    duckdb.from_arrow(pa.table(frame)).to_parquet(str(folder), partition_by=["carrier", "hour"])


def by_polars(frame, folder):
    pytest.importorskip("polars").from_pandas(frame).write_parquet(folder, partition_by=["carrier"])


@pytest.mark.slow
@pytest.mark.parametrize("write", [by_pandas, by_duckdb, by_polars])
def test_partition_keys_are_features_even_when_escaped_or_null(tmp_path, write):
    frame = jobs.rows(120).replace({"carrier": ODD})
    write(frame, tmp_path / "data")
    results = jobs.run(tmp_path)
    jobs.assert_explains(results, frame)
    assert (
        jobs.values(results)["carrier"].fillna("").tolist() == frame["carrier"].fillna("").tolist()
    )
    assert "carrier=U/A=1 %" in set(results.segments()["segment"])


def test_markers_checksums_and_empty_files_are_passed_over(tmp_path, table):
    day = tmp_path / "data" / "date=2024-03-04"
    for name in ("_SUCCESS", ".part.parquet.crc", "README.md", "part.parquet.tmp"):
        (day / name).write_text("no table")
    (day / "zero.parquet").touch()
    table[:0].to_parquet(day / "empty.parquet")
    pd.DataFrame().to_parquet(day / "blank.parquet")
    jobs.write_days(tmp_path / "data" / "_temporary", table)
    jobs.assert_explains(jobs.run(tmp_path), table)


def test_types_names_and_order_may_change_between_files(tmp_path):
    frame, folder = jobs.rows(300).assign(id=range(300)), tmp_path / "data"
    frame.loc[200:, "temp"] = float("nan")
    folder.mkdir()
    first = frame[:100].astype({"id": "int32", "hour": "Int8", "carrier": "category"})
    first.assign(ts=first["ts"].dt.as_unit("ns")).to_parquet(folder / "a.parquet")
    jobs.run(tmp_path)
    second = frame[100:200].assign(
        temp=lambda x: (
            x["temp"].map(lambda t: Decimal(str(t)), "ignore").replace({float("nan"): None})
        )
    )
    second.iloc[:, ::-1].rename(columns={"wind": " WIND", "id": "Id"}).to_parquet(
        folder / "b.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    frame[200:].assign(temp=None, ts=frame["ts"].astype(str)).to_parquet(folder / "c.parquet")
    results = jobs.run(tmp_path)
    assert jobs.counts(results) == (200, 100)
    jobs.assert_explains(results, frame)
    assert jobs.values(results)["ts"].tolist() == frame["ts"].tolist()
    assert len({pq.read_schema(file) for file in (tmp_path / "out" / "values").iterdir()}) == 1


def test_large_ids_survive_a_null_among_them(tmp_path):
    frame = jobs.rows(50).astype({"id": "Int64"})
    frame.loc[49, "id"] = None
    frame.to_parquet(tmp_path / "one.parquet")
    assert jobs.values(jobs.run(tmp_path, data__path=tmp_path / "one.parquet"))["id"].equals(
        frame["id"]
    )


@pytest.mark.parametrize(
    "pattern", ["date=2024-03-0[45]", "*-0[45]/*.parquet", "**/date=*-0[45]/*"]
)
def test_a_glob_keeps_its_partitions(tmp_path, table, pattern):
    results = jobs.run(tmp_path, data__path=tmp_path / "data" / pattern, data__time="date")
    jobs.assert_explains(results, table[:200])
    assert results.windows()["window"].dt.day.unique().tolist() == [4, 5]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stray.parquet", "partitioned by"),
        ("date=2024-03-04/more.csv", "mixes Parquet"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_folder_that_is_not_one_plain_table_is_refused(tmp_path, table, name, message):
    (tmp_path / "data" / name).parent.mkdir(exist_ok=True)
    table.to_parquet(tmp_path / "data" / name)
    with pytest.raises(daskshap.InputError, match=message):
        jobs.run(tmp_path)


def test_too_many_files_are_refused(tmp_path, table, monkeypatch):
    monkeypatch.setattr("daskshap.tables.listing.MOST_FILES", 5)
    with pytest.raises(daskshap.InputError, match="6 files; the limit is 5"):
        jobs.run(tmp_path)


def test_kept_columns_of_any_type_and_placeholder_times(tmp_path):
    odd = {"price": Decimal("1.25"), "key": b"\xff", "tags": [[1, 2]] * 50}
    frame = jobs.rows(50).assign(**odd, ts=lambda table: table["ts"].dt.tz_localize(None))
    frame.loc[:1, "ts"] = [pd.Timestamp("0001-01-01"), pd.Timestamp("9999-12-31")]
    frame.to_parquet(tmp_path / "one.parquet")
    changes = {
        "data__keep": ["id", *odd],
        "data__timezone": "America/New_York",
        "drift__reference": 2,
    }
    results = jobs.run(tmp_path, data__path=tmp_path / "one.parquet", **changes)
    first = jobs.values(results).iloc[0]
    assert (first["price"], first["key"], list(first["tags"])) == (odd["price"], b"\xff", [1, 2])
    assert results.manifest["rows_without_time"] == 2
