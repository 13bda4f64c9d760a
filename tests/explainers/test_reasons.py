import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import daskshap
from daskshap.kernels.ranking import largest
from tests import jobs, samples

SIGNS = {"up": 1, "down": -1, "both": 0}
NAMES = {"wind": 'Wind is strong, "très" fort'}


def ranked(values, top, sign):
    """One row's players, by a plain stable sort."""
    sizes = values * sign if sign else abs(values)
    return [at for at in sorted(range(len(values)), key=lambda at: -sizes[at]) if sizes[at] > 0][
        :top
    ]


@given(st.integers(0, 99), st.integers(1, 9), st.integers(1, 7), st.sampled_from([1, -1, 0]))
def test_ranking_puts_ties_in_order_and_leaves_zeros_out(seed, players, top, sign):
    values = np.random.default_rng(seed).integers(-2, 3, (players, 530)).astype(float)
    chosen, found = largest(values, top, sign)
    for row in (0, 1, 2, 511, 512, 529):
        expected = ranked(values[:, row], top, sign)
        assert chosen[:, row].tolist() == expected + [-1] * (top - len(expected))
        assert found[: len(expected), row].tolist() == values[expected, row].tolist()


def assert_reasons(found, attribution, frame, top, direction, names):
    outputs = len(attribution.output_names)
    values = attribution.values.reshape(len(frame), -1, outputs)
    for line, reasons in enumerate(found.to_dict("records")):
        row, output = divmod(line, outputs)
        expected = ranked(values[row, :, output], top, SIGNS[direction])
        for rank in range(top):
            name, phi, text = (reasons[f"reason_{rank + 1}{end}"] for end in ("", "_phi", "_value"))
            if rank >= len(expected):
                assert pd.isna([name, phi, text]).all()
                continue
            feature = attribution.feature_names[expected[rank]]
            value = frame[feature].iloc[row]
            assert name == names.get(feature, feature)
            assert phi == pytest.approx(values[row, expected[rank], output], abs=1e-12)
            if isinstance(value, float) and not pd.isna(value):  # which is spelt to 15 digits
                assert float(text) == pytest.approx(value, rel=1e-14, abs=0)
            else:
                assert pd.isna(text) if pd.isna(value) else type(value)(text) == value


@pytest.mark.parametrize("direction", SIGNS)
@pytest.mark.parametrize("outputs", [1, 3])
def test_attributions_and_frames(direction, outputs):
    frame = jobs.rows(40).set_axis(range(5, 45))
    rows = samples.table()
    targets = np.outer(samples.target(rows), [1, -1, 2][:outputs])
    explainer = daskshap.Explainer(samples.booster(rows, targets))
    settings = {"top": 7, "direction": direction, "names": NAMES}
    own = explainer(frame).reasons(**settings)
    assert_reasons(own, explainer(frame), frame, **settings)
    for each in (frame, dd.from_pandas(frame, 3)):
        found = daskshap.explain(each, explainer, "id", reasons=settings)
        found = found.compute(scheduler="sync") if each is not frame else found
        pd.testing.assert_frame_equal(found[own.columns], own, rtol=1e-9)
        assert "phi_wind" in found


def test_inputs_are_spelt_as_they_were_given():
    frame = pd.DataFrame(
        {
            "small": np.float32([0.1, 2]),
            "flag": [True, False],
            "count": [12_345_678_901_234, 3],
            "price": [1e-7, 2.0],
            "a": [1.0, 2.0],
            "b": [1.0, 2.0],
        }
    )
    model = LinearRegression().fit(frame, [0, 1])
    model.coef_ = np.array([1.0, 1, 1e-12, 1, 1, 1])
    found = daskshap.Explainer(model, frame[1:], groups={"both": ["a", "b"]})(frame[:1]).reasons(5)
    spelt = {found[f"reason_{at}"][0]: found[f"reason_{at}_value"][0] for at in range(1, 6)}
    assert pd.isna(spelt.pop("both"))
    assert spelt == {"small": "0.1", "flag": "true", "count": "12345678901234", "price": "1e-7"}


def test_a_job_stores_reasons_alone_and_still_summarises(tmp_path, table, call):
    settings = {"top": 2, "direction": "up", "names": NAMES}
    job = {f"reasons__{key}": value for key, value in settings.items()}
    results = jobs.run(tmp_path, reasons__only=True, **job)
    found = jobs.values(results)
    assert not found.filter(regex="^phi_").columns.size and len(results.importance()) == 6
    assert_reasons(found, daskshap.Explainer(jobs.model())(table), table, **settings)
    assert jobs.counts(jobs.run(tmp_path, reasons__only=True, **job)) == (0, 600)
    code, shown, _ = call("report", "out", "--row", f"id={table['id'][0]}")
    assert code == 0 and found["reason_1"][0] in shown and "all others" in shown
    with pytest.raises(daskshap.InputError, match=r"reasons\.only was True"):
        jobs.run(tmp_path, **job)


def test_flags(tmp_path, table, call):
    jobs.sections(tmp_path)
    flags = ("--reasons-top", 1, "--reasons-names", "gate=Gate = far, away", "--keep", "id")
    assert call("explain", "model.json", "data", "--out", "out", *flags)[0] == 0
    found = pd.read_parquet(tmp_path / "out" / "values")
    assert "Gate = far, away" in set(found["reason_1"]) and "reason_2" not in found


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"reasons__names": {"wnid": "Wind"}}, "Did you mean 'wind'"),
        ({"reasons__direction": "upward"}, "'up', 'down' or 'both'"),
        ({"reasons__top": 2, "output__values": False}, "reasons.only"),
    ],
)
def test_bad_settings_are_named(tmp_path, table, changes, said):
    with pytest.raises(daskshap.InputError, match=said):
        jobs.run(tmp_path, **changes)
