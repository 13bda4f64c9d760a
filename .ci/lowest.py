"""Print constraints that pin each dependency to the lowest version that we declare."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [each for name, each in project["optional-dependencies"].items() if name != "dev"]
for requirement in [*project["dependencies"], *(each for extra in extras for each in extra)]:
    if floor := re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        parts = [*floor[2].split("."), "0"]
        print(f"{floor[1]}=={parts[0]}.{parts[1]}.*")  # its latest patch, since some are withdrawn
