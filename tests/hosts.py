"""Several hosts on one machine, each with its own name, network, processes and scratch disk.

They are namespaces, joined by a bridge that has no route to anything else. Namespaces end with
their first process, so nothing outlives a test.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests import jobs

SUBNET = "10.77.0"
_KINDS = ("--net", "--mount", "--uts", "--pid")


class Host:
    def __init__(self, name, address, logs):
        self.name, self.address, self._logs = name, address, logs
        self.env = dict(os.environ)
        unshare = ["unshare", *_KINDS, "--fork", "--kill-child", "--mount-proc"]
        # A shell is the first process, since it collects those that end. It reads until we go.
        self._holder = subprocess.Popen(
            [*unshare, "sh", "-c", "echo; cat; true"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline(), "cannot make namespaces"
        self.pid = psutil.Process(self._holder.pid).children()[0].pid
        self._started = []

    def command(self, *arguments, cwd="/"):
        enter = ["nsenter", f"--target={self.pid}", *_KINDS, f"--wdns={cwd}"]
        return [*enter, *map(str, arguments)]

    def run(self, *arguments, env=None, cwd="/", check=True, **settings):
        """A command's result, with its output as text."""
        done = subprocess.run(
            self.command(*arguments, cwd=cwd),
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=400,
            **settings,
        )
        assert not (check and done.returncode), f"{arguments}:\n{done.stdout}\n{done.stderr}"
        return done

    def shell(self, script):
        return self.run("sh", "-ec", script)

    def daskshap(self, *arguments, **settings):
        return self.run(sys.executable, "-m", "daskshap", *arguments, check=False, **settings)

    def start(self, *arguments, env=None, cwd="/"):
        """A process in the background. Its `log` is the file of its output."""
        log = self._logs / f"{self.name}-{len(self._started)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                self.command(*arguments, cwd=cwd),
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self._started.append(process)
        return process

    def path(self, own):
        """Where the test finds one of this host's files."""
        return Path(f"/proc/{self.pid}/root{own}")

    def listens(self, port):
        return bool(self.run("ss", "-Hltn", f"sport = {port}").stdout)

    def link(self, state):
        """Cut the host off with "down", and bring it back with "up"."""
        self.run("ip", "link", "set", "eth0", state)

    def kill(self):
        """As a power cut would: all of its processes end at once."""
        self._holder.kill()
        for process in (self._holder, *self._started):
            process.wait()
        self._holder.stdin.close()
        self._holder.stdout.close()


class Network:
    """`hub` holds the bridge, and sees the test's own disk."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self._hosts = []
        (folder / "hosts").write_text("127.0.0.1 localhost\n")
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        self.hub = self._new("hub")
        self.hub.shell(
            f"ip link add eth0 type bridge; ip addr add {self.hub.address}/24 dev eth0;"
            "ip link set eth0 up"
        )

    def add(self, name, private=None):
        """A new host. It has an empty disk of its own at the folder `private`."""
        host = self._new(name)
        cable = f"cable{len(self._hosts)}"
        # The hub's own network, but our processes, among which the new host can be named.
        pair = f"ip link add {cable} up master eth0 type veth peer name eth0 netns {host.pid}"
        subprocess.run(["nsenter", f"--target={self.hub.pid}", "--net", *pair.split()], check=True)
        host.shell(f"ip addr add {host.address}/24 dev eth0; ip link set eth0 up")
        if private:
            host.run("mount", "-t", "tmpfs", "tmpfs", private)
            host.env["TMPDIR"] = str(private)
        return host

    def call(self, name, host):
        """Have all hosts know this one by that name."""
        with (self.folder / "hosts").open("r+") as file:  # in place, since it is mounted
            lines = list(file)
            if f"{host.address} {name}\n" in lines:
                return
            others = [line for line in lines if line.split()[1] != name]
            file.seek(0)
            file.writelines([*others, f"{host.address} {name}\n"])
            file.truncate()

    def _new(self, name):
        host = Host(name, f"{SUBNET}.{len(self._hosts) + 1}", self.folder)
        self._stack.callback(host.kill)
        self._hosts.append(host)
        self.call(name, host)
        for file in ("hosts", "nsswitch.conf"):
            host.run("mount", "--bind", self.folder / file, f"/etc/{file}")
        host.shell(f"hostname {shlex.quote(name)}; ip link set lo up")
        host.env["PATH"] = f"{Path(sys.executable).parent}:{host.env['PATH']}"
        host.env["PYTHONPATH"] = str(jobs.ROOT)
        return host


@contextmanager
def network():
    if os.geteuid() or not all(map(shutil.which, ("ip", "ss", "unshare", "nsenter"))):
        pytest.skip("needs root, and the packages iproute2 and util-linux")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.callback(_print_logs, Path(folder))
        yield Network(Path(folder), stack)


def _print_logs(folder):
    """Pytest shows them only for a test that failed."""
    for log in sorted(folder.glob("*.log")):
        print(f"== {log.name}", *log.read_text(errors="replace").splitlines()[-20:], sep="\n")
