"""Train the model of registry.toml on the demo's table, and make it the registry's champion."""

from pathlib import Path

import mlflow
import pandas as pd
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from xgboost import XGBClassifier

demo = Path(__file__).resolve().parent.parent / "daskshap-demo"
flights = pd.read_parquet(demo / "flights").sample(30_000, random_state=0)
features = flights.drop(columns=["flight_id", "time_hour", "date", "late"])
features = features.astype(dict.fromkeys(["carrier", "origin", "dest"], "category"))
booster = XGBClassifier(n_estimators=60, max_depth=5, enable_categorical=True)
model = CalibratedClassifierCV(booster, cv=3).fit(features, flights["late"])

if mlflow.get_experiment_by_name("delays") is None:
    mlflow.create_experiment("delays", (demo / "artifacts").as_uri())
mlflow.set_experiment("delays")
logged = mlflow.sklearn.log_model(
    model,
    name="model",
    registered_model_name="delays",
    serialization_format="skops",  # unlike a pickle, it loads without running code
    skops_trusted_types=skops.io.get_untrusted_types(data=skops.io.dumps(model)),
    pip_requirements=["scikit-learn", "skops", "xgboost"],
)
version = logged.registered_model_version
mlflow.MlflowClient().set_registered_model_alias("delays", "champion", version)
