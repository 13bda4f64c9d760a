"""Give rows their labels from the job's table of labels. One join serves many files."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError, naming
from daskshap.models.targets import targets_of
from daskshap.scan.setup import Setup
from daskshap.store.names import SCRATCH
from daskshap.tables.files import DataFile
from daskshap.tables.formats import open_reader
from daskshap.tables.labels import LabelTable

_BYTES_PER_SECOND = 2e7  # of labels, in a join


def join_seconds(labels: LabelTable | None) -> float:
    return 0.1 + sum(file.size for file in labels.files) / _BYTES_PER_SECOND if labels else 0


def targets_by_file(setup: Setup, files: list[DataFile]) -> list[Array | InputError]:
    """For each file, its rows' encoded labels with NaN for none; or what is wrong with it."""
    labels = setup.labels
    counts = [0] * len(files)
    faults = {}
    assert labels is not None

    def keys() -> Iterator[pa.Table]:
        for at, file in enumerate(files):
            try:
                with naming(str(file)), open_reader(file, setup.data) as reader:
                    reader.learn(labels.key_needs)
                    for table in reader.batches(labels.key_needs) if sum(reader.groups) else ():
                        counts[at] += len(table)
                        yield table
            except InputError as error:
                faults[at] = error

    parts = np.split(labels.targets_of(keys()), np.cumsum(counts)[:-1])
    return [faults.get(at, part) for at, part in enumerate(parts)]


def own_labels(setup: Setup, rows: pa.Table) -> Array:
    """Encoded, if the rows hold them themselves; and otherwise NaN."""
    if not (name := setup.data.label):
        return np.full(len(rows), np.nan)
    with naming(f"column {name!r}"):
        return targets_of(setup.task.method.game.model, rows[name].combine_chunks())


def as_targets(setup: Setup, labels: Array) -> Array:
    """What the values depend on: the labels on the loss scale, and otherwise 0."""
    return labels if setup.needs_labels else np.zeros(len(labels))


def digest_of(targets: Array) -> str:
    return hashlib.sha256(targets).hexdigest()[:32]


def stage_targets(setup: Setup, targets: Array) -> None:
    """So that reading a piece needs no join of its own."""
    setup.folder.write(f"{SCRATCH}/{digest_of(targets)}.targets", targets.tobytes())


def staged_targets(setup: Setup, digest: str, start: int, stop: int) -> Array:
    return np.frombuffer(setup.folder.read(f"{SCRATCH}/{digest}.targets", 8 * start, 8 * stop))
