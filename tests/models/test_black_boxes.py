"""A model that is only called gets what its owner gives it."""

import datetime

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from deltalake import write_deltalake
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import daskshap
from tests import jobs
from tests.oracles import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:Explaining this")

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["a", "b"])
REGIONS = ROWS.assign(region=["north", "south"] * 6)
NOTES = pd.DataFrame({"note": ["thanks a lot", "want a refund", "refund now", "all fine"]})


def by_region(table):
    """Like a model on dummies, it does not complain of a lost column."""
    return table["a"] + 10 * (table.get("region") == "north")


def run(folder, keep, **data):
    REGIONS.assign(id=range(12)).to_parquet(folder / "rows.parquet")
    job = daskshap.Job(
        model=by_region,
        data={"path": folder / "rows.parquet", "keep": keep, **data},
        explainer={"background": folder / "background"},
        output={"path": folder / "out"},
        cluster={"engine": "serial"},
    )
    return jobs.values(daskshap.run(job))["model_output"].to_numpy()


@pytest.mark.parametrize("form", ["hive", "delta"])
def test_it_gets_the_backgrounds_partition_columns(tmp_path, form):
    if form == "hive":
        REGIONS.to_parquet(tmp_path / "background", partition_cols=["region"])
    else:
        write_deltalake(tmp_path / "background", REGIONS, partition_by=["region"])
    assert_close(run(tmp_path, ["id"]), by_region(REGIONS), 1e-12)


def test_a_kept_column_that_it_uses_is_not_taken_from_it(tmp_path):
    (tmp_path / "background").mkdir()
    REGIONS.assign(id=range(12)).to_parquet(tmp_path / "background" / "rows.parquet")
    with pytest.raises(daskshap.InputError, match=r"also gets.*'region'.*data\.features"):
        run(tmp_path, ["id", "region"])
    found = run(tmp_path, ["id", "region"], features=["a", "region"])
    assert_close(found, by_region(REGIONS), 1e-12)


@pytest.mark.parametrize("kind", [sm.OLS, sm.GLM, sm.NegativeBinomial])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.filterwarnings("ignore")
def test_statsmodels_binds_by_name(kind, constant):
    trained_on = sm.add_constant(ROWS) if constant else ROWS
    model = kind(np.exp(ROWS["a"] + 1).round(), trained_on).fit()
    table = ROWS[["b", "a"]]
    found = daskshap.Explainer(model, table[:5])(table)
    assert_close(found.model_output, model.predict(trained_on).to_numpy(), 1e-12)


@pytest.mark.parametrize("background", [NOTES[:1], NOTES])
def test_a_pipeline_of_text_gets_its_column(background):
    model = make_pipeline(TfidfVectorizer(), Ridge(0.01)).fit(NOTES["note"], [0, 9, 10, 1])
    for rows in (NOTES[2:3], NOTES):
        found = daskshap.Explainer(model, background)(rows)
        assert_close(found.model_output, model.predict(rows["note"]), 1e-12)
    with pytest.raises(daskshap.InputError, match=r"text.*`features`"):
        daskshap.Explainer(model, background.assign(id=1))


def test_so_does_one_inside_a_wrapper():
    inner = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = CalibratedClassifierCV(inner, cv=2).fit(NOTES["note"], [0, 1, 1, 0])
    found = daskshap.Explainer(model, NOTES)(NOTES)
    assert_close(found.model_output, model.predict_proba(NOTES["note"])[:, 1], 1e-12)


def test_a_pipeline_of_records_gets_those():
    records = REGIONS.to_dict("records")
    model = make_pipeline(DictVectorizer(), Ridge()).fit(records, by_region(REGIONS))
    found = daskshap.Explainer(model, REGIONS[:3])(REGIONS)
    assert_close(found.model_output, model.predict(records), 1e-12)


def test_lists_and_structs_arrive_whether_it_uses_them_or_not():
    day = datetime.date(2024, 3, 4)
    rows = ROWS.assign(
        tags=[["new", "sale"][: at % 3] for at in range(12)],
        order=[{"on": day.replace(day=at + 1)} for at in range(12)],
    )
    ignoring = make_pipeline(make_column_transformer((PCA(1), ["a", "b"])), Ridge())
    ignoring.fit(rows, rows["a"])
    found = daskshap.Explainer(ignoring, rows[:2])(rows)
    assert_close(found.model_output, ignoring.predict(rows), 1e-12)
    assert_close(found.values[:, 2:], np.zeros((12, 2)), 1e-12)

    def using(table):
        return table["tags"].map(len) + table["order"].map(lambda order: order["on"].day)

    assert_close(daskshap.Explainer(using, rows[:2])(rows).model_output, using(rows), 1e-12)


def test_long_ids_arrive_unrounded():
    rows = pd.DataFrame({"customer": 2**60 + np.arange(6)})
    found = daskshap.Explainer(lambda table: table["customer"] % 2, rows[:2])(rows)
    assert found.model_output.tolist() == [0, 1] * 3


@pytest.mark.parametrize("returned", [pd.DataFrame, dict])
def test_its_outputs_keep_their_names(returned):
    def model(table):
        verdict = np.where(table["a"] > 0, "yes", "no")
        return returned({"verdict": verdict, "a": table["a"], "score": table["a"] * table["b"]})

    assert daskshap.Explainer(model, ROWS).output_names == ["a", "score"]
    found = daskshap.Explainer(model, ROWS, outputs=["score"])(ROWS)
    assert_close(found.model_output, ROWS["a"] * ROWS["b"], 1e-12)


def test_its_errors_keep_their_cause():
    def long(table):
        raise ValueError(f"Bad input:\n{pd.concat([table] * 99).to_string()}\nb must be whole")

    def wrapped(table):
        try:
            return table["absent"]
        except KeyError as error:
            raise RuntimeError("scoring failed") from error

    for model, said in ((long, "Bad input.*b must be whole"), (wrapped, "failed.*'absent'")):
        with pytest.raises(daskshap.InputError, match=said) as raised:
            daskshap.Explainer(model, ROWS)
        assert len(str(raised.value)) < 1000
