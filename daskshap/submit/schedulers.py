"""How each batch scheduler is called, and how it answers."""

import re
from dataclasses import dataclass

# With `--parsable` or `-terse`, and on some PBS servers, the id comes with no words around it.
_BARE_ID = re.compile(r"^\s*(\d+(?:\.[\w.-]+)?)(?:;\S+)?\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Scheduler:
    cluster: str  # dask-jobqueue's class
    command: str
    waiting: tuple[str, ...]  # the flags that wait for the job, and exit with its code
    logging: str  # the header that names the log
    receipt: str  # the scheduler's own words around the id, which tell it from a site's banner
    advice: str = ""  # for a refusal

    def announced_id(self, output: str) -> str | None:
        found = re.search(self.receipt, output, re.MULTILINE)
        return found[1] if found else None

    def job_id(self, output: str) -> str | None:
        """The id in a command's whole output. A bare number counts only if it is the only one."""
        bare = _BARE_ID.findall(output)
        return self.announced_id(output) or (bare[0] if len(bare) == 1 else None)


SCHEDULERS = {
    "slurm": Scheduler(
        cluster="SLURMCluster",
        command="sbatch",
        waiting=("--wait",),
        logging="#SBATCH -o {}",
        receipt=r"Submitted batch job (\d+)",
    ),
    "pbs": Scheduler(
        cluster="PBSCluster",
        command="qsub",
        waiting=("-W", "block=true"),
        logging="#PBS -j oe\n#PBS -o {}",
        receipt=r"^\s*(\d+\.[A-Za-z][\w.-]*)\s*$",  # a number and the server's name
    ),
    "sge": Scheduler(
        cluster="SGECluster",
        command="qsub",
        waiting=("-sync", "y"),
        logging="#$ -o {}",
        receipt=r"Your job (\d+) \(.*\) has been submitted",
        advice=(
            " If the fault is with slots or memory, set parallel_environment"
            " (from `qconf -spl`) or memory_resource (from `qconf -sc`)."
        ),
    ),
    "lsf": Scheduler(
        cluster="LSFCluster",
        command="bsub",
        waiting=("-K",),
        logging="#BSUB -o {}",
        receipt=r"Job <(\d+)> is submitted",
    ),
}
