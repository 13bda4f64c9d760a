"""A real Slurm, on one node."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import jobs


@contextmanager
def cluster():
    """The environment of a private one-node Slurm cluster."""
    pytest.importorskip("dask_jobqueue", reason="needs the extra `slurm`")
    path = f"{os.environ['PATH']}:/usr/sbin"
    munged, controller, node = (
        shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd")
    )
    if not (munged and controller and node) or os.geteuid():
        pytest.skip("needs root, and the packages slurmctld, slurmd, slurm-client and munge")
    host = socket.gethostname().partition(".")[0]
    with tempfile.TemporaryDirectory() as name:  # a short path, for the socket
        home = Path(name)
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)
        (home / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={jobs.free_port()}
            SlurmdPort={jobs.free_port()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser={getpass.getuser()}
            AuthInfo=socket={home}/munge
            StateSaveLocation={home}/state
            SlurmdSpoolDir={home}/spool
            SlurmctldPidFile={home}/controller.pid
            SlurmdPidFile={home}/node.pid
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU_Memory
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0
            MailProg=/bin/true
            NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
            PartitionName=debug Nodes=ALL Default=YES State=UP
        """)
        env = {"SLURM_CONF": str(home / "slurm.conf")}
        files = [f"--{kind}-file={home}/{kind}" for kind in ("key", "pid", "log", "seed")]
        with jobs.serving(munged, "--foreground", "--force", f"--socket={home}/munge", *files):
            jobs.wait_for((home / "munge").exists)
            with jobs.serving(controller, "-D", env=env), jobs.serving(node, "-D", env=env):
                env = os.environ | env
                jobs.wait_for(
                    lambda: (
                        "idle\n"
                        in subprocess.run(
                            ["sinfo", "-ho", "%T"], env=env, capture_output=True, text=True
                        ).stdout
                    )
                )
                yield env
                subprocess.run(["scancel", "--user", getpass.getuser()], env=env)
