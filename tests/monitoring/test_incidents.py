import json

import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import jobs, samples

EXPLAINER = daskshap.Explainer(jobs.model())
START = pd.Timestamp("2024-03-04", tz="UTC")  # a Monday
FIXED = ("2024-03-04", "2024-03-18")


def stream(days=36):
    frame = jobs.rows(600 * days, days=days).astype({"hour": float})
    return frame.assign(day=np.arange(len(frame)) // 600, shop=np.resize(list("abc"), len(frame)))


def broken(frame, where, feature="wind", factor=10):
    return frame.assign(
        **{feature: frame[feature].mask(frame.eval(where), frame[feature] * factor)}
    )


def summary(frame, **options):
    return daskshap.summarize(frame, EXPLAINER, "ts", **options)


def day(number):
    return START + pd.Timedelta(days=number)


def serious(incidents):
    """Without those that chance may raise."""
    return incidents[incidents["value"] > 1.5 * incidents["threshold"]]


@pytest.fixture(scope="module")
def lasting():
    return summary(broken(stream(), "day >= 17"), by=["shop", "gate"])


@pytest.mark.parametrize("reference", [FIXED, 8])
def test_a_long_fault_is_one_incident_that_never_becomes_the_reference(lasting, reference):
    [found] = serious(lasting.incidents(reference)).itertuples()
    assert (found.feature, found.segments, found.outputs) == ("wind", [], ["output"])
    assert (found.first_window, found.last_window, found.windows) == (day(17), day(35), 19)
    assert (found.status, found.severity, found.muted) == ("open", "high", False)
    assert "temp" in found.echoes  # which the model multiplies with the wind
    clean, faulty = (
        EXPLAINER(x[x["day"] >= 17]).model_output for x in (stream(), broken(stream(), "day >= 17"))
    )
    assert found.output_shift == pytest.approx(faulty.mean() - clean.mean(), rel=0.1)

    table = lasting.drift(reference)
    assert table["alert"].equals(table["value"] >= table["threshold"])
    assert set(table.query("alert and feature == 'temp' and score > 1.5")["incident"]) == {found.id}
    sums = table.groupby(["window", "segment"], dropna=False).agg(
        {"mean_shift": "sum", "output_shift": "first"}
    )
    assert np.allclose(sums["mean_shift"], sums["output_shift"], atol=1e-12)


@pytest.mark.parametrize("reference", [FIXED, 8])
@pytest.mark.slow
def test_its_id_holds_from_night_to_night_and_one_quiet_window_does_not_end_it(reference):
    frame, seen = broken(stream(27), "day in (18, 19, 21)"), {}
    for night in (17, 18, 20, 22, 23, 26):
        found = serious(summary(frame[frame["day"] <= night]).incidents(reference))
        seen[night] = found[["id", "status"]].to_numpy().tolist()
    [[key, _]] = seen[18]
    still_open, ended = [[key, "open"]], [[key, "ended"]]
    assert seen == {17: [], 18: still_open, 20: still_open, 22: still_open, 23: ended, 26: ended}


@pytest.mark.parametrize("shops", [["b"], ["a", "c"]])
def test_a_fault_in_some_segments_names_them(shops):
    faulty = summary(broken(stream(20), f"day >= 17 and shop in {shops}"), by=["shop", "gate"])
    [found] = serious(faulty.incidents(FIXED)).itertuples()
    assert found.segments == [f"shop={each}" for each in shops]


def test_two_causes_are_two_incidents_and_the_one_that_matters_comes_first():
    frame = broken(broken(stream(20), "day >= 17"), "day >= 16", "noise", 0.5)
    found = summary(frame).incidents(FIXED)[:2]
    assert found["feature"].tolist() == ["wind", "noise"]
    assert found["severity"].tolist() == ["high", "low"]


@pytest.mark.parametrize("reference", [("2024-03-04", "2024-04-01"), 28])
def test_a_wednesday_is_compared_with_wednesdays(reference):
    frame = stream(38).assign(hour=lambda x: x["hour"] + 20)
    frame = broken(broken(frame, "day % 7 >= 5", "hour", 0.5), "day == 37", "hour", 0.7)
    seasonal = summary(frame)
    for season in ("auto", "week"):
        [found] = serious(seasonal.incidents(reference, season=season)).itertuples()
        assert (found.feature, found.first_window) == ("hour", day(37))
    plain = seasonal.drift(reference, season="none").query("feature == 'hour'")
    assert (
        plain["score"].iloc[-1]
        < seasonal.drift(reference).query("feature == 'hour'")["score"].iloc[-1] / 2
    )


@pytest.mark.parametrize("reference", [FIXED, 14])
def test_a_window_after_a_suspect_one_has_a_lower_threshold(reference):
    table = summary(broken(stream(20), "day >= 18")).drift(reference).query("feature == 'wind'")
    first, second = table[-2:].itertuples()
    assert first.signal == second.signal and second.threshold < 0.9 * first.threshold


def test_auto_finds_no_season_where_there_is_none(lasting):
    pd.testing.assert_frame_equal(lasting.drift(FIXED), lasting.drift(FIXED, season="none"))


def test_an_hour_is_compared_with_the_same_hour():
    frame = jobs.rows(100 * 24 * 5, days=5).assign(hour=lambda x: x["ts"].dt.hour * 1.0)
    frame.loc[frame.index[-300:], "hour"] -= 12
    found = serious(summary(frame, window="hour").incidents(("2024-03-04", "2024-03-08")))
    assert found[["feature", "windows"]].to_numpy().tolist() == [["hour", 3]]


def test_a_muted_incident_stays_visible_until_its_mute_ends(lasting):
    mute = {"feature": "wind", "why": "a new sensor"}
    [loud] = serious(lasting.incidents(FIXED)).itertuples()
    for until, muted in ((None, True), ("2024-05-01", True), ("2024-04-01", False)):
        [found] = serious(lasting.incidents(FIXED, mute=[mute | {"until": until}])).itertuples()
        assert (found.id, found.status, found.muted) == (loud.id, "open", muted)
    [found] = serious(lasting.incidents(8, mute=[mute])).itertuples()
    assert (found.status, found.why_muted) == ("ended", "a new sensor")  # it became the reference


@pytest.mark.parametrize("reference", [FIXED, 8])
def test_a_muted_segment_does_not_hide_another(reference):
    frame = broken(broken(stream(30), "day >= 15 and shop == 'a'"), "day >= 28 and shop == 'b'")
    mute = [{"feature": "wind", "segment": "shop=a", "why": "known"}]
    found = serious(summary(frame, by=["shop", "gate"]).incidents(reference, mute=mute))
    assert found[["segments", "muted", "first_window"]].to_numpy().tolist() == [
        [["shop=b"], False, day(28)],
        [["shop=a"], True, day(15)],
    ]


def test_a_mute_that_ran_out_long_ago_splits_nothing():
    faulty = summary(broken(stream(20), "day >= 17 and shop != 'c'"), by=["shop"])
    mute = [{"feature": "wind", "segment": "shop=a", "why": "known", "until": "2024-01-01"}]
    found = serious(faulty.incidents(FIXED, mute=mute))
    assert found["segments"].map(sorted).tolist() == [["shop=a", "shop=b"]]


def test_an_accepted_change_ends_and_the_next_fault_is_measured_from_it():
    frame = broken(broken(stream(), "day >= 17"), "day >= 34", factor=0.1)
    accept = [{"feature": "wind", "since": "2024-03-21", "why": "now in knots"}]
    found = serious(summary(frame).incidents(8, accept=accept))
    assert found[["feature", "status", "first_window"]].to_numpy().tolist() == [
        ["wind", "open", day(34)],
        ["wind", "ended", day(17)],
    ]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"mute": [{"feature": "wnid", "why": "x"}]}, "Did you mean 'wind'"),
        ({"mute": [{"feature": "wind"}]}, r"drift\.mute\.why"),
        ({"mute": [{"feature": "wind", "segment": "UA", "why": "x"}]}, "column=value"),
        ({"accept": [{"feature": "wind", "since": "2024-03-05", "why": "x"}]}, "rolling"),
        ({"season": "day"}, "window = 'hour'"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, table, settings, said):
    changes = {f"drift__{key}": value for key, value in settings.items()}
    with pytest.raises(daskshap.InputError, match=said):
        jobs.run(tmp_path, drift__reference=FIXED, **changes)
    assert not (tmp_path / "out").exists()


def test_a_table_without_time_against_other_results():
    faulty = daskshap.summarize(broken(stream(2), "day >= 0"), EXPLAINER)
    found = faulty.incidents(daskshap.summarize(samples.table(2000), EXPLAINER)).iloc[0]
    assert (found["feature"], found["status"], found["first_window"]) == ("wind", "open", pd.NaT)


@pytest.mark.slow
def test_a_job_pages_while_an_incident_is_open_however_often_it_runs(tmp_path, call):
    frame = broken(stream(12), "day >= 10")
    jobs.write_days(tmp_path / "data", frame[frame["day"] < 10])
    job = jobs.job_file(tmp_path, drift__reference=8, reduce__by=[])
    assert call("run", job, "--fail-on-incident")[0] == 0
    assert daskshap.open_results("out").incidents().dtypes["first_window"] == "datetime64[us, UTC]"
    jobs.write_days(tmp_path / "data", frame[frame["day"] >= 10])
    assert "(high severity), open: since 2024-03-14, in 2 days" in call("run", job)[1]
    code, printed, _ = call("run", job, "--fail-on-incident", "--json")
    stored = json.loads((tmp_path / "out" / "incidents.json").read_text())
    counts = {"rows_explained": 0, "rows_reused": 7200, "rows_dropped": 0}
    assert code == 3 and json.loads(printed).items() >= (counts | {"incidents": stored}).items()
    assert stored[0]["first_window"] == "2024-03-14T00:00:00+00:00"
    assert daskshap.open_results("out").incidents()["id"].tolist() == [stored[0]["id"]]

    muted = ("--set", 'drift.mute=[{feature="wind", why="known"}]', "--overwrite")
    assert call("run", job, "--fail-on-incident", "--fail-on-drift", *muted)[0] == 0
    jobs.run(tmp_path, reduce__by=[])
    assert not (tmp_path / "out" / "incidents.json").exists()
