"""Folders whose files only a table's log can select from."""

import itertools
import json

import pytest

import daskshap
from tests import jobs

LOGS = {
    "Iceberg": "metadata/00001-5f3c-4b.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Spark streaming": "_spark_metadata/0",
}


PARTS = ["**/*.parquet", "date=2024-03-04", "date=*"]


@pytest.mark.parametrize(
    ("kind", "path"), [*itertools.product(LOGS, PARTS), ("Hudi", ""), ("Spark streaming", "")]
)
def test_no_part_of_one_is_read_as_a_bare_folder(tmp_path, table, kind, path):
    log = tmp_path / "data" / LOGS[kind]
    log.parent.mkdir()
    log.write_text("{}")
    with pytest.raises(daskshap.InputError, match=f"{kind} table {tmp_path}/data,"):
        jobs.run(tmp_path, data__path=tmp_path / "data" / path)


def test_only_committed_writes_are_read(tmp_path):
    frame, data = jobs.rows(50), tmp_path / "data"
    data.mkdir()
    for write in (1, 2):
        frame.to_parquet(data / f"part-0-tid-{write}-x.parquet")
        (data / f"_started_{write}").touch()
    (data / "_committed_1").write_text("{}")
    with pytest.raises(daskshap.InputError, match=r"tid-2-x.*unfinished"):
        jobs.run(tmp_path)
    (data / "_committed_2").write_text(json.dumps({"removed": ["part-0-tid-1-x.parquet"]}))
    with pytest.raises(daskshap.InputError, match=r"tid-1-x.*replaced"):
        jobs.run(tmp_path)
    (data / "part-0-tid-1-x.parquet").unlink()
    jobs.assert_explains(jobs.run(tmp_path), frame)
