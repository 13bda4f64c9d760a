"""What a user of shap will try."""

import pickle
import pydoc
import re

import numpy as np
import pandas as pd
import pytest
import shap

import daskshap
from daskshap import plots
from daskshap.config.options import Options
from tests import jobs, samples
from tests.oracles import assert_close

X = samples.table(60).set_axis(range(100, 160))
NUMBERS = samples.numeric(samples.table(60, missing=False))


@pytest.fixture(scope="module")
def explainer():
    return daskshap.Explainer(jobs.model())


@pytest.fixture(scope="module")
def classes():
    frame = samples.table()
    labels = np.digitize(samples.target(frame), [1, 3])
    return daskshap.Explainer(
        samples.booster(frame, labels, 3, objective="multi:softprob", num_class=3)
    )


@pytest.mark.parametrize(
    "key",
    [0, -1, slice(2, 9), [4, 1], X["hour"] > 12, (3, 2), (slice(None), "wind"), (5, "hour")],
)
def test_indexing_is_as_in_shap(explainer, key):
    whole = explainer(X)
    ours, theirs = whole[key], whole.to_shap()[np.array(key) if isinstance(key, pd.Series) else key]
    assert ours.shape == np.shape(theirs.values)
    assert_close(ours.values, theirs.values, 0)
    assert_close(ours.base_values, theirs.base_values, 0)
    np.testing.assert_array_equal(ours.to_shap().data, theirs.data)


def test_a_part_keeps_its_names_inputs_and_index(explainer):
    whole = explainer(X)
    assert whole.shape == whole.data.shape == (60, 6)
    assert pd.DataFrame(whole.data).equals(pd.DataFrame(X.to_numpy(object)))
    assert whole[:, "wind"].data.tolist() == X["wind"].tolist()
    assert whole[7]["carrier"].data == X["carrier"].iloc[7]
    part = whole[10:12, ["hour", "temp"]].to_frame()
    assert part.equals(whole.to_frame().loc[110:111, ["phi_hour", "phi_temp", *part.columns[2:]]])
    assert whole[X["hour"] > 99].data.shape == (0, 6)
    assert len(list(whole)) == 60 and np.abs(whole).shape == (60, 6)
    assert_close(pickle.loads(pickle.dumps(whole[3])).values, whole.values[3], 0)
    with pytest.raises(daskshap.InputError, match="Did you mean 'wind'"):
        whole[:, "wnid"]
    with pytest.raises(daskshap.InputError, match=r"attribution\[:, 'wind'\]"):
        whole["wind"]


def test_outputs_and_interactions_are_axes_too(classes):
    whole, pairs = classes(X), classes.interactions(X)
    assert_close(whole[..., "2"].values, whole.values[..., 2], 0)
    assert_close(whole[4, :, 1].base_values, whole.base_values[4, 1], 0)
    assert_close(pairs[:, "temp", "wind", 0].values, pairs.values[:, 0, 2, 0], 0)
    assert pairs[0, "temp"].to_frame()["value"].tolist() == pairs.values[0, 0].ravel().tolist()
    assert all(
        "class margin" in repr(each) for each in (pairs, pairs[0], whole[0, 0, 0], whole[:0])
    )


def test_the_repr_shows_the_first_rows(explainer):
    whole = explainer(X)
    lines = repr(whole).splitlines()
    assert lines[1].split() == [*X.columns, "base_value", "model_output"]
    assert lines[2].split()[:2] == ["100", f"{whole.values[0, 0]:.4g}"]
    assert lines[-1] == "… and 55 more rows"
    largest = np.abs(whole.values[0]).argmax()
    assert repr(whole[0]).splitlines()[2].split()[0] == X.columns[largest]


def test_one_row_as_a_dict_or_a_series(explainer):
    expected = explainer(X).values[[0]]
    for row in (X.iloc[0], X.iloc[0].to_dict(), X[:1].to_dict("list")):
        assert_close(explainer(row).values, expected, 1e-12)
    gaps = X.iloc[0].to_dict() | {"temp": None, "carrier": None}
    assert_close(
        explainer(gaps).values, explainer(X[:1].assign(temp=np.nan, carrier=None)).values, 0
    )


@pytest.mark.parametrize("name", ["importance", "beeswarm", "dependence", "interactions", "kinds"])
def test_plots_of_an_attribution_are_those_of_its_summary(classes, name):
    draw, rows = getattr(plots, name), X.assign(row=X.index.astype(str))
    summary = daskshap.summarize(rows, classes, interactions=True, keep="row")
    if name == "interactions":
        found, expected = (
            draw(each, output=1).data[0].z for each in (classes.interactions(X), summary)
        )
        assert found == expected
    else:
        plain = daskshap.summarize(rows, classes, keep="row")
        assert draw(classes(X), output=1) == draw(plain, output=1)
    assert draw(classes.interactions(X)[0]).data


def test_a_plot_of_some_features(explainer):
    whole = explainer(X)
    [points, _] = [each for each in plots.dependence(whole[:, "wind"]).data if each.x]
    assert sorted(points.x) == pytest.approx(sorted(X["wind"]), rel=1e-5)
    assert plots.importance(whole[:, ["hour", "gate"]]).data[0].hovertext == ("gate", "hour")
    with pytest.raises(daskshap.InputError, match="time column"):
        plots.mean_output(whole)


def test_a_waterfall_draws_the_chosen_row(explainer, tmp_path, table):
    whole, results = explainer(table), jobs.run(tmp_path)
    drawn = [
        plots.waterfall(whole[7]),
        plots.waterfall(whole, row=7),
        plots.waterfall(results, {"id": table["id"][7]}),
    ]
    for figure in drawn:
        [bars] = figure.data
        assert sorted(bars.x) == pytest.approx(sorted(whole.values[7]), rel=1e-5)
        assert bars.base == pytest.approx(whole.base_values[7])
    assert f"hour = {table['hour'][7]}" in drawn[0].layout.yaxis.ticktext


def test_shaps_backgrounds_work():
    model = samples.booster(NUMBERS)
    expected = daskshap.Explainer(model, NUMBERS)(NUMBERS).values
    masker = shap.maskers.Independent(NUMBERS.iloc[:, ::-1])
    assert_close(daskshap.Explainer(model, masker)(NUMBERS).values, expected, 1e-12)
    centres = shap.kmeans(NUMBERS, 4)
    weighted = daskshap.Explainer(model, centres.data, background_weights=centres.weights)
    assert_close(daskshap.Explainer(model, centres)(NUMBERS).values, weighted(NUMBERS).values, 0)
    with pytest.raises(daskshap.InputError, match="groups"):
        daskshap.Explainer(model, shap.maskers.Partition(NUMBERS))


def test_shaps_names_lead_to_ours(explainer):
    with pytest.raises(daskshap.InputError, match="scale='response'"):
        daskshap.Explainer(jobs.model(), X, model_output="probability")
    with pytest.raises(AttributeError, match=r"explainer\(X\)\.values"):
        explainer.shap_values(X)


def test_help_shows_every_option():
    shown = pydoc.render_doc(daskshap.Explainer)
    for name, field in Options.model_fields.items():
        assert re.search(rf" {name}( \(.*\))?: {re.escape(field.description)}", shown)
