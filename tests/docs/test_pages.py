"""Every example of the manual runs, and prints what its page says."""

import shutil

import pytest

import daskshap
from daskshap import demo
from tests import jobs
from tests.docs import examples

pytestmark = pytest.mark.slow

DOCS, README = jobs.ROOT / "docs", jobs.ROOT / "README.md"
# tests/reducers/test_new_reducer.py runs the example of development.md.
OWN_START = (DOCS / "tutorial.md", DOCS / "development.md")
IN_THE_DEMO = [x for x in sorted(DOCS.rglob("*.md")) if x not in OWN_START and examples.blocks(x)]


@pytest.fixture(scope="module")
def small_demo(tmp_path_factory):
    """With an eighth of the flights, since these pages state no figure."""
    folder, flights = tmp_path_factory.mktemp("demo") / "daskshap-demo", demo.flights()[::8]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo, "flights", lambda: flights)
        daskshap.run(demo.prepare(folder))
    return folder


def check(page):
    for code, stated, output in examples.follow(page, {}):
        assert not examples.missing_lines(stated, output), f"{code}\n{output}"


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check(DOCS / "tutorial.md")
    [incident] = daskshap.open_results("results").incidents().query("pages").itertuples()
    assert (incident.feature, incident.status) == ("humid", "ended")


@pytest.mark.parametrize("page", [README, *IN_THE_DEMO], ids=lambda page: page.stem)
def test_a_page(page, small_demo, tmp_path, monkeypatch):
    folder = shutil.copytree(small_demo, tmp_path / small_demo.name)
    monkeypatch.chdir(tmp_path if page == README else folder)
    check(page)


def test_other_words_are_missed_and_other_numbers_are_not():
    stated = "1,200 rows: 3 to explain\nNo drift."
    assert examples.missing_lines(stated, "90 rows: -4.5 to explain\nDrift.") == ["No drift."]
