"""Whatever a library trains on a table is explained on that table, as the library predicts it."""

import os

import numpy as np
import pytest

import daskshap
from tests.models.drawn import draw_case
from tests.oracles import assert_close

SEEDS = range(int(os.environ.get("DASKSHAP_TEST_SEEDS", 12)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost", "sklearn"])
@pytest.mark.parametrize("seed", SEEDS)
def test_values_add_up_to_the_librarys_own_prediction(tmp_path, library, seed):
    rng = np.random.default_rng([seed, len(library), ord(library[0])])
    while (case := draw_case(rng, library, tmp_path)) is None:
        pass
    try:
        attribution = daskshap.Explainer(case.given, **case.options)(case.table)
    except daskshap.DaskshapError:
        if case.garbled:
            return
        raise
    total = attribution.base_values + attribution.values.sum(axis=1)
    positive_only = total.ndim < case.expected.ndim
    assert_close(total, case.expected[:, 1] if positive_only else case.expected, 1e-5)
