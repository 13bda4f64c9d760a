"""ONNX graphs that are built here, or converted from scikit-learn."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import daskshap
from tests import oracles, samples
from tests.oracles import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(40, 3)), RNG.integers(0, 5, 40)].astype(np.float32)
WEIGHTS = {"table": (5, 2), "left": (5, 30), "right": (5, 30), "last": (30, 1), "scale": (30,)}
START = """
    split = Constant<value = int64[2] {3, 1}>()
    numbers, code = Split<axis = 1>(x, split)
    whole = Cast<to = 7>(code)
    cells = Gather(table, whole)
    flat = Flatten(cells)
    bent = Gelu(numbers)
    own = Concat<axis = 1>(bent, flat)
    a = MatMul(own, left)
    b = MatMul(own, right)
"""
PAIRS = "gated = Mul(a, b)  sum = Add(gated, a)  y = MatMul(sum, last)"
NORMED = "n = LayerNormalization(a, scale)  s = Softmax(b)  m = Mul(n, s)  y = MatMul(m, last)"


def graph(end=PAIRS, rows="rows"):
    head = '<ir_version: 10, opset_import: ["" : 20]>'
    model = parser.parse_model(
        f"{head} g (float[{rows}, 4] x) => (float[{rows}, 1] y) {{{START}{end}}}"
    )
    random = np.random.default_rng(1)
    for name, shape in WEIGHTS.items():
        weights = random.normal(size=shape).astype(np.float32) / 2
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    return model


def predictor(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda rows: session.run(None, {"x": rows.astype(np.float32)})[0][:, 0]


def enumerated(model):
    return oracles.shapley(oracles.interventional(predictor(model), X[20], X[:7]), 4)


@pytest.mark.parametrize("method", ["auto", "deep"])
@pytest.mark.parametrize("rows", ["rows", 1, 3])
def test_gates_and_embeddings_match_enumeration(method, rows):
    found = daskshap.Explainer(graph(rows=rows), X[:7], method)(X[20:25])
    assert_close(found.values[0], enumerated(graph()), 1e-5)


def test_a_graph_that_needs_its_batch_size_gets_it():
    shape = "s = Constant<value = int64[2] {3, 1}>()"
    fixed = graph(f"{PAIRS.replace('y =', 'z =')}  {shape}  y = Reshape(z, s)", rows=3)
    assert_close(daskshap.Explainer(fixed, X[:7])(X[20]).values[0], enumerated(graph()), 1e-5)


def test_norms_and_softmax_have_the_gradients_near_a_row_and_add_up_far_from_it():
    model = graph(NORMED)
    near = X[3] + np.float32([0.01, -0.02, 0.01, 0])
    found = daskshap.Explainer(model, X[3:4], "deep")(np.vstack([near, X]))
    expected = oracles.shapley(oracles.interventional(predictor(model), near, X[3:4]), 4)
    assert_close(found.values[0] / np.abs(expected).max(), expected / np.abs(expected).max(), 0.01)
    assert_close((found.base_values + found.values.sum(axis=1))[1:], predictor(model)(X), 1e-5)


def test_a_misread_graph_is_noticed(monkeypatch):
    from daskshap.models.importers.networks.curves import CURVES

    monkeypatch.setitem(CURVES, "gelu", CURVES["silu"])
    with pytest.raises(daskshap.InputError, match="disagrees with onnxruntime"):
        daskshap.Explainer(graph(), X, "deep")


def test_an_operation_without_a_rule_is_refused_by_name():
    with pytest.raises(daskshap.InputError, match="operation Floor"):
        daskshap.Explainer(graph("f = Floor(a)  y = MatMul(f, last)"), X, "deep")


def test_files_and_sessions(tmp_path, monkeypatch):
    path, expected = tmp_path / "model.onnx", enumerated(graph())
    onnx.save(graph(), path, save_as_external_data=True, location="weights", size_threshold=100)
    for given in (path, onnxruntime.InferenceSession(path)):
        assert_close(daskshap.Explainer(given, X[:7])(X[20]).values[0], expected, 1e-5)
    (tmp_path / "cut.onnx").write_bytes(path.read_bytes()[:99])
    (tmp_path / "outside.onnx").write_bytes(path.read_bytes().replace(b"weights", b"../keys"))
    (tmp_path / "weights").unlink()
    for name, message in [("cut", "not a whole"), ("outside", "outside"), ("model", "/weights")]:
        with pytest.raises(daskshap.InputError, match=message):
            daskshap.Explainer(tmp_path / f"{name}.onnx", X)
    monkeypatch.delitem(sys.modules, "daskshap.models.importers.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(daskshap.InputError, match="the extra `onnx`"):
        daskshap.Explainer(path, X)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [["no", "yes"], [3, 5, 8]])
def test_a_converted_classifier_has_its_classes(classes):
    from skl2onnx import to_onnx

    model = make_pipeline(StandardScaler(), MLPClassifier((5,), max_iter=20, random_state=0))
    model.fit(X, np.resize(classes, len(X)))
    expected = daskshap.Explainer(model, X[:7], "exact", scale="response")(X)
    for method, tolerance in (("auto", 1e-5), ("deep", 0.25)):
        found = daskshap.Explainer(to_onnx(model, X[:1]), X[:7], method)(X)
        assert (found.output_names, found.unit) == (expected.output_names, "probability")
        error = np.linalg.norm(found.values - expected.values)
        assert error < tolerance * np.linalg.norm(expected.values)


@pytest.mark.slow
def test_inputs_of_one_column_are_matched_by_name():
    from skl2onnx import to_onnx

    table = samples.table(missing=False)[["temp", "carrier"]].astype(
        {"carrier": object, "temp": "f4"}
    )
    steps = make_column_transformer((OneHotEncoder(), ["carrier"]), (StandardScaler(), ["temp"]))
    model = make_pipeline(steps, LogisticRegression()).fit(
        table, table["temp"] > table["temp"].mean()
    )
    expected = daskshap.Explainer(model, table[:9], "exact", scale="response")(table[:30])
    found = daskshap.Explainer(to_onnx(model, table[:1]), table[:9])(table.iloc[:30, ::-1])
    assert_close(found.values, expected.values, 1e-5)
