import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import daskshap
from tests.monitoring.streams import FIXED, changed, day, incidents, stream, summary, the_incident

CLEAN = stream()


def shuffled(column):
    return np.random.default_rng(0).permutation(column.to_numpy())


def some(value, share):
    return lambda x: x.mask(np.random.default_rng(0).random(len(x)) < share, value)


FAULTS = [
    ("wind", lambda x: x * 2, "scale", "wind has a typical value of"),
    ("wind", some(np.nan, 0.15), "nulls", "wind is null in 1"),
    ("wind", some(np.inf, 0.3), "infinite", "wind is infinite in"),
    ("wind", some(2.0, 0.8), "peak", "wind has one and the same value in about"),
    ("hour", lambda x: 12.0, "peak", "hour is 12 in every row"),
    ("wind", lambda x: np.resize(CLEAN.query("day == 25")["wind"], len(x)), "stale", "repeats"),
    ("carrier", lambda x: x.replace("UA", "United"), "unseen", "that the model never saw"),
    ("carrier", lambda x: x.replace("UA", "DL"), "labels", "carrier is 'UA' in 0.0%"),
]


@pytest.mark.parametrize(("feature", "change", "signal", "words"), FAULTS)
def test_a_fault_pages_in_its_first_window_with_nothing_set(feature, change, signal, words):
    found = the_incident(changed(CLEAN, "day >= 28", feature, change))
    assert (found.kind, found.feature, found.features) == ("break", feature, [feature])
    assert (found.first_window, found.status, found.pages) == (day(28), "open", True)
    assert found.signal == signal and words in found.reason


def test_a_shuffled_column_is_named_and_not_those_that_it_predicts():
    frame = CLEAN.assign(wind=CLEAN["wind"] + 30 + CLEAN["temp"].fillna(0) / 2)
    for feature in ("temp", "noise"):
        found = the_incident(changed(frame, "day >= 28", feature, shuffled))
        assert (found.features, found.signal, found.first_window) == (
            [feature],
            "relation",
            day(28),
        )


def test_a_feed_that_takes_many_columns_is_one_incident():
    frame = CLEAN
    for feature in ("temp", "wind", "hour", "carrier"):
        frame = changed(frame, "day in (20, 21, 22)", feature, lambda x: np.nan)
    found = the_incident(frame, by=["shop", "carrier"])
    assert sorted(found.features) == ["carrier", "hour", "temp", "wind"]
    assert (found.first_window, found.last_window, found.status) == (day(20), day(22), "ended")


def test_a_clear_break_stays_open_for_months_and_ends_when_it_is_mended():
    frame = stream(150, rows=150)
    frame["wind"] *= np.exp(0.5 * np.sin(frame["day"] / 40))  # a season, which goes on meanwhile
    found = incidents(changed(frame, "20 <= day < 140")).query("pages")
    assert found[["first_window", "last_window", "windows", "status"]].to_numpy().tolist() == [
        [day(20), day(139), 120, "ended"]
    ]


def test_a_half_mended_break_stays_open():
    frame = changed(changed(CLEAN, "day >= 20"), "day >= 25", change=lambda x: x / 5)
    assert (the_incident(frame).last_window, the_incident(frame).status) == (day(29), "open")


@pytest.mark.slow
@pytest.mark.parametrize("kept", [slice(0, 60), slice(0, 200), slice(0, 1)])
def test_a_partial_window_pages_for_faults_and_not_for_being_a_morning(kept):
    frame = CLEAN.assign(hour=CLEAN["ts"].dt.hour + 1.0)
    frame = pd.concat([frame.query("day < 29"), frame.query("day == 29")[kept]])
    assert incidents(frame).empty
    if kept.stop > 1:
        for change in (lambda x: x * 1000, lambda x: np.nan):
            found = the_incident(changed(frame, "day == 29", change=change))
            assert (found.feature, found.first_window) == ("wind", day(29))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "value"), [("index == 5000", np.inf), ("day == 0", np.nan), ("day == 10", np.nan)]
)
def test_one_bad_row_or_day_in_the_past_does_not_blind_it(where, value):
    frame = changed(CLEAN, where, change=lambda x: value)
    for change in (lambda x: x * 2, some(np.nan, 0.25)):
        found = incidents(changed(frame, "day >= 28", change=change)).query("status == 'open'")
        assert found[["feature", "first_window"]].to_numpy().tolist() == [["wind", day(28)]]


def test_a_constant_may_change_its_precision_but_not_its_value():
    frame = CLEAN.assign(wind=7.3)
    assert incidents(changed(frame, "day >= 20", change=lambda x: float(np.float32(7.3)))).empty
    assert the_incident(changed(frame, "day >= 20", change=lambda x: 8.0)).feature == "wind"


def test_the_main_one_of_a_thousand_labels_turns_into_its_neighbour():
    labels, shares = [f"shop{at:04}" for at in range(1000)], np.arange(1, 1001) ** -1.5
    shops = np.random.default_rng(0).choice(labels, len(CLEAN), p=shares / shares.sum())
    frame = CLEAN[["ts", "day", "wind"]].assign(shop=shops)
    background = frame[["wind", "shop"]][:2].astype({"shop": pd.CategoricalDtype(labels)})
    explainer = daskshap.Explainer(lambda rows: rows["wind"].to_numpy(), background)
    frame = changed(frame, "day >= 28 and shop == 'shop0000'", "shop", lambda x: "shop0001")
    [found] = daskshap.summarize(frame, explainer, "ts").incidents().itertuples()
    assert "shop is 'shop0001' in" in found.reason


@pytest.mark.parametrize("window", ["day", "week"])
def test_the_calendar_itself_is_no_break(window):
    times = pd.Series(pd.date_range("2023-10-09", "2024-02-04 23:00", freq="h"))
    names = ["month", "year", "day_of_week", "day", "quarter"]
    frame = pd.DataFrame({name: getattr(times.dt, name) for name in names}, dtype=float)
    explainer = daskshap.Explainer(LinearRegression().fit(frame, frame["day"]), frame[:10])
    found = daskshap.summarize(frame.assign(ts=times), explainer, "ts", window).incidents()
    assert found.query("pages").empty


def test_weather_that_whole_days_share_is_no_break():
    frame, rng = stream(120, rows=150), np.random.default_rng(0)
    frame["wind"] *= np.exp(0.2 * rng.standard_t(6, 120))[frame["day"]]
    frame["temp"] += 4 * rng.standard_t(6, 120)[frame["day"]]
    assert len(incidents(frame, by=["shop"]).query("pages")) <= 2


def test_a_wednesday_is_forecast_from_wednesdays():
    frame = stream(38).assign(hour=lambda x: x["hour"] + 20)
    frame = changed(frame, "day % 7 >= 5", "hour", lambda x: x / 2)
    seasonal = summary(changed(frame, "day == 37", "hour", lambda x: x * 0.7))
    for season in ("auto", "week"):
        found = seasonal.incidents(FIXED, season=season)
        assert found[["feature", "first_window"]].to_numpy().tolist() == [["hour", day(37)]]
    plain = seasonal.incidents(FIXED, season="none")
    assert not (plain["first_window"] == day(37)).any()


@pytest.mark.slow
def test_an_hour_is_forecast_from_the_same_hour():
    frame = stream(10, rows=24 * 30).assign(hour=lambda x: x["ts"].dt.hour + 1.0)
    frame = changed(frame, f"index >= {len(frame) - 90}", "hour", lambda x: x - 12)
    [found] = incidents(frame, window="hour").query("status == 'open'").itertuples()
    assert (found.feature, found.windows) == ("hour", 3)


def test_another_table_is_the_history_of_the_first_window():
    faulty, earlier = changed(CLEAN.query("day >= 28"), "day >= 0"), CLEAN.query("day < 28")
    assert incidents(faulty).empty
    found = the_incident(faulty, reference=summary(earlier))
    assert (found.kind, found.feature, found.first_window) == ("break", "wind", day(28))
    assert found.output_shift != 0 and found.severity == "high"
