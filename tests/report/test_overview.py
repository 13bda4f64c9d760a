"""One page for many jobs."""

import html
import re
import shutil
from urllib.parse import unquote

import pytest

import daskshap
from tests import jobs


@pytest.mark.slow
def test_the_worst_come_first_and_an_unreadable_folder_is_a_line(tmp_path, call):
    for name, factor in (("calm", 1), ("<b>broken #1", 1000), ("failing", 1)):
        rows = jobs.rows(3000, days=15)
        rows.loc[2600:, "wind"] *= factor
        jobs.write_days(tmp_path / name / "data", rows)
        daskshap.run(daskshap.Job(name=name, **jobs.sections(tmp_path / name)))
    with pytest.raises(daskshap.InputError):
        jobs.run(tmp_path / "failing", data__keep=["absent"])
    for number in range(46):
        shutil.copytree(tmp_path / "<b>broken #1" / "out", tmp_path / f"copy {number}")
    folders = ["calm/out", "gone", "failing/out", "<b>broken #1/out"]
    copies = [f"copy {number}" for number in range(46)]

    assert call("report", *folders, "--out", "pages/jobs.html")[0] == 0
    page = (tmp_path / "pages" / "jobs.html").read_text(encoding="utf-8")
    names = re.findall(r"<h2>(?:<a .*?>)?(.*?)<", page)
    assert list(map(html.unescape, names)) == ["<b>broken #1", "failing", "gone", "calm"]
    assert "3 of 4 jobs need attention" in page and "The last run failed" in page
    links = [unquote(each) for each in re.findall(r'<a href="(.*?)"', page)]
    assert len(links) == 3 and all((tmp_path / "pages" / each).is_file() for each in links)

    call("report", *folders, *copies, "--out", "many.html")
    assert (tmp_path / "many.html").stat().st_size < 500_000
    assert "broken #1 (copy 45)<" in (tmp_path / "many.html").read_text(encoding="utf-8")
    assert call("report", *folders)[0] == 2
