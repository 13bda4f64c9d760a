"""What users' programs can depend on. `python -m tests.interface` prints it, as JSON."""

import inspect
import json
import tempfile
from pathlib import Path

import pandas as pd

import daskshap
from daskshap import cli, plots
from daskshap.config.options import keys
from tests import jobs


def parameters(function):
    """Positional ones in order, then keywords; each with its kind and default."""
    found = inspect.signature(function).parameters.values()
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in found
    ]


def members(instance):
    return [name for name in dir(instance) if not name.startswith("_")]


def describe(folder):
    frame, explainer = jobs.rows(), daskshap.Explainer(jobs.model())
    jobs.write_days(folder / "data", frame)
    results = jobs.run(folder, reduce__interactions=True, drift__reference=2)
    objects = {
        "Explainer": explainer,
        "Attribution": explainer(frame),
        "Results": results,
        "summary": daskshap.summarize(frame, explainer),
    }
    called = ("explain", "summarize", "run", "open_results", "Explainer", "compare")
    functions = {name: getattr(daskshap, name) for name in called}
    functions |= {"Explainer.__call__": explainer.__call__, "Job.load": daskshap.Job.load}
    functions |= {f"plots.{name}": getattr(plots, name) for name in plots.__all__}
    for owner, instance in objects.items():
        for name in members(instance):
            if inspect.ismethod(method := getattr(instance, name)):
                functions[f"{owner}.{name}"] = method

    names = {"exports": daskshap.__all__, "plots": plots.__all__}
    names |= {owner: members(instance) for owner, instance in objects.items()}
    for name, command in cli.commands.commands.items():
        flags = (flag for each in command.params for flag in [*each.opts, *each.secondary_opts])
        names[f"daskshap {name}"] = sorted(flags)
    names["job keys"] = [key for key, _ in keys(daskshap.Job)]
    names["files"] = sorted(each.name for each in (folder / "out").iterdir())
    for table in ("importance", "windows", "interactions", "drift"):
        names[f"{table}.parquet"] = list(pd.read_parquet(folder / "out" / f"{table}.parquet"))
    names["manifest"] = [key for key in results.manifest if key != "state"]
    for key in ("inputs", "last_run", "timings"):
        names[f"manifest.{key}"] = list(results.manifest[key])
    return {
        "names": names,
        "signatures": {name: parameters(function) for name, function in functions.items()},
        "values": list(pd.read_parquet(folder / "out" / "values")),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(describe(Path(scratch)), indent=1))
