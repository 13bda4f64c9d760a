"""The library's own prediction catches mistakes in binding and in links."""

import re

import numpy as np
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression

import daskshap
from daskshap.models import binding, links
from daskshap.models.importers import xgboost as importer
from tests import jobs, samples
from tests.oracles import assert_close

X = samples.table(3000)


def total(attribution):
    return attribution.base_values + attribution.values.sum(axis=1)


def spoil_codes(monkeypatch, label):
    """Bind one label of `carrier` as if it were UA."""
    real = binding.codes_of_column

    def codes(column, feature):
        found, extras = real(column, feature)
        wrong = [feature.name == "carrier" and each == label for each in column.to_pylist()]
        return np.where(wrong, 0, found), extras

    monkeypatch.setattr(binding, "codes_of_column", codes)


@pytest.mark.parametrize("label", ["DL", None])
def test_one_wrongly_bound_row_is_caught_even_in_a_later_call(monkeypatch, label):
    frame = X.fillna({"carrier": "AA"}).astype({"carrier": object}).replace({"DL": "AA"})
    explainer = daskshap.Explainer(jobs.model())
    explainer(frame)
    frame.loc[1234, ["carrier", "hour"]] = label, 23
    spoil_codes(monkeypatch, label)
    for _ in range(2):
        with pytest.raises(daskshap.RunError, match="xgboost predicts"):
            explainer(frame)


def test_a_wrong_binding_fails_a_job(tmp_path, table, monkeypatch):
    spoil_codes(monkeypatch, "DL")
    with pytest.raises(daskshap.RunError, match="xgboost predicts"):
        jobs.run(tmp_path)


def test_a_wrong_link_is_caught(monkeypatch):
    model = samples.booster(X, samples.target(X) > 2, objective="binary:logistic")
    monkeypatch.setattr(importer, "_link", lambda *_: links.sigmoid(2))
    with pytest.warns(UserWarning, match=f"disagrees with xgboost {xgboost.__version__}"):
        found = daskshap.Explainer(model, X[:5], scale="response")(X[:20])
    assert_close(total(found), model.inplace_predict(X[:20]), 1e-6)
    with pytest.raises(daskshap.InputError, match=r"treeshap cannot.*disagrees.*'auto'"):
        daskshap.Explainer(model, X[:5], "treeshap", scale="response")


@pytest.mark.filterwarnings("ignore")
def test_one_against_the_rest_gives_its_own_probabilities():
    class OneAgainstRest(LogisticRegression):
        """As liblinear's models are."""

        def predict_proba(self, rows):
            return self._predict_proba_lr(rows)

    frame = samples.numeric(samples.table(missing=False))
    model = OneAgainstRest().fit(frame, np.digitize(samples.target(frame), [1, 3]))
    attribution = daskshap.Explainer(model, frame[:5], scale="response")(frame[:9])
    total = attribution.base_values + attribution.values.sum(axis=1)
    assert_close(total, model.predict_proba(frame[:9]), 1e-9)


def test_unseen_labels_in_the_background_are_counted(tmp_path, table):
    table[:20].assign(carrier="ua").to_csv(tmp_path / "background.csv")
    with pytest.warns(UserWarning, match="unseen.*'carrier' in 20"):
        results = jobs.run(tmp_path, explainer__background=tmp_path / "background.csv")
    assert results.manifest["background"]["unseen"] == {"carrier": 20}


def test_a_function_may_call_another_explainer():
    frame = samples.numeric(samples.table(40, missing=False))[["wind", "hour"]]
    inner = daskshap.Explainer(lambda rows: 2 * rows["wind"] + rows["hour"], frame[:3])
    outer = daskshap.Explainer(lambda rows: inner(rows).values[:, 0], frame[:3])
    wind = frame["wind"].to_numpy()
    assert_close(outer(frame).values, np.c_[2 * (wind - wind[:3].mean()), 0 * wind], 1e-12)


@pytest.mark.slow
def test_a_reference_of_another_model_gives_only_its_inputs(tmp_path, table, caplog):
    samples.booster(rounds=3).save_model(tmp_path / "old.json")
    jobs.run(tmp_path, model__path=tmp_path / "old.json", output__path=tmp_path / "old")
    reference = {"drift__reference": {"path": str(tmp_path / "old")}}
    assert not jobs.run(tmp_path, **reference).drift()["alert"].any()  # the rows are the same
    assert re.search(r"Only inputs.*old\.json.*model\.json", caplog.text)
    caplog.clear()
    samples.booster(rounds=3).save_model(tmp_path / "same.ubj")
    jobs.run(tmp_path, True, model__path=tmp_path / "same.ubj", **reference)
    assert "Only inputs" not in caplog.text


@pytest.mark.slow
def test_the_manifest_says_what_was_compared(tmp_path, table):
    library = f"xgboost {xgboost.__version__}"
    checks = {"library": library, "compared": ["rows of the table"], "not_compared": []}
    assert jobs.run(tmp_path).manifest["checks"] == checks
    assert jobs.run(tmp_path).manifest["checks"] == checks  # on a night with nothing new
    called = daskshap.Explainer(lambda rows: rows["wind"], table[["wind"]][:3], "exact")
    checks = daskshap.summarize(table, called).manifest["checks"]
    assert not checks["compared"] and "only called" in checks["not_compared"][0]
