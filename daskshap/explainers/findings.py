"""What the checks could compare with a model's library, and what they could not."""

from enum import Flag, auto


class Findings(Flag):
    """Summaries store these by position, so a new one goes last."""

    TABLE = auto()
    BACKGROUND = auto()
    MADE_ROWS = auto()
    REFUSED_ROWS = auto()
    PARTS_ONLY = auto()


NONE = Findings(0)
COMPARED = Findings.TABLE | Findings.BACKGROUND | Findings.MADE_ROWS
