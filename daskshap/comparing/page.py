"""A comparison as one HTML file."""

from daskshap.comparing import figures
from daskshap.comparing.findings import LEAST_ROWS, Findings, course, reasons
from daskshap.logs import counted
from daskshap.report.figures import style
from daskshap.report.figures.style import Figure
from daskshap.report.page import templates

_MOST_OUTPUTS = 10
_MOST_FEATURES = 200
_MOST_SEGMENTS = 12


def page(findings: Findings, with_rows: bool) -> str:
    from plotly.offline import get_plotlyjs

    drawn: list[Figure] = []

    def register(figure: Figure) -> int:
        drawn.append(figure)
        return len(drawn) - 1

    template = templates().get_template("comparison.html")
    return template.render(
        about=findings.description,
        with_rows=with_rows,
        labelled=findings.labelled,
        output_count=len(findings.outputs),
        views=findings.by_output(_MOST_OUTPUTS),
        most_features=_MOST_FEATURES,
        most_segments=_MOST_SEGMENTS,
        least_rows=LEAST_ROWS,
        counted=counted,
        course=course,
        reasons=reasons,
        draw=figures,
        register=register,
        figures=drawn,
        dark=style.DARK,
        plotly=get_plotlyjs(),
    )
