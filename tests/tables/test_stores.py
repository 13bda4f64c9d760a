"""S3, GCS and Azure, against their emulators."""

import json
import re
import sys
import time
import uuid
from types import SimpleNamespace

import deltalake
import numpy as np
import pytest

import daskshap
from daskshap.storage import Folder
from tests import jobs
from tests.jobs import claimed
from tests.tables import lakes, stores

pytestmark = pytest.mark.slow

# These come a varying number of times. A lease is renewed by the clock. To see what a name is,
# gcsfs asks for an object and a folder at once, and cancels the slower request.
UNEVEN = re.compile(
    r"_state/(lock|status|daskshap)|uploadType=multipart|^/storage/v1/b/\w+/o/|maxResults=1$"
)

DIES_AS_IT_COMMITS = """
import os, sys, daskshap
from daskshap.storage import Folder
move = Folder.move
def fatal(folder, name, to):
    move(folder, name, to)
    if to.startswith("values/"):
        os.kill(os.getpid(), 9)
Folder.move = fatal
daskshap.run(sys.argv[1])
"""


@pytest.fixture(scope="module", params=stores.EMULATORS)
def store(request):
    with stores.emulated(request.param) as proxy:
        yield proxy


@pytest.fixture
def bucket(store):
    store.allows = lambda path: True
    store.fs.mkdir(name := uuid.uuid4().hex)
    return f"{store.protocol}://{name}"


@pytest.fixture
def paths(tmp_path, table, bucket):
    """A job whose model, table and output are in the bucket."""
    jobs.sections(tmp_path)
    for file in tmp_path.rglob("*.*"):
        Folder(f"{bucket}/team").write(file.relative_to(tmp_path).as_posix(), file.read_bytes())
    places = {"model": "model.json", "data": "data", "output": "out"}
    return {f"{key}__path": f"{bucket}/team/{name}" for key, name in places.items()}


def test_nights_with_a_kill(tmp_path, table, store, paths, capfd):
    job = jobs.job_file(tmp_path, **paths)
    with jobs.serving(sys.executable, "-c", DIES_AS_IT_COMMITS, job) as driver:
        assert driver.wait(200) == -9
    results = jobs.run(tmp_path, **paths)
    assert jobs.counts(results) == (0, 600)
    jobs.assert_explains(results, table)

    data, out = Folder(paths["data__path"]), Folder(paths["output__path"])
    data.remove("date=2024-03-09/part.parquet")
    data.write("date=2024-03-04/part.parquet", table[:50].to_parquet())
    assert jobs.counts(jobs.run(tmp_path, output__retain=False, **paths)) == (0, 450)
    jobs.assert_explains(daskshap.open_results(out.url), table[:500].drop(range(50, 100)))
    assert len(out.listing("values")) == 5
    assert not any(stores.SECRET.encode() in out.read(name) for name in out.listing())
    assert stores.SECRET not in "".join(capfd.readouterr())


def test_a_background(tmp_path, table, paths):
    background = f"{paths['data__path']}/date=2024-03-05"
    results = jobs.run(tmp_path, explainer__background=background, **paths)
    expected = daskshap.Explainer(jobs.model(), table[100:200])(table).values
    assert np.allclose(jobs.values(results).filter(like="phi_"), expected, atol=1e-12)


def test_credentials_that_reach_only_the_jobs_prefixes(tmp_path, table, store, paths):
    own = ("team/model.json", "team/data/", "team/out/")
    store.allows = lambda path: any(prefix in path for prefix in own) or "upload" in path.lower()
    jobs.assert_explains(jobs.run(tmp_path, **paths), table)
    assert jobs.counts(jobs.run(tmp_path, **paths)) == (0, 600)


def test_a_comparison_with_such_credentials(store, paths, call):
    own = ("team/model.json", "team/data/", "team/out/")
    store.allows = lambda path: any(prefix in path for prefix in own) or "upload" in path.lower()
    model, data, out = (paths[f"{each}__path"] for each in ("model", "data", "output"))
    code, _, error = call("compare", model, model, data, "--out", out, "--engine=serial")
    assert code == 0, error
    assert json.loads(Folder(out).read("comparison.json"))["rows"] == 600


@pytest.mark.parametrize("denied", ["model.json", "/data", "/out", "part.parquet"])
def test_a_refusal_is_said_and_not_tried_again(tmp_path, store, paths, denied, monkeypatch):
    pauses = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=pauses.append))
    store.allows = lambda path: denied not in path
    with pytest.raises(daskshap.DaskshapError, match=r"(?i)no permission"):
        jobs.run(tmp_path, data__on_error="skip", **paths)
    assert not pauses


def test_a_quiet_nights_requests_do_not_grow_with_the_files(tmp_path, table, store, paths):
    counts = []
    for copies in (0, 2):
        for copy in range(6 * copies):
            name = f"date=2024-03-0{4 + copy % 6}/{copy}.parquet"
            Folder(paths["data__path"]).write(name, table[:3].to_parquet())
        jobs.run(tmp_path, **paths)
        store.requests.clear()
        jobs.run(tmp_path, **paths)
        paths_asked = [path for _, path, _ in store.requests]
        assert not [path for path in paths_asked if re.search("date=|/pieces/[0-9a-f]", path)]
        counts.append(sum(not UNEVEN.search(path) for path in paths_asked))
    assert counts[0] == counts[1]


# deltalake speaks GCS's XML interface, which its emulator lacks.
@pytest.mark.parametrize("store", ["s3", "abfs"], indirect=True)
def test_delta_in_and_out(tmp_path, store, bucket):
    lake, frame = lakes.PlainDelta(f"{bucket}/data"), jobs.rows(40)
    lake.append(frame)
    job = {"data__path": lake.folder, "output__path": f"{bucket}/out", "output__format": "delta"}
    jobs.run(tmp_path, **job)
    lake.delete(frame["id"][:5].tolist())
    jobs.assert_explains(jobs.run(tmp_path, output__retain=False, **job), frame[5:])
    values = deltalake.DeltaTable(f"{bucket}/out/values")
    assert (values.version(), len(values.to_pandas())) == (1, 35)


def test_iceberg(tmp_path, store, bucket, monkeypatch):
    client = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    monkeypatch.setattr("pyiceberg.io.fsspec.FsspecFileIO._get_fs", lambda *_: store.fs)
    lake, frame = lakes.Iceberg(tmp_path / "data", f"{bucket}/data", **client), jobs.rows(40)
    lake.append(frame)
    jobs.assert_explains(jobs.run(tmp_path, data__path=lake.location), frame)
    monkeypatch.setattr(
        "pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"lake": lake.settings}}
    )
    named = {"data__path": None, "data__catalog": "lake", "data__table": "risk.rows"}
    jobs.assert_explains(jobs.run(tmp_path, True, **named), frame)


def test_a_live_lease_refuses_and_a_dead_one_does_not(store, bucket):
    folder = Folder(f"{bucket}/out")
    with claimed(folder), pytest.raises(daskshap.RunError, match="another run"), claimed(folder):
        pass
    stale = {"run": "old", "host": "elsewhere", "pid": 1, "renewed": time.time() - 600}
    folder.write("_state/lock", json.dumps(stale).encode())
    with claimed(folder) as confirm:
        confirm()


def test_a_failed_upload_leaves_nothing(bucket):
    with pytest.raises(KeyError), Folder(bucket).writing("part") as file:
        file.write(b"half")
        raise KeyError
    assert not Folder(bucket).exists("part")
