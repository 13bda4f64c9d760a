"""A small job on disk, and the comparisons that pipeline tests share."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import daskshap
from daskshap.reducers.sample import Sample
from daskshap.store import lock
from daskshap.store.heartbeat import Heartbeat
from tests import samples
from tests.oracles import assert_close

ROOT = Path(__file__).parent.parent


@cache
def model():
    return samples.booster()


def rows(count=600, seed=1, days=6, start="2024-03-04"):
    frame = samples.table(count, seed).astype({"carrier": object, "gate": int})
    offsets = pd.to_timedelta(np.arange(count) * days * 86400 // count, unit="s")
    times = (pd.Timestamp(start, tz="UTC") + offsets).as_unit("us")
    return frame.assign(id=2**60 + seed * 10**6 + np.arange(count), ts=times)


def write_days(folder, frame, name="part.parquet"):
    for day, part in frame.groupby(frame["ts"].dt.date):
        (folder / f"date={day}").mkdir(parents=True, exist_ok=True)
        part.to_parquet(folder / f"date={day}" / name, index=False)


def sections(folder, **changes):
    """A job on `folder/data`. A key such as `data__keep` changes one setting."""
    if not (folder / "model.json").exists():
        model().save_model(folder / "model.json")
    given = {
        "model": {"path": str(folder / "model.json")},
        "data": {"path": str(folder / "data"), "keep": ["id"], "time": "ts"},
        "reduce": {"by": ["carrier"]},
        "output": {"path": str(folder / "out")},
        "cluster": {"engine": "serial"},
    }
    for key, value in changes.items():
        section, name = key.split("__")
        given.setdefault(section, {})[name] = str(value) if isinstance(value, Path) else value
    return given


def run(folder, overwrite=False, client=None, only=None, **changes):
    job = daskshap.Job(**sections(folder, **changes))
    return daskshap.run(job, client, overwrite=overwrite, only=only)


def job_file(folder, **changes):
    lines = [
        f"{section}.{key} = {json.dumps(value)}"
        for section, settings in sections(folder, **changes).items()
        for key, value in settings.items()
        if value is not None
    ]
    (folder / "job.toml").write_text("\n".join(lines))
    return folder / "job.toml"


def command(*arguments, **settings):
    full = [sys.executable, "-m", "daskshap", *map(str, arguments)]
    return subprocess.run(full, capture_output=True, text=True, timeout=240, **settings)


def counts(results):
    return results.manifest["last_run"]["rows_explained"], results.manifest["last_run"][
        "rows_reused"
    ]


def values(results):
    return (
        results.values()
        .compute(scheduler="sync")
        .sort_values("id", kind="stable", ignore_index=True)
    )


def assert_explains(results, frame):
    """Every row once, with the values of the in-memory explainer, also to plain pandas."""
    frame = frame.sort_values("id")
    expected = daskshap.Explainer(model())(frame)
    plain = [] if "://" in results.path else [pd.read_parquet(Path(results.path, "values"))]
    for stored in [values(results), *plain]:
        stored = stored.sort_values("id")
        assert stored["id"].tolist() == frame["id"].tolist()
        assert_close(stored.filter(like="phi_").to_numpy(), expected.values, 1e-12)
    importance = results.importance().set_index("feature").loc[expected.feature_names]
    assert (importance["rows"] == len(frame)).all()
    assert_close(importance["mean_abs"].to_numpy(), np.abs(expected.values).mean(axis=0), 1e-12)


def assert_same(found, expected):
    for view in (values, lambda each: each.importance(), lambda each: each.windows()):
        pd.testing.assert_frame_equal(view(found), view(expected), rtol=1e-9, atol=1e-11)
    assert np.array_equal(found._summary[Sample].hashes, expected._summary[Sample].hashes)


@contextmanager
def claimed(folder):
    with Heartbeat() as heartbeat, lock.claimed(folder, heartbeat) as confirm:
        yield confirm


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(*arguments, env=None):
    """A process that is ended, with its children, afterwards."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, arguments)), env=os.environ | (env or {}), **quiet)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.Error):
                    each.kill()
        process.wait()
