"""Follow a page of the manual as a reader would, block by block, in the current folder.

- `python` blocks share their names, and `sh` blocks must succeed.
- A `toml` block whose first line names a file is saved as that file. Any other adds to `job.toml`.
  Either way, the file must then load.
- A `text` block right below another has lines of its output. Their numbers may differ.
"""

import io
import os
import re
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import tomli_w

import daskshap
from daskshap.submit.targets import load_target

_BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.M | re.S)


def blocks(page):
    """Each example's language, code and stated output. CI itself runs those that install."""
    found = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return [each for each in found if "pip install" not in each[1]]


def follow(page, names):
    """Yields each example's code, its stated output and its real one, once it has run."""
    for language, code, stated in blocks(page):
        output = {"python": _python, "sh": _shell, "toml": _settings}[language](code, names)
        yield code, stated, output


def missing_lines(stated, output):
    found = set(map(_outline, output.splitlines()))
    return [line for line in stated.splitlines() if _outline(line) not in found | {"", "..."}]


def _outline(line):
    """Without what differs between machines and releases of the model's library."""
    line = re.sub(r"\S*/(?=results/)|█", "", line)
    return " ".join(re.sub(r"[-+]?\d[\d,.]*", " # ", line).split())


def _python(code, names):
    with redirect_stdout(io.StringIO()) as output:
        exec(code, names)
    return output.getvalue()


def _shell(code, _):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    done = subprocess.run(["sh", "-ec", code], env=os.environ | path, timeout=400, **streams)
    assert done.returncode == 0 and "Error:" not in done.stdout, f"{code}\n{done.stdout}"
    return done.stdout


def _settings(code, _):
    if named := re.match(r"# (\w+\.toml)\n", code):
        file = Path(named[1])
    else:
        file = Path("job.toml")
        job = tomllib.loads(file.read_text())
        added = {name: job.get(name, {}) | keys for name, keys in tomllib.loads(code).items()}
        code = tomli_w.dumps(job | added)
    file.write_text(code)
    (load_target if file.stem == "cluster" else daskshap.Job.load)(str(file))
    return ""
