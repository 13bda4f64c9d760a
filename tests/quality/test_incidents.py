"""Incidents of the kind `performance`, and who is blamed for them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import daskshap
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.incidents import incidents_table
from daskshap.monitoring.monitor import Monitor
from tests.quality import tables
from tests.quality.tables import FEATURES, TRAINING, day, people, summary

CLEAN = people(40, 1200)
LATE = CLEAN["day"] >= 25
RANDOM = np.random.default_rng(5)


def of_performance(results, **settings):
    return list(results.incidents(**settings).query("kind == 'performance'").itertuples())


def shuffled(name):
    return CLEAN.assign(**{name: CLEAN[name].mask(LATE, CLEAN[name].to_numpy()[::-1])})


@pytest.mark.slow
@pytest.mark.parametrize("label", list(tables.MODELS))
def test_a_steady_model_pages_nobody(label):
    assert not of_performance(summary(CLEAN, label, by=["shop"], weight="w"))


@pytest.mark.slow
@pytest.mark.parametrize("scale", ["raw", "loss"])
@pytest.mark.parametrize("label", list(tables.MODELS))
def test_labels_that_change_their_meaning_are_named_for_as_long_as_that_lasts(label, scale):
    frame = shuffled(label)[lambda x: x["id"] % (3 if scale == "loss" else 1) == 0]
    results = daskshap.summarize(frame, tables.explainer(label, scale=scale), "ts", label=label)
    [found] = of_performance(results)
    assert (found.first_window, found.last_window, found.status) == (day(25), day(39), "open")
    assert (found.pages, found.severity, pd.isna(found.feature)) == (True, "high", True)
    assert "The labels are to blame" in found.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "scale"), [("bought", "raw"), ("spent", "raw"), ("tier", "raw"), ("spent", "loss")]
)
def test_a_wrong_join_that_only_the_labels_show_is_blamed_on_its_feature(label, scale):
    results = daskshap.summarize(
        shuffled("income"), tables.explainer(label, scale=scale), "ts", label=label
    )
    [found] = results.incidents().query("pages").itertuples()
    assert (found.kind, found.feature, found.first_window) == ("performance", "income", day(25))


def test_a_broken_feature_is_blamed():
    [found] = of_performance(summary(CLEAN.assign(age=CLEAN["age"].mask(LATE, CLEAN["age"] * 12))))
    assert found.feature == "age" and "broke at the same time" in found.reason


def test_the_rate_of_the_labels_falls():
    fewer = CLEAN["bought"].mask(LATE & (RANDOM.random(len(CLEAN)) < 0.75), 0)
    [found] = of_performance(summary(CLEAN.assign(bought=fewer)))
    assert (found.signal, found.status) == ("label_rate", "open")
    assert "The label is positive in" in found.reason and "The labels are to blame" in found.reason


def test_the_mix_of_rows_is_blamed_if_the_scores_foretold_it():
    frame = tables.labelled(CLEAN.assign(income=CLEAN["income"] + 1.2 * LATE))
    [found] = of_performance(summary(frame))
    assert pd.isna(found.feature) and "The mix of rows is to blame" in found.reason


def test_a_fault_in_one_segment_is_placed_there():
    frame = CLEAN.assign(
        bought=CLEAN["bought"].mask(CLEAN["shop"] == "west", shuffled("bought")["bought"])
    )
    [found] = of_performance(summary(frame, by=["shop"]))
    assert found.segments == ["shop=west"]


def test_early_labels_that_are_a_biased_few_are_not_judged():
    is_known = (
        (CLEAN["day"] < 32)
        | (CLEAN["bought"] == 1)
        | (RANDOM.random(len(CLEAN)) > (CLEAN["day"] - 31) / 8)
    )
    assert not of_performance(summary(CLEAN.assign(bought=CLEAN["bought"].where(is_known))))


def test_a_gap_in_the_labels():
    [found] = of_performance(
        summary(CLEAN.assign(bought=CLEAN["bought"].mask(CLEAN["day"].isin([20, 21]))))
    )
    assert (found.signal, found.first_window, found.windows, found.status) == (
        "unlabelled",
        day(20),
        2,
        "ended",
    )


def test_it_is_muted_or_accepted_apart_from_the_table():
    results, own = summary(shuffled("bought")), {"kind": "performance", "why": "known"}
    assert of_performance(results, mute=[{"why": "the table"}])[0].pages
    assert not of_performance(results, mute=[own])[0].pages
    assert of_performance(results, accept=[own | {"since": "2024-04-03"}])[0].status == "ended"
    assert not of_performance(results, page=["break"])[0].pages


def monitors(frame, nights):
    """Each night has its last day with rows, and its last with labels."""
    memory = None
    for last, last_labelled in nights:
        rows = frame[frame["day"] <= last]
        rows = rows.assign(bought=rows["bought"].where(rows["day"] <= last_labelled))
        monitor = Monitor(summary(rows)._versions, DriftSection(), memory)
        memory = monitor.memory
        yield monitor


def test_labels_stop_coming():
    nights = [(20, 16), (21, 17), (24, 17), (27, 17), (30, 17), (31, 27)]
    found = [
        [(x.kind, x.status) for x in each.incidents if x.pages] for each in monitors(CLEAN, nights)
    ]
    assert found == [[], [], [], *[[("performance", "open")]] * 2, [("performance", "ended")]]


@pytest.mark.slow
def test_nights_with_late_labels_agree_with_one_run():
    *_, nightly = monitors(shuffled("income"), [(x, x - 4) for x in range(22, 40, 3)])
    [once] = monitors(shuffled("income"), [(37, 33)])
    assert once.incidents
    pd.testing.assert_frame_equal(*(incidents_table(x.incidents, "UTC") for x in (nightly, once)))


@pytest.mark.slow
def test_a_worse_model_that_takes_over_is_blamed(tmp_path):
    worse = LogisticRegression().fit(TRAINING[FEATURES].assign(income=0), TRAINING["bought"])
    tables.write(tmp_path, CLEAN[~LATE])
    daskshap.run(tables.job(tmp_path, model__on_change="keep"))
    tables.write(tmp_path, CLEAN[LATE])
    results = daskshap.run(tables.job(tmp_path, model__on_change="keep", model__fitted=worse))
    [found] = of_performance(results)
    assert found.first_window == day(25) and "version 2 took over" in found.reason
    assert (
        tables.of_all_rows(results.metrics(), "auc")["model_version"].tolist()
        == [1] * 25 + [2] * 15
    )
    assert "performance" in set(results.new_alerts()["kind"])
