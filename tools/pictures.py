"""Follow the pages that have pictures, and draw those: `python -m tools.pictures`."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

from tests.docs import examples
from tools.reference import DOCS

# Each page, and the example after which it is as the manual shows it.
_REPORTS = {
    "report": ("daskshap demo", "daskshap-demo/results/report.html"),
    "tutorial-report": ("exit code", "results/report.html"),
}


def photograph(page: str, name: str, width: int, height: int) -> None:
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        tab = browser.new_page(viewport={"width": width, "height": height})
        tab.goto(Path(page).absolute().as_uri())
        tab.wait_for_selector(".main-svg")
        tab.wait_for_timeout(2000)
        tab.screenshot(path=DOCS / "images" / f"{name}.png")


def draw(code: str, names: dict[str, Any], name: str) -> None:
    figure = eval(code, names)
    figure.write_html("figure.html")
    photograph("figure.html", name, 820, figure.layout.height + 20)


def main() -> None:
    names: dict[str, Any] = {}
    for code, _, output in examples.follow(DOCS / "tutorial.md", names):
        print(output)
        if code.startswith("daskshap.plots."):
            draw(code, names, "tutorial-" + code.removeprefix("daskshap.plots.").split("(")[0])
        for name, (sign, page) in _REPORTS.items():
            if sign in code:
                photograph(page, name, 1100, 860)
    os.chdir("daskshap-demo")
    for code, _, output in examples.follow(DOCS / "guides" / "quality.md", names):
        print(output)
        if "plots.metric" in code:
            draw(code.splitlines()[-1], names, "quality")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
