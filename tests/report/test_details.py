"""Small things that the report and the plots must get right."""

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from sklearn.ensemble import RandomForestClassifier

import daskshap
from daskshap import plots
from daskshap.numbers import apart, course, number
from daskshap.report.figures.labels import shortened
from daskshap.report.page import page
from tests import jobs, samples
from tests.report import awkward, reading

EXPLAINER = daskshap.Explainer(jobs.model())


@pytest.mark.parametrize(
    ("value", "text"), [(4e5, "400,000"), (999.7, "1,000"), (-0.012345, "-0.0123"), (2e-9, "2e-09")]
)
def test_numbers(value, text):
    assert number(value) == text


def test_the_ends_of_a_span_differ():
    assert apart(1021.2, 1024.4) == ("1,021", "1,024")
    assert apart(29.921, 29.948) == ("29.92", "29.95")
    assert apart(1021.2, 1021.4) == ("1,021.2", "1,021.4")


def test_long_names_stay_apart():
    names = [f"transactions_in_the_last_{days}_days_in_total_amount" for days in (7, 30, 300)]
    shown = shortened([*names, "age"], 18)
    assert len(set(shown)) == 4 and "30_" in shown[1] and max(map(len, shown)) <= 18


def test_missing_windows_are_gaps_and_an_incomplete_one_stands_apart():
    frame = jobs.rows(800, days=8)[:-70]
    summary = daskshap.summarize(frame[~frame["ts"].dt.day.isin([7, 8])], EXPLAINER, "ts")
    cells = plots.drift(summary, reference=("2024-03-04", "2024-03-06")).data[0]
    assert [edge[-2:] for edge in cells.x] == ["06", "07", "09", "10", "11", "12"]
    assert [score is None for score in cells.z[0]] == [False, True, False, False, False]
    line, rings = plots.mean_output(summary).data
    assert line.y[-1] is None and rings.y[-1] is not None and rings.name == "incomplete"


def test_one_window_has_its_name_on_the_axis():
    figure = plots.mean_output(daskshap.summarize(jobs.rows(9, days=1), EXPLAINER, "ts"))
    assert figure.layout.xaxis.ticktext == ("2024-03-04",)


@pytest.mark.slow
def test_the_cut_to_the_latest_windows_is_stated(tmp_path):
    frame = jobs.rows(450, days=450)
    path = daskshap.summarize(frame, EXPLAINER, "ts").report(tmp_path / "report.html")
    assert "the latest 400 of 450 days" in (tmp_path / path).read_text()


def test_a_sampled_method_gives_its_standard_error():
    rows = samples.table(20)
    explainer = daskshap.Explainer(jobs.model(), rows[:3], "kernelshap", samples=24)
    summary, typical = (
        daskshap.summarize(rows, explainer),
        np.sqrt((explainer(rows).stderr ** 2).mean()),
    )
    assert summary.manifest["typical_stderr"] == pytest.approx(typical)
    assert f"standard error of {number(typical, 2)}" in summary._repr_html_()


def test_a_stored_row_shows_its_inputs_while_the_table_has_them(tmp_path, table, call):
    jobs.run(tmp_path)
    row = table.iloc[250]
    _, shown, _ = call("report", "out", "--row", f"id={row['id']}")
    assert f"hour = {row['hour']} " in shown and f"carrier = {row['carrier']} " in shown
    jobs.write_days(tmp_path / "data", table[200:300].assign(hour=99))
    _, shown, said = call("report", "out", "--row", f"id={row['id']}")
    assert "hour =" not in shown and "the table has changed" in said


@pytest.mark.parametrize(
    ("draw", "choices"),
    [
        (lambda x: plots.dependence(x, 3), "'temp', 'carrier'"),
        (lambda x: plots.input_change(x, "wind", "last", reference=2), "2024-03-06 to 2024-03-09"),
        (lambda x: plots.bar(x), "'beeswarm'"),
    ],
)
def test_a_wrong_name_lists_the_choices(draw, choices):
    with pytest.raises(daskshap.InputError, match=choices):
        draw(daskshap.summarize(jobs.rows(60), EXPLAINER, "ts"))


def test_a_classifiers_class_is_named():
    rows = samples.numeric(samples.table(50))
    model = RandomForestClassifier(2).fit(rows, np.where(rows["hour"] > 9, "late", "early"))
    data = daskshap.summarize(rows, daskshap.Explainer(model))._plot_data()
    assert '<span data-output="0" >for class late</span>' in page(data)


def test_a_small_change_does_not_read_as_none():
    assert course(-1.2712, -1.2748) == "-1.271 → -1.275 (-0.0036)"
    assert course(2, 2) == "2, unchanged"


def test_a_name_differs_from_those_that_are_not_shown():
    [shown] = shortened([awkward.MARCH], 20, among=[awkward.APRIL])
    [japanese] = shortened([awkward.JAPANESE], 20)
    assert "march" in shown and cell_len(shown) <= 20 and cell_len(japanese) <= 20


def test_one_row_and_rows_without_an_id():
    one = daskshap.summarize(jobs.rows(1), EXPLAINER, "ts")
    assert "1 row " in reading.text(reading.of(one)) and "1 rows" not in page(one._plot_data())
    nameless = daskshap.summarize(jobs.rows(40).assign(id=None), EXPLAINER, keep="id")
    titles = [x[0].text.strip() for x in reading.of(nameless, with_rows=True).iter("figure")][-4:]
    ends = ["highest", "second highest", "lowest", "second lowest"]
    assert titles == [f"The {each} output" for each in ends]


def test_a_reason_has_no_digits_that_arithmetic_left_behind():
    rows = jobs.rows(2).assign(wind=[29.920279999999998, 0.1 + 0.2])
    said = set(EXPLAINER(rows).reasons(top=6, direction="both").to_numpy().ravel())
    assert {"29.92028", "0.3"} <= said


def test_the_strongest_pair_leads_although_it_has_a_minor_feature():
    import xgboost

    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.choice([-1.0, 1.0], (600, 24))).add_prefix("x")
    target = 3 * rows.iloc[:, :23].sum(axis=1)
    stumps = xgboost.train({"max_depth": 1, "eta": 1}, xgboost.DMatrix(rows, target), 60)
    pair = xgboost.DMatrix(rows, stumps.predict(xgboost.DMatrix(rows)) + (rows.x0 + rows.x23 > 0))
    model = xgboost.train({"max_depth": 2, "eta": 1}, pair, 1, xgb_model=stumps)
    summary = daskshap.summarize(rows, daskshap.Explainer(model), interactions=True)
    assert summary.importance()["feature"].iloc[-1] == "x23"
    assert plots.interactions(summary).layout.yaxis.ticktext[:2] == ("x0", "x23")
    assert "Mean size x0 × x23" in reading.text(reading.of(summary))


@pytest.mark.parametrize("zeros", [0, 0.2])
def test_a_skewed_amount_is_spread_over_its_axis(zeros):
    rng = np.random.default_rng(0)
    rows = jobs.rows().assign(wind=rng.lognormal(2, 3, 600) * (rng.random(600) >= zeros))
    figure = plots.dependence(daskshap.summarize(rows, EXPLAINER), "wind")
    places = np.concatenate([each.x for each in figure.data if each.mode == "markers"])
    places = np.log(places) if figure.layout.xaxis.type == "log" else places
    assert np.ptp(np.quantile(places, [0.1, 0.9])) > np.ptp(places) / 3
    marks = dict(zip(figure.layout.xaxis.ticktext, figure.layout.xaxis.tickvals, strict=True))
    for text, place in marks.items():
        below = (places < (np.log(place) if figure.layout.xaxis.type == "log" else place)).sum()
        assert below == (rows["wind"] < float(text.replace(",", ""))).sum()
    assert len(marks) >= 3
