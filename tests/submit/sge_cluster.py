"""A real Grid Engine, with a cell of its own, on two hosts in namespaces."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests import jobs

_SHARED, _PROGRAMS = Path("/usr/share/gridengine"), Path("/usr/lib/gridengine")


def _changed(text, **settings):
    """Grid Engine's `key value` lines, with other values."""
    text = text.replace("\\\n", "")
    for key, value in settings.items():
        text, found = re.subn(rf"(?m)^{key}\s.*", f"{key} {value}", text)
        assert found, key
    return text


class GridEngine:
    """The master and the user are on `hub`. Jobs run on `node1` and `node2`."""

    def __init__(self, network):
        pytest.importorskip("dask_jobqueue", reason="needs the extra `slurm`")
        if not all((_PROGRAMS / name).exists() for name in ("sge_qmaster", "sge_execd", "qsub")):
            pytest.skip("needs the packages gridengine-master, -exec and -client")
        self.root, self.hub = network.folder / "sge", network.hub
        self.nodes = [network.add("node1"), network.add("node2")]
        for host in (self.hub, *self.nodes):
            # SGE_ND keeps the daemons in the foreground.
            host.env |= {"SGE_ROOT": str(self.root), "SGE_CELL": "default", "SGE_ND": "1"}
            host.env |= {"SGE_QMASTER_PORT": "6444", "SGE_EXECD_PORT": "6445"}
        self._make_cell()
        self.hub.start(_PROGRAMS / "sge_qmaster")
        jobs.wait_for(lambda: not self.hub.run("qconf", "-sh", check=False).returncode)
        self._configure()
        for node in self.nodes:
            node.start(_PROGRAMS / "sge_execd")
        jobs.wait_for(lambda: self.qstat("-f").count("BIP") == 2 and "-NA-" not in self.qstat("-f"))

    def qstat(self, *flags):
        return self.hub.run("qstat", *flags).stdout

    def jobs(self):
        """Each job's id, with its host once it runs."""
        found = ElementTree.fromstring(self.qstat("-xml")).iter("job_list")
        return {
            job.findtext("JB_job_number"): job.findtext("queue_name").partition("@")[2] or None
            for job in found
        }

    def request(self, number):
        """What `qstat -j` says of a job."""
        return dict(re.findall(r"(?m)^([\w ]+):\s+(.*?)\s*$", self.qstat("-j", number)))

    def _make_cell(self):
        common = self.root / "default" / "common"
        for folder in (common, *(self.root / name for name in ("master", "nodes", "spool"))):
            folder.mkdir(parents=True)
        (self.root / "master" / "job_scripts").mkdir()
        for name in ("bin", "lib", "util", "utilbin"):
            (self.root / name).symlink_to(Path("/var/lib/gridengine", name))
        (common / "act_qmaster").write_text("hub\n")
        bootstrap = _changed(
            (_SHARED / "default-bootstrap").read_text(),
            admin_user="none",
            spooling_params=self.root / "spool",
            qmaster_spool_dir=self.root / "master",
        )
        (common / "bootstrap").write_text(bootstrap)
        configuration = _changed(
            (_SHARED / "default-configuration").read_text(),
            execd_spool_dir=self.root / "nodes",
            mailer=shutil.which("true"),
            min_uid=0,
            min_gid=0,
            load_report_time="00:00:02",
        )
        (self.root / "global").write_text(configuration)
        self.hub.run(
            _PROGRAMS / "spoolinit", "berkeleydb", "libspoolb", self.root / "spool", "init"
        )
        for kind, source in {
            "configuration": self.root / "global",
            "complexes": _SHARED / "util/resources/centry",
            "usersets": _SHARED / "util/resources/usersets",
            "managers": "root",
        }.items():
            self.hub.run(_PROGRAMS / "spooldefaults", kind, source)

    def _configure(self):
        for flag in ("-ah", "-as"):  # the driver submits its workers from a node
            self.hub.run("qconf", flag, "node1,node2")
        self.hub.run("qconf", "-as", "hub")
        scheduling = self.hub.run("qconf", "-ssconf").stdout
        self._load("-Msconf", _changed(scheduling, schedule_interval="0:0:1"))
        environment = (_SHARED / "util/resources/pe/make").read_text()
        for name in ("smp", "threads"):
            self._load("-Ap", _changed(environment, pe_name=name, allocation_rule="$pe_slots"))
        queue = _changed(
            self.hub.run("qconf", "-sq").stdout,
            qname="all.q",
            hostlist="node1 node2",
            slots=4,
            pe_list="smp threads",
            load_thresholds="NONE",  # other tests keep the machine busy
            shell="/bin/csh",  # as Grid Engine ships, and no script of ours may rely on another
            shell_start_mode="posix_compliant",
        )
        self._load("-Aq", queue)

    def _load(self, flag, text):
        (self.root / "change").write_text(text)
        self.hub.run("qconf", flag, self.root / "change")
