"""A `DaskJob` for the Dask Kubernetes operator, now or on a schedule."""

import json
from pathlib import PurePosixPath
from typing import Annotated, Any

import yaml
from dask.utils import parse_bytes
from pydantic import Field

from daskshap.config.job import Job, is_registry_uri, locations
from daskshap.config.options import Section, shaped
from daskshap.engines.malloc import MALLOC
from daskshap.errors import InputError
from daskshap.store.names import digest
from daskshap.submit.kubectl import JOB_LABEL, Scheduled, Started
from daskshap.submit.submission import Request, Sendable, Target, on_cluster

Name = Annotated[
    str,
    shaped(
        r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?",
        "Use only lower-case letters and digits, with `-` or `.` between them",
    ),
]
Memory = Annotated[str, shaped(r"\d+(\.\d+)?[KMGT]i?", "Write it like 2Gi or 500M, with no B")]
Manifest = dict[str, Any]

_GROUP = "kubernetes.dask.org"
_PORT = 8786
_KEYS = "/var/run/secrets/daskshap"
_COMM = "DASK_DISTRIBUTED__COMM__"
_ROLES = ("CLIENT", "SCHEDULER", "WORKER")
_TLS = {
    f"{_COMM}REQUIRE_ENCRYPTION": "True",
    f"{_COMM}DEFAULT_SCHEME": "tls",
    f"{_COMM}TLS__CA_FILE": f"{_KEYS}/cert",
    **{f"{_COMM}TLS__{role}__CERT": f"{_KEYS}/cert" for role in _ROLES},
    **{f"{_COMM}TLS__{role}__KEY": f"{_KEYS}/key" for role in _ROLES},
}


class Volume(Section):
    claim: Name
    mount: Annotated[str, shaped("/.*", "Give a whole path, such as /data")]
    group: int = Field(1000, ge=0)  # Kubernetes lets this group write, and puts the pods in it


class Kubernetes(Target):
    image: str
    namespace: Name = "default"
    workers: int = Field(4, gt=0)
    memory: Memory = "2Gi"
    driver_memory: Memory | None = None
    volume: Volume | None = None
    secret: Name | None = None
    schedule: str | None = None
    kubectl_image: str = "alpine/kubectl"

    def submission(self, request: Request) -> Sendable:
        if self.schedule and request.wait:
            raise InputError(
                "--wait has nothing to wait for, since the cluster file has a schedule."
            )
        # Names are cut short, so a hash tells jobs apart. A schedule replaces the one of its name.
        label = f"{request.stem}-{digest(request.file.name, request.job.output.path)[:6]}"
        name = label if self.schedule else f"{label}-{request.when}"
        files, job = {"job.json": self._job_file(request.job)}, self._dask_job(name, request.flags)
        if self.schedule:
            files["daskjob.json"] = json.dumps(job, indent=1)
        manifests = [
            _resource("v1", "ConfigMap", name, data=files),
            *(self._nightly(name, request.job) if self.schedule else [job]),
        ]
        for each in manifests:
            each["metadata"]["labels"] = {JOB_LABEL: label}
        text = yaml.safe_dump_all(
            json.loads(json.dumps(manifests)), sort_keys=False, allow_unicode=True
        )
        if self.schedule:
            return Scheduled(text, self.namespace, name)
        return Started(text, self.namespace, name, label, request.wait, request.job.cluster.timeout)

    def joined(self, job: Job) -> tuple[Job, Any]:
        raise InputError("a Kubernetes job runs inside the cluster. Use `daskshap submit`.")

    def _job_file(self, job: Job) -> str:
        sections = on_cluster(job).model_dump(mode="json", exclude_unset=True)
        for holder, key in locations(sections):
            if self._reaches(holder[key]):
                continue
            if key != "import_path":
                raise InputError(
                    f"pods cannot reach {holder[key]}. Use a URL such as s3://…, or a path below "
                    "the cluster file's volume.mount."
                )
            del holder[key]  # the function must be in the image
        return json.dumps(sections, indent=1, ensure_ascii=False)

    def _reaches(self, path: str) -> bool:
        if "://" in path or is_registry_uri(path):
            return True
        return self.volume is not None and PurePosixPath(path).is_relative_to(self.volume.mount)

    def _dask_job(self, name: str, flags: list[str]) -> Manifest:
        ports = [{"name": "tcp-comm", "containerPort": _PORT}]
        run = [
            "daskshap",
            "run",
            "/job/job.json",
            *flags,
            "--set",
            "cluster.address=$(DASK_SCHEDULER_ADDRESS)",
        ]
        # The operator sets this variable.
        work = ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", "--nthreads", "1"]
        work += ["--dashboard-address", "127.0.0.1:0"]
        # Or Dask would give the worker one core's share of the pod's limit, by the node's cores.
        work += ["--memory-limit", str(parse_bytes(self.memory))]
        schedule = ["dask", "scheduler", "--protocol", "tls"]
        schedule += ["--dashboard-address", "127.0.0.1:8787"]  # `kubectl port-forward` reaches it
        address = f"tls://{name}-scheduler.{self.namespace}.svc.cluster.local:{_PORT}"
        client = {"DASK_SCHEDULER_ADDRESS": address}
        scheduler = self._pod(name, "scheduler", schedule, self.memory, {})
        scheduler["containers"][0]["ports"] = ports
        worker = self._pod(name, "worker", work, self.memory, client | MALLOC)
        runner = self._pod(name, "runner", run, self.driver_memory or self.memory, client)
        runner["restartPolicy"] = "Never"
        service = {
            "type": "ClusterIP",
            "selector": {"dask.org/component": "scheduler", "dask.org/cluster-name": name},
            "ports": [
                {"name": port["name"], "port": port["containerPort"], "targetPort": port["name"]}
                for port in ports
            ],
        }
        cluster = {
            "worker": {"replicas": self.workers, "spec": worker},
            "scheduler": {"spec": scheduler, "service": service},
        }
        spec = {"job": {"spec": _with_files(runner, name)}, "cluster": {"spec": cluster}}
        return _resource(f"{_GROUP}/v1", "DaskJob", name, spec=spec)

    def _pod(
        self, name: str, role: str, command: list[str], memory: str, variables: dict[str, Any]
    ) -> Manifest:
        container: Manifest = {
            "name": role,
            "image": self.image,
            "command": command,
            "resources": {"requests": {"cpu": "1", "memory": memory}, "limits": {"memory": memory}},
            "env": [{"name": key, "value": str(x)} for key, x in (_TLS | variables).items()],
            "volumeMounts": [{"name": "tls", "mountPath": _KEYS, "readOnly": True}],
        }
        keys = {"name": "tls", "secret": {"secretName": name}}
        pod: Manifest = {"containers": [container], "volumes": [keys]}
        if self.secret:
            container["envFrom"] = [{"secretRef": {"name": self.secret}}]
        if volume := self.volume:
            container["volumeMounts"].append({"name": "data", "mountPath": volume.mount})
            claim = {"claimName": volume.claim}
            pod["volumes"].append({"name": "data", "persistentVolumeClaim": claim})
            # Without the policy, every pod would first walk through all of the volume's files.
            pod["securityContext"] = {
                "fsGroup": volume.group,
                "fsGroupChangePolicy": "OnRootMismatch",
            }
        return pod

    def _nightly(self, name: str, job: Job) -> list[Manifest]:
        """The operator has no schedules, so a CronJob replaces the DaskJob each night."""
        rbac = "rbac.authorization.k8s.io"
        kubectl = {
            "name": "submit",
            "image": self.kubectl_image,
            "command": [
                "kubectl",
                "replace",
                "--force",
                "--cascade=foreground",
                "-f",
                "/job/daskjob.json",
            ],
            "volumeMounts": [],
        }
        pod = {
            "serviceAccountName": name,
            "restartPolicy": "Never",
            "containers": [kubectl],
            "volumes": [],
        }
        template = {"spec": {"template": {"spec": _with_files(pod, name)}}}
        daskjobs = {"apiGroups": [_GROUP], "resources": ["daskjobs"]}
        rules = [
            daskjobs | {"verbs": ["create"]},  # which Kubernetes cannot limit to one name
            daskjobs | {"verbs": ["delete", "get", "list", "watch"], "resourceNames": [name]},
        ]
        return [
            _resource("v1", "ServiceAccount", name),
            _resource(f"{rbac}/v1", "Role", name, rules=rules),
            _resource(
                f"{rbac}/v1",
                "RoleBinding",
                name,
                roleRef={"apiGroup": rbac, "kind": "Role", "name": name},
                subjects=[{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}],
            ),
            _resource(
                "batch/v1",
                "CronJob",
                name,
                spec={
                    "schedule": self.schedule,
                    "timeZone": job.data.timezone,
                    "concurrencyPolicy": "Forbid",
                    "jobTemplate": template,
                },
            ),
        ]


def _with_files(pod: Manifest, name: str) -> Manifest:
    pod["volumes"].append({"name": "job", "configMap": {"name": name}})
    pod["containers"][0]["volumeMounts"].append({"name": "job", "mountPath": "/job"})
    return pod


def _resource(version: str, kind: str, name: str, **body: Any) -> Manifest:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}
