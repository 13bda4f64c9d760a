"""What the page says and draws of each kind of incident."""

import re

import numpy as np
import pytest

from daskshap import plots
from daskshap.report.page import page
from tests.monitoring.streams import EXPLAINER, changed, stream, summary
from tests.quality import tables
from tests.report import reading

CLEAN = stream(20, rows=120)


def answers(results):
    return reading.answers(reading.of(results))


def test_a_share_is_stated_as_it_is_on_small_days():
    frame = changed(stream(20, rows=50), "day == 19 and index % 50 < 33", change=lambda x: np.nan)
    mood, said = answers(summary(frame))[0]
    assert mood == "alert" and said.startswith("Yes: 1 incident is open. wind 2024-03-23, all rows")
    assert "wind is null in 66.0% of rows, where 0.0% was expected" in said


def test_a_fault_in_one_segment_has_that_segments_numbers_and_mark():
    results = summary(
        changed(CLEAN, "day >= 18 and shop == 'b'", change=lambda x: np.nan), by="shop"
    )
    assert results.drift().query("alert and segment.isna()").size  # it shows there, diluted
    assert "shop=b: wind is null in 100.0% of rows" in answers(results)[0][1]
    assert results.incidents()["worst_segment"].tolist() == ["shop=b"]
    [marks] = plots.drift(results).data[1:]
    assert marks.name == "alert in a segment" and "shop=b, 2024-03-22" in marks.text[0]


def test_a_new_label_is_named_in_the_sentence_and_in_the_figures():
    frame = changed(CLEAN, "day == 19 and index % 2 == 0", "carrier", lambda x: "<new>")
    results = summary(frame)
    assert "never saw, such as '<new>', in 50.0% of rows" in answers(results)[0][1]
    for figure in (plots.dependence(results, "carrier"), plots.input_change(results, "carrier")):
        assert "new: &lt;new&gt;" in figure.layout.yaxis.ticktext


def test_a_table_that_lacks_a_day_is_broken():
    mood, said = answers(summary(CLEAN[(CLEAN["day"] < 19) | (CLEAN.index % 10 == 0)]))[0]
    assert mood == "alert" and "the table 2024-03-23, all rows: The day has 12 rows" in said


def test_drift_is_not_called_broken():
    frame = stream(50, rows=150)
    frame["wind"] *= 1.04 ** (frame["day"] - 28).clip(0)
    broken, worse, drifting = answers(summary(frame))
    assert (broken, worse) == (("quiet", "No."), ("plain", "Unknown. That needs labels."))
    assert drifting[0] == "earlier" and "1 feature. wind" in drifting[1]
    day, mean = re.search(r"(\S+), all rows, in prediction: .*? to (\S+),", drifting[1]).groups()
    values = EXPLAINER(frame[frame["ts"].dt.strftime("%F") == day]).to_frame()
    assert float(mean) == pytest.approx(values["phi_wind"].mean(), rel=5e-3)
    assert answers(summary(CLEAN))[2][1].startswith("It is too early to tell.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "mood", "said"),
    [
        (lambda day: 0 * day, "quiet", "No. The AUC is"),
        (lambda day: day >= 28, "alert", "Yes. performance 2024-04-0"),
        pytest.param(
            lambda day: day / 80, "earlier", "It is worse than at", marks=pytest.mark.slow
        ),
    ],
)
def test_a_model_is_worse_suddenly_or_slowly(share, mood, said):
    frame, rng = tables.people(30, 500), np.random.default_rng(0)
    is_random = rng.random(len(frame)) < share(frame["day"])
    frame["bought"] = frame["bought"].mask(is_random, rng.permutation(frame["bought"]))
    broken, worse, _ = answers(tables.summary(frame))
    assert broken[0] == "quiet" and worse[0] == mood and worse[1].startswith(said)


def test_hovers_name_a_week_by_its_start():
    html = page(summary(stream(70, rows=20), window="week")._plot_data())
    timed = [x for _, x in reading.figures(html) if x["layout"]["xaxis"].get("type") == "date"]
    traces = [trace for figure in timed for trace in figure["data"]]
    assert len(timed) > 3 and all("%{x}" not in each["hovertemplate"] for each in traces)
    assert "week of 2024-03-11" in timed[0]["data"][0]["text"][0]
