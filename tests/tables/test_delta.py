import pandas as pd
import pytest

import daskshap
from tests import jobs

deltalake = pytest.importorskip("deltalake", reason="needs the extra `delta`")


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


def test_what_cannot_be_honoured_is_refused(tmp_path, delta):
    with pytest.raises(daskshap.InputError, match="retain"):
        jobs.run(tmp_path, output__retain=True)
    deltalake.DeltaTable(tmp_path / "data").alter.add_feature(
        deltalake.TableFeatures.DeletionVectors, allow_protocol_versions_increase=True
    )
    with pytest.raises(daskshap.InputError, match="deletionVectors"):
        jobs.run(tmp_path)
