"""Compare two stored models on a table of files, on any engine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial

from daskshap.arrays import packed
from daskshap.comparing import folder as output
from daskshap.comparing.changes import Changes, merge
from daskshap.comparing.comparer import Comparer
from daskshap.comparing.comparison import Comparison
from daskshap.comparing.matching import SIDES
from daskshap.comparing.pair import Pair
from daskshap.comparing.pieces import Shared, TwoJobs, has_feature_names, read
from daskshap.comparing.tables import check_kept
from daskshap.engines.choice import open_engine
from daskshap.engines.engine import Engine
from daskshap.errors import InputError, naming
from daskshap.frames.columns import listed
from daskshap.config.job import Job
from daskshap.logs import counted, log, progress
from daskshap.pipeline.plan import Piece, Plan
from daskshap.retries import retried
from daskshap.config.sections import OutputSection
from daskshap.task import Task

MakeComparer = Callable[[Sequence[Task]], Comparer]


def compare_jobs(old: Job, new: Job) -> Comparison:
    """Writes the output folder. The jobs differ only in their models and how they are explained."""
    folder = output.comparison_folder(old.output.path)
    kept = old.data.copied
    check_kept(kept)
    retried(output.check_folder, folder, [old, new])
    work = OutputSection(path=output.work_folder(folder).url, values=False)
    jobs = [job.model_copy(update={"output": work}) for job in _with_own_features([old, new])]
    both = TwoJobs.open(*jobs)
    with output.holding(folder), closing(open_engine(old.cluster, None)) as engine:
        shared, plan = both.planned(engine)
        methods = [each.task.method for each in both.prepared]
        columns = retried(both.columns, plan.pieces[0])
        pair = Pair.of(methods, columns, [job.model.source for job in jobs])
        log.info(f"Comparing the models on {counted(plan.rows, 'row')}.")
        if plan.unlabelled_rows:
            log.warning(f"Leaving out {counted(plan.unlabelled_rows, 'row')} without a label.")
        make = partial(Comparer, matching=pair.matching, by=listed(old.reduce.by), kept=kept)
        changes = merge(_parts(engine, plan, shared, make))
        assert changes is not None  # planning refuses a table without rows
        comparison = Comparison(pair, changes, kept)
        data = old.data.model_dump(mode="json", exclude_defaults=True, exclude={"features", "keep"})
        retried(output.write, folder, comparison, data)
    return comparison


def _with_own_features(jobs: list[Job]) -> list[Job]:
    """One list of features for both must not rename those of the one model that has names."""
    features = jobs[0].data.features
    if not features or features != jobs[1].data.features:
        return jobs
    named = [has_feature_names(job) for job in jobs]
    if named[0] == named[1]:
        return jobs
    at = named.index(True)
    log.info(f"The {SIDES[at]} model names its features, so --features is only for the other.")
    data = jobs[at].data.model_copy(update={"features": None})
    return [job.model_copy(update={"data": data}) if job is jobs[at] else job for job in jobs]


def _parts(
    engine: Engine, plan: Plan, shared: Shared, make: MakeComparer
) -> Iterator[Changes | None]:
    seconds = 2 * plan.seconds  # at most, as the plan counts the costlier model
    outcomes = engine.map(partial(_compare_shard, shared, make), plan.shards, seconds)
    with progress(plan.rows) as advance, closing(outcomes):
        for at, changes in outcomes:
            advance(sum(piece.rows for piece in plan.shards[at]))
            yield changes


def _compare_shard(shared: Shared, make: MakeComparer, pieces: list[Piece]) -> Changes | None:
    comparer = make([each.open().task for each in shared])
    groups = packed(pieces, lambda piece: piece.rows, comparer.batch_rows)
    return merge(_compare_group(comparer, shared, group) for group in groups)


def _compare_group(comparer: Comparer, shared: Shared, pieces: list[Piece]) -> Changes | None:
    """Small pieces share one batch, since kernels are slow on few rows."""
    if len(pieces) > 1:
        with suppress(InputError):  # alone, each piece shows whether the fault is its own
            return comparer.together([table for piece in pieces for table in read(shared, piece)])
    return merge(_compare_piece(comparer, shared, piece) for piece in pieces)


def _compare_piece(comparer: Comparer, shared: Shared, piece: Piece) -> Changes | None:
    with naming(str(piece.file)):
        return comparer.in_batches(read(shared, piece))
