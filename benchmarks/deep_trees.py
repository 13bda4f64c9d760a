"""Deep trees against their strongest peers, on one thread."""

from importlib.metadata import version as installed

import numpy as np
from shapiq.tree import QuadratureTreeSHAP
from woodelf.core.cube_metric import ShapleyValues
from woodelf.high_depth_woodelf import woodelf_for_high_depth

import daskshap
from benchmarks.measure import print_table, relative_error, timed, version
from benchmarks.trees import WORKLOADS

_ROWS, _BACKGROUND_ROWS = 20_000, 1000


def against_shapiq(name: str) -> dict[str, str]:
    """Without a background. Neither side's time includes reading the model."""
    load = WORKLOADS[name]()
    explainer, rows = daskshap.Explainer(load.model, threads=1), load.rows[:_ROWS]
    seconds = timed(lambda: explainer(rows), 2)[0]
    peer, few = QuadratureTreeSHAP(load.model), np.asarray(rows[: max(5, len(rows) // 400)])
    peer_seconds = timed(lambda: [peer.explain(row) for row in few], 2)[0]
    return {f"× {version('shapiq')}": f"{peer_seconds / len(few) / (seconds / len(rows)):.0f}"}


def against_woodelf(name: str) -> dict[str, str]:
    """With a background. Both times include reading the model."""
    load = WORKLOADS[name]()
    table = load.rows.astype(np.float32)
    rows, background = table[:_ROWS], table[-_BACKGROUND_ROWS:]
    seconds, found = timed(lambda: daskshap.Explainer(load.model, background, threads=1)(rows), 2)
    peer_seconds, theirs = timed(
        lambda: woodelf_for_high_depth(load.model, rows, background, ShapleyValues())
    )
    theirs = np.column_stack([theirs.get(each, np.zeros(len(rows))) for each in rows])
    return {
        f"× WoodelfHD {installed('woodelf_explainer')}": f"{peer_seconds / seconds:.0f}",
        "Difference from it": f"{relative_error(found.values, theirs):.0e}",
    }


if __name__ == "__main__":
    boosted = ("flights-d8", "flights-d10", "wide-d8")
    lines = [{"Workload": x} | against_shapiq(x) | against_woodelf(x) for x in boosted]
    lines += [{"Workload": x} | against_shapiq(x) for x in ("forest", "default forest")]
    print_table(lines)
