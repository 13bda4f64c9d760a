"""The report in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xgboost

import daskshap
from tests import jobs, samples

NAMES = {"temp": "</script><b>t</b>", "wind": "풍속 '風' \"&amp;\"", "hour": "%{x} $1$"}
LABEL = "<img src=x>"
ALL_DRAWN = """[...document.querySelectorAll('.plot')]
    .every(each => !each.offsetParent || each.dataset.drawn == 'yes')"""
HOVER_STARTS_WITH = "text => document.querySelector('.hovertext')?.textContent.startsWith(text)"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("the report's tests need Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser):
    page, faults = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )

    def open_report(path):
        page.goto(f"file://{path}")
        page.wait_for_function(ALL_DRAWN)
        return page

    yield open_report
    page.close()
    assert faults == []


def test_a_full_report_with_awkward_names(tmp_path, opened):
    frame = jobs.rows(4000, days=10).replace({"carrier": {"UA": LABEL}}).assign(id="<i>7</i>")
    classes = np.digitize(samples.target(frame), [1, 3])
    frame = frame.rename(columns=NAMES).astype({"carrier": "category"})
    features = frame.drop(columns=["id", "ts"])
    model = xgboost.train(
        {"objective": "multi:softprob", "num_class": 3},
        xgboost.DMatrix(
            features.set_axis(list("abcdef"), axis=1), classes, enable_categorical=True
        ),
        5,
    )
    frame.loc[3600:, NAMES["temp"]] += 100
    summary = daskshap.summarize(
        frame,
        daskshap.Explainer(model, features=list(features)),
        "ts",
        by="carrier",
        interactions=True,
        keep="id",
    )
    page = opened(summary.report(tmp_path / "report.html", reference=("2024-03-04", "2024-03-11")))

    def shown(selector):
        return page.locator(f"{selector} >> visible=true")

    assert page.locator("section").count() == 8
    assert all(plot.locator("svg .trace, svg .hm").count() for plot in shown(".plot").all())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert set(NAMES.values()) <= set(shown("#importance .ytick").all_text_contents())
    assert LABEL in shown("#segments .xtick").all_text_contents()
    assert "id = <i>7</i>" in page.inner_text("#rows") and NAMES["temp"] in page.inner_text(
        ".verdict"
    )
    for at in range(6):
        shown("#importance .plot").first.evaluate(
            f"plot => Plotly.Fx.hover(plot, [{{curveNumber: 0, pointNumber: {at}}}])"
        )
        name = shown("#importance .plot").first.locator(".ytick").all_text_contents()[at]
        page.wait_for_function(HOVER_STARTS_WITH, arg=f"{name}: ")  # Plotly throttles hovers

    before = shown("#importance .bartext").all_text_contents()
    page.select_option("#output", label="2")
    page.wait_for_function(ALL_DRAWN)
    assert shown("#importance .bartext").all_text_contents() != before
    shown("select.evidence").select_option(index=3)
    page.locator(".alerts a").first.click()
    page.wait_for_function(ALL_DRAWN)
    assert page.locator(".alerts p").first.inner_text() in shown("[data-evidence]").inner_text()
    assert shown("[data-evidence] .plot").count() == 3


def test_a_bare_report_of_one_row_leaves_sections_out(tmp_path, opened):
    page = opened(
        daskshap.summarize(jobs.rows(1), daskshap.Explainer(jobs.model())).report(
            tmp_path / "report.html"
        )
    )
    assert [each.get_attribute("id") for each in page.locator("section").all()] == [
        "importance",
        "dependence",
        "kinds",
        "rows",
        "run",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("features", "outputs"), [(500, 1), (20, 12)])
def test_the_page_stays_small_for_a_year_of_days(tmp_path, features, outputs):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(365 * 40, features))).add_prefix("x")
    model = xgboost.train(
        {"max_depth": 3}, xgboost.DMatrix(frame[:500], frame.iloc[:500, :outputs]), 5
    )
    frame = frame.assign(ts=pd.date_range("2023-01-01", periods=365).repeat(40))
    frame.iloc[8000:, :20] += 5
    daskshap.summarize(frame, daskshap.Explainer(model), "ts").report(
        tmp_path / "report.html", ("2023-01-01", "2023-02-01")
    )
    assert (tmp_path / "report.html").stat().st_size < 10**7
