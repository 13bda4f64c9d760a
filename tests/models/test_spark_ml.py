"""Against Spark's own `transform`."""

import shutil
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskshap
from daskshap.models.importers.spark.transformers import TRANSFORMERS, Transform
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
    checks = daskshap.summarize(rows.limit(9), explainer).manifest["checks"]
    assert "rows of the table" in checks["compared"] and not checks["not_compared"]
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
    results = daskshap.open_results(tmp_path / "out")
    assert "no Spark session" in results.manifest["checks"]["not_compared"][0]
    stored = jobs.values(results)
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


def small(ml, spark, column, step):
    """A tree that tells three values of one column apart, behind one step."""
    table = pa.table({"x": column.take(np.arange(30) % 3), "y": np.arange(30) % 3 * 10.0})
    table = table.append_column("id", pa.array(range(30)))
    assembler = ml.feature.VectorAssembler(inputCols=[step.getOutputCol()], outputCol="features")
    tree = ml.regression.DecisionTreeRegressor(labelCol="y")
    frame = spark.createDataFrame(table).coalesce(1)
    model = ml.Pipeline(stages=[step, assembler, tree]).fit(frame)
    return model, table, theirs(model, frame)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0.1, 0.2, 1e-5], pa.float32()),
        pa.array([Decimal("0.10"), Decimal("0.30"), Decimal("7.00")]),
        pa.array([True, False, None]),
        pa.array([date(2024, 3, day) for day in (1, 2, 3)]),
    ],
    ids=lambda column: str(column.type),
)
def test_labels_of_any_type_are_indexed_as_spark_does(ml, spark, column):
    indexer = ml.feature.StringIndexer(inputCol="x", outputCol="code", handleInvalid="keep")
    if pa.types.is_date(column.type) or pa.types.is_boolean(column.type):
        trained_on = column.cast(pa.string())  # since it takes only text and numbers
        model, table, expected = small(ml, spark, trained_on, indexer)
        table = table.set_column(0, "x", column.take(np.arange(30) % 3))
    else:
        model, table, expected = small(ml, spark, column, indexer)
    assert_close(daskshap.Explainer(model)(table).model_output, expected, 1e-12)


def test_an_imputer_in_place_and_a_type_that_the_table_does_not_show(ml, spark, tmp_path):
    imputer = ml.feature.Imputer(inputCol="x", outputCol="x")
    model, table, expected = small(ml, spark, pa.array([1, None, 2]), imputer)
    assert_close(daskshap.Explainer(model)(table).model_output, expected, 1e-12)
    with pytest.raises(daskshap.InputError, match=r"'x'.*explainer\.integers"):
        daskshap.Explainer(model)(table.to_pandas())
    stated = daskshap.Explainer(model, integers=["x"])(table.to_pandas())
    assert_close(stated.model_output, expected, 1e-12)

    model.save(str(tmp_path / "model"))
    table.to_pandas().to_csv(tmp_path / "rows.csv")
    job = {"model__path": tmp_path / "model", "data__path": tmp_path / "rows.csv"}
    job |= {"data__time": None, "reduce__by": []}
    with pytest.raises(daskshap.InputError, match=r"'x'.*explainer\.integers"):
        jobs.run(tmp_path, **job)
    results = jobs.run(tmp_path, client=spark, explainer__integers=["x"], **job)
    assert_close(jobs.values(results)["model_output"], expected, 1e-12)
    assert results.manifest["checks"]["compared"] == ["rows of the table"]


def test_a_stage_after_the_predictor_is_refused_by_name(ml, rows):
    tree = ml.regression.DecisionTreeRegressor(featuresCol="pair", labelCol="y")
    after = ml.regression.IsotonicRegression(featuresCol="prediction", labelCol="y")
    model = ml.Pipeline(stages=[tree, after.setPredictionCol("final")]).fit(rows)
    with pytest.raises(daskshap.InputError, match="IsotonicRegressionModel comes after"):
        daskshap.Explainer(model)


def test_a_misread_stage_is_caught_wherever_spark_is_at_hand(ml, spark, tmp_path, monkeypatch):
    step = ml.feature.Bucketizer(splits=[0, 1, 2, 3], inputCol="x", outputCol="bucket")
    model, table, _ = small(ml, spark, pa.array([0.5, 1.5, 2.5]), step)
    model.save(str(tmp_path / "model"))
    pq.write_table(table, tmp_path / "rows.parquet")
    monkeypatch.setitem(TRANSFORMERS, "Bucketizer", lambda *_: Transform(np.negative, 1))
    job = {"model__path": tmp_path / "model", "data__path": tmp_path / "rows.parquet"}
    for use in (
        lambda: daskshap.Explainer(tmp_path / "model")(table),
        lambda: daskshap.explain(spark.createDataFrame(table), daskshap.Explainer(model)),
        lambda: jobs.run(tmp_path, client=spark, data__time=None, reduce__by=[], **job),
    ):
        with pytest.raises(daskshap.RunError, match="pyspark predicts"):
            use()
