"""Cut, empty or delete any file of an output folder: one run heals it, or says what is lost."""

import shutil

import pandas as pd
import pytest

import daskshap
from daskshap.store.commit import Commit
from tests import jobs

KINDS = [
    *("manifest.json", "report.html", "importance.parquet", "windows.parquet", "drift.parquet"),
    *("values/date=2024-03-06/*", "_state/pieces/*", "_state/daskshap", "_state/lock"),
    *(
        "_state/run/ledger-*[!r]?",
        "_state/run/*-spare",
        "_state/run/summary-*",
        "_state/run/reference-*",
    ),
]


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def flip(file):
    content = bytearray(file.read_bytes())
    at = len(content) // 3
    content[at : at + 8] = bytes(each ^ 255 for each in content[at : at + 8])
    file.write_bytes(content)


DAMAGE = {
    "cut": cut,
    "flipped": flip,
    "empty": lambda file: file.write_bytes(b""),
    "gone": lambda file: file.unlink(),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Three days, of which the first has expired and is retained."""
    folder, frame = tmp_path_factory.mktemp("original"), jobs.rows(300, days=3)
    jobs.write_days(folder / "data", frame)
    jobs.run(folder, output__path=folder / "reference")
    settings = {"output__retain": True, "drift__reference": {"path": str(folder / "reference")}}
    jobs.run(folder, **settings)
    shutil.move(folder / "data" / "date=2024-03-04", folder / "expired")
    return folder, frame, settings


class Night:
    def __init__(self, folder, original):
        source, self.frame, self.settings = original
        self.folder, self.out = shutil.copytree(source, folder / "job"), folder / "job" / "out"
        self.run()  # so that the files' stamps are those of this copy

    def run(self, overwrite=False, **changes):
        return jobs.run(self.folder, overwrite, **self.settings | changes)

    def files(self, pattern):
        return list(self.out.glob(pattern))


@pytest.fixture
def night(tmp_path, original):
    return Night(tmp_path, original)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.slow
def test_each_kind_of_file_heals_in_one_run(night, damage):
    for kind in KINDS:
        files = night.files(kind)
        assert files or kind == "_state/lock"
        for file in files:
            DAMAGE[damage](file)
        results = night.run()
        explained = 100 if kind.startswith("values") else 0
        assert jobs.counts(results) == (explained, 300 - explained), kind
        assert results.manifest["last_run"]["rows_dropped"] == 0
        assert results.manifest["last_run"]["windows"] == [], kind
        jobs.assert_explains(daskshap.open_results(night.out), night.frame)
        for name in ("importance", "windows", "drift"):
            assert len(pd.read_parquet(night.out / f"{name}.parquet"))
        assert (night.out / "report.html").read_text().rstrip().endswith("</html>")


def test_damaged_values_are_named_when_read(night):
    cut(night.files("values/date=2024-03-06/*")[0])
    with pytest.raises(daskshap.InputError, match=r"date=2024-03-06.*run the job"):
        jobs.values(daskshap.open_results(night.out))


@pytest.mark.slow
@pytest.mark.parametrize("restored", ["values", "input"])
def test_lost_retained_values_are_named_until_they_are_restored(night, caplog, restored):
    [file] = night.out.glob("values/date=2024-03-04/*")
    good = file.read_bytes()
    cut(file)
    for newly_lost in (100, 0):
        caplog.clear()
        results = night.run()
        assert "values of 100 retained rows are lost" in caplog.text
        assert results.manifest["last_run"]["rows_dropped"] == newly_lost
        assert results.manifest["inputs"]["lost"] == ["date=2024-03-04/part.parquet"]
        assert len(jobs.values(results)) == len(pd.read_parquet(night.out / "values")) == 200
        assert results.manifest["rows"] == 300
    assert (night.out / "_state" / "damaged" / file.name).exists()
    if restored == "values":
        file.parent.mkdir()
        file.write_bytes(good)
    else:
        shutil.move(night.folder / "expired", night.folder / "data" / "date=2024-03-04")
    jobs.assert_explains(night.run(), night.frame)


def test_a_retained_summary_is_made_again_from_the_values(night):
    for file in [*night.files("_state/pieces/*"), *night.files("_state/run/summary-*")]:
        cut(file)
    results = night.run()
    assert jobs.counts(results) == (0, 300)
    jobs.assert_explains(results, night.frame)


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["_state/run/ledger-*", "_state/run/*|manifest.json"])
def test_without_any_ledger_retained_rows_stay_until_the_user_decides(night, caplog, lost):
    for file in (file for pattern in lost.split("|") for file in night.files(pattern)):
        file.unlink()
    with pytest.raises(daskshap.InputError, match=r"300 rows.*date=2024-03-04.*--overwrite"):
        night.run()
    assert len(pd.read_parquet(night.out / "values")) == 300
    results = night.run(output__retain=False)
    assert results.manifest["last_run"]["rows_dropped"] == 300 and "drops them" in caplog.text
    jobs.assert_explains(results, night.frame[100:])


def test_a_lost_manifest_does_not_let_another_job_replace_retained_rows(night):
    (night.out / "manifest.json").unlink()
    with pytest.raises(daskshap.InputError, match="different job"):
        night.run(explainer__precision="float32")


@pytest.mark.slow
def test_an_alert_outlasts_a_run_that_dies_before_it_reports(tmp_path, call, monkeypatch):
    frame = jobs.rows(3000, days=10)
    jobs.write_days(tmp_path / "data", frame[:2700])
    night = ("run", jobs.job_file(tmp_path, drift__reference=7), "--fail-on-drift")
    call(*night)
    jobs.write_days(tmp_path / "data", frame[2700:].assign(wind=50.0))
    with monkeypatch.context() as patch:
        patch.setattr(Commit, "_leftovers", interrupt)
        assert call(*night)[0] == call(*night)[0] == 1
    assert daskshap.open_results("out").manifest["rows"] == 3000
    code, out, _ = call(*night)
    assert code == 3 and "wind" in out


def interrupt(*_):
    raise KeyboardInterrupt
