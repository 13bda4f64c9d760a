import inspect

import pytest

import daskshap
from daskshap import plots
from tests import jobs

EXPLAINER = daskshap.Explainer(jobs.model(), groups={"air": ["wind", "noise"]})
SUMMARY = daskshap.summarize(jobs.rows(), EXPLAINER, "ts", by="gate", interactions=True, keep="id")


@pytest.mark.parametrize("feature", ["temp", "carrier"])
@pytest.mark.parametrize("name", plots.__all__)
def test_every_plot_is_a_valid_figure(name, feature):
    draw = getattr(plots, name)
    offered = {"feature": feature, "reference": 3}
    figure = draw(
        SUMMARY,
        **{key: offered[key] for key in inspect.signature(draw).parameters if key in offered},
    )
    assert figure.data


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
        (lambda: plots.drift(SUMMARY), "reference"),
    ):
        with pytest.raises(daskshap.InputError, match=message):
            draw()


def test_the_notebook_display():
    assert "600 rows" in SUMMARY._repr_html_() and "<td>air</td>" in SUMMARY._repr_html_()
