"""Plots of a segment or a period."""

import inspect

import numpy as np
import pytest

import daskshap
from daskshap import plots
from tests import jobs
from tests.quality import tables

PEOPLE = tables.people(12, 150)
SUMMARY = tables.summary(PEOPLE, by=["shop", "sex"], interactions=True)
INTERACTING = daskshap.summarize(
    jobs.rows(days=12), daskshap.Explainer(jobs.model()), "ts", interactions=True
)
SEGMENT, PERIOD = "shop=north", ("2024-03-09", "2024-03-13")
INSIDE = PEOPLE[(PEOPLE["shop"] == "north") & PEOPLE["day"].between(5, 8)]


def points(figure):
    return sorted(x for each in figure.data if each.mode == "markers" for x in each.x)


@pytest.mark.parametrize("name", ["importance", "beeswarm", "kinds", "calibration", "mean_output"])
def test_it_is_the_plot_of_those_rows_alone(name):
    narrowed = getattr(plots, name)(SUMMARY, segment=SEGMENT, period=PERIOD)
    alone = getattr(plots, name)(tables.summary(INSIDE))
    assert SEGMENT in narrowed.layout.title.text
    for ours, theirs in zip(narrowed.data, alone.data, strict=True):
        assert ours.x == theirs.x and ours.y == theirs.y


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"contrast", "waterfall"}))
def test_each_argument_changes_each_plot_that_takes_it(name):
    draw = getattr(plots, name)
    takes = inspect.signature(draw).parameters
    needed = {
        x: y for x, y in {"feature": "age", "name": "auc", "reference": 3}.items() if x in takes
    }
    offered = {x: y for x, y in {"segment": SEGMENT, "period": PERIOD}.items() if x in takes}
    results = INTERACTING if name == "interactions" else SUMMARY
    whole = draw(results, **needed).to_dict()["data"]
    assert offered
    for key, value in offered.items():
        assert draw(results, **needed, **{key: value}).to_dict()["data"] != whole


@pytest.mark.slow
def test_last_night_has_more_points_than_its_part_of_the_whole_sample(tmp_path):
    frame = jobs.rows(9000, days=6).assign(wind=lambda x: x["ts"].dt.day + x.index % 7 / 10)
    for end in (7500, 9000):
        jobs.write_days(tmp_path / "data", frame[:end])
        results = jobs.run(tmp_path)
    figure = plots.dependence(results, "wind", segment="carrier=UA", period="2024-03-09..")
    assert points(figure) == sorted(frame[7500:].query("carrier == 'UA'")["wind"])
    days = np.floor(points(plots.dependence(results, "wind", period="2024-03-08..")))
    assert set(days) == {8, 9} and 0.44 < (days == 9).mean() < 0.56


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"segment": "shop=nort"}, "Did you mean 'shop=north'"),
        ({"period": ("2030-01-01", None)}, "no row lies in the period"),
        ({"period": ("2024-03-05 12:00", None)}, "within a day"),
    ],
)
def test_a_wrong_choice_says_what_would_do(choice, said):
    with pytest.raises(daskshap.InputError, match=said):
        plots.beeswarm(SUMMARY, **choice)
