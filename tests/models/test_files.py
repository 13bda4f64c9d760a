import os
import pickle

import catboost
import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer

import daskshap
from tests import samples
from tests.oracles import assert_close

X = samples.table()
MODEL = HistGradientBoostingRegressor(max_iter=3).fit(X, samples.target(X))


def test_skops_files_load_as_they_are(tmp_path):
    skops.io.dump(MODEL, tmp_path / "model.skops")
    assert_close(
        daskshap.Explainer(tmp_path / "model.skops")(X).model_output, MODEL.predict(X), 1e-12
    )


def test_a_skops_file_that_refers_to_other_code_is_refused(tmp_path):
    skops.io.dump(FunctionTransformer(os.getcwd), tmp_path / "model.skops")
    with pytest.raises(daskshap.InputError, match="getcwd"):
        daskshap.Explainer(tmp_path / "model.skops")


@pytest.mark.parametrize("name", ["model.pkl", "model.joblib"])
def test_pickles_need_permission(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(pickle.dumps(MODEL)) if name == "model.pkl" else joblib.dump(
        MODEL, path, compress=3
    )
    with pytest.raises(daskshap.InputError, match="allow_pickle"):
        daskshap.Explainer(path)
    assert_close(
        daskshap.Explainer(path, allow_pickle=True)(X).model_output, MODEL.predict(X), 1e-12
    )


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.98])
@pytest.mark.parametrize("form", ["json", "ubj", "txt", "skops"])
def test_a_file_cut_short_is_refused_by_name(tmp_path, form, share):
    if form == "txt":
        booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, samples.target(X)), 5)
        content = booster.model_to_string().encode()
    else:
        content = skops.io.dumps(MODEL) if form == "skops" else samples.booster().save_raw(form)
    (tmp_path / f"model.{form}").write_bytes(content[: int(share * len(content))])
    with pytest.raises(daskshap.InputError, match=f"model.{form}: this is not a") as refusal:
        daskshap.Explainer(tmp_path / f"model.{form}")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("name", ["selection", "splines", "catboost", "own code"])
def test_skops_files_of_other_parts(tmp_path, name):
    rows = samples.numeric(samples.table(missing=False))
    model = {
        "selection": make_pipeline(SelectKBest(f_regression, k=3), Ridge()),
        "splines": make_pipeline(SplineTransformer(), Ridge()),
        "catboost": catboost.CatBoostRegressor(3, verbose=0, allow_writing_files=False),
        "own code": make_pipeline(FunctionTransformer(np.nan_to_num), Ridge()),
    }[name].fit(rows, rows["wind"])
    skops.io.dump(model, path := tmp_path / "model.skops")
    explainer = daskshap.Explainer(path, rows[:2], "exact", allow_pickle=name == "own code")
    assert_close(explainer(rows[:5]).model_output, model.predict(rows[:5]), 1e-9)
