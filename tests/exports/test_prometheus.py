"""Metrics through Prometheus's own parser, and through a real Prometheus."""

import json
import shutil
import subprocess
import urllib.request
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import daskshap
from tests import jobs, samples

pytestmark = pytest.mark.usefixtures("no_page")
NAME = 'fraud "EU"/\\ 東京\n{x}'
CLUSTER = jobs.ROOT / "cluster"


def run(folder, target, broken=True):
    rows = jobs.rows(3000, days=15)
    rows["y"] = samples.target(rows)
    rows.loc[2600:, "wind"] *= 1000 if broken else 1
    jobs.write_days(folder / "data", rows)
    sections = jobs.sections(folder, data__label="y", export__prometheus=str(target))
    return daskshap.run(daskshap.Job(name=NAME, **sections))


def parsed(path):
    families = text_string_to_metric_families(path.read_text(encoding="utf-8"))
    found = [sample for family in families for sample in family.samples]
    return pd.DataFrame([x.labels | {"series": x.name[9:], "value": x.value} for x in found])


def test_the_file_has_the_tables_numbers(tmp_path):
    results = run(tmp_path, tmp_path / "new" / "job.prom")
    found = parsed(tmp_path / "new" / "job.prom")
    value = found.groupby("series")["value"].sum()
    assert set(found["name"]) == {NAME}
    assert (value["rows"], value["window_rows"]) == (3000, 200)
    assert value["newest_row_timestamp_seconds"] == jobs.values(results)["ts"].max().timestamp()
    opened = results.incidents().query("status == 'open'")
    assert value["open_incidents"] == len(opened) > 0
    assert set(found["id"].dropna()) == set(opened["id"])
    for series, table, key, column in [
        ("importance", results.windows(), "feature", "mean_abs"),
        ("metric", results.metrics(), "metric", "value"),
    ]:
        latest = table[table["segment"].isna() & (table["window"] == table["window"].max())]
        own = found[found["series"] == series].set_index(key)["value"]
        assert own.to_dict() == pytest.approx(latest.set_index(key)[column].dropna().to_dict())


@pytest.mark.slow
def test_the_number_of_series_is_bounded(tmp_path):
    from sklearn.linear_model import LogisticRegression

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 40))).add_prefix("x")
    table.assign(y=table.index % 30).to_parquet(tmp_path / "rows.parquet")
    job = daskshap.Job(
        model=LogisticRegression().fit(table, table.index % 30),
        data={"path": tmp_path / "rows.parquet", "label": "y"},
        explainer={"background": tmp_path / "rows.parquet"},
        export={"prometheus": tmp_path / "job.prom"},
        output={"path": tmp_path / "churn"},
        cluster={"engine": "serial"},
    )
    daskshap.run(job)
    found = parsed(tmp_path / "job.prom")
    assert (found["series"] == "importance").sum() == 50 and len(found) < 200
    assert set(found["name"]) == {"churn"}


@pytest.mark.slow
def test_a_failed_export_is_a_warning(tmp_path, caplog):
    results = run(tmp_path, f"http://127.0.0.1:{jobs.free_port()}")
    assert results.manifest["rows"] == 3000 and "export.prometheus failed" in caplog.text
    with pytest.raises(daskshap.InputError, match="credentials"):
        run(tmp_path, "http://user:secret@127.0.0.1:1")


def tool(name):
    return shutil.which(name) or pytest.skip(f"this needs {name}")


@pytest.mark.slow
def test_promtool_accepts_the_file_and_the_rules(tmp_path):
    run(tmp_path, tmp_path / "job.prom")
    metrics = (tmp_path / "job.prom").read_bytes()
    subprocess.run([tool("promtool"), "check", "metrics"], input=metrics, check=True)
    summary = {"summary": "a has had no good run for 1d 3h 0m 0s"}
    alert = {"exp_labels": {"name": "a", "severity": "page"}, "exp_annotations": summary}
    case = {
        "interval": "1m",
        "input_series": [
            {"series": 'daskshap_last_success_timestamp_seconds{name="a"}', "values": "0+0x1700"}
        ],
        "alert_rule_test": [
            {"eval_time": "25h", "alertname": "DaskshapNoGoodRun"},
            {"eval_time": "27h", "alertname": "DaskshapNoGoodRun", "exp_alerts": [alert]},
        ],
    }
    rules = {"rule_files": [str(CLUSTER / "prometheus-rules.yaml")], "tests": [case]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(rules))
    subprocess.run([tool("promtool"), "test", "rules", tmp_path / "test.yaml"], check=True)


@pytest.mark.slow
def test_a_push_reaches_the_rules_and_the_dashboard(tmp_path):
    gateway, server = jobs.free_port(), jobs.free_port()
    scraped = {"job_name": "push", "static_configs": [{"targets": [f"127.0.0.1:{gateway}"]}]}
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(CLUSTER / "prometheus-rules.yaml")],
        "scrape_configs": [scraped | {"honor_labels": True}],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    files = [f"--config.file={tmp_path}/prometheus.yaml", f"--storage.tsdb.path={tmp_path}/db"]

    def query(text):
        try:
            url = f"http://127.0.0.1:{server}/api/v1/query?query={quote(text)}"
            return json.load(urllib.request.urlopen(url))["data"]["result"]
        except OSError:  # it is still starting
            return None

    listen = "--web.listen-address=127.0.0.1:"
    with (
        jobs.serving(tool("prometheus-pushgateway"), f"{listen}{gateway}", "--persistence.file="),
        jobs.serving(tool("prometheus"), f"{listen}{server}", *files),
    ):
        jobs.wait_for(lambda: jobs.listens(gateway))
        run(tmp_path, f"http://127.0.0.1:{gateway}")
        firing = 'ALERTS{alertname="DaskshapIncident", kind="break"}'
        [alert] = jobs.wait_for(lambda: query(firing))
        assert (alert["metric"]["name"], alert["metric"]["subject"]) == (NAME, "wind")
        dashboard = json.loads((CLUSTER / "grafana-dashboard.json").read_text())
        for target in (each for panel in dashboard["panels"] for each in panel["targets"]):
            assert query(target["expr"].replace('"$name"', json.dumps(NAME))), target
        run(tmp_path / "namesake", f"http://127.0.0.1:{gateway}", broken=False)
        jobs.wait_for(lambda: len(query("daskshap_rows")) == 2)
        assert query('daskshap_incident{kind="break"}')
        run(tmp_path, f"http://127.0.0.1:{gateway}", broken=False)
        jobs.wait_for(lambda: query(firing) == [])
