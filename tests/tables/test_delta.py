import json
import pickle

import deltalake
import pandas as pd
import pyarrow.parquet as pq
import pytest

import daskshap
from daskshap.tables.listing import list_table
from tests import jobs
from tests.tables import lakes


@pytest.fixture
def delta(tmp_path):
    frame = jobs.rows().assign(day=lambda table: table["ts"].dt.strftime("%d %b"))
    deltalake.write_deltalake(tmp_path / "data", frame, partition_by=["day"])
    return frame


def test_replaced_rows_count_once(tmp_path, delta):
    jobs.run(tmp_path)
    changed = delta[:100].assign(wind=9.0)
    deltalake.write_deltalake(
        tmp_path / "data", changed, mode="overwrite", predicate="day = '04 Mar'"
    )
    results = jobs.run(tmp_path)
    assert jobs.counts(results) == (100, 500)
    assert results.manifest["inputs"]["delta_version"] == 1
    jobs.assert_explains(results, pd.concat([changed, delta[100:]]))


def test_a_column_added_later_is_null_before(tmp_path):
    frame = jobs.rows(100)
    deltalake.write_deltalake(tmp_path / "data", frame[:50].drop(columns="temp"))
    deltalake.write_deltalake(tmp_path / "data", frame[50:], mode="append", schema_mode="merge")
    jobs.assert_explains(jobs.run(tmp_path), frame.assign(temp=frame["temp"][50:]))


@pytest.mark.parametrize("part", ["*/*.parquet", "day=04%20Mar"])
def test_it_is_never_read_as_a_bare_folder(tmp_path, delta, part):
    with pytest.raises(daskshap.InputError, match="Delta"):
        jobs.run(tmp_path, data__path=tmp_path / "data" / part)


def test_a_feature_that_cannot_be_honoured_is_named(tmp_path, delta):
    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("catalogManaged",))
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    (tmp_path / "data" / "_delta_log" / f"{1:020}.json").write_text(json.dumps(protocol))
    with pytest.raises(daskshap.InputError, match=r"(?i)catalog.?managed"):
        jobs.run(tmp_path)


def test_a_variant_column_matters_only_if_it_is_needed(tmp_path):
    lake, frame = lakes.MappedDelta(tmp_path / "data"), jobs.rows(30)
    lake.append(frame)
    lake.add_column("payload", "variant")
    jobs.assert_explains(jobs.run(tmp_path), frame)
    with pytest.raises(daskshap.InputError, match=r"'payload'.*variant"):
        jobs.run(tmp_path, True, data__keep=["payload"], data__on_error="skip")


@pytest.mark.slow
def test_a_column_that_was_dropped_and_added_again_is_null(tmp_path):
    lake, frame = lakes.MappedDelta(tmp_path / "data"), jobs.rows(30)
    lake.append(frame)
    jobs.run(tmp_path)
    lake.fields = [each for each in lake.fields if each["name"] != "temp"]
    lake.add_column("temp", "double")
    jobs.assert_explains(jobs.run(tmp_path), frame.assign(temp=float("nan")))


def test_deleted_rows_reach_workers_and_cut_across_pieces(tmp_path, monkeypatch):
    lake, frame = lakes.MappedDelta(tmp_path / "data"), jobs.rows(60)
    lake.append(frame)
    lake.delete(frame["id"][[0, 7, *range(16, 24), 40, 59]].tolist())
    monkeypatch.setattr("daskshap.scan.inspection._MOST_PIECE_ROWS", 5)
    results = jobs.run(tmp_path, explainer__background=tmp_path / "data")
    assert results.manifest["background"]["rows"] == 48
    jobs.assert_explains(jobs.run(tmp_path, True), lake.read())
    [file] = list_table(str(tmp_path / "data")).files
    assert pickle.loads(pickle.dumps(file)).deleted().tolist() == [0, 7, *range(16, 24), 40, 59]


def test_a_clone_reads_its_sources_files(tmp_path):
    frame = jobs.rows(30)
    deltalake.write_deltalake(tmp_path / "source", frame)
    log = (tmp_path / "source" / "_delta_log" / f"{0:020}.json").read_text()
    (tmp_path / "data" / "_delta_log").mkdir(parents=True)
    clone = log.replace('"path":"', f'"path":"{(tmp_path / "source").as_uri()}/')
    (tmp_path / "data" / "_delta_log" / f"{0:020}.json").write_text(clone)
    jobs.assert_explains(jobs.run(tmp_path), frame)


def test_a_text_partition_stays_text(tmp_path):
    frame = jobs.rows(30).assign(version=["1.1", "1.10", "2"] * 10, shop="7")
    deltalake.write_deltalake(tmp_path / "data", frame, partition_by=["version", "shop"])
    results = jobs.run(tmp_path, reduce__by=["version"])
    stored = jobs.values(daskshap.open_results(tmp_path / "out"))
    assert stored[["version", "shop"]].values.tolist() == frame[["version", "shop"]].values.tolist()
    assert set(results.segments()["segment"]) == {"version=1.1", "version=1.10", "version=2"}


def test_a_timestamp_is_in_utc_even_if_its_file_does_not_say_so(tmp_path):
    frame = jobs.rows(10).assign(ts=pd.Timestamp("2023-05-24 00:30", tz="UTC").as_unit("us"))
    deltalake.write_deltalake(tmp_path / "data", frame)
    [file] = (tmp_path / "data").glob("*.parquet")
    frame.assign(ts=frame["ts"].dt.tz_localize(None)).to_parquet(file)
    results = jobs.run(tmp_path, data__timezone="America/New_York")
    assert set(results.windows()["window"]) == {pd.Timestamp("2023-05-23", tz="America/New_York")}
    assert (jobs.values(results)["ts"] == frame["ts"]).all()


def test_an_empty_table_says_so(tmp_path, delta):
    deltalake.DeltaTable(tmp_path / "data").delete()
    with pytest.raises(daskshap.InputError, match="has no rows"):
        jobs.run(tmp_path)


def test_a_struct_that_gained_a_field_is_null_there_in_older_rows(tmp_path):
    frame = jobs.rows(4)
    shops = [{"city": "Oslo"}, {"city": "Rome", "floor": 2}]
    for rows, shop in zip((frame[:2], frame[2:]), shops, strict=True):
        table = lakes.as_arrow(rows.assign(shop=[shop] * 2))
        deltalake.write_deltalake(tmp_path / "data", table, mode="append", schema_mode="merge")
    jobs.run(tmp_path, data__keep=["id", "shop"])
    stored = pq.read_table(tmp_path / "out" / "values").sort_by("id")["shop"].to_pylist()
    assert stored == [{"city": "Oslo", "floor": None}] * 2 + [shops[1]] * 2


def test_a_column_of_sparks_vectors_is_refused_with_a_remedy(tmp_path, delta):
    [log] = (tmp_path / "data" / "_delta_log").glob("*.json")
    vector = {"type": "udt", "class": "org.apache.spark.ml.linalg.VectorUDT"}
    spelt = json.dumps(json.dumps(vector))[1:-1]
    log.write_text(log.read_text().replace(r"\"double\"", spelt, 1))
    with pytest.raises(daskshap.InputError, match="vector_to_array"):
        jobs.run(tmp_path)
