"""CSV and TSV files, streamed as text.

The standard library reads them. Arrow's reader is faster, but lets a stray quote swallow rows.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from daskshap.errors import InputError
from daskshap.tables import text
from daskshap.tables.reader import SCAN_ROWS, Needs, Reader
from daskshap.tables.totals import evidence_of_total, may_be_total

_SEPARATORS = ",;\t|"
_TOP_ROWS = 40  # among which the header is
_ROWS_AT_ONCE = 1024  # as Python's lists of strings, which are large

csv.field_size_limit(max(csv.field_size_limit(), 20_000_000))


class CsvReader(Reader):
    def __init__(self, source: IO[str], *settings: Any) -> None:
        super().__init__(*settings)
        self._source = source
        lines = list(islice(source, 5 * _TOP_ROWS))
        self._separator = max(_SEPARATORS, key=lambda each: _regularity(lines, each))
        self._spaced = False
        self._last: tuple[int, list[str]] = (0, [])  # the latest record, after its line's number
        top = list(islice(self._rows(strict=False), _TOP_ROWS))
        # Titles above the header leave cells empty. So may the header, over an index column.
        filled = [sum(bool(cell.strip()) for cell in row[1:]) for row in top]
        if not any(filled):  # one column
            filled = [bool("".join(row).strip()) for row in top]
        if not any(filled):
            raise InputError("line 1 is blank, and so is the rest. Remove it, or give it a header.")
        self._header = next(at for at, count in enumerate(filled) if count > max(filled) / 2)
        self.own = top[self._header]
        self._spaced = len(self.own) > 1 and all(name.startswith(" ") for name in self.own[1:])
        self.own = next(islice(self._rows(strict=False), self._header, None))

    def learn(self, needs: Needs) -> None:
        located = {name: own for name, own in self.locate(needs).items() if own in self.own}
        evidence = [text.Evidence(name, needs[name].role, self.dialect) for name in located]
        self.groups = [0]
        for batch in self._batches(list(located.values()) or self.own[:1], SCAN_ROWS):
            self.groups[0] += len(batch)
            for each, column in zip(evidence, batch.columns, strict=False):
                each.see(column)
        self._refuse_total()
        self.readings |= text.readings(evidence, self._separator)
        super().learn(needs)

    def _refuse_total(self) -> None:
        """A spreadsheet may end in a row of sums, which would be explained as a record."""
        line, last = self._last
        if self.groups[0] > 1 and may_be_total(last):
            earlier = islice(self._records(), self.groups[0] - 1)
            if evidence := evidence_of_total(last, earlier, self.own):
                raise InputError(
                    f"line {line} looks like a row of totals: {evidence}. Delete it. If it is a "
                    "record like the others, move it up from the end."
                )

    def _stored(self, columns: list[str], size: int, start: int) -> tuple[int, Iterator[Any]]:
        return 0, self._batches(columns, size)

    def _rows(self, strict: bool) -> Any:
        self._source.seek(0)
        spelling: dict[str, Any] = {"delimiter": self._separator, "skipinitialspace": self._spaced}
        return csv.reader(self._source, strict=strict, **spelling)

    def _records(self) -> Iterator[list[str]]:
        rows, width = self._rows(strict=True), len(self.own)
        try:
            for row in islice(rows, self._header + 1, None):
                if not any(map(str.strip, row)):
                    continue
                if len(row) < width or (len(row) > width and any(row[width:])):
                    raise csv.Error(f"it has {len(row)} cells, but the header has {width}")
                self._last = (rows.line_num, row)
                yield row
        except csv.Error as error:
            raise InputError(
                f"line {rows.line_num} is not regular CSV: {error}. Give every row the header's "
                "number of cells, and put quotes around a cell that holds the separator."
            ) from None

    def _batches(self, columns: list[str], size: int) -> Iterator[pa.RecordBatch]:
        records, places = self._records(), [self.own.index(name) for name in columns]
        while True:
            some, parts = islice(records, size), []
            while rows := list(islice(some, _ROWS_AT_ONCE)):
                cells = [pa.array([row[at] or None for row in rows], pa.string()) for at in places]
                parts.append(pa.record_batch(cells, columns))
            if not parts:
                return
            yield pa.concat_batches(parts)


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """The most rows that this separator cuts into equally many cells, and how many cells."""
    widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 1))
