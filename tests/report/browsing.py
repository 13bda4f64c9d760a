"""Pages in a real browser."""

from pathlib import Path

PAPER = round(186 / 25.4 * 96)  # A4 less its margins, in pixels
_FLAWS = Path(__file__).with_name("flaws.js").read_text().strip().removesuffix(";")
_ALL_DRAWN = """[...document.querySelectorAll('.plot')].every(
    each => !each.checkVisibility() || each.dataset.drawn?.startsWith(each.clientWidth + ' '))"""


def drawn(page):
    page.wait_for_function(_ALL_DRAWN)
    return page


def shown(page, selector):
    return page.locator(f"{selector} >> visible=true")


def unfold(page, selector="details"):
    page.evaluate("x => document.querySelectorAll(x).forEach(each => each.open = true)", selector)
    drawn(page)


def flaws(page, width=None):
    return page.evaluate(_FLAWS, width or page.viewport_size["width"])


def flaws_in_print(page):
    """As they are at the moment when the browser prints, with no time to finish anything."""
    page.evaluate(f"addEventListener('beforeprint', () => window.found = ({_FLAWS})({PAPER}))")
    page.add_style_tag(content="main { margin: 0 }")
    assert page.pdf(prefer_css_page_size=True).startswith(b"%PDF")
    return page.evaluate("window.found")
