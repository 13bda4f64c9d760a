import inspect

import numpy as np
import pytest

import daskshap
from daskshap import plots
from tests import jobs
from tests.quality import tables

EXPLAINER = daskshap.Explainer(jobs.model(), groups={"air": ["wind", "noise"]})
SUMMARY = daskshap.summarize(jobs.rows(), EXPLAINER, "ts", by="gate", interactions=True, keep="id")
LABELLED = tables.summary(tables.people(6, 200), by="sex")


@pytest.mark.parametrize("feature", ["temp", "carrier"])
@pytest.mark.parametrize("name", plots.__all__)
def test_every_plot_is_a_valid_figure(name, feature):
    draw = getattr(plots, name)
    offered = {"feature": feature, "reference": 3, "name": "auc", "a": "sex=f", "b": "sex=m"}
    figure = draw(
        LABELLED if name in ("calibration", "contrast", "metric") else SUMMARY,
        **{key: offered[key] for key in inspect.signature(draw).parameters if key in offered},
    )
    numbers = [[trace[axis] for axis in "xyz" if axis in trace] for trace in figure.data]
    lengths = [{len(each) for each in axes if each is not None} for axes in numbers]
    assert max(map(max, lengths)) > 1
    assert figure.data[0].type == "heatmap" or all(len(each) == 1 for each in lengths)


def test_plots_of_rows_show_those_rows():
    rows = jobs.rows()
    values = EXPLAINER(rows).to_frame()
    points = [each for each in plots.dependence(SUMMARY, "hour").data if each.mode == "markers"]
    drawn = sorted((x, y) for each in points for x, y in zip(each.x, each.y, strict=True))
    expected = sorted(zip(rows["hour"], values["phi_hour"], strict=True))
    np.testing.assert_allclose(drawn, expected, rtol=6e-3)
    swarm = np.sort(np.concatenate([each.x for each in plots.beeswarm(SUMMARY).data]))
    np.testing.assert_allclose(swarm, np.sort(values.filter(like="phi_"), axis=None), rtol=6e-3)
    heights = np.sum([each.y for each in plots.kinds(SUMMARY).data], axis=0)
    totals = (values["model_output"] - values["base_value"]).to_numpy()
    assert np.abs(heights[:, None] - totals).min(axis=1).max() < 0.02 < np.ptp(heights)


def test_plots_of_tables_show_those_tables():
    ranked = SUMMARY.importance()["feature"]
    overall = SUMMARY.interactions().query("window.isna() and feature_a != feature_b")
    matrix = overall.pivot(index="feature_a", columns="feature_b", values="mean_abs")
    found = np.array(plots.interactions(SUMMARY).data[0].z, float)
    shown = list(plots.interactions(SUMMARY).layout.yaxis.ticktext)
    np.testing.assert_allclose(found, matrix.loc[shown, shown], rtol=6e-3)
    figure = plots.segments(SUMMARY)
    sizes = SUMMARY.segments().pivot(index="feature", columns="segment", values="mean_abs")
    columns = [f"gate={each}" for each in figure.layout.xaxis.ticktext[1:]]
    found = np.array(figure.data[0].z)[:, 1:]
    np.testing.assert_allclose(found, sizes.loc[ranked, columns], rtol=6e-3)


def test_plots_over_time_show_the_windows():
    rows = jobs.rows()
    values, day = EXPLAINER(rows).to_frame(), rows["ts"].dt.day
    means = values["model_output"].groupby(day).mean()
    np.testing.assert_allclose(plots.mean_output(SUMMARY).data[0].y, means, rtol=1e-5)
    scores = SUMMARY.drift(3).query("segment.isna()")
    scores = scores.pivot(index="feature", columns="window", values="score")
    found = plots.drift(SUMMARY, reference=3).data[0].z
    np.testing.assert_allclose(found, scores.loc[SUMMARY.importance()["feature"]], rtol=0.06)
    found = plots.drift_score(SUMMARY, "temp", reference=3).data[0].y
    np.testing.assert_allclose(found, scores.loc["temp"].clip(0.01), rtol=6e-3)
    for draw, column in (
        (plots.attribution_change, values["phi_temp"]),
        (plots.input_change, rows["temp"]),
    ):
        curves = draw(SUMMARY, "temp", reference=3).data
        for curve, own in zip(curves, (column[day.between(6, 8)], column[day == 9]), strict=True):
            shares = [(own <= x + 1e-4).mean() for x in curve.x[1:]]
            np.testing.assert_allclose(curve.y[1:], shares, atol=0.011)


def test_plots_show_the_summarys_numbers():
    assert plots.importance(SUMMARY).data[0].x == pytest.approx(
        SUMMARY.importance()["mean_abs"].tolist(), rel=1e-3
    )
    steps = plots.waterfall(SUMMARY, lowest=True).data[0]
    assert steps.base + sum(steps.x) == pytest.approx(
        EXPLAINER(jobs.rows()).model_output.min(), abs=1e-4
    )
    *parts, total = plots.shift(SUMMARY, reference=3).data
    assert [sum(each) for each in zip(*(part.y for part in parts), strict=True)] == pytest.approx(
        total.y, abs=1e-3
    )


def test_a_plot_that_cannot_be_drawn_says_why():
    for draw, message in (
        (lambda: plots.dependence(SUMMARY, "tmp"), "Did you mean 'temp'"),
        (lambda: plots.dependence(SUMMARY, "air"), "group"),
        (lambda: plots.drift(SUMMARY, reference=1000), "outside the reference"),
    ):
        with pytest.raises(daskshap.InputError, match=message):
            draw()


def test_the_notebook_display():
    assert "600 rows" in SUMMARY._repr_html_() and "<td>air</td>" in SUMMARY._repr_html_()


@pytest.mark.parametrize(("top", "last"), [(4, "2 others"), (5, " = ")])
def test_a_waterfall_names_a_single_other_feature(top, last):
    row = daskshap.Explainer(jobs.model())(jobs.rows()[:1])
    [steps] = plots.waterfall(row, top=top).data
    assert len(steps.y) == top + 1 and last in steps.hovertext[0]
