"""Deep SHAP on PyTorch's graphs, and on the ONNX files that it exports."""

import numpy as np
import pytest
import shap

import daskshap
from tests import oracles
from tests.oracles import assert_close

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
KINDS = ["Residual", "Gated", "Embedded", "Pairs", "convolved", "curves"]


def deep(model, nets, **options):
    return daskshap.Explainer(model, nets.X[:9], "deep", **options)(nets.X[5:])


def as_onnx(nets, module, path, **options):
    nets.torch.onnx.export(module, (nets.torch.tensor(nets.X[:2]),), path, verbose=False, **options)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_network_has_the_same_values(nets, kind, tmp_path):
    module = nets.made(getattr(nets, kind))
    found, predict = deep(module, nets), nets.predictor(module)
    output = predict(nets.X[5:]).reshape(found.model_output.shape)
    assert_close(found.model_output, output, 1e-5)
    assert_close(found.base_values + found.values.sum(axis=1), found.model_output, 1e-9)
    assert_close(found.base_values[0], predict(nets.X[:9]).mean(axis=0).squeeze(), 1e-5)
    forms = [nets.exported(module), nets.exported(module, 4), as_onnx(nets, module, tmp_path / "a")]
    if kind != "convolved":  # the older exporter knows no RMSNorm
        forms.append(as_onnx(nets, module, tmp_path / "b", dynamo=False, opset_version=14))
    for form in forms:
        assert_close(deep(form, nets).values, found.values, 1e-5)


def test_products_and_embeddings_match_enumeration(nets):
    module = nets.made(nets.Pairs)
    weights, groups = np.arange(9.0), [0, 0, 1, 2, 3, 4]
    found = deep(module, nets, background_weights=weights, groups={"both": [0, 1]})
    for at in (0, 20):
        row = nets.X[5 + at]
        worth = oracles.interventional(nets.predictor(module), row, nets.X[:9], weights, groups)
        assert_close(found.values[at], oracles.shapley(worth, 5), 1e-5)


@pytest.mark.parametrize("kind", ["Residual", "Gated", "Embedded"])
def test_values_near_a_row_are_the_gradients(nets, kind):
    """There the network is linear, so any rule that credits the wrong input shows."""
    module = nets.made(getattr(nets, kind)).double()
    start = nets.X[7].astype(float)
    step = 1e-5 * np.array([1, -2, 3, 1, -1, 0])
    found = daskshap.Explainer(module, start[None], "deep")(start + step).values[0]
    slopes = nets.torch.autograd.functional.jacobian(module, nets.torch.tensor(start[None]))
    expected = slopes.numpy().reshape(-1, 6) * step
    assert_close(1e5 * found.reshape(6, -1), 1e5 * expected.T, 1e-3)


@pytest.mark.parametrize("kind", ["Residual", "Gated", "Embedded"])
def test_values_are_near_those_of_enumeration(nets, kind):
    module = nets.made(getattr(nets, kind))
    exact = daskshap.Explainer(module, nets.X[:9], "exact")(nets.X[5:]).values
    assert np.linalg.norm(deep(module, nets).values - exact) < 0.3 * np.linalg.norm(exact)


def test_shap_and_captum_agree_where_they_work(nets):
    from captum.attr import DeepLiftShap

    nn, rows = nets.nn, nets.torch.tensor(nets.X).double()  # float32 blurs their slopes
    module = nets.made(
        nets.plain, nn.ReLU(), nn.Tanh(), nn.ELU(), nn.Softplus(), outputs=2
    ).double()
    ours = deep(module, nets).values
    assert_close(ours, shap.DeepExplainer(module, rows[:9]).shap_values(rows[5:]), 1e-9)
    theirs = DeepLiftShap(module).attribute(rows[5:], rows[:9], target=1)
    assert_close(ours[..., 1], theirs.detach().numpy(), 1e-9)


def test_logits_have_probabilities_and_a_loss(nets):
    module, labels = nets.made(nets.Residual), np.arange(55) % 2
    chances = nets.made(nets.nn.Sequential, module, nets.nn.Sigmoid())
    expected = deep(chances, nets, loss="log")
    found = deep(module, nets, loss="logit", scale="response")
    assert found.unit == expected.unit == "probability"
    assert_close(found.values, expected.values, 1e-5)
    loss = daskshap.Explainer(module, nets.X[:9], "deep", loss="logit", scale="loss")
    chance = np.where(labels, expected.model_output, 1 - expected.model_output)
    assert_close(loss(nets.X[5:], labels).model_output, -np.log(chance), 1e-5)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: x.sort(1).values[:, 0], "operation sort"),
        (lambda x: x.amax(1), "operation amax"),
        (lambda x: x.where(x > 0, 2 * x), "operation gt"),
        (lambda x: (x[:, None] @ x[..., None])[:, 0], "matmul where it is not linear"),
        (lambda x: x if x.sum() > -99 else -x, "torch.export cannot"),
    ],
)
def test_an_operation_without_a_rule_is_refused_by_name(nets, function, named):
    module = nets.made(nets.Function, function)
    with pytest.raises(daskshap.InputError, match=f"(?s){named}.*method = 'sampling'"):
        deep(module, nets)
    sampled = daskshap.Explainer(module, nets.X[:2], "sampling")(nets.X[:2])
    assert_close(sampled.model_output.ravel(), nets.predictor(module)(nets.X[:2]).ravel(), 1e-5)
