"""The report's tables on a model's versions, and on its loss."""

import pandas as pd

from daskshap.logs import counted
from daskshap.numbers import signed
from daskshap.report.plot_data import PlotData
from daskshap.report.tables import Table
from daskshap.report.wording import joined

_MOST_VERSIONS = 30
_MOST_FEATURES = 8


def versions(data: PlotData) -> Table:
    """The latest first."""
    rows, before = [], list[str]()
    for model in data.manifest["models"]:
        features = model["features"]
        added = [name for name in features if before and name not in before]
        removed = [name for name in before if name not in features]
        changes = [f"{what} {joined(x)}" for what, x in (("adds", added), ("drops", removed)) if x]
        ends = [pd.Timestamp(model[end]) for end in ("first_window", "last_window") if model[end]]
        name = (model["model_source"] or model["model"]["kind"]).rpartition("/")[2]
        name += f", version {model['model']['version']}" if "version" in model["model"] else ""
        rows.append(
            [
                f"v{model['version']}",
                f"{name} ({model['model_hash'][:8]})",
                " to ".join(dict.fromkeys(map(data.window_name, ends))),
                f"{model['rows']:,}",
                "; ".join([counted(len(features), "feature"), *changes]),
            ]
        )
        before = features
    return [["Version", "Model", "Windows", "Rows", "Features"], *rows[::-1][:_MOST_VERSIONS]]


def worsening(data: PlotData) -> tuple[str, Table] | None:
    """A sentence on the latest window with its labels, and the parts of its loss's change."""
    if data.monitor is None:
        return None
    table = data.drift_table
    table = table[table["segment"].isna() & table["complete"] & table["mean_shift"].notna()]
    if table.empty:
        return None
    latest = table[table["window"].isin([table["window"].iloc[-1]])]
    moved = latest.sort_values("mean_shift", key=abs, ascending=False)[:_MOST_FEATURES]
    when, shift = data.start_name(latest["window"].iloc[0]), latest["output_shift"].iloc[0]
    sentence = (
        f"The latest {data.layout.window or 'table'} that has its labels is {when}. Its mean "
        f"{data.unit} differs from the reference's by {signed(shift)}."
    )
    parts = {x.feature: x.mean_shift for x in moved.itertuples()}
    if len(latest) > len(moved):
        parts[counted(len(latest) - len(moved), "other feature")] = (
            latest["mean_shift"].sum() - moved["mean_shift"].sum()
        )
    parts["the base value, which moves with the labels"] = shift - latest["mean_shift"].sum()
    alerting = set(moved.loc[moved["alert"], "feature"])
    rows = [
        [x, signed(parts[x]), "alert" * (x in alerting)]
        for x in sorted(parts, key=lambda x: -parts[x])
    ]
    return sentence, [["Part", "Change", ""], *rows]
