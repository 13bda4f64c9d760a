"""Against moto's S3 server on loopback."""

import json
import sys
import time
import uuid

import fsspec
import pytest

import daskshap
from daskshap.storage import Folder
from daskshap.store.lock import claimed
from tests import jobs

s3fs = pytest.importorskip("s3fs", reason="needs the extra `s3`")
pytestmark = pytest.mark.slow
SECRET = "very-secret-key"


@pytest.fixture(scope="module")
def server():
    port = jobs.free_port()
    with (
        jobs.serving(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port),
        pytest.MonkeyPatch.context() as patch,
    ):
        settings = {
            "ACCESS_KEY_ID": "tester",
            "SECRET_ACCESS_KEY": SECRET,
            "EC2_METADATA_DISABLED": "true",
            "ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "DEFAULT_REGION": "us-east-1",
        }
        for key, value in settings.items():
            patch.setenv(f"AWS_{key}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        jobs.wait_for(lambda: jobs.listens(port))
        yield fsspec.filesystem("s3", use_listings_cache=False)


@pytest.fixture
def bucket(server):
    server.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def test_model_input_and_output_on_s3(tmp_path, table, server, bucket, capfd):
    jobs.sections(tmp_path)
    server.put(f"{tmp_path}/", bucket, recursive=True)
    paths = {
        "model__path": f"{bucket}/model.json",
        "data__path": f"{bucket}/data/",
        "output__path": f"{bucket}/out",
    }
    jobs.assert_explains(jobs.run(tmp_path, **paths), table)
    server.rm(f"{bucket}/data/date=2024-03-09/part.parquet")
    table[:50].to_parquet(f"{bucket}/data/date=2024-03-04/part.parquet")
    assert jobs.counts(jobs.run(tmp_path, **paths)) == (50, 400)
    jobs.assert_explains(daskshap.open_results(f"{bucket}/out"), table[:500].drop(range(50, 100)))
    assert len(server.find(f"{bucket}/out/values")) == 5
    assert not any(
        SECRET.encode() in content
        for content in server.cat(f"{bucket}/out", recursive=True, on_error="omit").values()
    )
    assert SECRET not in "".join(capfd.readouterr())


def test_a_live_lease_refuses_and_a_dead_one_does_not(server, bucket):
    folder = Folder(f"{bucket}/out")
    with claimed(folder), pytest.raises(daskshap.RunError, match="another run"), claimed(folder):
        pass
    stale = {"run": "old", "host": "elsewhere", "pid": 1, "renewed": time.time() - 600}
    server.pipe(f"{bucket}/out/_state/lock", json.dumps(stale).encode())
    with claimed(folder) as confirm:
        confirm()


def test_a_failed_upload_leaves_nothing(bucket):
    with pytest.raises(KeyError), Folder(bucket).writing("part") as file:
        file.write(b"half")
        raise KeyError
    assert not Folder(bucket).exists("part")


def test_credentials_in_a_url_are_refused_unseen(tmp_path):
    with pytest.raises(daskshap.InputError, match="credentials") as raised:
        jobs.run(tmp_path, data__path=f"s3://tester:{SECRET}@bucket/data")
    assert SECRET not in str(raised.value)
