"""The report in a real browser."""

import numpy as np
import pandas as pd
import pytest
import xgboost

import daskshap
from tests import jobs, samples
from tests.report.browsing import drawn, flaws, shown

NAMES = {"temp": "</script><b>t</b>", "wind": "풍속 '風' \"&amp;\"", "hour": "%{x} $1$"}
LABEL = "<img src=x>"
HOVER_STARTS_WITH = "text => document.querySelector('.hovertext')?.textContent.startsWith(text)"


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
    page = opened(summary.report(tmp_path / "report.html", ("2024-03-04", "2024-03-11"), rows=True))

    assert page.locator("section").count() == 9
    assert all(plot.locator("svg .trace, svg .hm").count() for plot in shown(page, ".plot").all())
    assert flaws(page) == []
    assert set(NAMES.values()) <= set(shown(page, "#importance .ytick").all_text_contents())
    assert LABEL in shown(page, "#segments .xtick").all_text_contents()
    assert "id = <i>7</i>" in page.inner_text("#rows") and NAMES["temp"] in page.inner_text(
        "header"
    )
    for at in range(6):
        shown(page, "#importance .plot").first.evaluate(
            f"plot => Plotly.Fx.hover(plot, [{{curveNumber: 0, pointNumber: {at}}}])"
        )
        name = shown(page, "#importance .plot").first.locator(".ytick").all_text_contents()[at]
        page.wait_for_function(HOVER_STARTS_WITH, arg=f"{name}: ")  # Plotly throttles hovers

    before = shown(page, "#importance .annotation-text").all_text_contents()
    page.select_option("#output", label="2")
    drawn(page)
    assert shown(page, "#importance .annotation-text").all_text_contents() != before
    assert page.inner_text("#importance h2") == "Importance for class 2"
    assert "(class margin, class 2)" in page.locator(".incident").first.inner_text()


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    """An open incident in one segment, and an ended one; a missing day, and an incomplete last."""
    frame = jobs.rows(12_000, days=20).assign(
        shop=lambda x: x.index % 3, day=lambda x: x.index // 600
    )
    frame.loc[frame.eval("day >= 16 and shop == 1"), "wind"] *= 400_000
    frame.loc[frame["day"] == 10, "noise"] = np.nan
    frame = frame[frame["day"] != 13][:-400]
    names = {
        "temp": "a_very_long_name_of_march_in_degrees",
        "hour": "a_very_long_name_of_april_in_degrees",
    }
    rows = samples.table().rename(columns=names)
    classes = np.digitize(samples.target(samples.table()), [1, 3])
    model = samples.booster(rows, classes, 4, objective="multi:softprob", num_class=3)
    summary = daskshap.summarize(
        frame.rename(columns=names), daskshap.Explainer(model), "ts", by="shop"
    )
    return summary.report(tmp_path_factory.mktemp("report") / "report.html", 8)


def test_it_leads_with_the_open_incident_and_its_evidence(eventful, opened):
    page = opened(eventful)
    [card] = page.locator(".incident").all()
    assert "since 2024-03-20" in card.inner_text() and "In shop=1," in card.inner_text()
    assert card.locator(".plot svg .trace").count() >= 3
    assert "e+0" not in page.inner_text("main")
    assert "(2024-03-23) is incomplete" in page.inner_text("header")
    assert page.locator(".incidents b").all_text_contents() == ["the table", "noise"]
    assert page.inner_text(".incidents").count("Ended") == 2


def test_back_restores_the_selectors_and_their_content(eventful, opened):
    page = opened(eventful)

    def state():
        drawn(page)
        chosen = page.locator("select.evidence >> visible=true").input_value()
        assert (
            page.locator("[data-evidence] >> visible=true").get_attribute("data-evidence") == chosen
        )
        assert page.inner_text("#importance h2").endswith(page.input_value("#output"))
        return page.input_value("#output"), chosen

    page.select_option("#output", label="1")
    page.locator("select.evidence >> visible=true").select_option(index=3)
    before = state()
    page.locator("header a").first.click()
    page.select_option("#output", label="2")
    assert state() != before
    page.go_back()
    assert state() == before
    page.goto("about:blank")
    page.go_back()
    assert state() == before


def test_a_dark_theme_reaches_the_figures(eventful, opened):
    page = opened(eventful)
    page.emulate_media(color_scheme="dark")
    paper = "getComputedStyle(document.querySelector('%s')).backgroundColor == 'rgb(20, 25, 31)'"
    page.wait_for_function(" && ".join(paper % each for each in ("body", ".main-svg")))


def test_a_bare_report_of_one_row_leaves_sections_out(tmp_path, opened):
    page = opened(
        daskshap.summarize(jobs.rows(1), daskshap.Explainer(jobs.model())).report(
            tmp_path / "report.html"
        )
    )
    assert [each.get_attribute("id") for each in page.locator("section").all()] == [
        "importance",
        "dependence",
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
