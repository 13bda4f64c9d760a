"""Which windows have their labels. Early labels are often a biased few."""

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.reducers.versions import Versions
from daskshap.times import NO_TIME

_SETTLED = 0.97  # of the usual share: more labels are hardly to come
_ENOUGH = 0.8  # for a window that is older than one which has settled


class Coverage:
    """Windows are named by their starts."""

    def __init__(self, versions: Versions) -> None:
        shares = versions.labelled_share().drop(index=NO_TIME, errors="ignore")
        rows = versions.rows.sum(axis=1).reindex(shares.index).fillna(1)
        usual = shares.where(shares > 0).expanding().quantile(0.75, interpolation="higher")
        lenient = shares + 3 * np.sqrt(usual * (1 - usual) / rows)  # for what chance withholds
        settled = shares.index[(shares > 0) & (lenient >= _SETTLED * usual)]
        self.shares: pd.Series = shares
        self.frontier: int | None = int(settled[-1]) if len(settled) else None
        # The windows whose labels should all have come, and those of them that have enough.
        self.due: Array = np.asarray(shares.index[shares.index <= (self.frontier or NO_TIME)])
        have_enough = shares.index[(shares > 0) & (lenient >= _ENOUGH * usual)]
        self.fair: Array = np.intersect1d(self.due, have_enough)

    @property
    def waiting(self) -> int:
        """The windows after the last one that has its labels."""
        return len(self.shares) - len(self.due)
