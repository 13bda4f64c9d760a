"""The sections of a job that say what is watched, and who is told."""

from __future__ import annotations

import os
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, model_validator

from daskshap.config.options import Section, setting, shaped
from daskshap.config.sections import Location, Moment, or_short

Kind = Literal["break", "drift", "table", "performance"]
Age = Annotated[str, shaped(r"[1-9]\d{0,3}[hdw]", "Write it as '12h', '2d' or '1w'")]


class Reference(Section):
    start: Moment | None = setting(None, "Compare with the period that starts here.")
    end: Moment | None = setting(None, "Compare with the period that ends before this time.")
    path: Location | None = setting(None, "Compare with the results in another output folder.")
    data: Location | None = setting(None, "Compare with a table, such as the training rows.")
    last: int | None = setting(
        None, "Compare each window with this many ordinary ones before it.", gt=0
    )

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return or_short(handler, core, "string", "integer", "array")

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


class Decision(Section):
    feature: str | None = setting(None, "The feature that it concerns.")
    kind: Literal["table", "performance"] | None = setting(
        None, "The kind of incident that it concerns, in place of a feature; by default `table`."
    )

    @model_validator(mode="after")
    def _one_subject(self) -> Decision:
        if self.feature and self.kind:
            raise ValueError("give either a feature or a kind.")
        return self


class Mute(Decision):
    segment: str | None = setting(None, "Mute it only in this segment, such as `origin=JFK`.")
    until: Moment | None = setting(None, "Windows from this time on are no longer muted.")
    why: str = setting(..., "The reason, which the incident shows.", min_length=1)


class Accept(Decision):
    """A change that is the new normal."""

    since: Moment = setting(..., "The first window of the change.")
    why: str = setting(..., "The reason, for whoever reads the job later.", min_length=1)


class DriftSection(Section):
    enabled: bool = setting(True, "With `false`, the job is not monitored.")
    page: list[Kind] = setting(
        ["break", "table", "performance"], "The kinds of incident that page."
    )
    min_severity: Literal["low", "high"] = setting("low", "The least severity that pages.")
    max_age: Age | None = setting(
        None, "How old the newest row may be, as `12h`, `2d` or `1w`. By default that is learnt."
    )
    reference: Reference | None = setting(
        None,
        "What drift is measured from: one of a period, `path`, `data` or `last`. By default it is "
        "the first windows.",
    )
    season: Literal["auto", "none", "day", "week"] = setting(
        "auto", "Forecast a window from those of the same hour (`day`) or weekday (`week`)."
    )
    mute: list[Mute] = setting([], "A list of incidents that are of no interest.")
    accept: list[Accept] = setting([], "A list of changes that are the new normal.")
    false_alarm_rate: float = setting(
        0.02, "The share of ordinary windows in which something may alert by chance.", gt=0, lt=1
    )
    min_effect: float = setting(
        0.02, "Each signal's floor, below which it never alerts, is a multiple of this.", ge=0
    )

    @property
    def has_external_reference(self) -> bool:
        return bool(self.reference and self.reference.is_external)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):  # and so must not be shown
        raise ValueError("give the name of an environment variable, and put the URLs in that.")
    return name


class NotifySection(Section):
    urls_from: Annotated[str, BeforeValidator(str), AfterValidator(_variable)] = setting(
        ..., "The name of an environment variable that holds Apprise URLs."
    )
