"""What a run may change, and what it makes of stored rows that the table lacks."""

from dataclasses import dataclass

from daskshap.config.job import Job
from daskshap.config.sections import Edges
from daskshap.errors import InputError
from daskshap.tables.files import Table
from daskshap.times import ALWAYS, Period, period_of


@dataclass(frozen=True)
class Rules:
    scope: Period = ALWAYS  # in which the table's rows count
    only: bool = False  # whether stored rows beyond the scope stay exactly as they are
    overwrite: bool = False
    retain: bool | None = None
    has_time: bool = True
    has_ids: bool = True  # whether the job keeps any column, besides the time
    has_log: bool = False
    has_partitions: bool = False

    @classmethod
    def of(
        cls, job: Job, table: Table, period: Period | None, only: Edges | None, overwrite: bool
    ) -> "Rules":
        data = job.data
        if only and not data.time:
            raise InputError("--only needs a time column. Set data.time.")
        scope = period or ALWAYS
        if backfill := only and period_of(only, data.timezone):
            scope = max(backfill[0], scope[0]), min(backfill[1], scope[1])
            if scope[0] >= scope[1]:
                raise InputError(
                    "--only lies outside data.start and data.end. Widen those with --set."
                )
        return cls(
            scope=scope,
            only=bool(backfill),
            overwrite=overwrite,
            retain=job.output.retain,
            has_time=bool(data.time),
            has_ids=any(name != data.time for name in data.keep),
            has_log=table.has_log,
            has_partitions=bool(table.files[0].partition),
        )

    @property
    def mirrors(self) -> bool:
        """Whether the scope becomes what the table has."""
        return self.only or not (self.has_time if self.retain is None else self.retain)
