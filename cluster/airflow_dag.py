"""A nightly daskshap job for Airflow 3.3, which retries, fails or pages by the exit code.

Copy this file into your folder of DAGs, and set these Airflow Variables:

- `daskshap_program`: the path of `daskshap`, which is best kept out of Airflow's environment.
- `daskshap_job`: the path of the job file. It must set `data.time`, to have incidents.
- `daskshap_pager`: the path of a program that pages. It reads the run's JSON from its input.
- `daskshap_cluster` (optional): the path of a cluster file, for the workers.
"""

import json
import subprocess
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import Variable, dag, task
from airflow.sdk.exceptions import AirflowFailException

DONE, BAD_INPUT, INCIDENT = 0, 2, 3


@task(retries=2)
def explain() -> dict[str, Any]:
    # A list, which no shell or template reads, so any path stays as it is.
    command = [Variable.get("daskshap_program"), "run", "--fail-on-incident", "--json"]
    if cluster := Variable.get("daskshap_cluster", default=None):
        command.append(f"--cluster={cluster}")
    command += ["--", Variable.get("daskshap_job")]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode == BAD_INPUT:
        raise AirflowFailException("The job, model or input is wrong, so a retry cannot help.")
    if done.returncode not in (DONE, INCIDENT):
        raise RuntimeError(f"The run failed with {done.returncode}. A retry keeps finished work.")
    # A model's own code may have printed before the last line.
    return {"code": done.returncode, "run": json.loads(done.stdout.splitlines()[-1])}


@task.branch
def triage(outcome: dict[str, Any]) -> str | None:
    return "page" if outcome["code"] == INCIDENT else None


@task(retries=2)
def page(outcome: dict[str, Any]) -> None:
    pager = Variable.get("daskshap_pager")
    subprocess.run([pager], input=json.dumps(outcome["run"]), text=True, check=True)


@dag(
    schedule="0 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,  # one run explains all that is new
    max_active_runs=1,  # an output folder takes one run at a time
)
def daskshap_nightly() -> None:
    outcome = explain()  # tasks that need the results go after this one
    triage(outcome) >> page(outcome)


daskshap_nightly()
