"""Write the pages that are made from the code: `python -m tools.reference`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import daskshap
from daskshap import cli, plots
from daskshap.comparing.comparison import Comparison
from daskshap.config.flags import FLAGS
from daskshap.config.job import json_schema
from daskshap.config.options import keys, meaning_of
from daskshap.results.summarised import SummaryResults

DOCS = Path(__file__).parent.parent / "docs"
_NOTE = "<!-- `python -m tools.reference` writes this page from the code. -->"
_ORDER = [
    "Explainer",
    "Attribution",
    "explain",
    "summarize",
    "Job",
    "run",
    "open_results",
    "Results",
    "compare",
]
# Nobody makes these, so their arguments are not public.
RETURNED = (daskshap.Attribution, SummaryResults, daskshap.Results, Comparison)
_RETURNED_BY = {"summarize": SummaryResults, "compare": Comparison}
_INTERNAL = ("Job.changed", "Job.anchored", "Job.model_config")


def public() -> Iterator[tuple[str, Any]]:
    """Every name of the Python interface with its object, in the order of the page."""
    for name in dict.fromkeys([*_ORDER, *daskshap.__all__]):
        for each in filter(None, [getattr(daskshap, name), _RETURNED_BY.get(name)]):
            yield each.__name__, each
            yield from _members(each) if inspect.isclass(each) else ()
    yield "plots", plots
    yield from ((f"plots.{name}", getattr(plots, name)) for name in plots.__all__)


def _members(owner: type) -> Iterator[tuple[str, Any]]:
    for name, member in vars(owner).items():
        full = f"{owner.__name__}.{name}"
        is_public = (name == "__call__" or not name.startswith("_")) and full not in _INTERNAL
        if is_public and (inspect.isroutine(member) or isinstance(member, property)):
            yield full, getattr(owner, name)


def signature_of(thing: Any) -> inspect.Signature | None:
    """As a caller sees it, without types."""
    if inspect.isclass(thing):
        own = thing not in RETURNED and "__init__" in vars(thing)
        return signature_of(thing.__init__) if own else None
    if not callable(thing):
        return None
    found = inspect.signature(thing).parameters.values()
    return inspect.Signature([x.replace(annotation=x.empty) for x in found if x.name != "self"])


def api_page() -> str:
    parts = ["# Python API", _NOTE, _markdown(inspect.getdoc(daskshap).partition("\n\n")[2])]
    for name, thing in public():
        parts.append(f"{'###' if '.' in name else '##'} `{name}`")
        if (signature := signature_of(thing)) is not None:
            parts.append(f"`{name.rpartition('.')[2].replace('__call__', 'explainer')}{signature}`")
        parts.append(_markdown(inspect.getdoc(thing)))
    return "\n\n".join(parts)


def _markdown(docstring: str) -> str:
    parts = []
    for paragraph in docstring.split("\n\n"):
        heading, _, rest = paragraph.partition("\n")
        body = inspect.cleandoc(f"\n{rest}")
        if heading == "Example:" or heading.startswith(">>>"):
            parts.append(f"```pycon\n{body if heading == 'Example:' else paragraph}\n```")
        elif heading == "Returns:":
            parts.append(f"**Returns.** {body}")
        elif heading in ("Args:", "Attributes:", "Options:"):
            title = heading.replace("Args", "Parameters").rstrip(":")
            items = re.sub(r"(?m)^([*\w]+)(?: \((.*?)\))?:", _item, body.replace("\n    ", "\n  "))
            parts.append(f"**{title}**\n\n{items}")
        else:
            parts.append(paragraph)
    return "\n\n".join(parts)


def _item(found: re.Match[str]) -> str:
    return f"- `{found[1]}={found[2]}`:" if found[2] else f"- `{found[1]}`:"


def keys_page() -> str:
    flag_of = {key: f"`--{name.replace('_', '-')}`" for name, (key, _) in FLAGS.items()}
    lines = ["# Job keys", "", _NOTE, "", _KEYS_OPENING]
    for key, field in keys(daskshap.Job):
        if key == "name":
            lines += ["", "## `name`", "", f"{field.description} It stands before any section."]
        elif "." not in key:
            lines += ["", f"## `[{key}]`", "", field.description, ""]
            lines += ["| Key | Default | Meaning | Flag |", "|---|---|---|---|"]
        elif not field.exclude:
            meaning = meaning_of(field)
            cells = [f"`{key.partition('.')[2]}`", _default(field), meaning, flag_of.get(key, "")]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _default(field: Any) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, [], {}):
        return ""
    return f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"


def commands_page() -> str:
    parts = ["# Commands", _NOTE, _COMMANDS_OPENING]
    for name, command in cli.commands.commands.items():
        context = click.Context(command)
        usage = " ".join(["daskshap", name, *command.collect_usage_pieces(context)])
        parts += [f"## `{name}`", f"`{usage}`", inspect.cleandoc(command.help)]
        options = [each for each in command.params if isinstance(each, click.Option)]
        own = [each.get_help_record(context) for each in options if each.name not in FLAGS]
        if own:
            lines = "\n".join(f"| `{flag}` | {meaning} |" for flag, meaning in own)
            parts.append(f"| Flag | Meaning |\n|---|---|\n{lines}")
        if of_keys := [f"`{each.opts[0]}`" for each in options if each.name in FLAGS]:
            parts.append(f"It also takes these [job keys](keys.md) as flags: {', '.join(of_keys)}.")
    return "\n\n".join(parts)


_KEYS_OPENING = """\
A job file is TOML or JSON. This is the smallest one, since only these keys are required:

```toml
# small.toml
model.path = "model.json"
data.path = "flights/"
output.path = "explained/"
```

Relative paths start at the job file's folder, also those that are given with `--set`. The last
column of each table below has the key's flag in `daskshap explain`.

An editor can check and complete the keys with the [JSON Schema](../job.schema.json). Save it beside
the job with this command. Then begin the job file with the line `#:schema job.schema.json`, which
editors that use Taplo, such as VS Code with Even Better TOML, understand.

```sh
daskshap schema > job.schema.json
```"""
_COMMANDS_OPENING = """\
Every command describes itself with `--help`, and ends with one of four
[exit codes](../guides/nightly.md#exit-codes)."""


def pages() -> dict[Path, str]:
    written = {
        "reference/api.md": api_page(),
        "reference/keys.md": keys_page(),
        "reference/commands.md": commands_page(),
        "job.schema.json": json_schema(),
    }
    return {DOCS / name: f"{text}\n" for name, text in written.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
