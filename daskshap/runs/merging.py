"""Merge the parts' summaries in a tree of fixed shape, on the workers."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskshap.arrays import slices
from daskshap.errors import RunError
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.regrouping import regrouped, summarise_alike
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary, merge
from daskshap.reducers.versions import Version, Versions
from daskshap.runs.history import History
from daskshap.scan.setup import TASK_SECONDS, ModelView, Setup
from daskshap.scan.workers import Workers
from daskshap.store.names import SCRATCH, digest
from daskshap.store.records import Ledger, Part
from daskshap.store.seals import DamagedError
from daskshap.store.summaries import decode, encode

_FAN_IN = 32
_SUMMARY_SECONDS = 0.005


def merge_parts(workers: Workers, history: History, ledger: Ledger) -> Versions:
    """One summary for each version of the model, with the reference that it had."""
    found = []
    for number in (model.version for model in ledger.models):
        if parts := [part for part in ledger.parts if part.model == number]:
            summary = _total(workers, history, number, parts)
            before = history.versions.get(number) or Version(number, summary)
            is_today = number == workers.setup.version
            found.append(_with_summary(before, summary, workers.setup.models[number], is_today))
    return ledger.with_summaries(found)


def _total(workers: Workers, history: History, version: int, parts: list[Part]) -> Summary:
    """If parts were only added, the last total stands in for all the old ones."""
    setup, before = workers.setup, history.versions.get(version)
    summed = {part.key for part in history.ledger.parts if part.model == version}
    if not (before and summed and summed <= {part.key for part in parts}):
        summed = set()
    elif before.summary.rows != sum(part.rows for part in parts if part.key in summed):
        summed = set()  # it was made while some of their summaries were lost
    names = [part.summary for part in parts if part.key not in summed]
    while len(names) > _FAN_IN:
        groups = [names[each] for each in slices(len(names), _FAN_IN)]
        seconds = len(names) * _SUMMARY_SECONDS
        names = workers.gather(partial(_merge_and_stage, version), groups, seconds)
    layout = setup.models[version].layout
    totals = [replace(before.summary, layout=layout)] if before and summed else []
    summary: Summary = merge([*totals, *([_merged(version, setup, names)] if names else [])])
    if not layout.interaction_rows:
        return summary
    if version == setup.version:
        return _with_interactions(workers, summary)
    return _with_interactions_of(before.summary, summary) if before else summary


def _merged(version: int, setup: Setup, names: list[str]) -> Summary:
    def read(name: str) -> Summary:
        try:
            return decode(setup.folder.read(name), setup.models[version].layout)
        except DamagedError:
            setup.folder.remove(name)
            message = f"{name} in {setup.folder.url} was damaged. Run again to rebuild it."
            raise RunError(message) from None

    return merge(map(read, names))


def _merge_and_stage(version: int, setup: Setup, names: list[str]) -> str:
    target = f"{SCRATCH}/{digest(names)}"
    setup.folder.write(target, encode(_merged(version, setup, names)))
    return target


def _with_summary(before: Version, summary: Summary, view: ModelView, is_today: bool) -> Version:
    """A reference follows a change of `[reduce]`: today's model makes its own again."""
    if summarise_alike(view.stored_layout, view.layout):
        return replace(before, summary=summary)
    if is_today or (before.sample and view.stored_layout.window != view.layout.window):
        return Version(before.number, summary)
    return replace(before, summary=summary)


def _with_interactions(workers: Workers, summary: Summary) -> Summary:
    """Only now is it known which rows are the sample's."""
    sample = summary[Sample].uniform(summary.layout.interaction_rows or 0)
    seconds = 4 * workers.setup.row_seconds
    size = min(int(TASK_SECONDS / seconds), workers.setup.batch_rows)
    parts = [sample[np.r_[each]] for each in slices(len(sample), size)]
    found = workers.gather(_interactions, parts, len(sample) * seconds)
    return summary.with_state(Interactions.merge([Interactions.none(summary.layout), *found]))


def _interactions(setup: Setup, sample: Sample) -> Interactions:
    return Interactions.of_sample(setup.task.method, setup.layout, sample)


def _with_interactions_of(before: Summary, summary: Summary) -> Summary:
    """Since its model is gone, those of its sample stay, in the windows that have lost no row."""
    before = regrouped(before, summary.layout)
    same = before.rows_by_window().items() & summary.rows_by_window().items()
    windows = np.array([start for start, _ in same], np.int64)
    return summary.with_state(before[Interactions].of_windows(windows))
