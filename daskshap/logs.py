"""Messages, progress and timings. Messages go to the logger `daskshap`."""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_LINE_EVERY = 10  # seconds

log = logging.getLogger("daskshap")


class _StandardError(logging.Handler):
    """Shows the messages, unless the host program has a handler of its own for them."""

    def in_charge(self) -> bool:
        return log.handlers == [self] and not (log.propagate and logging.getLogger().handlers)

    def emit(self, record: logging.LogRecord) -> None:
        if self.in_charge():
            print(record.getMessage(), file=sys.stderr, flush=True)


log.addHandler(_standard_error := _StandardError())
log.setLevel(log.level or logging.INFO)


class Laps:
    """Stages that follow one another, so that their times add up to the total."""

    def __init__(self) -> None:
        self._last = time.perf_counter()
        self._seconds: dict[str, float] = {}

    def end(self, stage: str) -> None:
        before, self._last = self._last, time.perf_counter()
        self._seconds[stage] = round(self._last - before, 3)

    def so_far(self) -> dict[str, Any]:
        return self._seconds | {"total": round(sum(self._seconds.values()), 3)}


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # by stage

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started

    def timed(self, stage: str, items: Iterator[Any]) -> Iterator[Any]:
        """Counts the time that the items take to come, but not what is done with them."""
        while True:
            with self.timing(stage):
                item = next(items, None)
            if item is None:
                return
            yield item

    def rounded(self) -> dict[str, Any]:
        return {stage: round(seconds, 3) for stage, seconds in self.seconds.items()}


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.{1 if seconds < 36_000 else 0}f} hours"
    if seconds >= 120:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, else plain lines. Call the function with each number of rows done."""
    started = said = time.monotonic()
    done = 0

    def state() -> str:
        rate = done / (time.monotonic() - started)
        left = f", {duration((total - done) / rate)} left" if 0 < done < total else ""
        return f"{done:,} of {total:,} rows, {rate:,.0f} rows/s{left}"

    if sys.stderr.isatty() and _standard_error.in_charge() and log.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn

        columns = (SpinnerColumn(), BarColumn(), "{task.description}")
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(f"0 of {total:,} rows", total=total)

            def draw(rows: int) -> None:
                nonlocal done
                done += rows
                bar.update(task, completed=done, description=state())

            yield draw
        return

    def write_line(rows: int) -> None:
        nonlocal done, said
        done += rows
        if done == total or time.monotonic() - said > _LINE_EVERY:
            said = time.monotonic()
            log.info(f"Explained {state()}")

    yield write_line
