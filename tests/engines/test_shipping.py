"""Compiled kernels reach a worker that has none."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import daskshap
from daskshap.engines.broadcast import Broadcast
from tests import jobs

WORKER = """
import pickle, sys
from daskshap.kernels import shipping
shared, rows = pickle.load(sys.stdin.buffer)
values = shared.open()(rows).values
pickle.dump((values, shipping.compilations()), sys.stdout.buffer)
"""


@pytest.mark.slow
@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}])
def test_a_fresh_worker_compiles_only_on_another_processor(tmp_path, processor):
    explainer, rows = daskshap.Explainer(jobs.model()), jobs.rows()[:40]
    expected = explainer(rows).values
    done = subprocess.run(
        [sys.executable, "-c", WORKER],
        input=pickle.dumps((Broadcast.of(explainer), rows)),
        env=os.environ | processor | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        check=True,
    )
    values, compilations = pickle.loads(done.stdout)
    np.testing.assert_allclose(values, expected, atol=1e-12)
    assert bool(compilations) == bool(processor)
