"""Loads the kernels once, so that a forked run spends its time on its own work."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.histories.nights import Nights

for seed in (0, 5, 10):
    with TemporaryDirectory() as scratch:
        nights = Nights(Path(scratch), seed)
        nights.run(*nights.next_night(0))
