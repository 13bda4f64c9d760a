import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import daskshap
from daskshap import times
from daskshap.times import NO_TIME, instants, stamps, window_ends, window_starts

ZONE = "America/New_York"
NOON = pd.Timestamp("2013-07-01 12:00", tz=ZONE)


@pytest.mark.parametrize(
    "column",
    [
        *(
            pa.array([NOON, None], pa.timestamp(unit, "Asia/Tokyo"))
            for unit in ("s", "ms", "us", "ns")
        ),
        pa.array([NOON.tz_localize(None), None]),
        pa.array(["2013-07-01T16:00:00Z", None]),
        pa.array(["2013-07-01 18:00:00.000+02:00", ""]),
        pa.array([" 2013-07-01 12:00", None]).dictionary_encode(),
        pa.array(["2013-07-01 16:00:00 UTC", None], pa.large_string()),
    ],
)
def test_every_spelling_of_a_time(column):
    assert instants(column, "t", ZONE).tolist() == [NOON.value // 1000, NO_TIME]


@pytest.mark.parametrize("day", [datetime.date(2013, 7, 1), "2013-07-01", "20130701"])
def test_a_date_is_local_midnight(day):
    assert instants(pa.array([day]), "t", ZONE)[0] == NOON.normalize().value // 1000


@pytest.mark.parametrize("value", ["01/07/2013", 1372680000])
def test_what_could_be_misread_is_refused(value):
    with pytest.raises(daskshap.InputError, match=f"'t' holds .*{value}"):
        instants(pa.array([value]), "t", ZONE)


@pytest.mark.parametrize("zone", [ZONE, "Asia/Kolkata", "America/Sao_Paulo", "America/Havana"])
@pytest.mark.parametrize("window", ["hour", "day", "week", "month"])
def test_windows_follow_the_local_clock_all_year(zone, window):
    moments = pd.date_range("2013-01-01", "2014-01-01", freq="10min", tz="UTC", unit="us")
    starts, local = window_starts(moments.asi8, window, zone), moments.tz_convert(zone)
    offsets = local.tz_localize(None).asi8 - moments.asi8
    names = {
        "hour": [local.year, local.day_of_year, local.hour, offsets],
        "day": [local.year, local.day_of_year],
        "week": list(local.isocalendar()[["year", "week"]].to_numpy(int).T),
        "month": [local.year, local.month],
    }[window]
    expected = pd.Series(moments.asi8).groupby(names).transform("min").to_numpy()
    whole = starts > starts[0]
    assert np.array_equal(starts[whole], expected[whole])
    distinct = np.unique(starts)
    assert np.array_equal(window_ends(distinct[:-1], window, zone), distinct[1:])
    assert window != "week" or set(stamps(distinct, zone).day_of_week) == {0}


@pytest.mark.parametrize(
    ("edge", "expected"),
    [
        ("-0d", "2024-03-10T00:00:00-05:00"),
        ("-30d", "2024-02-09T00:00:00-05:00"),
        ("-2w", "2024-02-25T00:00:00-05:00"),
        ("-21h", "2024-03-10T00:00:00-05:00"),  # the clocks skipped an hour that night
    ],
)
def test_a_relative_time_counts_back_from_the_start_of_the_local_day_or_hour(edge, expected):
    now, zone = pd.Timestamp("2024-03-11 02:40Z").to_pydatetime(), "America/New_York"
    assert times.edges(times.period(times.resolved(edge, zone, now), None, zone), zone) == [
        expected,
        None,
    ]
