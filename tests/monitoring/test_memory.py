"""A night judges only what has changed, and agrees with one run on all rows."""

import numpy as np
import pandas as pd
import pytest

import daskshap
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.incidents import incidents_table
from daskshap.monitoring.monitor import Monitor
from daskshap.monitoring.watch import Watch
from daskshap.store import memories
from tests import jobs
from tests.monitoring.streams import FIXED, changed, day, stream, summary


def monitored(frame, last_night=None, **settings):
    memory = last_night and memories.decode(memories.encode(last_night.memory))
    versions = summary(frame, by=["shop"])._versions
    return Monitor(versions, DriftSection(**settings), memory)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "reference"),
    [(0, None), *(pytest.param(*x, marks=pytest.mark.slow) for x in [(1, 8), (2, FIXED)])],
)
def test_nights_with_late_and_corrected_rows_agree_with_one_run(seed, reference):
    rng, frame = np.random.default_rng(seed), stream(45, rows=120, seed=seed)
    frame["shop"] = frame["shop"].mask((frame["day"] > 25) & (frame.index % 4 == 0), "A new one")
    settings, night, kinds = {"reference": reference}, None, set()
    for rows in np.sort(rng.integers(16 * 120, len(frame), 7)):
        first = rng.integers(8, rows // 120 + 1)
        days = f"{first} <= day < {first + rng.choice([1, 3, 30])}"
        if rng.random() < 0.3:
            frame = frame.query(f"day != {first} or shop == 'a'")
        else:
            frame = changed(
                frame, days, rng.choice(["wind", "hour"]), lambda x: x * rng.choice([0.1, 10])
            )
        if rng.random() < 0.3:
            settings["accept"] = [{"feature": "wind", "since": day(first), "why": "fine"}]
        night, whole = (
            monitored(frame[:rows], night, **settings),
            monitored(frame[:rows], **settings),
        )
        pd.testing.assert_frame_equal(night.table, whole.table)
        pd.testing.assert_frame_equal(
            *(incidents_table(x.incidents, "UTC") for x in (night, whole))
        )
        kinds |= {each.kind for each in night.incidents}
    assert "break" in kinds


def test_a_night_costs_what_is_new(monkeypatch):
    frame, judged, step = stream(100, rows=30), [], Watch.step
    first = monitored(frame.query("day < 99"))
    assert len(first.memory.checkpoints) < 10
    monkeypatch.setattr(Watch, "step", lambda *given: judged.append(1) or step(*given))
    late = changed(frame, "day == 94")
    for rows, most in ((frame.query("day < 99"), 1), (frame, 2), (late, 8)):
        judged.clear()
        assert len(monitored(rows, first).table)
        assert 1 <= len(judged) <= most


@pytest.mark.slow
def test_an_incident_outlives_the_windows_before_it():
    frame, night, seen = changed(stream(40, rows=150), "12 <= day < 36"), None, set()
    for last in range(13, 38, 3):
        night = monitored(frame.query("@last - 13 <= day <= @last"), night)
        [found] = night.incidents
        seen.add((found.id, found.first_window))
        assert found.status == ("open" if last < 36 else "ended")
    assert [first for _, first in seen] == [day(12)]


@pytest.mark.slow
def test_a_folder_whose_memory_is_damaged_judges_anew(tmp_path):
    jobs.write_days(tmp_path / "data", changed(stream(12), "day >= 10"))
    expected = jobs.run(tmp_path).incidents()
    [memory] = (tmp_path / "out" / "_state" / "run").glob("monitor-*")
    memory.write_bytes(memory.read_bytes()[:-9])
    assert len(expected) == 1
    pd.testing.assert_frame_equal(daskshap.open_results(tmp_path / "out").incidents(), expected)
    pd.testing.assert_frame_equal(jobs.run(tmp_path).incidents(), expected)
