"""Against Spark's own `transform`."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

import daskshap
from tests import jobs, samples
from tests.oracles import assert_close

NUMBERS = ["temp", "wind", "hour", "count"]


@pytest.fixture(scope="module")
def ml(spark):
    from pyspark import ml

    return ml


@pytest.fixture(scope="module")
def rows(spark):
    frame = jobs.rows(300)
    y = samples.target(frame)
    frame = frame.assign(
        y=y,
        late=(y > 2) * 1.0,
        grade=np.array(["low", "middle", "high"])[np.digitize(y, [1, 3])],
        count=(frame["hour"] * 7 % 10).astype("Int64").mask(frame["wind"] > 4),
        night=frame["hour"] // 12 / 2,
        pair=[[a, b] for a, b in zip(frame["noise"], frame["wind"] // 2, strict=True)],
    )
    from pyspark.ml.functions import array_to_vector

    remote = spark.createDataFrame(pa.Table.from_pandas(frame).replace_schema_metadata())
    return remote.withColumn("pair", array_to_vector("pair")).repartition(1).cache()


def front(ml, *, one_hot=True, scaler=None, also=()):
    labels = ["carrier", "gate", "night"]
    indexed, encoded, filled = (
        [f"{x} {step}" for x in names]
        for names, step in ((labels, "i"), (labels, "e"), (NUMBERS, "f"))
    )
    make = ml.feature
    stages = [
        make.StringIndexer(inputCols=labels, outputCols=indexed, handleInvalid="keep"),
        make.OneHotEncoder(inputCols=indexed, outputCols=encoded),
        make.Imputer(inputCols=NUMBERS, outputCols=filled),
        make.StringIndexer(inputCol="grade", outputCol="class"),
        make.VectorAssembler(
            inputCols=[*(encoded if one_hot else indexed), *also, *filled],
            outputCol="raw" if scaler else "features",
        ),
    ]
    return [*stages, scaler.setInputCol("raw").setOutputCol("features")] if scaler else stages


def pipelines(ml):
    from xgboost.spark import SparkXGBClassifier, SparkXGBRegressor

    of, to, make = ml.classification, ml.regression, ml.feature
    small = {"maxDepth": 4, "seed": 1}
    late, y, grade = ({"labelCol": name} for name in ("late", "y", "class"))
    return {
        "tree": [*front(ml, one_hot=False), to.DecisionTreeRegressor(**y, **small)],
        "tree of classes": [*front(ml), of.DecisionTreeClassifier(**late, **small)],
        "forest": [
            *front(ml, scaler=make.MaxAbsScaler()),
            to.RandomForestRegressor(numTrees=3, **y, **small),
        ],
        "forest of classes": [
            *front(ml, one_hot=False),
            of.RandomForestClassifier(numTrees=3, **grade, **small),
        ],
        "boosted": [
            *front(ml, scaler=make.VectorIndexer(maxCategories=12)),
            to.GBTRegressor(maxIter=3, **y, **small),
        ],
        "boosted classes": [
            *front(ml, also=["pair"]),
            of.GBTClassifier(maxIter=3, **late, **small),
        ],
        "linear": [
            *front(ml, scaler=make.MinMaxScaler(min=-1.0)),
            to.LinearRegression(regParam=0.1, **y),
        ],
        "logistic": [
            *front(ml, scaler=make.StandardScaler(withMean=True), also=["pair"]),
            of.LogisticRegression(maxIter=5, **late),
        ],
        "two-sided logistic": [
            make.QuantileDiscretizer(inputCol="noise", outputCol="bucket", numBuckets=4),
            *front(ml, scaler=make.RobustScaler(withCentering=True), also=["bucket"]),
            of.LogisticRegression(maxIter=5, family="multinomial", **late),
        ],
        "sparse classes": [
            *front(ml),
            of.LogisticRegression(maxIter=9, regParam=0.1, elasticNetParam=1.0, **grade),
        ],
        "xgboost": [*front(ml), SparkXGBClassifier(label_col="late", n_estimators=4, missing=0.0)],
        "xgboost on a vector": [
            SparkXGBRegressor(features_col="pair", label_col="y", n_estimators=4)
        ],
    }


def theirs(model, rows):
    scored = model.transform(rows).toPandas().sort_values("id")
    if "probability" not in scored:
        return scored["prediction"].to_numpy()
    chances = np.array([each.toArray() for each in scored["probability"]])
    return chances[:, 1] if chances.shape[1] == 2 else chances


@pytest.mark.parametrize(
    "name",
    [
        *("tree", "tree of classes", "forest", "forest of classes", "boosted", "boosted classes"),
        *("linear", "logistic", "two-sided logistic", "sparse classes"),
        *("xgboost", "xgboost on a vector"),
    ],
)
def test_pipelines_are_explained_in_their_original_columns(ml, rows, name, tmp_path):
    model = ml.Pipeline(stages=pipelines(ml)[name]).fit(rows)
    model.save(str(tmp_path / "model"))
    table, tolerance = rows.toArrow().sort_by("id"), 1e-6 if "xgboost" in name else 1e-8
    method = "exact" if name == "sparse classes" else "auto"  # a softmax has no other
    explainer = daskshap.Explainer(tmp_path / "model", table[:3], method, scale="response")
    found = explainer(table)
    assert_close(found.base_values + found.values.sum(axis=1), theirs(model, rows), tolerance)
    assert {name.partition("_")[0] for name in found.feature_names} <= set(rows.columns)
    assert found.output_names in (["output"], ["1"]) or set(found.output_names) == {
        "low",
        "middle",
        "high",
    }
    ours, exact = (daskshap.Explainer(tmp_path / "model", table[:3], x) for x in ("auto", "exact"))
    assert_close(ours(table[3:9]).values, exact(table[3:9]).values, tolerance)


def test_a_fitted_pipeline_on_a_frame_and_a_saved_one_in_a_job(ml, rows, tmp_path, monkeypatch):
    from pyspark.sql.functions import col, lit, when

    stages = [
        *front(ml, one_hot=False, also=["pair"]),
        ml.regression.GBTRegressor(maxIter=3, labelCol="y"),
    ]
    model = ml.Pipeline(stages=stages).fit(rows)
    rows = rows.withColumn("carrier", when(col("hour") == 3, lit("new")).otherwise(col("carrier")))
    explained = daskshap.explain(rows, daskshap.Explainer(model), keep="id", reasons={"top": 1})
    found = explained.toPandas().sort_values("id", ignore_index=True)
    assert_close(found["model_output"].to_numpy(), theirs(model, rows), 1e-12)
    assert found["reason_1"].notna().all() and "phi_pair_1" in found

    model.save(str(tmp_path / "model"))
    rows.write.parquet(str(tmp_path / "data"))
    job = jobs.job_file(tmp_path, model__path=tmp_path / "model")
    monkeypatch.setenv("PATH", "")  # so that there is no Java
    monkeypatch.delenv("JAVA_HOME", raising=False)
    done = jobs.command("run", job)
    assert done.returncode == 0, done.stderr
    stored = jobs.values(daskshap.open_results(tmp_path / "out"))
    assert_close(
        stored.filter(regex="^phi").to_numpy(), found.filter(regex="^phi").to_numpy(), 1e-12
    )

    shutil.rmtree(next((tmp_path / "model" / "stages").glob("5_*")) / "data")
    with pytest.raises(daskshap.InputError, match="lost its data"):
        daskshap.Explainer(tmp_path / "model")


def test_a_bare_model_takes_its_vector_or_named_columns(ml, rows):
    model = ml.regression.DecisionTreeRegressor(featuresCol="pair", labelCol="y").fit(rows)
    frame = rows.toPandas().sort_values("id")
    found = daskshap.Explainer(model)(frame)
    assert_close(found.model_output, theirs(model, rows), 1e-12)
    assert_close(found.base_values[0], frame["y"].mean(), 1e-12)  # since covers count rows
    named = daskshap.Explainer(model, features=["noise", "half"])
    for each in (frame, frame.drop(columns="pair").assign(half=frame["wind"] // 2)):
        assert_close(named(each).values, found.values, 0)


def test_what_cannot_be_read_is_named(ml, rows):
    mixing = ml.feature.PCA(k=1, inputCol="pair", outputCol="features")
    model = ml.Pipeline(stages=[mixing, ml.regression.LinearRegression(labelCol="y")]).fit(rows)
    with pytest.raises(daskshap.InputError, match="stage PCAModel"):
        daskshap.Explainer(model)
    with pytest.raises(daskshap.InputError, match="not fitted"):
        daskshap.Explainer(ml.regression.LinearRegression())
