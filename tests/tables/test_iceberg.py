import shutil
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFileContent
from pyiceberg.types import DoubleType

import daskshap
from tests import jobs
from tests.tables import lakes

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_page")]

FRAME = jobs.rows(120)


@pytest.fixture
def lake(tmp_path):
    lake = lakes.Iceberg(tmp_path / "data")
    lake.append(FRAME)
    return lake


def test_by_folder_metadata_file_or_catalog(tmp_path, lake, monkeypatch, call):
    earlier, first = lake.table.metadata_location, lake.table.current_snapshot().snapshot_id
    lake.delete(FRAME["id"][:5].tolist())
    results = jobs.run(tmp_path, data__path=earlier)
    jobs.assert_explains(results, FRAME)
    assert results.manifest["inputs"]["iceberg_snapshot"] == first
    jobs.assert_explains(jobs.run(tmp_path, output__retain=True), FRAME)
    results = jobs.run(tmp_path, output__retain=False)
    jobs.assert_explains(results, FRAME[5:])
    assert jobs.counts(results) == (0, 115)
    assert (
        results.manifest["inputs"]["iceberg_snapshot"] == lake.table.current_snapshot().snapshot_id
    )

    monkeypatch.setattr(
        "pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"lake": lake.settings}}
    )
    named = {"data__path": None, "data__catalog": "lake"}
    assert jobs.counts(jobs.run(tmp_path, data__table="risk.rows", **named)) == (0, 115)
    assert call("explain", "model.json", "risk.rows", "--catalog", "lake", "--out", "other")[0] == 0
    with pytest.raises(daskshap.InputError, match=r"risk\.other in the catalog lake"):
        jobs.run(tmp_path, data__table="risk.other", **named)


def test_a_column_is_known_by_its_id(tmp_path, lake):
    jobs.run(tmp_path)
    with lake.table.update_schema() as schema:
        schema.delete_column("temp")
    with lake.table.update_schema() as schema:
        schema.add_column("temp", DoubleType())
    lake.append(jobs.rows(10, seed=2))
    assert lake.read()["temp"].notna().sum() <= 10
    jobs.assert_explains(jobs.run(tmp_path), lake.read())


def test_a_file_that_was_added_as_it_was_is_read_by_its_old_names(tmp_path, lake):
    added = jobs.rows(10, seed=2, days=1).astype({"carrier": str})
    pq.write_table(lakes.as_arrow(added), tmp_path / "added.parquet")
    lake.table.add_files([str(tmp_path / "added.parquet")])
    lake.rename({"wind": "noise", "noise": "wind"})
    jobs.assert_explains(jobs.run(tmp_path), lake.read())


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_hidden_partitions_outside_the_period_are_not_opened(tmp_path, lake, zone):
    for day in ("04", "08", "09"):
        shutil.rmtree(tmp_path / "data" / "data" / f"ts_day=2024-03-{day}")
    period = {"data__start": "2024-03-05", "data__end": "2024-03-07", "data__timezone": zone}
    start, end = (pd.Timestamp(f"2024-03-0{day}", tz=zone) for day in (5, 7))
    jobs.assert_explains(
        jobs.run(tmp_path, **period), FRAME[FRAME["ts"].between(start, end, "left")]
    )


def test_what_cannot_be_applied_is_refused_before_any_work(tmp_path, lake):
    lake.delete(FRAME["id"][:1].tolist(), DataFileContent.EQUALITY_DELETES)
    with pytest.raises(daskshap.InputError, match="equality deletes"):
        jobs.run(tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_rival_versions_is_refused(tmp_path, lake):
    latest = max((tmp_path / "data" / "metadata").glob("*.metadata.json"))
    shutil.copy(latest, latest.with_name(f"{latest.name[:5]}-failed.metadata.json"))
    with pytest.raises(daskshap.InputError, match="several histories"):
        jobs.run(tmp_path)


def test_without_pyiceberg_the_extra_is_named(tmp_path, lake, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    with pytest.raises(daskshap.InputError, match="extra `iceberg`"):
        jobs.run(tmp_path)


@pytest.mark.parametrize("appends", [1, 2, 9])
def test_a_table_made_anew_in_its_folder_is_never_taken_for_the_dropped_one(tmp_path, appends):
    catalog = load_catalog("lake", uri=f"sqlite:///{tmp_path}/lake.db", warehouse=str(tmp_path))
    catalog.create_namespace("risk")
    pruning = {"write.metadata.delete-after-commit.enabled": "true"}
    pruning["write.metadata.previous-versions-max"] = "1"
    for rows, count in ((FRAME[:50], 5), (FRAME[50:], appends)):
        table = catalog.create_table(
            "risk.rows", lakes.as_arrow(rows).schema, str(tmp_path / "data"), properties=pruning
        )
        for at in range(count):
            table.append(lakes.as_arrow(rows[at::count]))
        catalog.drop_table("risk.rows")
    if appends > 5:
        jobs.assert_explains(jobs.run(tmp_path), FRAME[50:])
        return
    with pytest.raises(daskshap.InputError, match="several histories"):
        jobs.run(tmp_path)
