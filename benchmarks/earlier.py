"""An earlier commit's package, to time beside this one."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "86dad27"


def package_at(commit: str) -> Path:
    """A folder to put on the path. It is kept, with its compiled kernels, for the next time."""
    folder = ROOT / ".benchmark_cache" / commit
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "daskshap"], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder
