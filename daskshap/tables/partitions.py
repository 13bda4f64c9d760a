"""Hive partitions: folders named key=value."""

import re
from urllib.parse import quote, unquote

Partition = dict[str, str | None]

_NULL = "__null__"  # in our folders: pandas cannot read one with Hive's own name for it
_NULLS = (_NULL, "__HIVE_DEFAULT_PARTITION__", "")


def partition_of(name: str) -> Partition:
    pairs = (part.split("=", 1) for part in name.split("/")[:-1] if "=" in part)
    return {unquote(key): None if value in _NULLS else unquote(value) for key, value in pairs}


def partition_path(partition: Partition) -> str:
    path = ""
    for key, value in partition.items():
        # Readers pass over a folder whose name starts with one of these.
        visible = re.sub(r"^[_.]", lambda mark: f"%{ord(mark[0]):X}", _escaped(key))
        path += f"{visible}={_NULL if value is None else _escaped(value)}/"
    return path


def _escaped(text: str) -> str:
    return "".join(each if each.isalnum() else quote(each, safe=" ") for each in text)
