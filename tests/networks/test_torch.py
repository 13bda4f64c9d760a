"""PyTorch's modules, programs and files, in memory and in jobs."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import oracles
from tests.oracles import assert_close

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
SHOPS = ["north", "east", "south", "west", "online"]


def enumerated(nets, module):
    worth = oracles.interventional(nets.predictor(module), nets.X[20], nets.X[:9])
    return oracles.shapley(worth, 6).squeeze()


def explained(model, nets, **options):
    explainer = daskshap.Explainer(model, nets.X[:9], **options)
    return cloudpickle.loads(cloudpickle.dumps(explainer))(nets.X[20:23]).values[0]


def table_of(nets):
    frame = pd.DataFrame(nets.X[:, :5], columns=list("abcde"))
    return frame.assign(shop=np.array(SHOPS)[nets.X[:, 5].astype(int)])


def test_a_module_is_called_in_evaluation_mode_and_left_as_it_was(nets):
    module = nets.made(nets.Residual)
    expected = enumerated(nets, module)
    assert_close(explained(module.train(), nets), expected, 1e-5)
    assert module.training


@pytest.mark.parametrize("rows", [None, 1, 7])
def test_a_program_takes_batches_whatever_it_was_exported_for(nets, rows, tmp_path):
    module = nets.made(nets.Embedded)
    nets.torch.export.save(nets.exported(module, rows), tmp_path / "m.pt2")
    found = explained(tmp_path / "m.pt2", nets, allow_pickle=True)
    assert_close(found, enumerated(nets, module), 1e-5)


def test_files_need_allow_pickle_and_a_whole_network(nets, tmp_path):
    torch, module = nets.torch, nets.made(nets.Residual)
    torch.export.save(nets.exported(module), tmp_path / "program.pt2")
    torch.save(module, tmp_path / "whole.pt")
    for path in tmp_path.iterdir():
        with pytest.raises(daskshap.InputError, match=f"{path.name}.*allow_pickle"):
            explained(path, nets)
        assert_close(explained(path, nets, allow_pickle=True), enumerated(nets, module), 1e-5)
    torch.save(module.state_dict(), tmp_path / "weights.pt")
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "program.pt2").read_bytes()[:900])
    for name, message in [("weights.pt", "torch.export.save"), ("cut.pt2", "not a whole torch")]:
        with pytest.raises(daskshap.InputError, match=message):
            explained(tmp_path / name, nets, allow_pickle=True)


@pytest.mark.parametrize("method", ["sampling", "deep"])
def test_several_inputs_take_the_columns_in_turn_and_labels_become_codes(nets, method):
    table, rows = table_of(nets), nets.torch.tensor(nets.X[:3])
    program = nets.exported(nets.made(nets.TwoInputs), example=(rows[:, :5], rows[:, 5].long()))
    explainer = daskshap.Explainer(program, table[:9], method, categories={"shop": SHOPS})
    expected = explained(nets.made(nets.Embedded), nets, method=method)
    assert_close(explainer(table.iloc[20:23, ::-1]).values[0], expected, 1e-6)
    with pytest.raises(daskshap.InputError, match=r"'shop' holds 'moon'"):
        explainer(table.assign(shop="moon"))
    with pytest.raises(daskshap.InputError, match=r"'shop' holds nan.*whole numbers"):
        explainer(table.assign(shop=None))


def test_a_module_of_codes_alone_gets_integers(nets):
    nn, codes = nets.nn, np.arange(30).reshape(10, 3) % 7
    module = nets.made(nn.Sequential, nn.Embedding(7, 2), nn.Flatten(), nn.Linear(6, 1))
    deep, exact = (daskshap.Explainer(module, codes, each) for each in ("deep", "exact"))
    assert_close(deep(codes).values, exact(codes).values, 1e-6)
    with pytest.raises(daskshap.InputError, match="category's code"):
        deep(codes + 1)


def test_faults_are_plain_errors(nets):
    module = nets.made(nets.Residual)
    for model, background, options, message in [
        (nets.exported(nets.Residual()), nets.X, {}, r"Call eval\(\)"),
        (nets.made(nets.TwoInputs), nets.X, {}, "several tensors"),
        (module, nets.X[:, :4], {}, "one tensor of 4 columns"),
        (module, table_of(nets), {}, "'shop' holds text"),
        (module, None, {}, "needs a background"),
        (module, None, {"method": "deep"}, "needs a background"),
        (nets.made(nets.Pairs), nets.X, {"loss": "log"}, "loss = 'logit'"),
    ]:
        with pytest.raises(daskshap.InputError, match=message):
            daskshap.Explainer(model, background, **options)


@pytest.mark.parametrize("flavour", ["pt2", "pickle", "onnx"])
def test_mlflows_flavours(nets, flavour, tmp_path):
    import mlflow

    module, path = nets.made(nets.Residual), str(tmp_path / "model")
    if flavour == "onnx":
        program = nets.torch.onnx.export(nets.exported(module), verbose=False)
        mlflow.onnx.save_model(program.model_proto, path, pip_requirements=[])
    else:
        options = {"serialization_format": flavour, "input_example": nets.X[:3]}
        mlflow.pytorch.save_model(module, path, pip_requirements=[], **options)
        with pytest.raises(daskshap.InputError, match="allow_pickle"):
            explained(path, nets)
    expected = explained(module, nets, method="deep")
    found = explained(path, nets, method="deep", allow_pickle=flavour != "onnx")
    assert_close(found, expected, 1e-5)
    assert_close(explained(mlflow.pyfunc.load_model(path), nets, method="deep"), expected, 1e-5)


@pytest.mark.parametrize("method", ["auto", "deep"])
def test_a_job_on_workers_knows_its_model_again(nets, method, scheduler, tmp_path):
    table, module = table_of(nets), nets.made(nets.Embedded)
    table.to_parquet(tmp_path / "background.parquet")
    table.assign(id=table.index, y=table.index % 2).to_parquet(tmp_path / "data.parquet")
    options = {"method": method, "categories": {"shop": SHOPS}, "loss": "logit", "samples": 300}

    def run(model):
        job = daskshap.Job(
            model={"fitted": model},
            data={"path": str(tmp_path / "data.parquet"), "keep": ["id"], "label": "y"},
            explainer={"background": str(tmp_path / "background.parquet"), **options},
            output={"path": str(tmp_path / "out")},
            cluster={"address": scheduler},
        )
        return daskshap.run(job)

    results = run(module)
    values = results.values().compute(scheduler="sync").sort_values("id")
    expected = daskshap.Explainer(module, table, **options)(table)
    assert_close(values.filter(like="phi_").to_numpy(), expected.values, 1e-5)
    assert results.manifest["unit"] == "log-odds"
    assert "auc" in set(results.metrics()["metric"])
    assert run(nets.made(nets.Embedded)).manifest["last_run"]["rows_explained"] == 0
    module.norm.eps *= 2
    with pytest.raises(daskshap.InputError, match="the model changed"):
        run(module)


@pytest.mark.parametrize("method", ["sampling", "deep"])
def test_a_program_on_spark(nets, spark, method):
    table = pd.DataFrame(nets.X.astype(float), columns=list("abcdef"))
    explainer = daskshap.Explainer(
        nets.exported(nets.made(nets.Gated)), table, method, outputs=[1], samples=200
    )
    frame = spark.createDataFrame(table.assign(id=table.index))
    found = daskshap.explain(frame, explainer, keep=["id"]).toPandas().sort_values("id")
    assert_close(found.filter(like="phi_").to_numpy(), explainer(table).values, 1e-5)
