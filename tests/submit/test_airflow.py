"""The example DAG, run by Airflow's own test command on real jobs."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import daskshap
from tests import jobs
from tests.submit.drifting import drifting
from tests.submit.submitting import CLUSTERS

pytestmark = pytest.mark.slow

# The real command, with each exit code noted. The file `once` holds a flag for one try.
_NOTING = """#!/bin/sh
cd "$(dirname "$0")"
[ -e once ] && flag=$(cat once) && rm once
command=$1
shift
"$DASKSHAP" "$command" ${flag:+"$flag"} "$@"
code=$?
echo $code >> codes
exit $code
"""
_PAGER = '#!/bin/sh\ncat >> "$(dirname "$0")/paged"\n'


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    """The environment of an Airflow that has an empty database and only our DAG."""
    if not shutil.which("airflow"):
        pytest.skip("needs `airflow` (Airflow 3, in an environment of its own) on the PATH")
    home = tmp_path_factory.mktemp("airflow")
    (home / "dags").mkdir()
    shutil.copy(CLUSTERS / "airflow_dag.py", home / "dags")
    env = {key: each for key, each in os.environ.items() if not key.startswith("AIRFLOW")}
    env |= {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "AIRFLOW__METRICS__OTEL_ON": "false",
        "AIRFLOW__METRICS__STATSD_ON": "false",
        "AIRFLOW__TRACES__OTEL_ON": "false",
        "DO_NOT_TRACK": "1",
        "SCARF_ANALYTICS": "false",
    }
    subprocess.run(["airflow", "db", "migrate"], env=env, check=True, timeout=240)
    return env


@pytest.fixture
def folder(tmp_path):
    """A folder whose name a shell or a template would misread."""
    folder = tmp_path / "it's $(touch oops) {{ ds }} #1"
    folder.mkdir()
    for name, script in {"daskshap": _NOTING, "pager": _PAGER}.items():
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return folder


def night(airflow, folder, frame, **changes):
    """Run the DAG once. Gives the run's and its tasks' states, and daskshap's exit codes."""
    jobs.write_days(folder / "data", frame)
    job = jobs.job_file(folder, drift__reference=4, reduce__by=[], **changes)
    env = airflow | {
        "AIRFLOW_VAR_DASKSHAP_PROGRAM": str(folder / "daskshap"),
        "AIRFLOW_VAR_DASKSHAP_JOB": str(job),
        "AIRFLOW_VAR_DASKSHAP_PAGER": str(folder / "pager"),
        "DASKSHAP": str(Path(sys.executable).with_name("daskshap")),
    }
    command = ["airflow", "dags", "test", "daskshap_nightly"]
    done = subprocess.run(command, env=env, cwd=folder, timeout=240)
    with closing(sqlite3.connect(Path(env["AIRFLOW_HOME"], "airflow.db"))) as database:
        run, state = database.execute("select run_id, state from dag_run order by -id").fetchone()
        query = "select task_id, state from task_instance where run_id = ?"
        states = dict(database.execute(query, [run]))
    assert (done.returncode == 0) == (state == "success")
    assert not list(folder.parent.rglob("oops"))
    codes = [int(code) for code in (folder / "codes").read_text().split()]
    return (state, states["explain"], states["page"]), codes


def test_a_failed_run_is_retried_and_a_finished_one_pages_nobody(airflow, folder):
    nobody = f"tcp://127.0.0.1:{jobs.free_port()}"
    (folder / "absent.toml").write_text(f"kind = 'dask'\naddress = '{nobody}'")
    (folder / "once").write_text("--cluster=absent.toml")
    states, codes = night(airflow, folder, jobs.rows(), cluster__timeout=1)
    assert (states, codes) == (("success", "success", "skipped"), [1, 0])
    jobs.assert_explains(daskshap.open_results(folder / "out"), jobs.rows())
    assert not (folder / "paged").exists()


def test_bad_input_fails_with_no_retry(airflow, folder, capfd):
    (folder / "cluster.toml").write_text("kind = 'slum'")
    variable = {"AIRFLOW_VAR_DASKSHAP_CLUSTER": str(folder / "cluster.toml")}
    states, codes = night(airflow | variable, folder, jobs.rows())
    assert (states, codes) == (("failed", "failed", "upstream_failed"), [2])
    assert "kind is 'slum'" in "".join(capfd.readouterr())


def test_an_incident_pages_with_no_retry(airflow, folder):
    frame = drifting()
    states, codes = night(airflow, folder, frame)
    assert (states, codes) == (("success", "success", "success"), [3])
    jobs.assert_explains(daskshap.open_results(folder / "out"), frame)
    assert json.loads((folder / "paged").read_text())["incidents"][0]["feature"] == "wind"
