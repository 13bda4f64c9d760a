"""A job's keys as flags of the command line, and the job that such flags describe."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, get_origin

import click

from daskshap.config.job import Job, typed
from daskshap.config.options import choices_of, keys, kinds_of


def _flag_name(key: str) -> str:
    """A key's last word, except where that would say too little alone."""
    return key.replace(".", "_") if key.startswith("reasons.") else key.rpartition(".")[2]


# These keys are arguments of `explain`, or are given with `--set`. Every other one is a flag.
_ARGUMENTS = ("model.path", "model.callable", "data.path", "data.table", "output.path")
_ONLY_SET = (
    *("model.import_path", "model.fitted", "cluster.tls"),
    *("labels", "drift", "notify", "report", "export"),
)
FLAGS = {
    _flag_name(key): (key, field)
    for key, field in keys(Job)
    if "." in key and not key.startswith((*_ARGUMENTS, *_ONLY_SET))
}


def job_flags(
    command: Callable[..., Any], wanted: Callable[[str], bool] = lambda _: True
) -> Callable[..., Any]:
    for name, (key, field) in reversed(FLAGS.items()):
        if not wanted(key):
            continue
        flag = f"--{name.replace('_', '-')}"
        kinds = kinds_of(field)
        choices = choices_of(field) or None
        settings: dict[str, Any] = {"type": choices and click.Choice(choices), "default": None}
        if kinds == [bool]:
            flag += f"/--no-{flag[2:]}" if field.default is not False else ""
            settings["is_flag"] = True
        elif kinds == [dict[str, str]]:
            settings = {"multiple": True, "metavar": "NAME=TEXT", "callback": _named_texts}
        elif get_origin(kinds[0]) is dict:
            settings = {"multiple": True, "metavar": "NAME=A,B", "callback": _named_lists}
        elif get_origin(kinds[0]) is list:
            settings = {"multiple": True, "metavar": "A,B", "callback": _one_list}
        elif int in kinds or float in kinds:
            settings["type"] = int if int in kinds else float
        described = field.description.replace("`", "")
        command = click.option(flag, name, help=described, **settings)(command)
    return command


def _one_list(_context: Any, _option: Any, given: tuple[str, ...]) -> list[Any] | None:
    lists = (typed(text) if text.startswith("[") else text.split(",") for text in given)
    nested = (found if isinstance(found, list) else [found] for found in lists)
    return [each for found in nested for each in found] if given else None


def _named_texts(_context: Any, _option: Any, given: tuple[str, ...]) -> dict[str, str] | None:
    if stray := [text for text in given if "=" not in text]:
        raise click.BadParameter(f"write {stray[0]!r} as NAME=TEXT.")
    return dict(text.split("=", 1) for text in given) or None


def _named_lists(context: Any, option: Any, given: tuple[str, ...]) -> dict[str, Any] | None:
    found: dict[str, Any] = {}
    for text in given:
        if isinstance(table := typed(text.replace('":', '"=')), dict):  # TOML's or JSON's
            found |= table
        else:
            name, _, members = text.partition("=")
            found[name] = _one_list(context, option, (members,) if members else ()) or []
    return found or None


def job_of_flags(
    model: str, data: str, out: str, flags: dict[str, Any], settings: tuple[str, ...]
) -> Job:
    is_function = ":" in model and "/" not in model and not Path(model).exists()
    sections: dict[str, Any] = {
        "model": {"callable" if is_function else "path": model},
        "data": {"table" if flags["catalog"] else "path": data},
        "output": {"path": out},
    }
    for name, value in flags.items():
        if value is not None:
            section, _, key = FLAGS[name][0].partition(".")
            sections.setdefault(section, {})[key] = deepcopy(value)  # a setting may change it
    return Job.changed(sections, settings).anchored(Path.cwd())
