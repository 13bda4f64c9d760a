"""A service gives the job's values and reasons, from dicts, in threads and after a pickle."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xgboost

import daskshap
from daskshap.explainers.agreement import Disagreement
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "income": np.where(RNG.random(300) < 0.1, np.nan, RNG.normal(size=300)),
        "visits": RNG.integers(0, 9, 300),
        "member": RNG.random(300) < 0.5,
        "shop": pd.Categorical(RNG.choice(["north", "south", "west", None], 300)),
    }
)
LATE = (
    TABLE["income"].fillna(1) + TABLE["member"] * TABLE["shop"].cat.codes + TABLE["visits"] / 4
) > 1
MODEL = xgboost.XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1).fit(TABLE, LATE)
RECORDS = TABLE.astype(object).where(TABLE.notna(), None).to_dict("records")
JOB = """
model.path = "model.json"
data = { path = "rows.parquet", keep = ["id"] }
explainer = { scale = "response", background = "background.parquet", background_rows = 40 }
reasons = { top = 2, direction = "up", names = { income = "Low income" } }
output.path = "out"
cluster.engine = "serial"
"""


def test_a_service_gives_the_jobs_reasons_without_its_table(tmp_path, no_page):
    MODEL.save_model(tmp_path / "model.json")
    TABLE.to_parquet(tmp_path / "background.parquet")
    TABLE.assign(id=TABLE.index).to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "job.toml").write_text(JOB)
    stored = daskshap.run(tmp_path / "job.toml").values().compute(scheduler="sync")
    (tmp_path / "rows.parquet").unlink()
    shutil.rmtree(tmp_path / "out")
    explainer = pickle.loads(pickle.dumps(daskshap.Explainer.from_job(tmp_path / "job.toml")))
    served = [explainer(record | {"id": 7}) for record in RECORDS[:60]]
    values = np.concatenate([each.values for each in served])
    assert_close(values, stored.filter(like="phi_")[:60].to_numpy(), 1e-9)
    reasons = pd.concat([each.reasons() for each in served], ignore_index=True)
    pd.testing.assert_frame_equal(reasons, stored.filter(like="reason_")[:60], check_dtype=False)
    assert "Low income" in set(reasons["reason_1"])
    assert served[0].reasons(top=4).shape == (1, 12)


@pytest.mark.parametrize("background", [None, TABLE[:30]])
def test_records_equal_a_table_in_any_thread(background):
    explainer = daskshap.Explainer(MODEL, background)
    expected = explainer(TABLE).values
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda record: explainer(record).values[0], RECORDS))
    assert_close(np.array(found), expected, 1e-12)
    for count in (0, 5, 300):
        assert_close(explainer(RECORDS[:count]).values, expected[:count], 1e-12)


def test_odd_records_are_read_as_a_table_would_be():
    explainer = daskshap.Explainer(MODEL)
    explainer(RECORDS[0]), explainer(RECORDS[0])
    for change in ({"shop": "moon"}, {"visits": np.int8(3)}, {"income": np.nan}, {"member": 1}):
        record = RECORDS[0] | change
        assert_close(explainer(record).values, explainer(pd.DataFrame([record])).values, 1e-12)
    assert explainer(RECORDS[0] | {"shop": "moon"}).unseen == {"shop": 1}
    with pytest.raises(daskshap.InputError, match="'income' holds text"):
        explainer(RECORDS[0] | {"income": "high"})
    with pytest.raises(daskshap.InputError, match="'visits'"):
        explainer([RECORDS[0], {"income": 1, "member": True, "shop": "north"}])


def test_a_record_with_a_new_label_is_still_checked(monkeypatch):
    explainer = daskshap.Explainer(MODEL)
    for _ in range(3):
        explainer(RECORDS[0] | {"shop": "north"})
    monkeypatch.setattr(explainer._method, "mean", explainer._method.mean + 1)
    monkeypatch.setattr(explainer._method, "base", explainer._method.base + 1)
    explainer(RECORDS[0] | {"shop": "north"})
    for _ in range(2):
        with pytest.raises(Disagreement):
            explainer(RECORDS[0] | {"shop": "south"})


def test_a_function_pickles_too():
    explainer = daskshap.Explainer(lambda rows: rows["visits"] ** 2, TABLE[["visits"]], "exact")
    copy = pickle.loads(pickle.dumps(explainer))
    assert_close(copy({"visits": 2}).values, [[4 - (TABLE["visits"] ** 2).mean()]], 1e-12)
