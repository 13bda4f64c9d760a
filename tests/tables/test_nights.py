"""A month of nights in each table format."""

import pandas as pd
import pytest

from tests import jobs
from tests.tables import lakes

pytestmark = pytest.mark.usefixtures("no_page")

LAKES = {
    "delta": lakes.PlainDelta,
    "delta by name": lakes.MappedDelta,
    "delta by id": lambda folder: lakes.MappedDelta(folder, "id"),
    "iceberg": lakes.Iceberg,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", LAKES)
def test_every_night_equals_a_fresh_run_and_the_librarys_own_rows(kind, tmp_path):
    lake, spare, yesterday = LAKES[kind](tmp_path / "data"), "spare", []
    for night in range(30):
        start = str(pd.Timestamp("2024-03-01") + pd.Timedelta(days=night))
        new = jobs.rows(20, night, 1, start).assign(**{spare: 1.0})
        lake.append(new)
        ids, step = new["id"].tolist(), night % 6
        expected = {"rows_explained": 20, "rows_dropped": 0}
        if step == 1:  # twice from one file
            lake.delete(yesterday[3:11])
            lake.delete(yesterday[-1:])
            expected["rows_dropped"] = 9
        elif step == 2:
            lake.update(yesterday[:2])
            expected = {"rows_explained": 22, "rows_dropped": 2}
        elif step == 3:
            lake.compact()
        elif step == 4:  # of a column that the job does not read
            lake.rename({spare: f"spare{night}"})
            spare = f"spare{night}"
        elif step == 5:  # the old files now hold each feature under the other's name
            lake.rename({"wind": "noise", "noise": "wind"})
            expected = {"rows_explained": len(lake.read()), "rows_dropped": len(lake.read()) - 20}
        yesterday = ids
        results = jobs.run(tmp_path, output__retain=False)
        assert results.manifest["last_run"].items() >= expected.items()
        jobs.assert_explains(results, lake.read())
        jobs.assert_same(results, jobs.run(tmp_path, output__path=tmp_path / f"fresh{night}"))
    assert jobs.counts(jobs.run(tmp_path))[0] == 0
