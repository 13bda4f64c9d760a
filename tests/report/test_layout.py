"""No text overlaps or is cut, whatever the names, the width or the medium."""

import pytest

from tests.report import awkward
from tests.report.browsing import drawn, flaws, flaws_in_print, shown, unfold

PAGES = ["with_long_names", "with_many_incidents", "compared"]


@pytest.fixture(scope="module")
def path_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")

    def written(name):
        path = folder / f"{name}.html"
        return path if path.exists() else getattr(awkward, name)(path)

    return written


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", PAGES)
def test_on_a_screen(path_of, opened, name, width):
    page = opened(path_of(name), width)
    unfold(page, "details:not(.finding)")
    assert flaws(page) == []
    if page.locator("#output").count():
        page.select_option("#output", index=2)
        assert flaws(drawn(page)) == []


@pytest.mark.parametrize("name", PAGES)
def test_in_print_with_its_tables(path_of, opened, name):
    page = opened(path_of(name), 1280)
    page.evaluate("addEventListener('beforeprint', () => window.text = document.body.innerText)")
    assert flaws_in_print(page) == []
    printed = page.evaluate("window.text")
    assert "Mean size" in printed and "Mean size of change" not in page.inner_text("main")
    assert name == "with_many_incidents" or any(x in printed for x in awkward.CLASSES)


def test_the_check_sees_each_kind_of_flaw(path_of, opened):
    page = opened(path_of("compared"))
    page.add_style_tag(
        content="h1 { white-space: nowrap } h2 { margin-bottom: -24px } .legend { font-size: 7px }"
        ".annotation-text { transform: translateX(30px) }"
    )
    found = "\n".join(flaws(page))
    assert all(x in found for x in ("cut: How the", "overlap: Which", "small: old", "cut: +0."))


def test_the_first_screen_of_a_phone_has_the_three_answers(path_of, opened):
    for name in PAGES[:2]:
        page = opened(path_of(name))
        answers = page.locator(".answer").all()
        assert [each.locator("h2").inner_text() for each in answers] == [
            "Is anything broken?",
            "Is the model worse?",
            "What is drifting?",
        ]
        last = answers[-1].bounding_box()
        assert last["y"] + last["height"] <= 800


def test_names_that_differ_in_the_middle_are_told_apart_in_every_figure(path_of, opened):
    page = opened(path_of("with_long_names"))
    labels = [x for x in shown(page, ".plot text").all_text_contents() if x.startswith("days_")]
    assert len(labels) > 15 and all(("march" in x) != ("april" in x) for x in labels)


def test_an_arabic_name_is_in_one_piece_where_there_is_room(path_of, opened):
    page = opened(path_of("with_long_names"), 1280)
    labels = shown(page, "#importance .ytick").all_text_contents()
    assert f"\u2067{awkward.ARABIC}\u2069" in labels


def test_a_number_stays_to_the_right_of_an_arabic_name(path_of, opened):
    page = opened(path_of("with_long_names"), 1280)
    gaps = page.evaluate(
        """name => [...document.querySelectorAll('#rows .ytick text, #kinds td > span')]
        .filter(each => each.checkVisibility() && each.textContent.includes(name))
        .map(each => {
            const walker = document.createTreeWalker(each, NodeFilter.SHOW_TEXT), boxes = [];
            while (walker.nextNode()) {
                for (const found of walker.currentNode.data.matchAll(/م|[-+](?=\\d)|\\d$/g)) {
                    const range = document.createRange();
                    range.setStart(walker.currentNode, found.index);
                    range.setEnd(walker.currentNode, found.index + 1);
                    boxes.push([found[0], range.getBoundingClientRect().left]);
                }
            }
            const letters = boxes.filter(([x]) => x == 'م').map(([, left]) => left);
            const rest = boxes.filter(([x]) => x != 'م').map(([, left]) => left);
            return [Math.max(...letters), ...rest];
        })""",
        awkward.ARABIC[:5],
    )
    assert sum(len(each) == 3 for each in gaps) > 3 and all(x == sorted(x) for x in gaps)


def test_every_cause_has_its_evidence(path_of, opened):
    page = opened(path_of("with_many_incidents"), 1280)
    unfold(page)
    for at in [*range(38), 39]:
        said = page.locator("#incidents :is(p, summary)", has_text=f": sensor_{at:03}_").first
        verb = "is" if 20 <= at < 38 else "has"  # is missing, or has another typical value
        assert f"sensor_{at:03}_mean_over_the_last_hour {verb}" in said.inner_text()
    titles = " ".join(page.locator("#incidents .xtitle").all_text_contents())
    assert all(f"sensor_{at:03}" in titles for at in [*range(38), 39])


def test_a_link_that_is_followed_by_keyboard_moves_the_focus_to_the_evidence(path_of, opened):
    page = opened(path_of("with_many_incidents"), 1280)
    link = page.locator("header a").first
    link.press("Enter")
    assert page.evaluate("'#' + document.activeElement.id") == link.get_attribute("href")
    assert page.locator(":focus .plot svg .trace").count() > 3
    folded = page.locator(".incidents li").last.get_attribute("id")
    page.goto("about:blank")
    page = opened(f"{path_of('with_many_incidents')}#{folded}", 1280)
    assert page.locator(f"#{folded} .plot svg .trace").count() > 3
