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

    def open_report(path, width=390):
        page.set_viewport_size({"width": width, "height": 800})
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
    assert page.inner_text("#importance h2") == "Importance for class 2"
    assert "for class" in page.locator(".incident .note").first.inner_text()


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
    assert "since 2024-03-20" in card.inner_text() and "in shop=1," in card.inner_text()
    assert card.locator(".plot svg .trace").count() >= 3
    assert "e+0" not in page.inner_text("main")
    assert "(2024-03-23) is incomplete" in page.inner_text("header")
    assert all(x in page.inner_text(".incidents") for x in ("noise ended", "the table ended"))
    [chosen] = page.locator("select.evidence >> visible=true").all()
    assert any("shop=1 · break" in each for each in chosen.locator("option").all_text_contents())


def test_back_restores_the_selectors_and_their_content(eventful, opened):
    page = opened(eventful)

    def state():
        page.wait_for_function(ALL_DRAWN)
        chosen = page.locator("select.evidence >> visible=true").input_value()
        assert (
            page.locator("[data-evidence] >> visible=true").get_attribute("data-evidence") == chosen
        )
        assert page.inner_text("#importance h2").endswith(page.input_value("#output"))
        return page.input_value("#output"), chosen

    page.select_option("#output", label="1")
    page.locator("select.evidence >> visible=true").select_option(index=3)
    before = state()
    page.locator(".incidents a").last.click()
    assert state() != before
    page.go_back()
    assert state() == before
    page.goto("about:blank")
    page.go_back()
    assert state() == before


OVERLAPPING_LABELS = """
[...document.querySelectorAll('.xaxislayer-above, .yaxislayer-above')].flatMap(axis => {
    const slanted = each => each.getAttribute('transform').match(/rotate\\((30|45)/);
    const labels = [...axis.querySelectorAll('text')].filter(each => !slanted(each));
    const boxes = labels.map(each => each.getBoundingClientRect());
    const meet = (a, b) => a.right - 1 > b.left && b.right - 1 > a.left
        && a.bottom - 3 > b.top && b.bottom - 3 > a.top;
    const crowded = labels.filter((_, at) => at && meet(boxes[at - 1], boxes[at]));
    return crowded.map(each => each.textContent);
})"""
RIGHT_EDGE = """Math.max(...[...document.querySelectorAll('.main-svg, table, p')]
    .map(each => each.getBoundingClientRect().right))"""


def test_a_phone_shows_it_whole_with_labels_apart(eventful, opened):
    page = opened(eventful)
    assert page.evaluate(RIGHT_EDGE) <= 390
    assert page.evaluate(OVERLAPPING_LABELS) == []
    names = (
        page.locator("#importance .plot >> visible=true")
        .first.locator(".ytick")
        .all_text_contents()
    )
    assert len(set(names)) == 6
    page.locator("#importance summary >> visible=true").press("Enter")
    assert "a_very_long_name_of_april_in_degrees" in page.inner_text("#importance details[open]")


def test_a4_print_shows_it_whole_although_it_was_drawn_wide(eventful, opened):
    page = opened(eventful, width=1400)
    page.emulate_media(media="print")
    page.add_style_tag(content="html { width: 186mm }")  # A4 less the margins; nothing is redrawn
    assert page.evaluate(RIGHT_EDGE) <= 186 / 25.4 * 96 + 1
    assert page.inner_text("#importance h2") == "Importance for class 0"
    assert page.pdf(prefer_css_page_size=True).startswith(b"%PDF")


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
