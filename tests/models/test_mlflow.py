"""Against a real registry on SQLite."""

import sys

import catboost
import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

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
    with pytest.warns(UserWarning, match="kernelshap"):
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
