"""The numbers that are exported: of all of a window's rows, and few enough for any store."""

import pandas as pd

from daskshap.report.plot_data import PlotData
from daskshap.times import stamps

MOST_IMPORTANCES = 50
MOST_METRICS = 50


def importances(data: PlotData) -> pd.DataFrame:
    """`window`, `output_name`, `feature` and `mean_abs`, of the most important over all time."""
    whole = data.whole
    lines = whole.tallies.by_window(whole)
    lines = lines[lines["segment"].isna()].dropna(subset="mean_abs")
    top = whole.tallies.importance(whole).nlargest(MOST_IMPORTANCES, "mean_abs")
    return lines.merge(top[["output_name", "feature"]])


def metrics(data: PlotData) -> pd.DataFrame:
    """`window`, `output_name`, `metric`, `value` and `estimate`, by each window's latest model."""
    lines = data.metrics[data.metrics["segment"].isna()].fillna({"output_name": ""})
    series = ["metric", "output_name"]
    lines = lines.drop_duplicates(["window", *series], keep="last")
    # Those of the model as a whole come first, and then those of each class.
    first = lines[series].drop_duplicates().sort_values("output_name", kind="stable")
    return lines.merge(first[:MOST_METRICS]).sort_values("window", kind="stable")


def rows(data: PlotData) -> pd.DataFrame:
    """`window` and `rows`."""
    whole = data.whole
    cells = whole.windowed()
    windows = stamps(whole.windows[cells], data.layout.timezone)
    return pd.DataFrame({"window": windows, "rows": whole.tallies.rows[cells]})
