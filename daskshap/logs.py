"""Messages and progress, on standard error."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LINE_EVERY = 10  # seconds


def say(message: str) -> None:
    """Raise the level of the `daskshap` logger above INFO to silence this."""
    if logging.getLogger("daskshap").level <= logging.INFO:
        print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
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

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn

        with Progress(
            SpinnerColumn(), BarColumn(), "{task.description}", console=Console(stderr=True)
        ) as bar:
            task = bar.add_task(f"0 of {total:,} rows", total=total)

            def draw(rows: int) -> None:
                nonlocal done
                done += rows
                bar.update(task, completed=done, description=state())

            yield draw
        return

    def log(rows: int) -> None:
        nonlocal done, said
        done += rows
        if done == total or time.monotonic() - said > _LINE_EVERY:
            said = time.monotonic()
            say(f"Explained {state()}")

    yield log
