"""Which of two models is better."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.stats import sem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import daskshap
from tests.quality import tables
from tests.quality.tables import BACKGROUND, FEATURES, MODELS, TRAINING, people

FRAME = people(5, 3000)
WEAK = LogisticRegression().fit(TRAINING[FEATURES].assign(income=0), TRAINING["bought"])


def compared(frame, old, new, **options):
    return daskshap.compare(
        frame, *(daskshap.Explainer(x, BACKGROUND) for x in (old, new)), label="bought", **options
    )


def test_it_says_which_is_better_and_how_surely():
    frame = FRAME.assign(bought=FRAME["bought"].mask(FRAME["id"] % 4 == 0))
    found, known = compared(frame, WEAK, MODELS["bought"], by="shop"), frame.dropna()
    old, new = (x.predict_proba(known[FEATURES])[:, 1] for x in (WEAK, MODELS["bought"]))
    changes = np.log(np.where(known["bought"], old / new, (1 - old) / (1 - new)))
    total = found.losses().iloc[0]
    wanted = [log_loss(known["bought"], old), log_loss(known["bought"], new), sem(changes)]
    assert total[["loss_old", "loss_new", "stderr"]].tolist() == pytest.approx(wanted, rel=1e-9)
    auc = found.metrics().set_index("metric").loc["auc", ["old", "new"]]
    assert auc.tolist() == pytest.approx(
        [roc_auc_score(known["bought"], x) for x in (old, new)], abs=0.001
    )
    assert found.description["verdict"].startswith(
        "The new model is better: the log loss goes from"
    )
    assert "left out of the verdict: 3,750 rows (25%)" in found.description["notes"][0]
    assert compared(frame, MODELS["bought"], WEAK).description["better"] == "old"


def test_like_models_are_a_draw():
    halves = [
        LogisticRegression(max_iter=500).fit(x[FEATURES], x["bought"])
        for x in (TRAINING[::2], TRAINING[1::2])
    ]
    for pair in (halves, [WEAK, WEAK]):
        found = compared(FRAME[:3000], *pair, by=["shop", "age"])
        assert found.description["better"] is None and found.losses()["better"].isna().all()
        assert found.slices().empty


def test_weights_and_splits():
    repeated = FRAME.loc[FRAME.index.repeat(FRAME["w"])]
    weighed = compared(
        dd.from_pandas(FRAME, 3), WEAK, MODELS["bought"], by=[["shop", "sex"]], weight="w"
    )
    plain = compared(repeated, WEAK, MODELS["bought"], by=[["shop", "sex"]])
    pd.testing.assert_frame_equal(weighed.importance(), plain.importance())
    pd.testing.assert_frame_equal(*(x.losses()[["segment", "change"]] for x in (weighed, plain)))


def test_the_command_opens_with_the_verdict_and_where_the_better_model_is_worse(tmp_path, call):
    where = "age > 70 and visits >= 4"
    flawed = TRAINING["bought"].mask(TRAINING.eval(where), 0)  # where most do buy
    for name, labels, rounds in (("old", TRAINING["bought"], 1), ("new", flawed, 30)):
        model = xgboost.XGBClassifier(n_estimators=rounds, max_depth=4).fit(
            TRAINING[FEATURES], labels
        )
        model.save_model(tmp_path / f"{name}.json")
    tables.write(tmp_path, FRAME.assign(kind=np.where(FRAME.eval(where), "rare", FRAME["shop"])))
    flags = ["--label", "bought", "--by", "kind", "--engine", "serial", "--out", "out"]
    code, out, _ = call("compare", "old.json", "new.json", "data", *flags)
    assert code == 0 and out.startswith("The new model is better")
    assert "The new one is worse in kind=rare, and where age >= 71 and visits >= 4." in out
    assert json.loads((tmp_path / "out" / "comparison.json").read_text())["better"] == "new"
    assert pd.read_parquet(tmp_path / "out" / "losses.parquet")["segment"][1] == "kind=rare"
    assert "age &gt;= 71" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("rows", "weight", "words"),
    [
        (1, 1, "on 1 labelled row. That takes 30."),
        (99, 0, "rows, which weigh as 0. That takes 30."),
    ],
)
def test_too_few_rows_give_no_verdict(rows, weight, words):
    found = compared(FRAME[:rows].assign(w=weight), WEAK, MODELS["bought"], weight="w")
    assert found.description["verdict"].endswith(words)
