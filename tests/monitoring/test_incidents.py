import json

import numpy as np
import pandas as pd
import pytest

import daskshap
from daskshap.report.verdicts import verdict
from tests import jobs
from tests.monitoring.streams import (
    EXPLAINER,
    FIXED,
    changed,
    day,
    incidents,
    stream,
    summary,
    the_incident,
)


@pytest.fixture(scope="module")
def lasting():
    return summary(changed(stream(36), "day >= 17"), by=["shop", "gate"])


@pytest.mark.parametrize("reference", [None, FIXED, 8])
def test_a_long_fault_is_one_incident_that_never_becomes_the_reference(lasting, reference):
    [found] = lasting.incidents(reference).itertuples()
    assert (found.feature, found.segments, found.outputs) == ("wind", [], ["output"])
    assert (found.first_window, found.last_window, found.windows) == (day(17), day(35), 19)
    assert (found.status, found.severity, found.muted) == ("open", "high", False)
    assert "temp" in found.echoes  # which the model multiplies with the wind
    later = stream(36).query("day >= 17")
    clean, faulty = (EXPLAINER(x).model_output.mean() for x in (later, changed(later, "day > 0")))
    assert found.output_shift == pytest.approx(faulty - clean, rel=0.1)

    table = lasting.drift(reference)
    assert table["alert"].equals(table["score"] >= 1)
    assert set(table.query("alert")["incident"]) == {found.id}
    assert table["output_shift"].iloc[-1] == pytest.approx(faulty - clean, rel=0.3)
    by_cell = table.groupby(["window", "segment"], dropna=False)
    assert np.allclose(by_cell["mean_shift"].sum(), by_cell["output_shift"].first(), atol=1e-12)


def test_its_id_holds_from_night_to_night_until_it_is_mended():
    frame = changed(stream(22), "day in (18, 19)")
    seen = [incidents(frame.query("day <= @night")) for night in (17, 18, 19, 20)]
    assert [each["status"].tolist() for each in seen] == [[], ["open"], ["open"], ["ended"]]
    assert pd.concat(seen)["id"].nunique() == 1


@pytest.mark.parametrize("shops", [["b"], ["a", "c"]])
def test_a_fault_in_some_segments_names_them(shops):
    found = the_incident(changed(stream(20), f"day >= 17 and shop in {shops}"), by=["shop", "gate"])
    assert found.segments == [f"shop={each}" for each in shops]


def test_two_causes_are_two_incidents_and_only_what_is_asked_for_pages():
    faulty = summary(
        changed(changed(stream(20), "day >= 17"), "day >= 16", "noise", lambda x: x / 9)
    )
    assert faulty.incidents()[["feature", "severity", "pages"]].to_numpy().tolist() == [
        ["wind", "high", True],
        ["noise", "low", True],
    ]
    assert faulty.incidents(min_severity="high")["pages"].tolist() == [True, False]
    assert not faulty.incidents(page=["table"])["pages"].any()
    assert verdict(faulty._plot_data()) == ("alert", "2 incidents are open: wind and noise.")


def test_a_slow_change_is_drift_which_pages_only_those_who_ask():
    frame = stream(70, rows=200)
    frame["wind"] *= 1.03 ** (frame["day"] - 28).clip(0)
    slow = summary(frame)
    [found] = slow.incidents().itertuples()
    assert (found.kind, found.feature, found.status, found.pages) == (
        "drift",
        "wind",
        "open",
        False,
    )
    lines = slow.drift().query("alert")
    assert set(lines["kind"]) == {"drift"} and lines["score"].between(1, 2).all()
    assert found.output_shift == pytest.approx(lines["mean_shift"].mean())
    assert slow.incidents(page=["drift"])["pages"].all()
    assert slow.incidents(accept=[{"feature": "wind", "since": day(30), "why": "fine"}]).empty
    assert verdict(slow._plot_data()) == ("earlier", "Nothing is broken. Drifting: wind.")


@pytest.mark.parametrize(
    ("rows", "mood", "words"),
    [
        (20 * 400, "quiet", "No incident in 20 days"),
        (3 * 400, "earlier", "3 days of history"),
        (20 * 400 + 3, "earlier", "too few rows"),
    ],
)
def test_all_is_well_only_if_the_latest_window_was_judged(rows, mood, words):
    found, sentence = verdict(summary(stream()[:rows])._plot_data())
    assert found == mood and words in sentence
    assert ("Nothing is broken" in sentence) == (mood == "quiet")


def test_a_muted_incident_stays_visible_until_its_mute_ends(lasting):
    mute = {"feature": "wind", "why": "a new sensor"}
    [loud] = lasting.incidents().itertuples()
    for until, muted in ((None, True), ("2024-05-01", True), ("2024-04-01", False)):
        [found] = lasting.incidents(mute=[mute | {"until": until}]).itertuples()
        assert (found.id, found.status, found.muted, found.pages) == (
            loud.id,
            "open",
            muted,
            not muted,
        )


def test_a_mute_hides_no_other_segment_or_feature():
    mute = [{"feature": "wind", "segment": "shop=a", "why": "known"}]
    frame = changed(stream(), "day >= 15 and shop == 'a'")
    assert not the_incident(frame, by=["shop", "gate"], mute=mute).pages
    found = the_incident(
        changed(frame, "day >= 28 and shop == 'b'"), by=["shop", "gate"], mute=mute
    )
    assert (found.segments, found.pages) == (["shop=a", "shop=b"], True)
    found = incidents(changed(frame, "day >= 15", "hour"), by=["shop"], mute=mute)
    assert found[["features", "pages"]].to_numpy().tolist() == [[["hour"], True], [["wind"], False]]


@pytest.mark.parametrize("reference", [None, FIXED, 8])
def test_an_accepted_change_ends_and_the_next_fault_is_measured_from_it(reference):
    frame = changed(changed(stream(36), "day >= 17"), "day >= 34", change=lambda x: x / 10)
    accept = [{"feature": "wind", "since": "2024-03-21", "why": "now in knots"}]
    found = incidents(frame, reference=reference, accept=accept).query("pages")
    assert found[["feature", "status", "first_window"]].to_numpy().tolist() == [
        ["wind", "open", day(34)],
        ["wind", "ended", day(17)],
    ]


def test_a_change_may_be_accepted_from_today_on():
    accept = [{"feature": "wind", "since": day(30), "why": "now in knots"}]
    assert the_incident(changed(stream(), "day >= 17"), accept=accept).status == "ended"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"mute": [{"feature": "wnid", "why": "x"}]}, "Did you mean 'wind'"),
        ({"mute": [{"feature": "wind"}]}, r"drift\.mute\.why"),
        ({"mute": [{"feature": "wind", "segment": "UA", "why": "x"}]}, "column=value"),
        ({"max_age": "2 days"}, "'12h', '2d'"),
        ({"page": ["brake"]}, "'break'"),
        ({"season": "day"}, "window = 'hour'"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, table, settings, said):
    changes = {f"drift__{key}": value for key, value in settings.items()}
    with pytest.raises(daskshap.InputError, match=said):
        jobs.run(tmp_path, drift__reference=FIXED, **changes)
    assert not (tmp_path / "out").exists()


def test_a_table_without_time_against_other_results():
    faulty = daskshap.summarize(changed(stream(2), "day >= 0"), EXPLAINER)
    found = faulty.incidents(daskshap.summarize(stream(5, seed=2), EXPLAINER)).iloc[0]
    assert (found["feature"], found["status"], found["first_window"]) == ("wind", "open", pd.NaT)
    assert found["pages"]


@pytest.mark.slow
def test_a_job_pages_while_an_incident_is_open_however_often_it_runs(tmp_path, call):
    frame = changed(stream(12), "day >= 10")
    jobs.write_days(tmp_path / "data", frame[frame["day"] < 10])
    job = jobs.job_file(tmp_path, reduce__by=[])
    assert call("run", job, "--fail-on-incident")[0] == 0
    assert daskshap.open_results("out").incidents().dtypes["first_window"] == "datetime64[us, UTC]"
    jobs.write_days(tmp_path / "data", frame[frame["day"] >= 10])
    assert "(break, high severity), open: since 2024-03-14, in 2 days" in call("run", job)[1]
    code, printed, _ = call("run", job, "--fail-on-incident", "--json")
    stored = json.loads((tmp_path / "out" / "incidents.json").read_text())
    counts = {"rows_explained": 0, "rows_reused": 4800, "rows_dropped": 0}
    assert code == 3 and json.loads(printed).items() >= (counts | {"incidents": stored}).items()
    assert stored[0]["first_window"] == "2024-03-14T00:00:00+00:00"
    assert daskshap.open_results("out").incidents()["id"].tolist() == [stored[0]["id"]]

    muted = ("--set", 'drift.mute=[{feature="wind", why="known"}]', "--overwrite")
    assert call("run", job, "--fail-on-incident", "--fail-on-drift", *muted)[0] == 0
    jobs.run(tmp_path, reduce__by=[], drift__enabled=False)
    assert not (tmp_path / "out" / "incidents.json").exists()
