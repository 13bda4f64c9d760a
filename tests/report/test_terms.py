"""Each change of model is on its day."""

import pytest

import daskshap
from daskshap.reducers.versions import Version, Versions
from daskshap.report.terms import terms_of
from daskshap.times import stamps
from tests import jobs
from tests.life import models
from tests.report import reading

ROWS = models.rows(days=21, per_day=10)
EXPLAINER = daskshap.Explainer(jobs.model())


def days_of_terms(version_of, window):
    each = [
        Version(number, daskshap.summarize(rows, EXPLAINER, "ts", window=window)._summary)
        for number, rows in ROWS.groupby(version_of)
    ]
    terms = terms_of(Versions(each))
    return [(x.version, (stamps([x.first], "UTC")[0] - models.START).days) for x in terms]


@pytest.mark.parametrize("window", ["day", "week", "month"])
def test_a_rollback(window):
    assert days_of_terms(1 + ROWS["day"].between(4, 15), window)[:2] == [(1, 0), (2, 4)]
    [_, _, (version, day)] = days_of_terms(1 + ROWS["day"].between(4, 15), window)
    # Within one window, all that is known is that it came after the other's last row.
    assert (version, day) == (1, 15 if window == "month" else 16)


def test_late_rows_are_no_change():
    is_new = (ROWS["day"] >= 10) | (ROWS.index % 30 == 5)
    assert days_of_terms(1 + is_new, "day") == [(1, 0), (2, 10)]


@pytest.mark.slow
def test_the_page_of_a_job_that_was_rolled_back(tmp_path):
    for version, end in ((1, 4), (2, 16), (1, 21)):
        models.deploy(tmp_path, version)
        jobs.write_days(tmp_path / "data", ROWS[ROWS["day"] < end])
        results = jobs.run(tmp_path, reduce__window="week", **models.KEEP)
    lines = daskshap.plots.mean_output(results).layout.shapes
    changes = [(x.label.text, x.x0) for x in lines if x.type == "line"]
    assert changes == [("v2", "2024-03-08"), ("v1", "2024-03-20")]
    said = reading.text(reading.of(results))
    assert "2024-03-04 to 2024-03-07 and 2024-03-20 to 2024-03-24" in said
