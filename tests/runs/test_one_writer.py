"""Leases, on fsspec's in-memory store, and the local lock."""

import json
import ntpath
import os
import time
import uuid

import pytest

import daskshap
from daskshap import storage
from daskshap.runs import committing
from daskshap.storage import Folder
from daskshap.store import lease, lock
from daskshap.store.lease import Lease
from tests import jobs
from tests.jobs import claimed


@pytest.fixture
def folder():
    return Folder(f"memory://{uuid.uuid4().hex}")


def expire(folder):
    note = json.loads(folder.read("_state/lock")) | {"renewed": time.time() - 600}
    folder.fs.pipe_file(folder.path("_state/lock"), json.dumps(note).encode())


def holds(run):
    try:
        run.renew()
    except daskshap.RunError:
        return False
    return True


def takes(run):
    try:
        run.take()
    except daskshap.RunError:
        return False
    return holds(run)


@pytest.mark.parametrize("step", range(12))
@pytest.mark.parametrize("interrupted", ["another taker", "the old holder"])
def test_a_takeover_at_any_step_of_another_run_leaves_one_writer(folder, interrupted, step):
    old, first, second = Lease(folder), Lease(folder), Lease(folder)
    assert takes(old)
    expire(folder)
    slow = first if interrupted == "another taker" else old
    steps, writers = iter(range(1000)), []

    def stalling(action):
        def act(*arguments):
            if next(steps) == step and takes(second):
                writers.append(second)
            return action(*arguments)

        return act

    slow._read, slow._write = stalling(slow._read), stalling(slow._write)
    if takes(first) if slow is first else holds(old):
        writers.append(slow)
    assert len(writers) == 1
    assert [run for run in (old, first, second) if holds(run)] == writers


@pytest.mark.parametrize("note", [b"", b'{"run": "ab'])
def test_a_damaged_lease_counts_as_expired(folder, note):
    folder.fs.pipe_file(folder.path("_state/lock"), note)
    assert [takes(Lease(folder)), takes(Lease(folder))] == [True, False]


def test_renewals_go_on_after_an_error_of_the_stores_client(folder, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.06)
    renewals = []

    def renew(_):
        renewals.append(1)
        if len(renewals) > 1:  # the first confirms the claim
            raise type("EndpointConnectionError", (Exception,), {"__module__": "botocore"})

    monkeypatch.setattr(Lease, "renew", renew)
    with claimed(folder):
        jobs.wait_for(lambda: len(renewals) > 3, 10)


def test_a_run_that_lost_its_lease_does_not_commit(tmp_path, table, folder, monkeypatch):
    def page_after_a_takeover(_):
        expire(folder)
        assert takes(Lease(folder))
        return ""

    monkeypatch.setattr(committing, "page", page_after_a_takeover)
    with pytest.raises(daskshap.RunError, match="took over"):
        jobs.run(tmp_path, output__path=folder.url)
    assert not folder.exists("manifest.json") and not folder.listing("values")


def test_a_run_whose_lock_file_was_removed_stops(tmp_path):
    with claimed(Folder(str(tmp_path))) as confirm:
        (tmp_path / "_state" / "lock").unlink()
        with pytest.raises(daskshap.RunError, match="another run"):
            confirm()


def as_another_machine(monkeypatch, tmp_path):
    """Which knows nothing of this one's locks, as on FUSE, or NFS with `nolock`."""
    (tmp_path / "boot").write_text("another")
    monkeypatch.setattr(lock, "_BOOT", tmp_path / "boot")
    monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")
    answers = iter([False, True])
    monkeypatch.setattr(lock, "_is_taken", lambda _: next(answers))


@pytest.mark.parametrize("locks", ["on each machine", "without effect"])
def test_a_mount_whose_locks_fall_short_has_one_writer(tmp_path, monkeypatch, locks):
    folder = Folder(str(tmp_path / "out"))
    if locks == "without effect":
        monkeypatch.setattr("fcntl.flock", lambda *_: None)
    with claimed(folder) as confirm:
        if locks == "on each machine":
            as_another_machine(monkeypatch, tmp_path)
        with pytest.raises(daskshap.RunError, match="another run"), claimed(folder):
            pass
        confirm()


def test_a_run_that_died_in_another_container_here_is_not_waited_for(tmp_path, monkeypatch):
    folder = Folder(str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "another container")
        with claimed(folder):
            note = folder.read("_state/lock")
    folder.write("_state/lock", note)
    with claimed(folder) as confirm:
        confirm()


@pytest.mark.slow
def test_windows_separators_delete_nothing(tmp_path, table, monkeypatch):
    class WindowsOs:
        sep = ntpath.sep

        def __getattr__(self, name):
            return getattr(os, name)

        def walk(self, root, **settings):
            for parent, folders, files in os.walk(root, **settings):
                yield root + parent[len(root) :].replace("/", "\\"), folders, files

    monkeypatch.setattr(storage, "os", WindowsOs())
    for counts in ((600, 0), (0, 600)):
        results = jobs.run(tmp_path)
        assert jobs.counts(results) == counts
        jobs.assert_explains(results, table)
