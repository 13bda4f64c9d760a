"""Send plain text through Apprise. Its URLs are secrets, so no message may show them."""

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from daskshap.errors import InputError
from daskshap.logs import log
from daskshap.notify import pagers

# What chat services read as a mention or a link. An invisible character after it keeps it text.
_ACTIVE = re.compile(r"<(?=[!@#])|@|\](?=[(\[:])|:(?=//)|www(?=\.)")
# These render Markdown in what Apprise takes for plain text.
_RENDERING = ("Discord", "Mattermost")
_MARKUP = re.compile(r"[\\*`~|\[\]]|\b_|_\b")


class Message(NamedTuple):
    title: str
    body: str
    report: str  # its address, which may stay a link
    key: str  # of the incident, at a pager
    has_ended: bool


class Destination(NamedTuple):
    key: str  # stands for the URL in stored records
    name: str  # for messages
    service: Any

    def send(self, message: Message) -> bool:
        title = self._as_text(message.title)
        body = f"{self._as_text(message.body)}\nReport: {message.report}"
        kind = "success" if message.has_ended else "failure"
        with _unlogged():
            try:
                if message.has_ended and str(self.service.service_name) == "Opsgenie":
                    return pagers.close_at_opsgenie(self.service, message.key, body)
                pagers.address(self.service, message.key, message.has_ended)
                sender = library().Apprise(self.service)
                return bool(sender.notify(body, title, kind, body_format="text"))
            except Exception:
                return False

    def _as_text(self, text: str) -> str:
        text = _ACTIVE.sub("\\g<0>\u2060", text)
        is_escaped_by_apprise = "format=markdown" in self.service.url()
        if str(self.service.service_name) in _RENDERING and not is_escaped_by_apprise:
            return _MARKUP.sub(r"\\\g<0>", text)
        return text


def library() -> Any:
    try:
        import apprise
    except ImportError:
        raise InputError("notify needs Apprise. Install the extra `notify`.") from None
    return apprise


def destinations(variable: str, salt: str) -> list[Destination]:
    apprise = library()
    services = apprise.Apprise(asset=apprise.AppriseAsset(interpret_emojis=False))
    with _unlogged():
        understood = services.add(os.environ.get(variable, ""))
    if not understood or not len(services):
        fault = (
            "holds a URL that Apprise does not know" if os.environ.get(variable) else "is not set"
        )
        log.warning(f"{variable} {fault}, so incidents are not sent there.")
    found, seen = [], Counter[str]()
    for at, service in enumerate(services, 1):
        # A change of options sends nothing anew. URLs that differ only in them go by their order.
        address = service.url(privacy=False).partition("?")[0]
        seen[address] += 1
        key = _key(f"{address} {seen[address]}", salt)
        found.append(Destination(key, f"number {at} of {variable}", service))
    return found


def _key(address: str, salt: str) -> str:
    """Slow to compute, so that it does not help to guess a password."""
    return hashlib.pbkdf2_hmac("sha256", address.encode(), salt.encode(), 50_000).hex()[:16]


@contextmanager
def _unlogged() -> Iterator[None]:
    """Apprise and its HTTP client log the addresses that they use."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)
