"""Fill a template. Users' text stays text there, and a bare number is refused."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape

from daskshap.logs import counted
from daskshap.report.amounts import Scope
from daskshap.report.direction import isolated
from daskshap.report.figures.style import DARK, Figure


@dataclass(frozen=True)
class Chart:
    title: str
    scope: Scope
    figure: Figure


def rendered(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(**context)


def with_figures(template: str, **context: Any) -> str:
    """A whole page, with all that it takes to draw its figures."""
    from plotly.offline import get_plotlyjs

    figures: list[Figure] = []

    def register(figure: Figure) -> int:
        figures.append(figure)
        return len(figures) - 1

    drawing = {"figures": figures, "register": register, "dark": DARK, "plotly": get_plotlyjs()}
    return rendered(template, **context, **drawing)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("daskshap.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"counted": counted, "text": _text}
    return environment


def _printable(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        raise TypeError(f"{value} does not say what it is of")
    return value


def _text(value: Any) -> Markup:
    """For a page's running text, where attributes and options take plain text."""
    return Markup(isolated(str(_printable(value)), escape, "<bdi>", "</bdi>"))
