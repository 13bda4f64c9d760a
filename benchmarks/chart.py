"""Draw docs/images/speed.png from the table of trees and their peers in docs/performance.md."""

import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
_PEERS = {
    "background": "Woodelf",
    "LightGBM": "LightGBM",
    "forest": "shap",
    "default forest": "shap",
}


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    lines = re.search(r"^\| Workload \| Model .*\n(\|.*\n)+", page, re.MULTILINE)[0]
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in lines.splitlines()
    )
    table = pd.DataFrame(rows, columns=header)
    figure = Figure((8, 1 + 0.55 * len(table)), dpi=120, layout="constrained")
    axes = figure.subplots()
    speeds = table.iloc[:, 2].str.extract(r"(?P<float64>\d+) \((?P<float32>\d+)\)").astype(float)
    for offset, precision, colour in ((-0.2, "float64", "#1f6fb5"), (0.2, "float32", "#e69f00")):
        ratios = speeds[precision]
        bars = axes.barh(table.index + offset, ratios, 0.38, color=colour, label=precision)
        axes.bar_label(bars, fmt="{:.0f}×", padding=3, fontsize=9)
    peers = table["Workload"].map(_PEERS).fillna("XGBoost")
    axes.set_yticks(table.index, table["Workload"] + "\nagainst " + peers, fontsize=8)
    axes.set_xlabel("rows per second as a multiple of the peer's, on one thread")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "images" / "speed.png")


if __name__ == "__main__":
    main()
