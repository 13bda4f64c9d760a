"""A `DaskJob` for the Dask Kubernetes operator, now or on a schedule."""

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import yaml
from pydantic import Field

from daskshap.errors import InputError, RunError
from daskshap.job import Job, locations
from daskshap.options import Section
from daskshap.submit.submission import (
    Echo,
    Request,
    Submission,
    Target,
    exit_code,
    on_cluster,
    require,
)

Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
Manifest = dict[str, Any]

_GROUP = "kubernetes.dask.org"
_POLL_SECONDS = 5


class Volume(Section):
    claim: Name
    mount: str = Field(pattern="^/")


@dataclass(frozen=True)
class Applied(Submission):
    """Its `log` is just the name of the DaskJob."""

    def shown(self) -> str:
        return f"# {' '.join(self.command)}\n{self.stdin}".rstrip()

    def send(self, echo: Echo) -> int:
        require("kubectl")
        if subprocess.run(self.command, input=self.stdin, text=True).returncode:
            raise RunError("kubectl refused the job; see above.")
        kubectl, name = self.command[:3], self.log.name
        echo(f"Job id: {name}\nLog: {' '.join(kubectl)} logs {name}-runner")
        query = [
            *kubectl,
            "get",
            "pod",
            f"{name}-runner",
            "--ignore-not-found",
            "-o",
            "jsonpath={.status.phase} {.status.containerStatuses[0].state.terminated.exitCode}",
        ]
        seen = False
        while self.wait:
            asked = subprocess.run(query, stdout=subprocess.PIPE, text=True)
            phase, _, code = asked.stdout.strip().partition(" ")
            if code or phase == "Failed":
                return exit_code(int(code or 1))
            if asked.returncode or (seen and not phase):
                raise RunError(f"lost sight of the pod {name}-runner.")
            seen = bool(phase)
            time.sleep(_POLL_SECONDS)
        return 0


class Kubernetes(Target):
    image: str
    namespace: Name = "default"
    workers: int = Field(4, gt=0)
    memory: str = Field("2Gi", pattern=r"^\d+(\.\d+)?[KMGT]i?$")
    volume: Volume | None = None
    secret: Name | None = None
    schedule: str | None = None
    kubectl_image: str = "alpine/kubectl"

    def submission(self, request: Request) -> Submission:
        if self.schedule and request.wait:
            raise InputError(
                "--wait has nothing to wait for, since the cluster file has a schedule."
            )
        # A schedule keeps its name, so that submitting it again replaces it.
        name = request.name.rsplit("-", 3)[0] if self.schedule else request.name.rsplit("-", 1)[0]
        files, job = {"job.json": self._job_file(request.job)}, self._dask_job(name, request.flags)
        if self.schedule:
            files["daskjob.json"] = json.dumps(job, indent=1)
        manifests = [
            _resource("v1", "ConfigMap", name, data=files),
            *(self._nightly(name, request.job) if self.schedule else [job]),
        ]
        command = ["kubectl", "--namespace", self.namespace, "apply", "-f", "-"]
        text = yaml.safe_dump_all(
            json.loads(json.dumps(manifests)), sort_keys=False, allow_unicode=True
        )
        return Applied(command, Path(name), request.wait, stdin=text)

    def joined(self, job: Job) -> tuple[Job, Any]:
        raise InputError("a Kubernetes job runs inside the cluster. Use `daskshap submit`.")

    def _job_file(self, job: Job) -> str:
        sections = on_cluster(job).model_dump(mode="json", exclude_unset=True)
        for holder, key in locations(sections):
            if "://" in holder[key] or (
                self.volume and PurePosixPath(holder[key]).is_relative_to(self.volume.mount)
            ):
                continue
            if key != "import_path":
                raise InputError(
                    f"pods cannot reach {holder[key]}. Use a URL such as s3://…, or a path below "
                    "the cluster file's volume.mount."
                )
            del holder[key]  # the function must be in the image
        return json.dumps(sections, indent=1, ensure_ascii=False)

    def _dask_job(self, name: str, flags: list[str]) -> Manifest:
        ports = [
            {"name": "tcp-comm", "containerPort": 8786},
            {"name": "http-dashboard", "containerPort": 8787},
        ]
        # The operator sets these variables.
        run = [
            "daskshap",
            "run",
            "/job/job.json",
            *flags,
            "--set",
            "cluster.address=$(DASK_SCHEDULER_ADDRESS)",
        ]
        work = ["dask", "worker", "--name", "$(DASK_WORKER_NAME)", "--nthreads", "1"]
        runner = self._pod("runner", run) | {"restartPolicy": "Never"}
        service = {
            "type": "ClusterIP",
            "selector": {"dask.org/component": "scheduler", "dask.org/cluster-name": name},
            "ports": [
                {"name": port["name"], "port": port["containerPort"], "targetPort": port["name"]}
                for port in ports
            ],
        }
        cluster = {
            "worker": {"replicas": self.workers, "spec": self._pod("worker", work)},
            "scheduler": {
                "spec": self._pod("scheduler", ["dask", "scheduler"], ports=ports),
                "service": service,
            },
        }
        spec = {"job": {"spec": _with_files(runner, name)}, "cluster": {"spec": cluster}}
        return _resource(f"{_GROUP}/v1", "DaskJob", name, spec=spec)

    def _pod(self, role: str, command: list[str], **more: Any) -> Manifest:
        resources = {
            "requests": {"cpu": "1", "memory": self.memory},
            "limits": {"memory": self.memory},
        }
        container = {
            "name": role,
            "image": self.image,
            "command": command,
            "resources": resources,
            "volumeMounts": [],
            **more,
        }
        if self.secret:
            container["envFrom"] = [{"secretRef": {"name": self.secret}}]
        if not self.volume:
            return {"containers": [container], "volumes": []}
        container["volumeMounts"] = [{"name": "data", "mountPath": self.volume.mount}]
        return {
            "containers": [container],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": self.volume.claim}}
            ],
        }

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
        return [
            _resource("v1", "ServiceAccount", name),
            _resource(
                f"{rbac}/v1",
                "Role",
                name,
                rules=[
                    {
                        "apiGroups": [_GROUP],
                        "resources": ["daskjobs"],
                        "verbs": ["create", "delete", "get", "list", "watch"],
                    }
                ],
            ),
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
