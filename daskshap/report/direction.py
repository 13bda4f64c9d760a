"""Keep names that are written from right to left from carrying numbers and signs along."""

import re
from collections.abc import Callable

_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"  # Hebrew, Arabic and their neighbours
_RUN = re.compile(rf"({_LETTER}\w*(?:[ _…-]*{_LETTER}\w*)*)")


def isolated(text: str, escaped: Callable[[str], str], opening: str, closing: str) -> str:
    """The escaped text, with each such name between the two marks."""
    parts = [escaped(part) for part in _RUN.split(text)]
    parts[1::2] = [f"{opening}{name}{closing}" for name in parts[1::2]]
    return "".join(parts)
