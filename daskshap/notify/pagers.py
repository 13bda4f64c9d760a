"""Give a page its incident's key, so that the incident's end resolves that page and no other."""

from typing import Any


def address(service: Any, key: str, has_ended: bool) -> None:
    """Set up an Apprise service for one message. Only pagers have keys."""
    name = str(service.service_name)
    if name == "Pager Duty":
        service.dedup, service.action = key, "resolve" if has_ended else "trigger"
    elif name == "Splunk On-Call":
        service.entity_id = key
        service.action = "recovery" if has_ended else "map"
    elif name == "Opsgenie":
        service.alias = key


def close_at_opsgenie(service: Any, key: str, note: str) -> bool:
    """Apprise closes only what the same process opened, so this names the alert by its alias."""
    import requests
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    url = f"{OPSGENIE_API_LOOKUP[service.region_name]}/{key}/close"
    payload = {"source": service.app_desc, "note": note}
    is_accepted, _ = service._fetch(requests.post, url, payload, {"identifierType": "alias"})
    return bool(is_accepted)
