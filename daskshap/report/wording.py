"""The report's sentences on the values and the run."""

from typing import Any

from daskshap.config.options import SAMPLED
from daskshap.logs import counted, duration
from daskshap.numbers import number
from daskshap.report.plot_data import PlotData
from daskshap.times import stamps

_UNITS_OF_CLASSES = ("log-odds", "probability", "class margin")


def period(data: PlotData) -> str | None:
    times = data.whole.total.distributions[0, -1]
    if not times.low <= times.high:
        return None
    days = stamps([times.low, times.high], data.layout.timezone).strftime("%Y-%m-%d")  # type: ignore[arg-type]
    return " to ".join(dict.fromkeys(days))


def meaning(manifest: dict[str, Any]) -> str:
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
        f"output.{_uncertainty(manifest)}"
    )


def _uncertainty(manifest: dict[str, Any]) -> str:
    stderr = manifest.get("typical_stderr")
    if stderr is None:
        return " They are sampled." * (manifest["method"] in SAMPLED)
    return f" They are sampled, with a typical standard error of {number(stderr, 2)} for each."


def outputs(data: PlotData, names: list[str]) -> str:
    """Nothing for the one output of a regression."""
    manifest, several = data.manifest, len(names) > 1
    if not manifest.get("outputs_are_classes", manifest["unit"] in _UNITS_OF_CLASSES):
        return f"output{'s' * several} {joined(names)}" if len(data.layout.outputs) > 1 else ""
    return "the positive class" if names == ["output"] else f"class{'es' * several} {joined(names)}"


def printable(line: str) -> str:
    """Control characters in a label would otherwise command a terminal, or break a header."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)


def joined(names: list[str], most: int = 6) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def run_facts(manifest: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Small tables about the run, by their titles."""
    last, timings = manifest.get("last_run"), manifest.get("timings", {})
    checks = {
        "worst additivity error": number(manifest["max_additivity_error"]),
        "worst difference from the library": number(manifest["max_library_difference"]),
        "precision": manifest["precision"],
    }
    if manifest["rows_without_time"] is not None:
        checks["rows without a time"] = f"{manifest['rows_without_time']:,}"
    if "rows_unlabelled" in manifest:
        checks["rows without a label"] = f"{manifest['rows_unlabelled']:,}"
    facts = {"Checks": checks}
    if last:
        facts["This run"] = {
            "rows explained": f"{last['rows_explained']:,}",
            "rows reused": f"{last['rows_reused']:,}",
            "engine": f"{last['engine']}, {counted(last['workers'], 'worker')}",
            **{
                stage: duration(seconds) for stage, seconds in timings.items() if stage != "workers"
            },
        }
    facts["Versions"] = manifest["versions"]
    for title, key in (("Nulls", "nulls"), ("Unseen categories", "unseen")):
        largest = sorted(manifest[key].items(), key=lambda each: -each[1])
        facts[title] = {
            name: f"{count:,} ({count / manifest['rows']:.1%})" for name, count in largest[:12]
        } or {"none": ""}
        if len(largest) > 12:
            facts[title][f"and {len(largest) - 12} more features"] = ""
    return facts
