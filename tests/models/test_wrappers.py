"""Models made of others: sums against enumeration, and links against their rule."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from imblearn.pipeline import make_pipeline as make_resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy import sparse
from scipy.special import expit
from sklearn import ensemble, linear_model, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import daskshap
from tests import jobs, samples
from tests.oracles import assert_close

TABLE = samples.table(300, missing=False)
X, Y = samples.numeric(TABLE), samples.target(TABLE)
LATE = (Y + np.random.default_rng(0).normal(size=len(Y)) > 2).astype(int)
CLASSES = np.digitize(Y, [1, 3])


def boosted(kind=xgboost.XGBClassifier):
    return kind(n_estimators=6, max_depth=3, n_jobs=1, enable_categorical=True)


def light():
    return lightgbm.LGBMClassifier(n_estimators=6, num_leaves=6, n_jobs=1, verbose=-1)


def logistic():
    return linear_model.LogisticRegression(max_iter=500)


def forest(kind=ensemble.RandomForestClassifier):
    return kind(4, max_depth=3, random_state=0)


def encoder():
    return make_column_transformer(
        (preprocessing.OneHotEncoder(), ["carrier", "gate"]),
        remainder=preprocessing.StandardScaler(),
    )


def regressors():
    return [
        ("a", forest(ensemble.RandomForestRegressor)),
        ("b", SVR()),
        ("c", linear_model.Ridge()),
    ]


def target_through(regressor, **transform):
    return TransformedTargetRegressor(regressor, check_inverse=False, **transform)


def tree(kind=DecisionTreeRegressor):
    return kind(max_depth=3, random_state=0)


SUMS = {
    "voting": (ensemble.VotingRegressor([*regressors(), ("d", "drop")], weights=[1, 2, 4, 9]), Y),
    "soft voting": (
        ensemble.VotingClassifier(
            [("a", forest()), ("b", tree(DecisionTreeClassifier))], voting="soft"
        ),
        CLASSES,
    ),
    "bagging": (
        ensemble.BaggingRegressor(
            tree(), 4, max_features=4, bootstrap_features=True, random_state=0
        ),
        Y,
    ),
    "bagged margins": (ensemble.BaggingClassifier(logistic(), 3, random_state=0), LATE),
    "stacking": (ensemble.StackingRegressor(regressors(), passthrough=True, cv=2), Y),
    "stacked classes": (ensemble.StackingClassifier([("a", forest())], logistic(), cv=2), CLASSES),
    "scaled target": (target_through(tree(), transformer=preprocessing.StandardScaler()), Y),
    "targets": (MultiOutputRegressor(tree()), np.c_[Y, Y**2]),
    "labels": (MultiOutputClassifier(forest()), np.c_[LATE, CLASSES]),
    "search": (GridSearchCV(ensemble.BaggingRegressor(tree()), {"n_estimators": [2]}, cv=2), Y),
    "nested": (
        make_pipeline(
            encoder(),
            ensemble.VotingRegressor([("a", ensemble.BaggingRegressor(tree(), 2)), ("b", tree())]),
        ),
        Y,
    ),
}


@pytest.mark.parametrize("name", SUMS)
def test_sums_are_exact(name, tmp_path):
    model = SUMS[name][0].fit(X, SUMS[name][1])
    skops.io.dump(model, tmp_path / "model.skops")
    ours = daskshap.Explainer(tmp_path / "model.skops", X[:5])
    exact = daskshap.Explainer(model, X[:5], "exact")
    assert ours.method != "sampling" and ours.output_names == exact.output_names
    assert_close(ours(X[5:9]).values, exact(X[5:9]).values, 1e-9)
    assert_close(ours(X[5:9]).base_values, exact(X[5:9]).base_values, 1e-9)
    assert_close(ours.interactions(X[5:9]).values, exact.interactions(X[5:9]).values, 1e-9)
    assert not ours(X[:1]).notes


def test_sums_of_trees_need_no_background():
    members = [("a", forest(ensemble.RandomForestRegressor)), ("b", boosted(xgboost.XGBRegressor))]
    model = ensemble.VotingRegressor(members, weights=[3, 1]).fit(X, Y)
    first, second = (daskshap.Explainer(each)(X) for each in model.estimators_)
    found = daskshap.Explainer(model)(X)
    assert_close(found.values, 0.75 * first.values + 0.25 * second.values, 1e-12)
    assert_close(found.base_values + found.values.sum(axis=1), model.predict(X), 1e-6)


def test_chosen_outputs_and_groups():
    model = MultiOutputRegressor(tree()).fit(X, np.c_[Y, Y**2, -Y])
    options = {"outputs": [2, 0], "groups": {"weather": ["temp", "wind"]}}
    ours, exact = (daskshap.Explainer(model, X[:5], each, **options) for each in ("auto", "exact"))
    assert_close(ours(X[5:9]).values, exact(X[5:9]).values, 1e-12)


def by_the_rule(parts, whole, rows, background):
    """A part is a model and the curve from its margin to its term. `whole` follows their sum."""

    def slope(curve, a, b):
        with np.errstate(invalid="ignore", divide="ignore"):
            tangent = (curve(a + 5e-8) - curve(a - 5e-8)) / 1e-7
            return np.where(np.abs(a - b) < 1e-11, tangent, (curve(a) - curve(b)) / (a - b))

    expected = 0
    for at in range(len(background)):
        values = own = theirs = 0
        for model, curve in parts:
            raw = daskshap.Explainer(model, background[at : at + 1])(rows)
            values += raw.values * slope(curve, raw.model_output, raw.base_values)[:, None]
            own, theirs = own + curve(raw.model_output), theirs + curve(raw.base_values)
        expected += values * slope(whole, own, theirs)[:, None] / len(background)
    return expected


def assert_adds_up(attribution, expected, tolerance=1e-6):
    assert_close(attribution.base_values + attribution.values.sum(axis=1), expected, tolerance)


def curve_of(fold):
    """Of the margin, which some releases turn into a probability first."""
    calibrate, margins = fold.calibrators[0].predict, fold.estimator.decision_function(TABLE)
    of_margins = np.allclose(calibrate(margins), fold.predict_proba(TABLE)[:, 1])
    return calibrate if of_margins else lambda margin: calibrate(expit(margin))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_follows_the_rule(method, tmp_path):
    inner = make_pipeline(encoder(), ensemble.GradientBoostingClassifier(n_estimators=8))
    model = CalibratedClassifierCV(inner, method=method, cv=2).fit(TABLE, LATE)
    skops.io.dump(model, tmp_path / "model.skops")
    found = daskshap.Explainer(tmp_path / "model.skops", TABLE[:30])(TABLE[30:60])
    parts = [(each.estimator, curve_of(each)) for each in model.calibrated_classifiers_]
    expected = by_the_rule(parts, lambda total: total / 2, TABLE[30:60], TABLE[:30])
    assert_close(found.values, expected, 1e-7)
    assert_adds_up(found, model.predict_proba(TABLE[30:60])[:, 1], 1e-8)
    assert found.unit == "probability" and "slope" in repr(found)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_a_reference_from_before_calibrating_again_is_another_models(method, caplog):
    frozen = FrozenEstimator(light().fit(X, LATE))
    rows = X.assign(ts=pd.Timestamp("2024-03-04"))

    def summarize(calibrating):
        model = CalibratedClassifierCV(frozen, method=method).fit(X[calibrating], LATE[calibrating])
        explainer = daskshap.Explainer(model, X[:10])
        return daskshap.summarize(rows, explainer, time="ts")

    reference = summarize(slice(150))
    summarize(slice(150)).drift(reference)
    assert "Only inputs" not in caplog.text
    summarize(slice(150, None)).drift(reference)
    assert "Only inputs" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("scale", ["raw", "response"])
def test_stacked_probabilities_follow_the_rule(scale):
    model = ensemble.StackingClassifier([("a", light()), ("b", logistic())], cv=2).fit(X, LATE)
    (first, second), [shift] = model.final_estimator_.coef_[0], model.final_estimator_.intercept_
    curves = (lambda raw: first * expit(raw), lambda raw: second * expit(raw))
    parts = list(zip(model.estimators_, curves, strict=True))
    whole = (lambda raw: expit(raw + shift)) if scale == "response" else (lambda raw: raw)
    explainer = daskshap.Explainer(model, X[:70], scale=scale)
    assert explainer.method == "linear+treeshap"
    assert_close(explainer(X[70:90]).values, by_the_rule(parts, whole, X[70:90], X[:70]), 1e-7)
    assert_close(explainer.interactions(X[:9]).values.sum(axis=2), explainer(X[:9]).values, 1e-9)


def cats(labelled=("carrier", "gate")):
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return catboost.CatBoostClassifier(5, cat_features=labelled, **quiet)


def resampled():
    return make_resampling_pipeline(encoder(), RandomUnderSampler(random_state=0), forest())


CLASSIFIERS = {
    "calibrated XGBoost": lambda: CalibratedClassifierCV(boosted(), cv=2),
    "isotonic XGBoost": lambda: CalibratedClassifierCV(boosted(), method="isotonic", cv=2),
    "calibrated LightGBM": lambda: CalibratedClassifierCV(light(), cv=2, ensemble=False),
    "calibrated CatBoost": lambda: CalibratedClassifierCV(FrozenEstimator(cats().fit(TABLE, LATE))),
    "calibrated resampling": lambda: CalibratedClassifierCV(resampled(), cv=2),
    "tuned": lambda: TunedThresholdClassifierCV(CalibratedClassifierCV(boosted(), cv=2), cv=2),
    "fixed": lambda: FixedThresholdClassifier(make_pipeline(encoder(), boosted())),
    "resampling": resampled,
    "voting": lambda: ensemble.VotingClassifier(
        [("a", boosted()), ("b", light()), ("c", make_pipeline(encoder(), logistic()))],
        voting="soft",
    ),
    "bagging": lambda: make_pipeline(encoder(), ensemble.BaggingClassifier(logistic(), 3)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_add_up_to_their_own_probabilities_and_loss(name, tmp_path):
    model = given = CLASSIFIERS[name]().fit(TABLE, LATE)
    if "CatBoost" not in name:  # which skops cannot save
        skops.io.dump(model, given := tmp_path / "model.skops")
    chances = model.predict_proba(TABLE)[:, 1]
    as_in_files = TABLE.astype({"carrier": str, "gate": int}).iloc[:, ::-1]
    explainer = daskshap.Explainer(given, as_in_files[:40], scale="response")
    assert "treeshap" in explainer.method or name == "bagging"
    assert_adds_up(explainer(as_in_files), chances)
    assert_close(explainer(TABLE[:1]).base_values[0], chances[:40].mean(), 1e-6)
    loss = daskshap.Explainer(model, TABLE[:9], scale="loss")(TABLE, LATE)
    assert_close(np.exp(-loss.base_values - loss.values.sum(axis=1)), abs(1 - LATE - chances), 1e-6)


@pytest.mark.skipif("temperature" not in CalibratedClassifierCV.__doc__, reason="an old release")
@pytest.mark.parametrize("inner", [logistic, boosted, forest])
def test_temperature_scaling(inner):
    model = CalibratedClassifierCV(inner(), method="temperature", cv=2).fit(X, LATE)
    assert_adds_up(daskshap.Explainer(model, X[:40])(X), model.predict_proba(X)[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.log10, "inverse_func": lambda y: 10**y},
        {"transformer": preprocessing.QuantileTransformer(n_quantiles=20)},
        {"transformer": preprocessing.PowerTransformer()},
    ],
)
def test_transformed_targets(transform):
    model = target_through(ensemble.GradientBoostingRegressor(n_estimators=9), **transform)
    model.fit(X, Y + 2)
    found = daskshap.Explainer(model, X[:25])(X[25:50])

    def curve(raw):
        return model.transformer_.inverse_transform(raw[:, None])[:, 0]

    expected = by_the_rule([(model.regressor_, curve)], lambda raw: raw, X[25:50], X[:25])
    assert_close(found.values, expected, 1e-6)
    assert_adds_up(found, model.predict(X[25:50]), 1e-8)


def test_a_threshold_has_its_margin_without_a_background_and_its_probability_with_one():
    model = FixedThresholdClassifier(boosted(), threshold=0.2).fit(TABLE, LATE)
    bare = daskshap.Explainer(model.estimator_)(TABLE)
    assert_close(daskshap.Explainer(model)(TABLE).values, bare.values, 0)
    found = daskshap.Explainer(model, TABLE[:20])(TABLE)
    rescaled = daskshap.Explainer(model.estimator_, TABLE[:20], scale="response")(TABLE)
    assert (bare.unit, found.unit) == ("log-odds", "probability")
    assert_close(found.values, rescaled.values, 1e-12)


def test_a_link_needs_a_background():
    model = CalibratedClassifierCV(forest(), cv=2).fit(X, LATE)
    with pytest.raises(daskshap.InputError, match=r"probability of this Calibrated.*background"):
        daskshap.Explainer(model)


def test_a_label_that_only_some_folds_saw_is_not_unseen():
    rows = TABLE.astype({"carrier": object})
    rows.loc[0, "carrier"] = "rare"
    front = encoder().set_params(onehotencoder__handle_unknown="ignore")
    model = CalibratedClassifierCV(make_pipeline(front, logistic()), cv=2).fit(rows, LATE)
    rows.loc[1, "carrier"] = "new"
    found = daskshap.Explainer(model, rows[5:9])(rows[:5])
    assert found.unseen == {"carrier": 1}
    assert_adds_up(found, model.predict_proba(rows[:5])[:, 1], 1e-9)


def test_each_part_has_its_own_meaning_of_an_absent_cell():
    matrix = sparse.csr_matrix(X.to_numpy() * (X.to_numpy() > 0.5))
    members = [("a", boosted(xgboost.XGBRegressor)), ("b", tree())]
    model = ensemble.VotingRegressor(members).fit(matrix, Y)
    assert_adds_up(daskshap.Explainer(model)(matrix), model.predict(matrix))


def test_a_wrapper_that_differs_from_its_parts_is_caught():
    class Capped(ensemble.VotingRegressor):
        def predict(self, X):
            return np.minimum(super().predict(X), 2)

    model = Capped([("a", boosted(xgboost.XGBRegressor))]).fit(TABLE, Y)
    with pytest.raises(daskshap.RunError, match="would be wrong"):
        daskshap.Explainer(model)(TABLE.astype({"carrier": str, "gate": int}))


@pytest.mark.parametrize(
    ("model", "labels", "said"),
    [
        (CalibratedClassifierCV(forest(), cv=2), CLASSES, "sum of all.*estimator inside"),
        (CalibratedClassifierCV(KNeighborsClassifier(), cv=2), LATE, "part KNeighborsClassifier"),
        (ensemble.VotingClassifier([("a", forest())]), LATE, "votes.*voting='soft'"),
        (
            ensemble.StackingClassifier([("a", forest())], forest(), cv=2),
            LATE,
            "Stack with a linear",
        ),
        (KNeighborsClassifier(), LATE, "structure.*explained exactly"),
    ],
)
def test_falling_to_sampling_says_why_its_cost_and_a_remedy(model, labels, said):
    with pytest.warns(UserWarning, match=said) as caught:
        explainer = daskshap.Explainer(model.fit(X, labels), X[:3])
    assert explainer.method == "sampling"
    assert "187 predictions" in str(caught[-1].message)  # 62 coalitions × 3 rows, and the row


def test_many_passes_are_announced():
    model = CalibratedClassifierCV(logistic(), method="isotonic", cv=2).fit(X, LATE)
    with pytest.warns(UserWarning, match="each of 300 background rows.*background_rows"):
        daskshap.Explainer(model, X)


@pytest.mark.filterwarnings("ignore:Explaining this")
@pytest.mark.parametrize("name", ["calibrated XGBoost", "fixed"])
def test_only_a_named_method_samples_a_probability_that_can_be_exact(name):
    model = CLASSIFIERS[name]().fit(TABLE, LATE)
    for options in ({"method": "kernelshap"}, {"samples": 40}, {"tolerance": 0.1}):
        found = daskshap.Explainer(model, TABLE[:3], **options)(TABLE[3:6])
        assert (found.stderr is not None) == ("method" in options)
        assert_adds_up(found, model.predict_proba(TABLE[3:6])[:, 1])


@pytest.mark.slow
def test_a_folder_begun_by_sampling_goes_on_with_the_exact_method(tmp_path):
    frame = jobs.rows(20, days=2)
    inner = make_pipeline(encoder(), ensemble.HistGradientBoostingClassifier(max_iter=3))
    model = CalibratedClassifierCV(inner, cv=2).fit(TABLE, LATE)
    skops.io.dump(model, tmp_path / "model.skops")
    frame = frame.fillna({"carrier": "UA"})
    frame[:3].to_parquet(tmp_path / "background.parquet")
    job = {
        "model__path": tmp_path / "model.skops",
        "explainer__background": tmp_path / "background.parquet",
    }
    jobs.write_days(tmp_path / "data", frame[:10])
    jobs.run(tmp_path, explainer__method="kernelshap", **job)  # which stores what auto once did
    jobs.write_days(tmp_path / "data", frame[10:])
    results = jobs.run(tmp_path, **job)
    assert jobs.counts(results) == (10, 10)
    assert jobs.values(results)["stderr_wind"].notna().tolist() == [True] * 10 + [False] * 10
    assert results.manifest["method"] == "treeshap" and "slope" in results.manifest["scale_rule"]
    chances = pd.Series(model.predict_proba(frame[TABLE.columns])[:, 1])
    assert_close(jobs.values(results)["model_output"].to_numpy(), chances.to_numpy(), 1e-9)


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_columns_bind_by_the_names_that_the_parts_know(method):
    rows = X.rename(columns={"wind": "wind speed"})
    nameless = CalibratedClassifierCV(cats(labelled=()), cv=2)
    respelling = ensemble.VotingClassifier([("a", forest()), ("b", light())], voting="soft")
    for model in (nameless.fit(rows, LATE), respelling.fit(rows, LATE)):
        reversed_rows = rows.iloc[:6, ::-1]
        found = daskshap.Explainer(model, reversed_rows[:2], method)(reversed_rows)
        assert found.feature_names == list(rows.columns)
        assert_adds_up(found, model.predict_proba(rows[:6])[:, 1])


def test_a_frozen_step_of_a_pipeline():
    model = make_pipeline(FrozenEstimator(encoder().fit(TABLE)), forest()).fit(TABLE, LATE)
    assert_adds_up(daskshap.Explainer(model)(TABLE), model.predict_proba(TABLE)[:, 1])
