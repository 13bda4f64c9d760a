"""Too few rows, too many, and none."""

import pandas as pd
import pytest

from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.monitor import Monitor
from daskshap.times import microseconds
from tests.monitoring.streams import day, incidents, stream, summary, the_incident

CLEAN = stream()
WEEKDAYS = stream(42, rows=200).query("day % 7 < 5")


@pytest.mark.parametrize("at", [20, 29])
@pytest.mark.parametrize(
    ("change", "signal", "words"),
    [
        (lambda x: x[::2], "rows", "The day has 200 rows, where about 400 were expected."),
        (lambda x: x.sample(8, random_state=0), "rows", "The day has 8 rows"),
        (lambda x: pd.concat([x, x]), "duplicates", "About 100% of the rows occur more than once"),
        (lambda x: x.query("shop != 'b'"), "segment", "There is no row of shop=b"),
    ],
)
def test_a_fault_of_the_table_is_one_incident(at, change, signal, words):
    frame = pd.concat([CLEAN.query("day != @at"), change(CLEAN.query("day == @at"))])
    found = the_incident(frame, by=["shop"])
    assert (found.kind, found.signal, found.first_window, found.pages) == (
        "table",
        signal,
        day(at),
        True,
    )
    assert pd.isna(found.feature) and words in found.reason
    assert found.status == ("open" if at == 29 else "ended")


def test_missing_days_and_afternoons():
    found = the_incident(CLEAN.query("day not in (20, 21, 22)"))
    assert (found.signal, found.first_window, found.windows) == ("missing", day(20), 3)
    frame = CLEAN.assign(hour=CLEAN["ts"].dt.hour + 1.0).query("day != 20 or hour < 9")
    assert the_incident(frame).signal == "rows"


def test_a_segment_that_vanishes_is_not_also_a_break_of_its_column():
    found = the_incident(CLEAN.query("day < 25 or carrier != 'UA'"), by=["carrier"])
    assert (found.kind, found.segments) == ("table", ["carrier=UA"])


def test_weekends_are_learnt_and_a_missing_wednesday_is_told():
    assert incidents(WEEKDAYS).empty
    assert the_incident(WEEKDAYS.query("day != 37")).first_window == day(37)


@pytest.mark.slow
def test_a_holiday_pages_only_in_its_first_year():
    frame = stream(385, rows=25).query("day not in (15, 380)")
    assert incidents(frame).query("kind == 'table'")["first_window"].tolist() == [day(15)]


@pytest.mark.parametrize("days", [-9000, 30_000])
def test_a_mistyped_date_makes_no_window_missing(days):
    stray = CLEAN[:1].assign(ts=day(days))
    assert incidents(pd.concat([CLEAN, stray])).empty


def test_fewer_rows_for_good_are_accepted_or_muted_without_a_feature():
    frame = pd.concat([CLEAN.query("day < 15"), CLEAN.query("day >= 15")[::4]])
    assert the_incident(frame).status == "open"
    assert the_incident(frame, accept=[{"since": "2024-03-19", "why": "sold"}]).status == "ended"
    assert not the_incident(frame, mute=[{"why": "sold"}]).pages


def nights(frame, runs, **settings):
    """For runs at two in the morning that see the rows up to some day, the stale incidents."""
    memory, found = None, []
    for night, last in runs:
        now = microseconds(day(night) + pd.Timedelta(hours=2))
        versions = summary(frame[frame["day"] <= last])._versions
        monitor = Monitor(versions, DriftSection(**settings), memory, now)
        memory = monitor.memory
        found.append([each.status for each in monitor.incidents if each.signal == "age"])
    return found


def test_no_new_rows_for_longer_than_usual():
    runs = [(20, 19), (21, 20), (21, 20), (22, 20), (23, 20), (24, 23)]
    assert nights(CLEAN, runs) == [[], [], [], [], ["open"], ["ended"]]


def test_a_weekend_is_no_wait():
    runs = [(24, 23), (25, 24), (26, 25), (27, 25), (28, 25), (29, 25), (30, 25)]
    assert nights(WEEKDAYS, runs) == [[], [], [], [], [], [], ["open"]]


def test_an_old_table_is_stale_only_by_max_age():
    assert nights(CLEAN, [(1000, 29), (1010, 29)]) == [[], []]
    assert nights(CLEAN, [(31, 29), (32, 29)], max_age="2d") == [[], ["open"]]


def test_one_empty_day_does_not_excuse_the_next():
    frame = stream(60, rows=75).query(
        "day not in (20, 35) and (day not in (30, 50) or shop != 'b')"
    )
    found = incidents(frame, by=["shop"]).sort_values("first_window")
    assert found["first_window"].tolist() == [day(20), day(30), day(35), day(50)]
