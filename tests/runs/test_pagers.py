"""What Apprise would post for an incident. Nothing leaves the process."""

import json
from types import SimpleNamespace

import pytest
import requests

from daskshap.notify.destinations import Message, destinations
from tests import jobs
from tests.monitoring.streams import changed, stream

PAGERS = "pagerduty://integration@apikey, opsgenie://apikey, splunk://routing@apikey"


@pytest.fixture
def posts(monkeypatch):
    made = []

    def post(_session, method, url, data=None, params=None, **_):
        made.append((url, json.loads(data), params))
        status = 200 if "victorops" in url or "opsgenie" not in url else 202
        return SimpleNamespace(status_code=status, content=b'{"requestId": "1"}', headers={})

    monkeypatch.setattr(requests.Session, "request", post)
    return made


def events(posts):
    """For each message, whether it opens and its key; all three pagers must agree."""
    for duty, genie, splunk in zip(posts[::3], posts[1::3], posts[2::3], strict=True):
        opens, key = duty[1]["event_action"] == "trigger", duty[1]["dedup_key"]
        assert splunk[1]["entity_id"] == key
        assert splunk[1]["message_type"] == ("CRITICAL" if opens else "RECOVERY")
        if opens:
            assert genie[0].endswith("/v2/alerts") and genie[1]["alias"] == key
        else:
            assert duty[1]["event_action"] == "resolve"
            assert genie[0].endswith(f"/{key}/close") and genie[2] == {"identifierType": "alias"}
        yield opens, key


@pytest.mark.slow
def test_an_end_resolves_its_own_page_alone(tmp_path, posts, monkeypatch):
    monkeypatch.setenv("PAGER", PAGERS)
    frame = changed(changed(stream(15), "day in (10, 11, 12)"), "day >= 12", "hour")
    earlier = changed(frame, "day == 9")  # which gives the first incident another id
    for rows, last in ((frame, 10), (earlier, 12), (earlier, 14)):
        rows[rows["day"] <= last].to_parquet(tmp_path / "rows.parquet")
        jobs.run(tmp_path, data__path=tmp_path / "rows.parquet", notify__urls_from="PAGER")
    (opens, first), (also_opens, second), last = events(posts)
    assert opens and also_opens and first != second and last == (False, first)


@pytest.mark.parametrize("url", [f"discord://{'1' * 24}/{'a' * 64}", "mmost://127.0.0.1/token"])
def test_a_label_is_neither_a_link_nor_a_mention_nor_markup(url, posts, monkeypatch):
    monkeypatch.setenv("PAGER", url)
    [chat] = destinations("PAGER", "salt")
    label = "[win](https://example.org) @alice *now* wind_speed"
    assert chat.send(Message("A title", label, "https://example.org/report.html", "key", False))
    [(_, payload, _)] = posts
    text = payload.get("content") or payload["text"]
    assert not any(x in text for x in ("](", "@alice", "*now*", "(https://"))
    assert label in text.replace("\u2060", "").replace("\\", "")
    assert text.endswith("Report: https://example.org/report.html")
