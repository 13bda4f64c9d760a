"""Merge the pieces' summaries in a tree of fixed shape, on the workers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from daskshap.engines.engine import Engine
from daskshap.engines.parcel import Parcel
from daskshap.errors import RunError
from daskshap.explainers.method import slices
from daskshap.pipeline.inspection import TASK_SECONDS
from daskshap.pipeline.plan import digest
from daskshap.pipeline.work import Work
from daskshap.reducers.encoding import decode, encode
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary, merge, sampled_interactions

_FAN_IN = 32
_SUMMARY_SECONDS = 0.003


def merge_stored(parcel: Parcel[Work], names: list[str], engine: Engine) -> Summary:
    work = parcel.open()
    while len(names) > _FAN_IN:
        groups = [names[each] for each in slices(len(names), _FAN_IN)]
        names = engine.gather(
            partial(_merge_and_store, parcel), groups, len(names) * _SUMMARY_SECONDS
        )
    summary = merge(_read(work, name) for name in names)
    if not work.layout.interaction_rows:
        return summary
    # Only now is it known which rows are the sample's.
    sample = summary.sample.uniform(work.layout.interaction_rows)
    seconds = 4 * work.row_seconds
    parts = [
        sample[np.r_[each]]
        for each in slices(len(sample), min(int(TASK_SECONDS / seconds), work.batch_rows))
    ]
    found = engine.gather(partial(_interactions, parcel), parts, len(sample) * seconds)
    return replace(summary, interactions=Interactions.merged(found))


def _merge_and_store(parcel: Parcel[Work], names: list[str]) -> str:
    work, target = parcel.open(), f"_state/merges/{digest(names)}"
    work.output.write(target, encode(merge(_read(work, name) for name in names)))
    return target


def _interactions(parcel: Parcel[Work], sample: Sample) -> Interactions:
    work = parcel.open()
    return sampled_interactions(work.attributor, work.layout, sample)


def _read(work: Work, name: str) -> Summary:
    content = work.output.read(name)
    try:
        return decode(content, work.layout)
    except (pa.ArrowException, OSError, ValueError, KeyError):
        work.output.remove(name)
        raise RunError(
            f"{name} in {work.output.url} was damaged. Run again to rebuild it."
        ) from None
