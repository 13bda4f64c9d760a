"""File systems that lack something."""

import errno
import sys
import threading
import uuid

import fsspec
import pyarrow.fs
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.memory import MemoryFileSystem

import daskshap
from daskshap.storage import Folder
from tests import jobs
from tests.jobs import claimed

HOLDS_THE_FOLDER = """
import errno, fcntl, os, sys
from daskshap.store.names import output_folder
from tests.jobs import claimed
def flock(*_):
    raise OSError(errno.ENOSYS, "no locks")
fcntl.flock = flock
with claimed(output_folder(sys.argv[1])):
    os.kill(os.getpid(), 9)
"""


class SlowCopies(MemoryFileSystem):
    """As on Azure, a copy is an empty file until it ends, and fails if its source goes."""

    protocol = "slow"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.replace("slow://", "memory://"))

    def cp_file(self, source, target):
        self.pipe_file(target, b"")
        threading.Timer(0.1, lambda: self.pipe_file(target, self.cat_file(source))).start()


class LikeHdfs(ArrowFSWrapper):
    """fsspec reaches HDFS through this wrapper too."""

    protocol = "arrow"

    def __init__(self, **settings):
        super().__init__(pyarrow.fs.LocalFileSystem(), **settings)


for kind in (SlowCopies, LikeHdfs):
    fsspec.register_implementation(kind.protocol, kind, clobber=True)


def test_a_move_waits_for_its_copy():
    folder = Folder(f"slow://{uuid.uuid4().hex}")
    folder.write("staged", b"values")
    folder.move("staged", "final")
    assert folder.read("final") == b"values" and not folder.exists("staged")


def test_a_write_leaves_nothing_in_fsspecs_transaction():
    folder = Folder(f"memory://{uuid.uuid4().hex}")
    folder.write("name", b"values")
    assert folder.read("name") == b"values" and not folder.fs.transaction.files


def test_an_output_that_cannot_publish_files_is_refused_before_any_work(tmp_path, table):
    (tmp_path / "out" / "_state").mkdir(parents=True)
    with pytest.raises(daskshap.InputError, match="cannot be the output"):
        jobs.run(tmp_path, output__path=f"arrow://{tmp_path}/out")
    assert not list((tmp_path / "out").rglob("*.*"))


@pytest.mark.slow
def test_without_locks_a_killed_run_does_not_block_the_next(tmp_path, table, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "no locks")

    with jobs.serving(sys.executable, "-c", HOLDS_THE_FOLDER, tmp_path / "out") as killed:
        assert killed.wait(100) == -9
    monkeypatch.setattr("fcntl.flock", flock)
    jobs.assert_explains(jobs.run(tmp_path), table)
    with claimed(Folder(str(tmp_path / "out"))), pytest.raises(daskshap.RunError, match="another"):
        jobs.run(tmp_path)


@pytest.mark.parametrize(("url", "extra"), [("gs://a/b", "gcs"), ("abfs://a/b", "azure")])
def test_a_missing_client_names_its_extra(tmp_path, monkeypatch, url, extra):
    def missing(*_, **__):
        raise ImportError

    monkeypatch.setattr(fsspec, "url_to_fs", missing)
    with pytest.raises(daskshap.InputError, match=f"extra `{extra}`"):
        jobs.run(tmp_path, data__path=url)
