"""What a page that gets mailed around does not hold."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import daskshap
from tests import jobs, samples

ROWS = jobs.rows(300).assign(id=lambda x: "customer-" + x.index.astype(str))


def page_of(table, path, **options):
    summary = daskshap.summarize(table, daskshap.Explainer(jobs.model()), keep="id")
    return Path(summary.report(path, **options)).read_text(encoding="utf-8")


def clouds(page):
    figures = json.loads(re.search(r'id="figures">(.*?)</script>', page, re.S)[1])
    traces = [trace for figure in figures for trace in figure["data"]]
    return [
        x
        for x in traces
        if len(x.get("y", ())) > 30 and "hovertext" not in x and x.get("mode") != "lines"
    ]


def test_no_id_and_no_row_unless_asked(tmp_path):
    page = page_of(ROWS, tmp_path / "a.html")
    assert "customer-" not in page and "waterfall" not in page.partition("<script>")[0]
    assert "id = customer-" in page_of(ROWS, tmp_path / "b.html", rows=True)


def test_points_cannot_be_joined_by_their_order_or_their_colour(tmp_path):
    found = clouds(page_of(ROWS, tmp_path / "a.html"))
    assert len(found) > 8
    for cloud in found:
        is_swarm = "attribution %{x}" in cloud.get("hovertemplate", "")
        assert (np.diff(cloud["x" if is_swarm else "y"]) >= 0).all()
        assert is_swarm or np.unique(cloud["marker"]["color"]).size <= 4


def test_a_comparison_names_no_row_unless_asked(tmp_path):
    old, new = (daskshap.Explainer(samples.booster(rounds=rounds)) for rounds in (2, 4))
    comparison = daskshap.compare(ROWS, old, new, keep="id")
    for rows in (False, True):
        page = Path(comparison.report(tmp_path / "page.html", rows=rows)).read_text("utf-8")
        assert ("customer-" in page) == rows


@pytest.mark.slow
def test_a_jobs_rows_come_with_their_reasons(tmp_path, call):
    jobs.write_days(tmp_path / "data", ROWS)
    names = {name: f"Because of {name}" for name in jobs.model().feature_names}
    results = jobs.run(tmp_path, report__rows=True, reasons__top=2, reasons__names=names)
    highest = jobs.values(results).nlargest(1, "model_output").iloc[0]
    for _ in range(2):  # as the run wrote it, and as it is rebuilt
        page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
        assert f"Its reasons: {highest['reason_1']}; {highest['reason_2']}<" in page
        call("report", "out")
    _, shown, _ = call("report", "out", "--row", f"id={highest['id']}")
    assert f"Its reasons:\n  {highest['reason_1']} (" in shown


@pytest.mark.slow
def test_the_page_finds_a_reasons_feature_as_the_stored_reasons_do(tmp_path):
    table = samples.table()
    model = samples.booster(table.add_prefix("the_"), samples.target(table))
    ROWS.rename(columns={x: f"the_{x}" for x in table}).to_parquet(tmp_path / "rows.parquet")
    job = daskshap.Job(
        model=model,
        data={"path": tmp_path / "rows.parquet"},
        reasons={"top": 1, "names": {f"the {x}": f"Because of {x}" for x in table}},
        report={"rows": True},
        output={"path": tmp_path / "out"},
        cluster={"engine": "serial"},
    )
    highest = daskshap.run(job).values().compute().nlargest(1, "model_output").iloc[0]
    assert highest["reason_1"].startswith("Because of")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f"Its reasons: {highest['reason_1']}<" in page
