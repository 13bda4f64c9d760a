"""Stored rows never go without a word."""

import errno
import shutil

import pytest

import daskshap
from daskshap.storage import Folder
from tests import jobs

DAY = "date=2024-03-09/part.parquet"


def dropped(results):
    return results.manifest["last_run"]["rows_dropped"]


def narrow_the_period(file):
    return {"data__end": "2024-03-09"}


def delete(file):
    file.unlink()
    return {}


def empty(file):
    file.write_bytes(b"")
    return {}


def cut(file):
    file.write_bytes(file.read_bytes()[:-20])
    return {"data__on_error": "skip"}


def garble(file):
    """Only explaining the file finds this."""
    good = file.read_bytes()
    file.write_bytes(good[:4] + bytes(300) + good[304:])
    return {"data__on_error": "skip"}


CAUSES = {
    narrow_the_period: "outside data.start and data.end",
    delete: "left the table",
    empty: "0 bytes",
    cut: "skipped as bad",
    garble: "skipped as bad",
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_drop_is_announced_with_its_cause_and_the_way_out(tmp_path, table, call, cause):
    assert dropped(jobs.run(tmp_path)) == 0
    job = jobs.job_file(tmp_path, **cause(tmp_path / "data" / DAY))
    notices = [] if cause is garble else [call("run", job, "--dry-run")[1]]
    assert len(daskshap.open_results("out").values()) == 600
    code, _, log = call("run", job)
    for notice in [*notices, log]:
        assert notice.count("drops 100 stored rows") == 1
        assert CAUSES[cause] in notice and DAY in notice and "output.retain = true" in notice
    assert (code, dropped(daskshap.open_results("out"))) == (0, 100)
    assert "drops" not in call("run", job)[2]


@pytest.mark.parametrize("cause", CAUSES)
def test_the_way_out_works(tmp_path, table, cause):
    jobs.run(tmp_path)
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    changes = cause(tmp_path / "data" / DAY)
    for overwrite in (False, True, False):
        results = jobs.run(tmp_path, overwrite, output__retain=True, **changes)
        assert jobs.counts(results) == ((400, 200) if overwrite else (0, 600))
        assert dropped(results) == 0
        jobs.assert_explains(results, table)


def test_moved_rows_are_not_dropped_but_missing_ones_are(tmp_path, table, caplog):
    jobs.run(tmp_path)
    file = tmp_path / "data" / DAY
    file.unlink()
    table[500:550].to_parquet(file.with_name("a.parquet"))
    table[550:].to_parquet(file.with_name("b.parquet"))
    assert dropped(jobs.run(tmp_path)) == 0
    table[550:570].to_parquet(file.with_name("b.parquet"))
    assert dropped(jobs.run(tmp_path)) == 30
    assert "rewritten with fewer rows" in caplog.text


def test_another_job_names_the_retained_rows_that_it_overwrites(tmp_path, table, call):
    jobs.run(tmp_path)
    (tmp_path / "data" / DAY).unlink()
    job = jobs.job_file(tmp_path, output__retain=True, reduce__by=[])
    said = call("run", job, "--overwrite", "--dry-run")[1]
    assert "drops 100 stored rows" in said and "another output folder" in said
    assert call("run", job, "--overwrite")[0] == 0
    assert dropped(daskshap.open_results("out")) == 100


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("lasting", [False, True])
def test_failing_storage_is_not_a_bad_file(tmp_path, monkeypatch, name, lasting):
    frame, file = jobs.rows().assign(id=range(600)), tmp_path / "data" / name
    file.parent.mkdir()
    frame.to_csv(file) if name.endswith("csv") else frame.to_parquet(file)
    jobs.run(tmp_path, data__on_error="skip")
    file.touch()
    faults, real = [ConnectionResetError(), OSError(errno.EIO, "I/O error")], Folder.open

    class Failing:
        def __init__(self, opened):
            self.seek, self.opened = opened.seek, opened

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.opened.close()

        def read(self, size=-1):
            if faults:
                raise faults[0] if lasting else faults.pop()
            return self.opened.read(size)

    def failing_open(folder, wanted, size=None):
        return Failing(real(folder, wanted)) if wanted == name else real(folder, wanted)

    monkeypatch.setattr(Folder, "open", failing_open)
    monkeypatch.setattr("daskshap.retries._PAUSES", (0, 0, 0))
    if lasting:
        with pytest.raises(daskshap.RunError, match="storage failed"):
            jobs.run(tmp_path, data__on_error="skip")
    else:
        assert jobs.run(tmp_path, data__on_error="skip").manifest["inputs"]["skipped"] == []
    jobs.assert_explains(daskshap.open_results(tmp_path / "out"), frame)
