import numpy as np
import pytest

from tests.quality import tables
from tests.quality.tables import day, of_all_rows, people, summary

CLEAN = people(60, 1500)


def narrowing(frame):
    """From day 30 on, the rows grow alike, and so harder to tell apart."""
    share = 1 - (frame["day"] - 30).clip(0) / 40
    return frame.assign(
        income=1.25 + (frame["income"] - 1.25) * share, age=48 + (frame["age"] - 48) * share
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "metric"),
    [("bought", "auc"), ("bought", "log_loss"), ("tier", "auc"), ("tier", "log_loss")],
)
def test_it_follows_the_mix_of_rows_even_for_a_model_that_is_not_calibrated(label, metric):
    frame = tables.labelled(narrowing(CLEAN), shift=0.7 * (label == "bought"))
    truth = of_all_rows(summary(frame, label).metrics(), metric).drop_duplicates(
        "window", keep="last"
    )
    early = frame.assign(**{label: frame[label].mask(frame["day"] >= 30)})
    found = of_all_rows(summary(early, label).metrics(), metric).drop_duplicates(
        "window", keep="last"
    )
    assert found["value"][30:].isna().all() and np.isnan(found["estimate"].iloc[0])
    unchanged = (truth["value"][30:] - truth["value"][:30].mean()).abs().mean()
    assert (truth["value"] - found["estimate"])[30:].abs().mean() < unchanged / 1.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "metric"),
    [("bought", "auc"), ("bought", "brier"), ("spent", "rmse"), ("spent", "mae")],
)
def test_the_interval_holds_most_values_and_is_not_much_wider_than_it_must_be(label, metric):
    found = (
        summary(CLEAN, label, by=["shop"])
        .metrics()
        .query("metric == @metric")
        .dropna(subset="estimate_low")
    )
    assert len(found) == 56 * 4
    assert found["value"].between(found["estimate_low"], found["estimate_high"]).mean() >= 0.9
    assert (found["estimate_high"] - found["estimate_low"]).mean() < 5.2 * found["stderr"].mean()


def test_a_regressor_that_errs_more_on_large_values():
    frame = CLEAN.assign(income=CLEAN["income"] + (CLEAN["day"] - 30).clip(0) / 25)
    margins = tables.margin(frame)
    frame["spent"] = 10 + margins + np.exp(margins / 4) * frame["noise"].to_numpy()[::-1]
    truth = of_all_rows(summary(frame, "spent").metrics(), "rmse")["value"]
    frame["spent"] = frame["spent"].mask(frame["day"] >= 30)
    found = of_all_rows(summary(frame, "spent").metrics(), "rmse")["estimate"]
    assert (truth - found)[30:].abs().mean() < (truth[30:] - truth[:30].mean()).abs().mean() / 2


def test_it_is_withheld_while_a_feature_is_broken():
    frame = CLEAN.assign(age=CLEAN["age"].mask(CLEAN["day"].isin([40, 41]), CLEAN["age"] * 12))
    found = of_all_rows(summary(frame).metrics(), "auc")
    assert found.loc[found["estimate"].isna(), "window"].tolist() == [day(0), day(40), day(41)]
    assert (found["estimate"][42:] - found["value"][:40].mean()).abs().max() < 0.03
