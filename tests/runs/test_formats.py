"""An output folder of every released format still opens, and can be built on."""

import hashlib
import json
import os
import shutil

import pandas as pd
import pytest

import daskshap
from daskshap.store.migrations import FORMAT_VERSION
from tests import jobs

VERDICTS = ["score", "signal", "value", "threshold"]


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(
        jobs.ROOT / "tests" / "fixtures" / f"format-{request.param}", tmp_path / "copy"
    )


def test_it_opens_whole(folder):
    results = daskshap.open_results(folder / "out")
    for name in ("importance", "windows", "interactions", "drift"):
        stored = pd.read_parquet(folder / "out" / f"{name}.parquet")
        found = getattr(results, name)()[stored.columns]
        if name == "drift":  # its measures last, but each release has its own verdicts
            keys = ["window", "segment", "feature"]
            found, stored = (
                x.drop(columns=VERDICTS, errors="ignore").sort_values(keys, ignore_index=True)
                for x in (found, stored)
            )
        pd.testing.assert_frame_equal(found, stored, check_dtype=False)
    assert len(jobs.values(results)) == 40
    assert os.path.getsize(results.report())


@pytest.mark.slow
def test_its_pieces_are_reused(folder):
    os.utime(folder / "rows.csv", (0, 0))  # as when it was written; git keeps no dates
    assert jobs.counts(daskshap.run(folder / "job.toml")) == (0, 40)


def test_a_newer_format_is_refused(folder):
    path = folder / "out" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(daskshap.InputError, match="Upgrade"):
        daskshap.open_results(folder / "out")


def test_every_record_is_sealed(tmp_path, table):
    jobs.run(tmp_path)
    state = tmp_path / "out" / "_state"
    records = [*(state / "run").iterdir(), *(state / "pieces").iterdir()]
    assert len(records) >= 5
    for record in records:
        line, _, content = record.read_bytes().partition(b"\n")
        assert json.loads(line.removeprefix(b"daskshap ")) == {
            "format_version": FORMAT_VERSION,
            "release": daskshap.__version__,
            "sha256": hashlib.sha256(content).hexdigest(),
        }
    for ledger in state.glob("run/ledger-*"):
        assert len(daskshap.open_results(tmp_path / "out").values()) == 600  # from the other copy
        ledger.write_bytes(ledger.read_bytes().replace(b'"rows":600', b'"rows":601'))
    with pytest.raises(daskshap.InputError, match="ledger"):
        daskshap.open_results(tmp_path / "out")
