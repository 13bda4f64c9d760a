"""The kernels' tests again, compiled for narrower vectors and with bounds checks."""

import os
import platform
import subprocess
import sys

import pytest

from tests import jobs

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}
BUILDS = {
    "128-bit vectors": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    **({"256-bit vectors": AVX2} if platform.machine() == "x86_64" else {}),
    "bounds checks": {"NUMBA_BOUNDSCHECK": "1"},
}
TESTS = [
    "tests/kernels",
    "tests/explainers/test_kernel_machines.py::test_without_a_background_absent_factors_are_one",
    "tests/explainers/test_agnostic.py::test_enumeration_and_a_full_design_match_brute_force",
    "tests/reducers/test_summaries.py::test_histograms_equal_numpys_and_distances_are_within_a_bin",
]


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
def test_the_kernels_pass_in_another_build(tmp_path, build):
    # Numba's cache does not tell code with bounds checks from code without.
    settings = os.environ | BUILDS[build] | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-qx", "-n0", "-p", "no:cacheprovider", *TESTS]
    done = subprocess.run(command, cwd=jobs.ROOT, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
