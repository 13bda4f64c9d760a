"""Stored rows never go without a word."""

import errno
import shutil

import pandas as pd
import pytest

import daskshap
from daskshap.storage import Folder
from tests import jobs

pytestmark = pytest.mark.usefixtures("no_page")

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
    """Only reading the rows finds this."""
    good = file.read_bytes()
    file.write_bytes(good[:4] + bytes(300) + good[304:])
    return {"data__on_error": "skip"}


CAUSES = {
    narrow_the_period: "outside data.start and data.end",
    **dict.fromkeys([delete, empty, cut, garble], "the table no longer has them"),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", CAUSES)
def test_a_mirror_announces_a_drop_with_its_cause_and_the_way_out(tmp_path, table, call, cause):
    assert dropped(jobs.run(tmp_path)) == 0
    job = jobs.job_file(tmp_path, output__retain=False, **cause(tmp_path / "data" / DAY))
    notices = [call("run", job, "--dry-run")[1]]
    assert len(daskshap.open_results("out").values()) == 600
    code, _, log = call("run", job)
    for notice in [*notices, log]:
        assert notice.count("drops 100 stored rows") == 1
        assert CAUSES[cause] in notice and DAY in notice and "output.retain = true" in notice
    assert (code, dropped(daskshap.open_results("out"))) == (0, 100)
    assert "drops" not in call("run", job)[2]


@pytest.mark.parametrize("cause", CAUSES)
def test_by_default_nothing_is_dropped(tmp_path, table, cause):
    jobs.run(tmp_path)
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    changes = cause(tmp_path / "data" / DAY)
    for overwrite in (False, True, False):
        results = jobs.run(tmp_path, overwrite, **changes)
        assert jobs.counts(results) == ((400, 200) if overwrite else (0, 600))
        assert dropped(results) == 0
        jobs.assert_explains(results, table)


def test_moved_rows_stay_a_few_deleted_ones_go_and_many_wait_for_a_word(tmp_path, table, caplog):
    jobs.run(tmp_path)
    file = tmp_path / "data" / DAY
    file.unlink()
    table[500:550].to_parquet(file.with_name("a.parquet"))
    table[550:].to_parquet(file.with_name("b.parquet"))
    assert dropped(jobs.run(tmp_path)) == 0
    table[550:595].to_parquet(file.with_name("b.parquet"))
    assert dropped(jobs.run(tmp_path)) == 5
    assert "deleted from the table" in caplog.text
    table[550:570].to_parquet(file.with_name("b.parquet"))
    jobs.assert_explains(jobs.run(tmp_path), table[:595])
    assert "lacks 25 stored rows" in caplog.text and "--only 2024-03-09..2024-03-10" in caplog.text
    jobs.assert_explains(jobs.run(tmp_path, only="2024-03-09..2024-03-10"), table[:570])


def test_a_day_that_is_reloaded_with_far_fewer_rows_stops_the_run(tmp_path, table):
    jobs.run(tmp_path)
    reloaded = jobs.rows(30, 7, 1, "2024-03-09")
    reloaded.to_parquet(tmp_path / "data" / DAY)
    with pytest.raises(daskshap.InputError, match=r"2024-03-09.*--only 2024-03-09..2024-03-10"):
        jobs.run(tmp_path)
    jobs.assert_explains(daskshap.open_results(tmp_path / "out"), table)
    results = jobs.run(tmp_path, only="2024-03-09..2024-03-10")
    jobs.assert_explains(results, pd.concat([table[:500], reloaded]))


def test_without_a_time_the_results_follow_the_table_unless_over_half_would_go(tmp_path, table):
    def night(*days, **changes):
        for day in days:
            shutil.rmtree(tmp_path / "data" / f"date=2024-03-0{day}")
        return jobs.run(tmp_path, data__time=None, **changes)

    night()
    jobs.assert_explains(night(4), table[100:])
    with pytest.raises(daskshap.InputError, match=r"Over half.*--no-retain"):
        night(5, 6, 7)
    jobs.assert_explains(night(output__retain=True), table[100:])
    jobs.assert_explains(night(output__retain=False), table[400:])


def test_another_job_does_not_overwrite_retained_rows_unasked(tmp_path, table, call):
    jobs.run(tmp_path)
    (tmp_path / "data" / DAY).unlink()
    job = jobs.job_file(tmp_path, explainer__precision="float32")
    code, _, log = call("run", job, "--overwrite")
    assert code == 2 and "100 stored rows" in log and "--no-retain" in log
    assert call("run", job, "--overwrite", "--no-retain")[0] == 0
    assert dropped(daskshap.open_results("out")) == 100


@pytest.mark.slow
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


def test_rows_without_ids_that_change_as_they_move_to_another_partition_stop_the_run(tmp_path):
    frame = jobs.rows(60, days=2)
    for load, rows in ((1, frame[:30]), (2, frame[30:])):
        (tmp_path / "data" / f"load={load}").mkdir(parents=True)
        rows.to_parquet(tmp_path / "data" / f"load={load}" / "rows.parquet")
    jobs.run(tmp_path, data__keep=[])
    (tmp_path / "data" / "load=2").rename(tmp_path / "data" / "load=3")
    frame[30:].assign(wind=1.0).to_parquet(tmp_path / "data" / "load=3" / "rows.parquet")
    with pytest.raises(daskshap.InputError, match="--only"):
        jobs.run(tmp_path, data__keep=[])
    assert jobs.run(tmp_path, only="2024-03-05..", data__keep=[]).manifest["rows"] == 60
