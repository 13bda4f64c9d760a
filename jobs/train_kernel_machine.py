"""Train the model of kernel_machine.toml on the demo's table."""

from pathlib import Path

import pandas as pd
import skops.io
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

demo = Path(__file__).parent.parent / "daskshap-demo"
flights = pd.read_parquet(demo / "flights").sample(1000, random_state=0)
features = flights[["sched_dep_time", "sched_arr_time", "distance"]]
skops.io.dump(
    make_pipeline(StandardScaler(), SVR()).fit(features, flights["late"]), demo / "svr.skops"
)
