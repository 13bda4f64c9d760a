"""Through Apprise, to a server on loopback."""

import json
import logging
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

import daskshap
from tests import jobs

pytestmark = pytest.mark.slow

SECRET, LABEL = "s3cr3t-token", "<b>@everyone\n{x} *é*"
FRAME = jobs.rows(300 * 14, days=14).assign(
    day=lambda x: x.index // 300, shop=lambda x: x.index.map(lambda at: ["a", LABEL][at % 2])
)


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = self.path.rpartition("/")[2]
        if name not in self.server.down:
            self.server.messages.append((name, message))
        self.send_response(500 if name in self.server.down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def inbox(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Inbox) as server:
        server.messages, server.down = [], set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        address = f"json://me:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"
        monkeypatch.setenv("PAGER", f"{address}/chat, {address}/phone")
        yield server
        server.shutdown()


@pytest.fixture
def night(tmp_path, inbox):
    """Runs the job up to a day, and gives who was told what."""

    def run_through(last, faulty=(9, 10), edit=lambda rows: rows, **changes):
        wrong = FRAME["day"].isin(faulty) & (FRAME["shop"] == LABEL)
        frame = FRAME.assign(wind=FRAME["wind"].mask(wrong))[FRAME["day"] <= last]
        edit(frame).to_parquet(tmp_path / "rows.parquet")
        job = {"data__path": tmp_path / "rows.parquet", "reduce__by": "shop"}
        inbox.messages.clear()
        jobs.run(tmp_path, notify__urls_from="PAGER", **job | changes)
        return [f"{name} {each['title'].split()[2][:-1]}" for name, each in inbox.messages]

    return run_through


def test_once_when_it_opens_and_once_when_it_ends(tmp_path, night, inbox, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    assert night(8) == []
    assert night(9) == ["chat opened", "phone opened"]
    text = inbox.messages[0][1]["message"]
    assert "wind is null in 100.0% of rows" in text
    assert "shop=<b>@\u2060everyone\\n{x} *é*" in text
    assert night(9) == night(10) == []
    assert night(11) == ["chat ended", "phone ended"]
    assert night(13) == []
    files = (each for each in (tmp_path / "out").rglob("*") if each.is_file())
    assert not any(SECRET.encode() in each.read_bytes() for each in files)
    assert SECRET not in caplog.text + "".join(capfd.readouterr())


def test_a_failed_delivery_is_tried_again_and_only_that(night, inbox, caplog):
    inbox.down = {"chat"}
    assert night(9) == ["phone opened"]
    assert "Could not notify number 1 of PAGER" in caplog.text and SECRET not in caplog.text
    inbox.down = set()
    assert night(9) == ["chat opened"]


def test_a_death_before_telling_is_made_up_for(night, monkeypatch):
    def dying(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("daskshap.runs.night.notify", dying)
        night(9)
    assert night(9) == ["chat opened", "phone opened"]


def test_history_and_muted_incidents_are_not_told(tmp_path, night):
    assert night(13) == []
    shutil.rmtree(tmp_path / "out")
    assert night(9, drift__mute=[{"feature": "wind", "why": "known"}]) == []


def test_corrected_rows_end_it_and_an_earlier_start_is_not_news(night):
    assert len(night(10, faulty=[10])) == 2
    assert night(10, faulty=[9, 10]) == []
    assert night(10, faulty=[]) == ["chat ended", "phone ended"]


def test_a_new_fault_is_told_although_an_old_one_was_corrected(night):
    night(9)
    assert night(13, faulty=[13]) == ["chat ended", "phone ended", "chat opened", "phone opened"]


def with_a_future_row(rows):
    return pd.concat([rows, rows[:1].assign(ts=lambda x: x["ts"] + pd.Timedelta(days=30_000))])


@pytest.mark.parametrize(("last", "edit"), [(9, lambda rows: rows[:-295]), (8, with_a_future_row)])
def test_one_that_came_and_went_between_runs_is_told(night, last, edit):
    assert night(last, faulty=[9], edit=edit) == []
    assert night(13, faulty=[9]) == ["chat ended", "phone ended"]


def test_urls_that_differ_only_in_options_are_all_told(night, inbox, monkeypatch):
    address = f"json://127.0.0.1:{inbox.server_port}/chat"
    monkeypatch.setenv("PAGER", f"{address}?-team=a, {address}?-team=b")
    assert night(9) == ["chat?team=a opened", "chat?team=b opened"]
    assert night(9) == []


def test_faults_of_the_setting_show_no_url(tmp_path, night, monkeypatch, caplog):
    for given in (f"json://{SECRET}@127.0.0.1", [f"json://{SECRET}@127.0.0.1"]):
        with pytest.raises(daskshap.InputError, match="environment variable") as raised:
            jobs.run(tmp_path, drift__reference=8, notify__urls_from=given)
        assert SECRET not in str(raised.value)
    monkeypatch.setenv("PAGER", f"nonsense://{SECRET}")
    assert night(9) == []
    assert "PAGER holds a URL that Apprise does not know" in caplog.text
    assert SECRET not in caplog.text
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(daskshap.InputError, match="extra `notify`"):
        night(9)
