"""The one thread that shows that a run is alive."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

_TICK_SECONDS = 0.1


@dataclass(eq=False)
class _Beat:
    step: Callable[[], None]
    seconds: float
    last: float


class Heartbeat:
    def __init__(self) -> None:
        self.turn = threading.RLock()  # held while a step runs
        self._beats: list[_Beat] = []
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_beating, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    @contextmanager
    def repeating(self, step: Callable[[], None], seconds: float) -> Iterator[None]:
        """A step that fails is only tried again at its next time."""
        beat = _Beat(step, seconds, time.monotonic())
        with self.turn:
            self._beats.append(beat)
        try:
            yield
        finally:
            with self.turn:
                self._beats.remove(beat)

    def _keep_beating(self) -> None:
        while not self._ended.wait(_TICK_SECONDS):
            with self.turn:
                for beat in self._beats:
                    if time.monotonic() - beat.last >= beat.seconds:
                        with suppress(Exception):
                            beat.step()
                        beat.last = time.monotonic()
