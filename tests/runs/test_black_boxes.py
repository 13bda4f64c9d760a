"""Jobs on models that are only called."""

import re

import numpy as np
import pandas as pd
import pytest

import daskshap
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(600, 7)), columns=list("abcdefg"))


def model(rows):
    return rows.to_numpy() @ np.arange(7) + rows["a"].to_numpy() * np.tanh(rows["b"].to_numpy())


@pytest.fixture
def run(tmp_path, no_page):
    TABLE[:60].to_parquet(tmp_path / "background.parquet")
    (tmp_path / "data").mkdir()

    def night(rows, **options):
        rows.assign(id=rows.index).to_parquet(tmp_path / "data" / f"{rows.index[0]}.parquet")
        job = daskshap.Job(
            model={"fitted": model},
            data={"path": str(tmp_path / "data"), "keep": ["id"]},
            explainer={"background": str(tmp_path / "background.parquet"), **options},
            output={"path": str(tmp_path / "out")},
            cluster={"engine": "serial"},
        )
        results = daskshap.run(job)
        return results.manifest, results.values().compute(scheduler="sync").sort_values("id")

    return night


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Explaining this")
def test_a_folder_of_kernelshap_goes_on_with_sampling(run, caplog):
    _, before = run(TABLE[:5], method="kernelshap")  # which stores what auto once did
    manifest, values = run(TABLE[5:20])
    assert (manifest["method"], manifest["last_run"]["rows_explained"]) == ("sampling", 15)
    assert "The method has changed" in caplog.text
    assert_close(
        values.filter(like="phi_")[:5].to_numpy(), before.filter(like="phi_").to_numpy(), 0
    )
    expected = daskshap.Explainer(model, TABLE[:60])(TABLE[5:20])
    assert_close(values.filter(like="phi_")[5:].to_numpy(), expected.values, 1e-10)
    assert run(TABLE[20:21])[0]["last_run"]["rows_explained"] == 1


@pytest.mark.slow
def test_a_run_states_its_surrogates_error(run, caplog):
    manifest, values = run(TABLE[100:], method="surrogate")
    exact = daskshap.Explainer(model, TABLE[:60], "exact")(TABLE[100:]).values
    true = np.linalg.norm(values.filter(like="phi_") - exact) / np.linalg.norm(exact)
    assert 0.5 < manifest["last_run"]["surrogate_error"] / true < 2
    assert 0 < manifest["surrogate_error"] < 0.25
    assert re.search(r"The surrogate's error is \d+%, on \d+ rows", caplog.text)


def test_a_long_job_says_how_long_and_what_would_shorten_it(tmp_path, call, monkeypatch):
    monkeypatch.setattr("daskshap.scan.estimate._trial", lambda *_: (30, 8))
    (tmp_path / "rule.py").write_text("def risk(rows):\n    return rows.prod(axis=1)\n")
    TABLE.to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "job.toml").write_text(
        'model.callable = "rule:risk"\ndata.path = "rows.parquet"\noutput.path = "out"\n'
        'cluster.workers = 1\n[explainer]\nbackground = "rows.parquet"\nbackground_rows = 39\n'
    )
    code, said, _ = call("run", "job.toml", "--dry-run")
    assert code == 0 and said.startswith("Estimated time: 5.0 hours on 1 worker.")
    assert said.splitlines()[1:3] == [
        "To shorten it:",
        "- explainer.method = 'surrogate' calls the model once a row.",
    ]
