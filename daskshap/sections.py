"""The sections of a job, with their keys. They serve the file, the flags and `daskshap.Job`."""

from __future__ import annotations

import os
import re
from datetime import date, datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from daskshap.errors import InputError
from daskshap.options import Options, Section


def _location(path: Any) -> Any:
    path = os.fspath(path) if isinstance(path, os.PathLike) else path
    if isinstance(path, str) and re.search(r"://[^/]*:[^@]*@|://.*\?.*=", path):
        raise ValueError("a URL must not hold credentials. Put them in the environment.")
    return path


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Use one like 'America/New_York'.") from None
    return name


def _encoding(name: str) -> str:
    try:
        "".encode(name).decode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding. Use one like 'cp1252'.") from None
    return name


def _moment(value: Any) -> Any:
    if isinstance(value, date):
        value = value.isoformat()
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not a date or time. Write it as 2013-01-31.") from None


def _edge(value: Any) -> Any:
    if isinstance(value, str) and _RELATIVE.fullmatch(value.strip()):
        return value.strip()
    try:
        return _moment(value)
    except ValueError as error:
        raise ValueError(f"{error} Or count back, as '-30d', '-12h' or '-4w'.") from None


_RELATIVE = re.compile(r"-\d{1,4}[hdw]")
Location = Annotated[str, BeforeValidator(_location), Field(min_length=1)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
Edge = Annotated[Any, BeforeValidator(_edge)]  # a datetime, or a relative time as text
Encoding = Annotated[str, AfterValidator(_encoding)]
Columns = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
Edges = tuple[datetime | str | None, datetime | str | None]
Window = Literal["hour", "day", "week", "month"]


class ModelSection(Section):
    path: Location | None = None
    callable: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    import_path: Location | None = None
    allow_pickle: bool = Field(False, description="Load a pickle or joblib file, which runs code.")
    on_change: Literal["refuse", "keep"] = Field(
        "refuse", description="With keep, stored rows stay, and new ones take a changed model."
    )
    fitted: Any = Field(None, exclude=True, repr=False)  # only a job in Python has one

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike):
            return {"path": given}
        return given if isinstance(given, dict | ModelSection) else {"fitted": given}

    @model_validator(mode="after")
    def _one_model(self) -> ModelSection:
        if sum(each is not None for each in (self.path, self.callable, self.fitted)) != 1:
            raise ValueError("give either model.path or model.callable.")
        return self

    @property
    def source(self) -> str | None:
        return self.path or self.callable


class Dialect(Section):
    """What a CSV file cannot always tell about itself."""

    encoding: Encoding = Field("utf-8-sig", description="Of CSV files.")
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark of CSV files.")
    time_format: str | None = Field(None, description="Of times, such as %d/%m/%Y or epoch_s.")


class DataSection(Dialect):
    path: Location | None = None
    catalog: str | None = Field(None, description="The Iceberg catalog that has the table.")
    table: str | None = None
    keep: Columns = Field([], description="Columns to copy beside the values.")
    time: str | None = Field(None, description="The time column.")
    timezone: Annotated[str, AfterValidator(_zone)] = Field("UTC", description="Of the windows.")
    features: Columns | None = Field(None, description="Columns of a model that has no names.")
    label: str | None = Field(None, description="The label column, for a loss.")
    start: Edge | None = Field(None, description="Leave out rows before this time, or as -30d.")
    end: Edge | None = Field(None, description="Leave out rows from this time on.")
    on_error: Literal["fail", "skip"] = Field("fail", description="What a bad input file does.")

    @model_validator(mode="after")
    def _one_table(self) -> DataSection:
        if (self.path is None) == (self.table is None) or (self.catalog and self.path):
            raise ValueError("give either data.path, or data.table and its data.catalog.")
        return self

    @property
    def source(self) -> str:
        return self.path or f"{self.table} in the catalog {self.catalog or 'default'}"

    @property
    def copied(self) -> list[str]:
        return list(dict.fromkeys([*self.keep, *filter(None, [self.time])]))


class LabelsSection(Section):
    """Labels that are kept in a table of their own, and may come later than their rows."""

    path: Location
    key: Annotated[Columns, Field(min_length=1)]
    column: str

    @model_validator(mode="after")
    def _distinct(self) -> LabelsSection:
        if self.column in self.key:
            raise ValueError(f"{self.column!r} cannot be both the key and the label's column.")
        return self


class ExplainerSection(Options):
    background: Location | None = Field(None, description="Rows that stand in for absent features.")


class ReduceSection(Section):
    window: Window | None = Field(None, description="Length of a window; a day by default.")
    by: Columns = Field([], description="Columns whose values are segments.")
    interactions: bool = Field(False, description="Compute interaction matrices.")
    interaction_rows: int | None = Field(None, gt=0, le=10**6, description="From a sample of rows.")
    summary_mb: int = Field(1024, gt=0, description="Refuse summaries larger than this.")


class Reference(Section):
    start: Moment | None = None
    end: Moment | None = None
    path: Location | None = None
    data: Location | None = None
    last: int | None = Field(None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, tuple | list) and len(given) == 2:
            return {"start": given[0], "end": given[1]}
        if isinstance(given, str | os.PathLike):
            return {"path": given}
        return {"last": given} if type(given) is int else given

    @model_validator(mode="after")
    def _one_kind(self) -> Reference:
        if sum(map(bool, [self.start or self.end, self.path, self.data, self.last])) != 1:
            raise ValueError(
                "give one of a period (start, end), a results folder (path), a table (data) "
                "or last."
            )
        return self

    @property
    def is_external(self) -> bool:
        """Whether it has other rows than the job's own."""
        return bool(self.path or self.data)


class Mute(Section):
    feature: str
    segment: str | None = None
    until: Moment | None = None  # windows from then on are no longer muted
    why: str = Field(min_length=1)


class Accept(Section):
    """A change that is the new normal."""

    feature: str
    since: Moment
    why: str = Field(min_length=1)


class DriftSection(Section):
    reference: Reference
    season: Literal["auto", "none", "day", "week"] = "auto"
    mute: list[Mute] = []
    accept: list[Accept] = []
    false_alarm_rate: float = Field(0.05, gt=0, lt=1)
    min_effect: float = Field(0.02, ge=0)

    @model_validator(mode="after")
    def _can_accept(self) -> DriftSection:
        if self.accept and not self.reference.last:
            raise ValueError("accept needs a rolling reference. Move a fixed one, or use mute.")
        return self


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):  # and so must not be shown
        raise ValueError("give the name of an environment variable, and put the URLs in that.")
    return name


class NotifySection(Section):
    urls_from: Annotated[str, BeforeValidator(str), AfterValidator(_variable)]


class OutputSection(Section):
    path: Location
    values: bool = Field(True, description="Store every row's values.")
    retain: bool = Field(False, description="Keep the results of input files that expire.")
    format: Literal["parquet", "delta"] = Field(
        "parquet", description="With delta, values/ is also a Delta table."
    )


class Tls(Section):
    ca_file: Location
    cert: Location
    key: Location | None = None


class ClusterSection(Section):
    engine: Literal["dask", "spark", "serial"] = Field("dask", description="What runs the tasks.")
    workers: int | None = Field(
        None, gt=0, description="Of a local cluster; one per core by default."
    )
    address: Location | None = Field(None, description="A Dask scheduler or a Spark master.")
    tls: Tls | None = None
    timeout: float = Field(600, gt=0, description="Seconds to wait for a scheduler, or any worker.")


def edges_of(period: Any) -> Edges:
    """From `START..END` or a pair, of which one may be left out."""
    given = period.split("..") if isinstance(period, str) else period
    if not isinstance(given, tuple | list) or len(given) != 2 or not any(given):
        raise InputError(
            f"--only is {period!r}. Write it as START..END, such as 2013-01-07..2013-01-08 for "
            "one day; the end is excluded."
        )
    try:
        start, end = (_edge(each) if each else None for each in given)
    except ValueError as error:
        raise InputError(f"--only: {error}") from None
    return start, end
