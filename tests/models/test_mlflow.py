"""Against a real registry on SQLite."""

import importlib
import sys
from contextlib import contextmanager

import catboost
import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import daskshap
from tests import jobs, samples
from tests.life import models
from tests.oracles import assert_close

pytestmark = pytest.mark.slow

X = samples.numeric(samples.table(missing=False))
Y = samples.target(samples.table(missing=False))


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow

        mlflow.create_experiment("tests", (folder / "artifacts").as_uri())
        mlflow.set_experiment("tests")
        yield mlflow


def register(mlflow, flavour, name, *model, **settings):
    with mlflow.start_run():
        log = getattr(mlflow, flavour).log_model
        settings["artifact_path" if flavour == "spark" else "name"] = "model"
        return log(*model, registered_model_name=name, pip_requirements=[], **settings)


def forest():
    return RandomForestRegressor(3, max_depth=3).fit(X.to_numpy(), Y)


QUIET = {"verbose": 0, "allow_writing_files": False}
FLAVOURS = {
    "xgboost": lambda: samples.booster(X.to_numpy(), Y),
    "lightgbm": lambda: lightgbm.train({"verbose": -1}, lightgbm.Dataset(X.to_numpy(), Y), 3),
    "catboost": lambda: catboost.CatBoostRegressor(3, **QUIET).fit(X.to_numpy(), Y),
    "sklearn": forest,
}


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_flavour_is_unwrapped_and_named_by_its_signature(mlflow, flavour, tmp_path):
    model, signature = FLAVOURS[flavour](), mlflow.models.infer_signature(X, Y)
    skops = {"serialization_format": "skops", "skops_trusted_types": ["sklearn.tree._tree.Tree"]}
    settings = skops if flavour == "sklearn" else {}
    logged = register(mlflow, flavour, flavour, model, signature=signature, **settings)
    folder = mlflow.artifacts.download_artifacts(logged.model_uri, dst_path=tmp_path)
    uris = [f"models:/{flavour}/{version}" for version in (1, "latest")]
    places = [*uris, logged.model_uri, f"runs:/{logged.run_id}/model", folder]
    expected = daskshap.Explainer(model)(X.to_numpy()).values
    for given in (*places, mlflow.pyfunc.load_model(uris[0])):
        explainer = daskshap.Explainer(given)
        assert (explainer.method, explainer.feature_names) == ("treeshap", list(X.columns))
        assert_close(explainer(X.iloc[:, ::-1].assign(other=1)).values, expected, 1e-12)


def test_a_pickle_needs_leave(mlflow):
    register(mlflow, "sklearn", "pickled", forest(), serialization_format="cloudpickle")
    with pytest.raises(daskshap.InputError, match=r"models:/pickled/1.*allow_pickle"):
        daskshap.Explainer("models:/pickled/1")
    assert daskshap.Explainer("models:/pickled/1", allow_pickle=True).method == "treeshap"


def test_a_model_of_ones_own_is_sampled_with_its_signatures_types(mlflow):
    class Rule(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return 2 * model_input["hour"] + (model_input["carrier"] == "UA")

    rows = samples.table(9, missing=False).astype({"carrier": str, "hour": np.int32})
    signature = mlflow.models.infer_signature(rows[["hour", "carrier"]])
    register(mlflow, "pyfunc", "rule", python_model=Rule(), signature=signature)
    with pytest.raises(daskshap.InputError, match="allow_pickle"):
        daskshap.Explainer("models:/rule/1", rows)
    with pytest.warns(UserWarning, match="sampling"):
        explainer = daskshap.Explainer("models:/rule/1", rows, allow_pickle=True)
    terms = np.c_[2 * rows["hour"], rows["carrier"] == "UA"]
    assert_close(explainer(rows).values, terms - terms.mean(axis=0), 1e-12)


def test_a_run_resolves_an_alias_once_and_records_the_version(mlflow, tmp_path, table, monkeypatch):
    client, job = mlflow.MlflowClient(), {"model__path": "models:/delay@champion"}
    for model in (jobs.model(), samples.booster(rounds=3)):
        register(mlflow, "xgboost", "delay", model)
    client.set_registered_model_alias("delay", "champion", 1)
    resolve = mlflow.MlflowClient.get_model_version_by_alias

    def resolve_and_promote(*arguments):
        found = resolve(*arguments)
        client.set_registered_model_alias("delay", "champion", 2)
        return found

    monkeypatch.setattr(mlflow.MlflowClient, "get_model_version_by_alias", resolve_and_promote)
    results = daskshap.run(jobs.job_file(tmp_path, **job))
    jobs.assert_explains(results, table)
    assert results.manifest["model_source"] == "models:/delay@champion"
    assert results.manifest["model"].items() >= {"uri": "models:/delay/1", "version": 1}.items()
    with pytest.raises(daskshap.InputError, match="the model changed"):
        jobs.run(tmp_path, **job)
    assert jobs.counts(jobs.run(tmp_path, model__path="models:/delay/1")) == (0, 600)


def test_a_spark_model(mlflow, spark):
    from pyspark.ml import Pipeline, feature, regression

    rows = spark.createDataFrame(X.assign(label=Y)).coalesce(1)
    assembler = feature.VectorAssembler(inputCols=list(X.columns), outputCol="features")
    model = Pipeline(stages=[assembler, regression.DecisionTreeRegressor()]).fit(rows)
    register(mlflow, "spark", "spark", model)
    expected = model.transform(rows).toPandas()["prediction"].to_numpy()
    assert_close(daskshap.Explainer("models:/spark/1")(X).model_output, expected, 1e-12)


@pytest.mark.parametrize("uri", ["models:/none@champion", "models:/none/3", "runs:/0/model"])
def test_an_unknown_model_is_named(mlflow, uri):
    with pytest.raises(daskshap.InputError, match=f"{uri}.*MLFLOW_TRACKING_URI"):
        daskshap.Explainer(uri)


def test_without_mlflow_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(daskshap.InputError, match="extra `mlflow`"):
        daskshap.Explainer("models:/credit/1")


def test_with_keep_new_rows_follow_an_alias_that_moves(mlflow, tmp_path):
    job, rows = {"model__path": "models:/rain@champion"} | models.KEEP, models.rows()
    for version, part in ((1, rows[:300]), (2, rows[300:])):
        register(mlflow, "xgboost", "rain", models.model(version))
        mlflow.MlflowClient().set_registered_model_alias("rain", "champion", version)
        jobs.write_days(tmp_path / "data", part)
        results = jobs.run(tmp_path, **job)
    models.assert_explains(results, rows, 1 + rows["day"] // 3)
    uris = [each["model"]["uri"] for each in results.manifest["models"]]
    assert uris == ["models:/rain/1", "models:/rain/2"]


SCRIPT = """
import mlflow
import helpers

class Score(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.weight = context.model_config["weight"]

    def predict(self, context, model_input, params=None):
        return self.weight * helpers.scaled(model_input["wind"]).to_numpy()

mlflow.models.set_model(Score())
"""


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    """Writes a module that only the machine of training has, and imports it for a while."""

    @contextmanager
    def written(factor):
        (tmp_path / "helpers.py").write_text(f"def scaled(x):\n    return {factor} * x\n")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", True)
            patch.setattr(sys, "path", [str(tmp_path), *sys.path])
            sys.modules.pop("helpers", None)
            yield importlib.import_module("helpers")
        sys.modules.pop("helpers", None)

    return written


def test_code_and_configuration_reach_workers_and_tell_models_apart(
    mlflow, helpers, tmp_path, table, scheduler
):
    (tmp_path / "score.py").write_text(SCRIPT)
    table[["wind"]][:3].to_parquet(tmp_path / "background.parquet")
    versions = {"first": (1, 2), "again": (1, 2), "configured": (5, 2), "edited": (1, 3)}
    for name, (weight, factor) in versions.items():
        with helpers(factor):
            mlflow.pyfunc.save_model(
                tmp_path / name,
                python_model=str(tmp_path / "score.py"),
                model_config={"weight": weight},
                code_paths=[str(tmp_path / "helpers.py")],
                pip_requirements=[],
            )
    job = {"model__allow_pickle": True, "explainer__background": tmp_path / "background.parquet"}
    job |= {"cluster__engine": "dask", "cluster__address": scheduler, "explainer__method": "exact"}
    jobs.run(tmp_path, model__path=tmp_path / "first", **job)
    assert jobs.counts(jobs.run(tmp_path, model__path=tmp_path / "again", **job)) == (0, 600)
    for name in ("configured", "edited"):
        with pytest.raises(daskshap.InputError, match="the model changed"):
            jobs.run(tmp_path, model__path=tmp_path / name, **job)
        found = jobs.values(jobs.run(tmp_path, True, model__path=tmp_path / name, **job))
        assert_close(found["model_output"], np.prod(versions[name]) * table["wind"], 1e-12)


def test_an_unwrapped_flavour_brings_its_code_paths(mlflow, helpers, tmp_path, scheduler):
    expected = {}
    for factor in (2, 3):
        with helpers(factor) as module:
            model = make_pipeline(FunctionTransformer(module.scaled), Ridge(1e4)).fit(X, Y)
            settings = {"serialization_format": "cloudpickle", "pip_requirements": []}
            code = [str(tmp_path / "helpers.py")]
            mlflow.sklearn.save_model(model, tmp_path / str(factor), code_paths=code, **settings)
            expected[tmp_path / str(factor)] = model.predict(X[:9])
    for path, predicted in expected.items():
        explainer = daskshap.Explainer(path, X[:2], "exact", allow_pickle=True)
        with Client(scheduler):
            found = daskshap.explain(dd.from_pandas(X[:9], npartitions=2), explainer).compute()
        assert_close(found["model_output"], predicted, 1e-12)


def test_columns_are_cast_to_the_signature_where_nothing_is_lost(mlflow, tmp_path):
    class Rule(mlflow.pyfunc.PythonModel):
        def predict(self, context, rows, params=None):
            texts = rows["plan"].str.len() + rows["zip"].str.len()
            return rows["rate"] * texts + rows["visits"] + rows["paid"] + rows["since"].dt.day

    rows = pd.DataFrame({"rate": np.float32([0.1, 0.7]), "plan": ["free", "premium"]})
    rows = rows.assign(zip=["150", "9020"], visits=np.int32([3, 4]), paid=[True, False])
    rows["since"] = pd.to_datetime(["2024-03-04", "2024-03-09"]).as_unit("ns")
    signature = mlflow.models.infer_signature(rows)
    path = tmp_path / "model"
    mlflow.pyfunc.save_model(path, python_model=Rule(), signature=signature, pip_requirements=[])
    loose = rows.astype({"plan": "category", "zip": int, "visits": float, "paid": int})
    loose = loose.assign(rate=[0.1, 0.7], since=rows["since"].astype(str))
    found = daskshap.Explainer(path, loose, "exact", allow_pickle=True)(loose)
    assert_close(found.model_output, Rule().predict(None, rows), 1e-6)
    with pytest.raises(daskshap.InputError, match=r"visits.*float64 to int32"):
        daskshap.Explainer(path, loose.assign(visits=0.5), "exact", allow_pickle=True)
