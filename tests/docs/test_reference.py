"""The reference is complete, true, and as the code would write it."""

import doctest
import inspect
import json
import re
import tomllib

import pytest

import daskshap
from daskshap.config.job import json_schema
from daskshap.config.options import keys
from tests import jobs
from tools import reference

PUBLIC = {name: thing for name, thing in reference.public() if not inspect.ismodule(thing)}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_its_parameters_result_and_example(name):
    text, signature = inspect.getdoc(PUBLIC[name]), reference.signature_of(PUBLIC[name])
    section = text.partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^    \**(\w+):", section) == list(
        signature.parameters if signature else []
    )
    assert ("Returns:" in text) == inspect.isroutine(PUBLIC[name])
    assert "Example:\n    >>> " in text


@pytest.mark.slow
def test_the_examples_of_docstrings(tmp_path, monkeypatch):
    pytest.importorskip("shap")
    monkeypatch.chdir(tmp_path)
    runner, names = doctest.DocTestRunner(), {}

    def run(name, thing):
        test = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), names, name, None, 0)
        runner.run(test, clear_globs=False)
        return test.globs

    names = run("daskshap", daskshap)
    for name in sorted(PUBLIC, key=lambda name: name == "run"):  # which changes the last run
        run(name, PUBLIC[name])
    assert runner.tries > len(PUBLIC) and not runner.failures


def test_every_key_is_described():
    assert [key for key, x in keys(daskshap.Job) if not (x.description or x.exclude)] == []


@pytest.mark.slow  # so that it runs with the newest pydantic and click, which wrote them
def test_the_written_pages_are_up_to_date():
    for path, text in reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `python -m tools.reference`"


@pytest.fixture(scope="module")
def fits():
    validator = pytest.importorskip("jsonschema").Draft202012Validator
    validator.check_schema(schema := json.loads(json_schema()))
    # An editor sees TOML's dates as text.
    return lambda job: validator(schema).is_valid(json.loads(json.dumps(job, default=str)))


@pytest.mark.parametrize("file", sorted(jobs.ROOT.glob("jobs/*.toml")), ids=lambda file: file.name)
def test_the_schema_takes_the_example_jobs(fits, file):
    assert fits(tomllib.loads(file.read_text()))


@pytest.mark.parametrize(
    ("changes", "valid"),
    [
        ({"model": "model.json"}, True),
        ({"data": {"path": "a", "time": "ts", "keep": "id", "start": "-30d"}}, True),
        ({"drift": {"reference": 8}}, True),
        ({"drift": {"reference": ["2024-01-01", "2024-02-01"]}}, True),
        ({"drift": {"reference": "other/results"}}, True),
        ({"drift": {"reference": {"lats": 8}}}, False),
        ({"drift": {"reference": 8, "mute": [{"feature": "month"}]}}, False),
        ({"reduce": {"window": "year"}}, False),
        ({"reasons": {"top": 0}}, False),
        ({"model": {"callable": "scoring:predict"}}, True),
        ({"model": {"callable": "scoring.predict"}}, False),
        ({"output": {}}, False),
        ({"outputs": {}}, False),
    ],
)
def test_the_schema_and_the_job_agree(fits, changes, valid):
    job = {"model": {"path": "m"}, "data": {"path": "a", "time": "ts"}, "output": {"path": "o"}}
    assert fits(job | changes) == valid
    if valid:
        daskshap.Job(**job | changes)
    else:
        with pytest.raises(daskshap.InputError):
            daskshap.Job(**job | changes)
