"""With `output.format = "delta"`, a Delta reader of `values/` sees whole runs."""

import shutil

import deltalake
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskshap
from daskshap.storage import Folder
from tests import jobs, samples

pytestmark = pytest.mark.slow


def run(folder, *arguments, **changes):
    return jobs.run(folder, *arguments, output__format="delta", output__retain=False, **changes)


def as_delta(folder):
    table = deltalake.DeltaTable(folder / "out" / "values")
    return table.version(), table.to_pandas().sort_values("id", ignore_index=True)


def assert_shows(folder, results, version):
    found, stored = as_delta(folder), jobs.values(results)
    assert found[0] == version
    columns = ["id", "ts", "phi_wind", "model_output"]
    pd.testing.assert_frame_equal(found[1][columns], stored[columns], check_dtype=False)
    assert found[1]["date"].astype(str).tolist() == stored["date"].astype(str).tolist()


def test_each_run_that_changes_rows_is_one_commit(tmp_path, table):
    assert_shows(tmp_path, run(tmp_path), 0)
    assert_shows(tmp_path, run(tmp_path), 0)
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    jobs.write_days(tmp_path / "data", late := jobs.rows(40, 2, 2, "2024-03-09"), "late.parquet")
    results = run(tmp_path)
    assert_shows(tmp_path, results, 1)
    jobs.assert_explains(results, pd.concat([table[100:], late]))
    assert (
        polars.scan_delta(tmp_path / "out" / "values").select(polars.len()).collect().item() == 540
    )
    assert_shows(tmp_path, run(tmp_path, True, reasons__top=1), 2)
    assert "reason_1" in as_delta(tmp_path)[1]


def test_the_format_can_change_without_explaining_again(tmp_path, table):
    jobs.run(tmp_path)
    results = run(tmp_path)
    assert jobs.counts(results) == (0, 600)
    assert_shows(tmp_path, results, 0)
    assert jobs.counts(jobs.run(tmp_path)) == (0, 600)
    assert not (tmp_path / "out" / "values" / "_delta_log").exists()


@pytest.mark.parametrize("undone", [False, True])
def test_a_death_between_the_commit_and_the_manifest_heals(tmp_path, table, monkeypatch, undone):
    run(tmp_path)
    day, aside = tmp_path / "data" / "date=2024-03-04", tmp_path / "aside"
    day.rename(aside)
    write = Folder.write

    def dying(folder, name, content):
        if name == "manifest.json":
            raise KeyboardInterrupt
        write(folder, name, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "write", dying)
        run(tmp_path)
    assert len(as_delta(tmp_path)[1]) == 500
    jobs.assert_explains(daskshap.open_results(tmp_path / "out"), table)
    if undone:
        aside.rename(day)
    results = run(tmp_path)
    assert_shows(tmp_path, results, 1 + undone)
    jobs.assert_explains(results, table if undone else table[100:])


@pytest.mark.parametrize(
    "line", ['{"add": ', '{"protocol": {"minReaderVersion": 9, "minWriterVersion": 9}}']
)
def test_a_log_that_cannot_be_read_is_never_deleted(tmp_path, table, line):
    run(tmp_path)
    log = tmp_path / "out" / "values" / "_delta_log"
    (log / f"{1:020}.json").write_text(line)
    jobs.write_days(tmp_path / "data", jobs.rows(40, 2, 1, "2024-03-10"))
    with pytest.raises(daskshap.InputError, match="deltalake"):
        run(tmp_path)
    assert (log / f"{1:020}.json").read_text() == line
    log.rename(tmp_path / "aside")
    assert_shows(tmp_path, run(tmp_path), 0)


def test_others_may_compact_vacuum_and_comment(tmp_path):
    frame, values = jobs.rows(), tmp_path / "out" / "values"
    (tmp_path / "data").mkdir()

    def night(number, rows):
        rows.to_parquet(tmp_path / "data" / f"{number}.parquet")
        return run(tmp_path)

    night(0, frame[:200])
    night(1, frame[200:400])
    theirs = deltalake.DeltaTable(values)
    assert theirs.optimize.compact()["numFilesRemoved"] == 2
    theirs.vacuum(0, dry_run=False, enforce_retention_duration=False)
    theirs.alter.set_table_description("ours")
    theirs.alter.set_column_metadata("id", {"comment": "the key"})
    assert jobs.counts(night(2, frame[400:])) == (200, 400)
    results = night(0, frame[:200].drop(7))
    assert jobs.counts(results) == (0, 599)
    jobs.assert_explains(results, frame.drop(7))
    after = deltalake.DeltaTable(values)
    assert (after.metadata().id, after.metadata().description) == (theirs.metadata().id, "ours")
    assert "the key" in after.schema().to_json()
    assert as_delta(tmp_path)[1]["id"].tolist() == frame["id"].drop(7).tolist()


def test_rows_that_others_delete_are_refused(tmp_path, table):
    run(tmp_path)
    deltalake.DeltaTable(tmp_path / "out" / "values").delete(f"id = {table['id'][3]}")
    with pytest.raises(daskshap.InputError, match=r"99 rows in place of 100.*RESTORE"):
        run(tmp_path)
    assert jobs.values(run(tmp_path, True))["id"].tolist() == table["id"].tolist()
    assert len(as_delta(tmp_path)[1]) == 600


def test_a_date_partition_stays_a_date(tmp_path):
    rows = pa.table(jobs.rows(30).assign(day=lambda frame: frame["ts"].dt.date))
    deltalake.write_deltalake(tmp_path / "data", rows, partition_by="day")
    run(tmp_path)
    schema = deltalake.DeltaTable(tmp_path / "out" / "values").schema().to_arrow()
    assert pa.schema(schema).field("day").type == pa.date32()


def test_names_and_types_that_delta_forbids(tmp_path):
    names = {"wind": "wind (m/s)", "temp": "a b", "noise": "a_b", "hour": "A,b"}
    rows = samples.table().rename(columns=names)
    samples.booster(rows, samples.target(samples.table())).save_model(tmp_path / "model.json")
    frame = (
        jobs.rows(30)
        .rename(columns=names)
        .assign(**{"shop id": np.arange(30, dtype=np.uint32), "a key": ["x y/%", None, "é"] * 10})
    )
    deltalake.write_deltalake(
        tmp_path / "data", pa.table(frame.drop(columns="shop id")), partition_by="a key"
    )
    results = run(tmp_path)
    found, stored = as_delta(tmp_path)[1], jobs.values(results)
    pairs = {
        "phi_wind__m/s_": "wind (m/s)",
        "phi_a_b": "a_b",
        "phi_a_b_": "a b",
        "phi_A_b__": "A,b",
    }
    for column, feature in pairs.items():
        assert found[column].tolist() == stored[f"phi_{feature}"].tolist()
    assert found["a_key"].fillna("none").tolist() == frame["a key"].fillna("none").tolist()

    frame.to_parquet(path := tmp_path / "rows.parquet")
    results = run(tmp_path, True, data__path=path, data__keep=["id", "shop id"])
    assert as_delta(tmp_path)[1]["shop_id"].tolist() == list(range(30))
    assert results.row("shop id", 7)["id"].tolist() == [frame["id"][7]]


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.uint8()),
        pa.list_(pa.time64("us")),
        pa.struct({"at": pa.timestamp("ns")}),
        pa.decimal256(50, 2),
    ],
)
def test_nested_and_wide_types_that_delta_lacks_are_refused_before_any_work(tmp_path, kind):
    rows = pa.table(jobs.rows(10)).append_column("extra", pa.nulls(10, kind))
    pq.write_table(rows, tmp_path / "rows.parquet")
    with pytest.raises(daskshap.InputError, match=r"'extra'.*Delta has no type"):
        run(tmp_path, data__path=tmp_path / "rows.parquet", data__keep=["id", "extra"])
    assert not list(tmp_path.glob("out/values/**/*.parquet"))
