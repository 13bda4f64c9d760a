"""Know a model again among those that filled an output folder.

A fingerprint is exact, but an upgrade may change how one is taken. After one, a model is also the
same if it has the same files, and still predicts the folder's sample of rows as they are stored.
"""

import platform
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

import daskshap
from daskshap.errors import InputError
from daskshap.explainers.description import fingerprint_of
from daskshap.explainers.method import Method
from daskshap.models.sources.source import Source
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary
from daskshap.storage import Folder
from daskshap.store.reading import FinishedRun, latest_ledger

Description = dict[str, Any]


def origin_of(method: Method, source: Source) -> Description:
    """With its fingerprint, what a folder records to know a model by."""
    packages = sorted(method.game.model.identity.packages - {*sys.stdlib_module_names})
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in packages}
    versions |= {"daskshap": daskshap.__version__, "python": platform.python_version()}
    return {
        "model_file": None if source.is_code else source.digest,
        "model_software": {name: str(version) for name, version in versions.items() if version},
    }


def stored_model(folder: Folder, method: Method, origin: Description) -> Description | None:
    """The folder's description of the method's model, if it has one."""
    run = FinishedRun.if_whole(folder)
    if run is None:
        ledger = latest_ledger(folder)
        models = {each.version: each.description for each in ledger.models} if ledger else {}
    elif "models" in run.manifest:
        models = {each["version"]: each for each in run.manifest["models"]}
    else:
        models = {run.state.versions[-1].number: run.manifest}
    fingerprint = fingerprint_of(method)
    for stored in models.values():
        if stored["model_fingerprint"] == fingerprint:
            return stored
    summaries = {each.number: each.summary for each in run.state.versions} if run else {}
    for number, stored in models.items():
        if _may_be_the_same(stored, origin):
            summary = run and run.summary(summaries.get(number))
            if _reproduces(method, summary) if summary else origin["model_file"]:
                return stored
    return None


def is_the_same(
    manifest: Description, summary: Summary, method: Method, origin: Description
) -> bool:
    """Whether another folder's latest model, which has this summary, is the method's."""
    if manifest["model_fingerprint"] == fingerprint_of(method):
        return True
    return _may_be_the_same(manifest, origin) and _reproduces(method, summary)


def _may_be_the_same(stored: Description, origin: Description) -> bool:
    upgraded = stored["model_software"] != origin["model_software"]
    return upgraded and origin["model_file"] in (None, stored["model_file"])


def _reproduces(method: Method, summary: Summary) -> bool:
    sample, game = summary[Sample], method.game
    layout = summary.layout
    if layout.features != game.model.schema.names or len(layout.outputs) != len(game.output_names):
        return False
    with suppress(InputError):
        rows = sample.rows(layout, game.model.schema)
        # A sample has lost its columns' types, in which a pipeline may have computed.
        numbers = {at: column[~np.isnan(column)] for at, column in enumerate(rows.columns)}
        narrow = {at: np.float32 for at, x in numbers.items() if (x.astype(np.float32) == x).all()}
        whole = {at for at, x in numbers.items() if not (x % 1).any()}
        fractional = {at: kind for at, kind in narrow.items() if at not in whole}
        typed = replace(rows, narrow=fractional, whole=whole)
        for each in (rows, replace(rows, narrow=narrow), typed):
            outputs = method.outputs_for(each)
            if np.allclose(outputs, sample.output.T, 1e-5, 1e-5 * sample.output.std()):
                return True
    return False
