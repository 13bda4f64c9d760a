"""The report's tables on a model's versions, and on its loss."""

import numpy as np

from daskshap.logs import counted
from daskshap.report import scopes, verdicts
from daskshap.report.amounts import Amount
from daskshap.report.plot_data import PlotData
from daskshap.report.tabulating import Cell, Table
from daskshap.report.wording import joined
from daskshap.times import microseconds, stamps

_MOST_VERSIONS = 30
_MOST_TERMS = 6
_MOST_FEATURES = 8


def versions(data: PlotData) -> Table:
    """The latest first."""
    lines, before = list[list[Cell]](), list[str]()
    for model in data.manifest["models"]:
        features = model["features"]
        added = [name for name in features if before and name not in before]
        removed = [name for name in before if name not in features]
        changes = [f"{what} {joined(x)}" for what, x in (("adds", added), ("drops", removed)) if x]
        name = (model["model_source"] or model["model"]["kind"]).rpartition("/")[2]
        name += f", version {model['model']['version']}" if "version" in model["model"] else ""
        lines.append(
            [
                f"v{model['version']}: {name} ({model['model_hash'][:8]})",
                joined(_terms(data, model["version"]), _MOST_TERMS),
                model["rows"],
                "; ".join([counted(len(features), "feature"), *changes]),
            ]
        )
        before = features
    columns = ["Version", "Its rows are from", "Rows", "Features"]
    return Table("Versions", columns, lines[::-1][:_MOST_VERSIONS])


def _terms(data: PlotData, version: int) -> list[str]:
    pattern = "%Y-%m-%d %H:%M" if data.layout.window == "hour" else "%Y-%m-%d"
    own = (np.array([x.first, x.last]) for x in data.terms if x.version == version)
    ends = (stamps(each, data.layout.timezone).strftime(pattern) for each in own)
    return [" to ".join(dict.fromkeys(each)) for each in ends]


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
    scope = scopes.of_windows(data, [microseconds(latest["window"].iloc[0])])
    shift = Amount(latest["output_shift"].iloc[0], data.unit, scope, "change")
    sentence = (
        f"In the latest {data.layout.window or 'table'} that has its labels, the mean loss differs "
        f"by {shift} from {verdicts.reference(data)}."
    )
    parts = {x.feature: x.mean_shift for x in moved.itertuples()}
    if len(latest) > len(moved):
        parts[counted(len(latest) - len(moved), "other feature")] = (
            latest["mean_shift"].sum() - moved["mean_shift"].sum()
        )
    parts["the base value, which moves with the labels"] = shift.value - latest["mean_shift"].sum()
    alerting = set(moved.loc[moved["alert"], "feature"])
    lines: list[list[Cell]] = [
        [x + " (alert)" * (x in alerting), Amount(parts[x], data.unit, scope, "change")]
        for x in sorted(parts, key=lambda x: -parts[x])
    ]
    return sentence, Table("What changed the loss", ["Part", "Change"], lines)
