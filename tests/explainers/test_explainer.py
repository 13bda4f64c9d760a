from dataclasses import replace

import cloudpickle
import matplotlib
import numpy as np
import pytest
import shap

import daskshap
from daskshap.kernels.trees.lanes import Lanes
from daskshap.models.importers import xgboost as importer
from tests import samples
from tests.oracles import assert_close

X = samples.table()
BOOSTER = samples.booster()
CLASSIFIER = samples.booster(
    X, np.digitize(samples.target(X), [1, 3]), objective="multi:softprob", num_class=3
)


def test_threads_and_pickling_do_not_change_values():
    rows = samples.table(70_000, seed=1)
    explainer = daskshap.Explainer(BOOSTER, threads=3)
    expected = daskshap.Explainer(BOOSTER, threads=1)(rows).values
    np.testing.assert_array_equal(
        cloudpickle.loads(cloudpickle.dumps(explainer))(rows).values, expected
    )


def test_outputs_choose_classes():
    every = daskshap.Explainer(CLASSIFIER)(X)
    assert every.values.shape == (400, 6, 3)
    assert_close(
        daskshap.Explainer(CLASSIFIER, outputs=[2, 0])(X).values, every.values[..., [2, 0]], 1e-15
    )
    assert_close(
        daskshap.Explainer(CLASSIFIER, outputs=["1"])(X).values, every.values[..., 1], 1e-15
    )


def test_frames_keep_the_index_and_have_a_line_per_output():
    rows = X[5:7]
    attribution = daskshap.Explainer(CLASSIFIER)(rows)
    frame = attribution.to_frame()
    assert list(frame.index) == [5, 5, 5, 6, 6, 6]
    assert (
        frame.set_index("output_name", append=True).loc[(6, "1"), "phi_wind"]
        == attribution.values[1, 2, 1]
    )
    pairs = daskshap.Explainer(BOOSTER).interactions(rows)
    long = pairs.to_frame().set_index(["feature_a", "feature_b"], append=True)
    assert long.loc[(6, "temp", "wind"), "value"] == pairs.values[1, 0, 2]


def test_shaps_plots_take_an_attribution():
    matplotlib.use("agg")
    explanation = daskshap.Explainer(BOOSTER)(X).to_shap()
    assert shap.plots.beeswarm(explanation, show=False).collections
    matplotlib.pyplot.close()
    shap.plots.waterfall(explanation[0], show=False)
    assert f"{X['carrier'][0]} = carrier" in [
        label.get_text() for label in matplotlib.pyplot.gcf().axes[0].get_yticklabels()
    ]
    for feature in ("temp", "carrier"):
        assert shap.plots.scatter(explanation[:, feature], show=False).collections
    matplotlib.pyplot.close("all")


def test_every_background_row_counts_and_weights_are_repeats():
    weights = np.arange(len(X)) % 3
    weighted = daskshap.Explainer(BOOSTER, X.assign(w=weights), background_weights="w")(X)
    repeated = daskshap.Explainer(BOOSTER, X.loc[X.index.repeat(weights)])(X)
    assert_close(weighted.values, repeated.values, 1e-12)
    assert weighted.base_values[0] == pytest.approx(
        np.average(weighted.model_output, weights=weights)
    )


def test_a_sampled_background_is_seeded():
    bases = [
        daskshap.Explainer(BOOSTER, X, background_rows=20, seed=seed)(X[:1]).base_values[0]
        for seed in (1, 1, 2)
    ]
    assert bases[0] == bases[1] != bases[2]


def test_clusters_stand_for_the_rows_that_they_replace():
    background = X.iloc[[0] * 7 + [1] * 2 + [2]]
    summarised = daskshap.Explainer(BOOSTER, background, background_clusters=4)
    assert len(summarised._method.game.background) == 3
    assert_close(summarised(X).values, daskshap.Explainer(BOOSTER, background)(X).values, 1e-12)


def test_a_misread_model_fails_against_its_librarys_prediction(monkeypatch):
    read = importer._trees
    monkeypatch.setattr(
        importer,
        "_trees",
        lambda *each: (replace(tree, missing_left=~tree.missing_left) for tree in read(*each)),
    )
    with pytest.raises(daskshap.RunError, match="where xgboost predicts"):
        daskshap.Explainer(BOOSTER)(X)


def test_values_that_do_not_add_up_fail(monkeypatch):
    values = Lanes.sums
    monkeypatch.setattr(Lanes, "sums", lambda *each: values(*each) * (1 + 1e-6))
    with pytest.raises(daskshap.RunError, match="miss its output"):
        daskshap.Explainer(BOOSTER)(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"presicion": "float32"}, "unknown key 'presicion'. Did you mean 'precision'"),
        ({"method": "tree"}, "method is 'tree'"),
        ({"method": "linear"}, "not a linear model"),
        ({"groups": {"a": ["temp"], "b": ["temp"]}}, "in both groups"),
        ({"groups": {"a": ["tmp"]}}, "Did you mean 'temp'"),
        ({"groups": {"wind": ["temp"]}}, "name of a column"),
        ({"outputs": ["cat"]}, "not an output"),
        ({"background": X[:0]}, "no rows"),
        ({"background": X.drop(columns="hour")}, "the background: .*'hour'"),
        ({"background": X, "background_weights": [1]}, "one number for each"),
        ({"background_rows": 5}, "no background"),
        ({"background_weights": [1, 2]}, "no background"),
        ({"categories": {"temp": ["a"]}}, "categories.temp"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(daskshap.InputError, match=message):
        daskshap.Explainer(BOOSTER, **options)
