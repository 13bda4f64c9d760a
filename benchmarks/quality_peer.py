"""NannyML's estimates, in a Python of its own. The answer is JSON: by metric, one for each window.

The table has each row's `window`, `score`, `target` and whether it is `known`, and its features.
"""

import json
import sys

import nannyml
import pandas as pd

nannyml.disable_usage_logging()  # or it reports to its makers
table = pd.read_parquet(sys.argv[1])
table["when"] = pd.Timestamp("2001-01-01") + pd.to_timedelta(table.pop("window"), unit="D")
known = table.pop("known")
shared = {"y_true": "target", "timestamp_column_name": "when", "chunk_period": "D"}
if sys.argv[2] == "auc":
    table["class"] = (table["score"] > 0.5).astype(int)
    estimator = nannyml.CBPE(
        ["roc_auc"], "score", problem_type="classification_binary", y_pred="class", **shared
    )
else:
    features = [name for name in table if name not in ("when", "score", "target")]
    estimator = nannyml.DLE(features, y_pred="score", metrics=["rmse"], **shared)
found = estimator.fit(table[known]).estimate(table[~known].drop(columns="target"))
values = found.filter(period="analysis").to_df().xs("value", axis=1, level=1)
print(json.dumps(values.iloc[:, 0].tolist()))
