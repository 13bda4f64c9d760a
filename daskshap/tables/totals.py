"""Tell a spreadsheet's closing row of totals from a record."""

import math
import re
from collections.abc import Iterable

_WORD = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|sum|summe|gesamt\w*|totale|totaal|somme|suma|итого"
    r"|合計|合计|总计|average|mean)( (general|général|result|ergebnis))? ?:?",
    re.IGNORECASE,
)
_LEAST_ROWS = 5  # among fewer, a sum may be chance


def may_be_total(row: list[str]) -> bool:
    return any(not cell.strip() or _WORD.fullmatch(cell.strip()) for cell in row)


def evidence_of_total(last: list[str], earlier: Iterable[list[str]], names: list[str]) -> str:
    """A word for a total that its column has nowhere else, or numbers that are all sums."""
    cells = [cell.strip() for cell in last[: len(names)]]
    words = {at for at, cell in enumerate(cells) if _WORD.fullmatch(cell)}
    numbers = {at: number for at, cell in enumerate(cells) if (number := _number(cell))}
    sums, terms = dict.fromkeys(numbers, 0.0), dict.fromkeys(numbers, 0)
    for row in earlier:
        words = {at for at in words if row[at].strip() != cells[at]}
        for at in numbers:
            sums[at] += (number := _number(row[at]))
            terms[at] += bool(number)
    summed = [
        at
        for at, number in numbers.items()
        if terms[at] >= _LEAST_ROWS and math.isclose(number, sums[at], rel_tol=1e-3)
    ]
    if words and (summed or "" in cells or re.search("(?i)total", cells[min(words)])):
        return f"column {names[min(words)]!r} holds {cells[min(words)]!r} there"
    if len(summed) > len(numbers) / 2:
        return f"column {names[summed[0]]!r} holds the sum of the other rows there"
    return ""


def _number(cell: str) -> float:
    """0 for anything else."""
    try:
        number = float(cell if "." in cell else cell.replace(",", "."))
    except ValueError:
        return 0.0
    return number if math.isfinite(number) else 0.0
