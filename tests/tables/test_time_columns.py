"""Any date that a database can hold is a window or a placeholder."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskshap
from tests import jobs

pytestmark = pytest.mark.usefixtures("no_page")

FRAME = jobs.rows(60, days=3).assign(id=range(60))
DAYS = list(pd.date_range("2024-03-04", periods=3, tz="UTC"))
SECONDS = FRAME["ts"].astype("int64") // 10**6
FORMS = {
    "epoch_s": SECONDS,
    "epoch_ms": SECONDS * 1000.0,
    "%Y%m%d": FRAME["ts"].dt.strftime("%Y%m%d").astype(int),
}
PLACEHOLDERS = ["0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "9999-12-31"]


def run(folder, table, kind, **changes):
    path = folder / f"rows.{kind}"
    table.to_csv(path, index=False) if kind == "csv" else pq.write_table(pa.table(table), path)
    return jobs.run(folder, data__path=path, **changes)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("form", FORMS)
def test_numbers_are_times_once_a_key_gives_their_form(tmp_path, form, kind):
    table = FRAME.assign(ts=FORMS[form])
    if (form, kind) != ("%Y%m%d", "csv"):  # as text, that is an ISO date
        with pytest.raises(daskshap.InputError, match=r"data\.time_format"):
            run(tmp_path, table, kind)
    results = run(tmp_path, table, kind, data__time_format=form, data__start="2024-03-05")
    assert sorted(set(results.windows()["window"])) == DAYS[1:]
    jobs.assert_explains(results, FRAME[20:])


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Europe/Paris", "Africa/Monrovia"])
@pytest.mark.parametrize("stored", ["csv", "string", "date32", "timestamp[us]"])
def test_placeholders_have_no_window_and_old_dates_have_theirs(tmp_path, stored, zone):
    days = [*PLACEHOLDERS, "1905-06-01", "1965-06-01", *["2024-03-04"] * 53]
    if stored == "csv":
        table = FRAME.assign(ts=days)
    else:
        times = pa.array(np.array(days, "M8[D]")).cast(stored)
        table = pa.table(FRAME.drop(columns="ts")).append_column("ts", times)
    kind = "csv" if stored == "csv" else "parquet"
    results = run(tmp_path, table, kind, data__timezone=zone, drift__reference=1)
    assert results.manifest["rows_without_time"] == len(PLACEHOLDERS)
    assert sorted({f"{each:%Y-%m-%d}" for each in results.windows()["window"]}) == days[5:8]
    assert len(results.new_alerts()) == results.drift()["alert"].sum()
    assert len(jobs.values(results)) == 60
