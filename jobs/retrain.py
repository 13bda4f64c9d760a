"""Train the model of retraining.toml on the 12 weeks before a day: python jobs/retrain.py DAY"""

import sys
from pathlib import Path

import pandas as pd
import xgboost

demo = Path(__file__).parent.parent / "daskshap-demo"
flights = pd.read_parquet(demo / "flights").drop(columns="date")
end = pd.Timestamp(sys.argv[1], tz="America/New_York")
train = flights[flights["time_hour"].between(end - pd.DateOffset(weeks=12), end, "left")]
features = train.drop(columns=["flight_id", "time_hour", "late"])
features = features.astype(dict.fromkeys(["carrier", "origin", "dest"], "category"))
matrix = xgboost.DMatrix(features, train["late"], enable_categorical=True)
model = xgboost.train({"objective": "binary:logistic", "max_depth": 5, "eta": 0.1}, matrix, 100)
model.save_model(demo / "retrained.json")
train.to_parquet(demo / "train.parquet", index=False)
