"""The columns that drift in each window, by Evidently's defaults. It needs a Python of its own.

The table's `window` is -1 for the reference. The answer is JSON, with the largest drift first.
"""

import json
import sys

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

windows = {
    at: rows.drop(columns="window") for at, rows in pd.read_parquet(sys.argv[1]).groupby("window")
}
reference, found = windows.pop(-1), {}
for at, rows in windows.items():
    empty = [name for name in rows if rows[name].isna().all()]  # which it refuses, so they count
    kept = [name for name in rows if name not in empty]
    metrics = Report([DataDriftPreset()]).run(rows[kept], reference[kept]).dict()["metrics"]
    excess = {}
    for metric in (each for each in metrics if "column" in each["config"]):
        settings, value = metric["config"], metric["value"]
        is_p_value = "p_value" in settings["method"]
        ratio = (
            settings["threshold"] / max(value, 1e-300)
            if is_p_value
            else value / settings["threshold"]
        )
        excess[settings["column"]] = ratio
    found[int(at)] = empty + sorted((x for x in excess if excess[x] >= 1), key=lambda x: -excess[x])
print(json.dumps(found))
