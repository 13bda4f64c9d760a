"""Manifests, checked against the operator's own schema with no cluster."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

import daskshap
from daskshap.submit.submission import Request
from daskshap.submit.targets import load_target
from tests import jobs

jsonschema = pytest.importorskip("jsonschema")
PATHS = {
    "model__path": "/data/$(model).json",
    "data__path": "s3://b/표: x",
    "output__path": "/data/out",
}


def strict(schema):
    """Kubernetes drops unknown keys in silence; here they fail."""
    if not isinstance(schema, dict):
        return schema
    closed = (
        {"additionalProperties": False}
        if schema.get("type") == "object" and "properties" in schema
        else {}
    )
    return closed | {key: strict(value) for key, value in schema.items()}


@pytest.fixture(scope="module")
def validate():
    spec = find_spec("dask_kubernetes") or pytest.skip("needs dask-kubernetes, for its schema")
    crd = next(Path(spec.origin).parent.rglob("crds/daskjob.yaml"))
    whole = yaml.load(crd.read_text(), yaml.CSafeLoader)["spec"]["versions"][0]["schema"][
        "openAPIV3Schema"
    ]
    return jsonschema.Draft7Validator(strict(whole["properties"]["spec"])).validate


def manifests(folder, extra="", **paths):
    text = (jobs.ROOT / "cluster" / "kubernetes.toml").read_text()
    (folder / "cluster.toml").write_text(
        text + f"{extra}\nsecret='keys'\nvolume={{claim='shared', mount='/data'}}"
    )
    request = Request.of(
        str(jobs.job_file(folder, **PATHS | paths)), "cluster.toml", [], ["--fail-on-drift"], False
    )
    shown = load_target(str(folder / "cluster.toml")).submission(request).shown()
    return {each["kind"]: each for each in yaml.safe_load_all(shown)}


def test_a_dask_job_is_valid_and_carries_the_job(tmp_path, validate):
    found = manifests(tmp_path)
    validate(spec := found["DaskJob"]["spec"])
    (tmp_path / "job.json").write_text(found["ConfigMap"]["data"]["job.json"])
    job = daskshap.Job.load(tmp_path / "job.json")
    assert (job.model.path, job.data.path, job.output.path, job.cluster.engine) == (
        *PATHS.values(),
        "dask",
    )
    spec["cluster"]["spec"]["worker"]["spec"]["containers"][0]["imag"] = "misspelt"
    with pytest.raises(jsonschema.ValidationError):
        validate(spec)


def test_a_schedule_makes_the_same_job_each_night(tmp_path, validate):
    found = manifests(tmp_path, "schedule='30 2 * * *'")
    assert set(found) == {"ConfigMap", "ServiceAccount", "Role", "RoleBinding", "CronJob"}
    validate(spec := json.loads(found["ConfigMap"]["data"]["daskjob.json"])["spec"])
    validate(spec | {"job": found["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]})


def test_a_model_may_come_from_a_registry(tmp_path):
    found = manifests(tmp_path, model__path="models:/credit@champion")
    job = json.loads(found["ConfigMap"]["data"]["job.json"])
    assert job["model"]["path"] == "models:/credit@champion"


def test_a_dry_run_shows_no_key(tmp_path):
    assert "PRIVATE KEY" not in json.dumps(manifests(tmp_path))


def test_a_path_that_pods_lack_is_refused(tmp_path):
    with pytest.raises(daskshap.InputError, match="pods cannot reach /home/me"):
        manifests(tmp_path, output__path="/home/me")
