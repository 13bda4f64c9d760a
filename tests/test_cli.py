import subprocess
import sys

import pandas as pd
import pytest

import daskshap
from daskshap import cli
from daskshap.config.options import Options
from tests import jobs


def test_help_imports_nothing_heavy():
    code = (
        "import sys, daskshap.cli; print({'numpy', 'pandas', 'numba', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_a_finished_job_exits_without_noise(tmp_path, table):
    finished = jobs.command("run", jobs.job_file(tmp_path), check=True)
    assert finished.stderr.splitlines()[-1].startswith("Explained 600 of 600 rows")


def test_every_option_is_a_flag():
    assert set(Options.model_fields) <= {each.name for each in cli.explain.params}


def test_explain_then_report(tmp_path, table, call):
    jobs.sections(tmp_path)
    arguments = [
        "explain",
        "model.json",
        "data",
        "--out",
        "out",
        "--keep",
        "id,gate",
        "--groups",
        "weather=temp,wind",
        "--precision",
        "float32",
    ]
    code, out, _ = call(*arguments, "--dry-run")
    assert (code, (tmp_path / "out").exists()) == (0, False)
    assert all(
        words in out
        for words in ("shard 1", "600 to explain", "0 to reuse", "Estimated time", "MB")
    )
    code, out, log = call(*arguments)
    assert code == 0 and "weather" in out and "rows/s" in log
    stored = pd.read_parquet("out/values").set_index("id").loc[table["id"][321]]
    code, out, _ = call("report", "out", "--row", f"id={table['id'][321]}")
    assert (
        code == 0
        and f"{stored['phi_weather']:+.4g}" in out
        and f"{stored['model_output']:.4g}" in out
    )
    assert [call("report", "out", "--row", row)[0] for row in ("id=1", "id=x", "idd=1", "id")] == [
        2
    ] * 4
    (tmp_path / "out" / "report.html").unlink()
    assert call("report", "out")[0] == 0 and (tmp_path / "out" / "report.html").exists()


@pytest.mark.slow
def test_drift_exits_3_until_the_incident_has_ended(tmp_path, call):
    jobs.write_days(tmp_path / "data", jobs.rows(4000, days=10))
    arguments = [
        "run",
        jobs.job_file(tmp_path),
        "--fail-on-drift",
        "--set",
        "drift.reference={start=2024-03-04, end=2024-03-12}",
    ]
    assert call(*arguments)[0] == 0
    jobs.write_days(tmp_path / "data", jobs.rows(400, 2, 1, "2024-03-14").assign(wind=None))
    code, out, _ = call(*arguments)
    assert code == 3 and "ALERT 2024-03-14: wind is null" in out
    assert call(*arguments)[0] == 3
    jobs.write_days(tmp_path / "data", jobs.rows(1200, 3, 3, "2024-03-15"))
    assert call(*arguments)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "cannot read absent.toml"),
        (["run", "model.json"], "unknown key"),
        (["run", "job.toml", "--set", "explainer.metod=exact"], "Did you mean 'explainer.method'?"),
        (["run", "job.toml", "--set", "cluster.workers=many"], "cluster.workers is 'many'"),
        (["run", "job.toml", "--fail-on-drift", "--set", "drift.enabled=false"], "not monitored"),
        (["explain", "job.toml", "data", "--out", "o"], "not a model file"),
        (["explain", "model.json", "absent", "--out", "o"], "no Parquet or CSV file"),
        (["explain", "absent:predict", "data", "--out", "o"], "No module named 'absent'"),
        (["report", "data"], "no finished run"),
        (["demo", "--out", "data"], "not the demo's"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(tmp_path, table, call, arguments, message):
    jobs.job_file(tmp_path)
    code, out, log = call(*arguments)
    assert (code, out, len(log.splitlines())) == (2, "", 1)
    assert message in log


def test_a_job_file_starts_its_paths_at_itself_and_settings_keep_their_types(tmp_path):
    text = "[model]\npath='m.json'\n[data]\npath='s3://b/t'\nkeep='id'\n[output]\npath='../o'"
    (tmp_path / "job.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    job = daskshap.Job.load(
        tmp_path / "job.toml",
        ["data.time=2024", "explainer.background=2024-01-01", "explainer.seed=4"],
    )
    assert (job.model.path, job.data.path, job.output.path) == (
        f"{tmp_path}/m.json",
        "s3://b/t",
        f"{tmp_path.parent}/o",
    )
    assert (job.data.keep, job.data.time, job.explainer.seed, job.explainer.background) == (
        ["id"],
        "2024",
        4,
        f"{tmp_path}/2024-01-01",
    )
