"""The report's sentences on the values and the run."""

from dataclasses import replace
from typing import Any

import pandas as pd
from pandas.api.types import is_scalar

from daskshap.config.options import SAMPLED
from daskshap.logs import counted, duration
from daskshap.report import scopes
from daskshap.report.amounts import Amount, Scope
from daskshap.report.plot_data import PlotData
from daskshap.report.tabulating import Cell, Table

_MOST_FEATURES = 12


def period(data: PlotData) -> str:
    return " to ".join(dict.fromkeys(data.time_span.strftime("%Y-%m-%d")))


def meaning(data: PlotData) -> str:
    manifest = data.manifest
    background = manifest["background"]
    if background is None:
        trees = manifest["game"] == "path-dependent"
        own = "the training data, as the trees recorded it"
        against = own if trees else "the kernel without that feature"
    else:
        against = f"a background of {counted(background['rows'], 'row')}"
        if background["rows"] < background["rows_offered"]:
            against += f", drawn from {background['rows_offered']:,} with seed {background['seed']}"
    return (
        f"An attribution is how far a feature moved a row's output, in {manifest['unit']} (the "
        f"{manifest['scale']} scale), measured against {against}. The values are those of the "
        f"{manifest['game']} game, by {manifest['method']}; with the base value they add up to the "
        f"output.{_uncertainty(data)}"
    )


def _uncertainty(data: PlotData) -> str:
    stderr = data.manifest.get("typical_stderr")
    if stderr is None:
        return " They are sampled." * (data.manifest["method"] in SAMPLED)
    typical = Amount(stderr, data.unit, _of_everything(data), digits=2)
    return f" They are sampled, with a typical standard error of {typical}."


def _of_everything(data: PlotData) -> Scope:
    outputs = "all outputs" if data.layout.outputs[1:] else ""
    return replace(scopes.of_windows(data, data.whole.windows), output=outputs)


def printable(line: str) -> str:
    """Control characters in a label would otherwise command a terminal, or break a header."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)


def kept(values: dict[str, Any]) -> str:
    """A row's kept columns, less those that are null."""
    known = {name: x for name, x in values.items() if not (is_scalar(x) and pd.isna(x))}
    spelt = {name: f"{x:.15g}" if isinstance(x, float) else x for name, x in known.items()}
    return ", ".join(f"{name} = {value}" for name, value in spelt.items())


def joined(names: list[str], most: int = 6) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def run_facts(data: PlotData) -> list[Table]:
    manifest = data.manifest
    tables = [_checks(data)]
    if last := manifest.get("last_run"):
        stages = manifest.get("timings", {}).items()
        lines: list[list[Cell]] = [
            ["rows explained", last["rows_explained"]],
            ["rows reused", last["rows_reused"]],
            ["engine", f"{last['engine']}, {counted(last['workers'], 'worker')}"],
            *([stage, duration(seconds)] for stage, seconds in stages if stage != "workers"),
        ]
        tables.append(Table("This run", ["", ""], lines))
    tables.append(Table("Libraries", ["", ""], [list(x) for x in manifest["versions"].items()]))
    return [
        *tables,
        _by_feature(data, "Nulls", "nulls"),
        _by_feature(data, "Unseen labels", "unseen"),
    ]


def _checks(data: PlotData) -> Table:
    manifest, scope = data.manifest, _of_everything(data)
    lines: list[list[Cell]] = [
        ["worst additivity error", Amount(manifest["max_additivity_error"], data.unit, scope)],
        [
            "worst difference from the library",
            Amount(manifest["max_library_difference"], data.unit, scope),
        ],
        ["precision", manifest["precision"]],
    ]
    if manifest["rows_without_time"] is not None:
        lines.append(["rows without a time", manifest["rows_without_time"]])
    if "rows_unlabelled" in manifest:
        lines.append(["rows without a label", manifest["rows_unlabelled"]])
    return Table("Checks", ["", ""], lines)


def _by_feature(data: PlotData, title: str, key: str) -> Table:
    counts = sorted(data.manifest[key].items(), key=lambda each: -each[1])
    scope, rows = _of_everything(data).of_inputs(), data.manifest["rows"]
    lines: list[list[Cell]] = [
        [name, count, Amount(count / rows, "", scope, "share")]
        for name, count in counts[:_MOST_FEATURES]
    ]
    if more := len(counts[_MOST_FEATURES:]):
        lines.append([f"and {counted(more, 'other feature')}", "", ""])
    return Table(title, ["Feature", "Rows", "Share"], lines or [["none", "", ""]])
