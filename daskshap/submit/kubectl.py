"""Hand manifests to Kubernetes, follow the job that they start, and clear it away."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

from daskshap.errors import RunError
from daskshap.submit.certificates import new_certificate
from daskshap.submit.submission import Echo, exit_code, require

JOB_LABEL = "daskshap/job"  # the same for all submissions of one job

_APPLY = ("apply", "-f", "-")
_POLL_SECONDS = 3
_ENDED = ("Successful", "Failed")


@dataclass(frozen=True)
class Applied:
    """Manifests, which are all named `name`."""

    manifests: str
    namespace: str
    name: str

    def shown(self) -> str:
        secret = f"# after the Secret {self.name}, which holds a new certificate and its key"
        return f"# {self._spelt('apply -f -')}\n{secret}\n{self.manifests}".rstrip()

    def _apply(self) -> None:
        require("kubectl")
        if not self._has_certificate() or self._kubectl(*_APPLY, input=self.manifests).returncode:
            raise RunError(
                "kubectl refused the job; see above. The cluster needs the Dask operator, and you "
                "need the rights of cluster/kubernetes-rights.yaml."
            )

    def _has_certificate(self) -> bool:
        """A schedule keeps the one that it has, since tonight's pods may be using it."""
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.name},
            "stringData": new_certificate()._asdict(),
        }
        made = self._kubectl("create", "-f", "-", input=json.dumps(secret), capture_output=True)
        if made.returncode and "AlreadyExists" not in made.stderr:
            sys.stderr.write(made.stderr)
            return False
        return True

    def _own(self, owner: dict[str, Any]) -> None:
        """Have the job's files and its certificate deleted together with it."""
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        patch = json.dumps({"metadata": {"ownerReferences": [reference]}})
        for kind in ("configmap", "secret"):
            self._kubectl("patch", kind, self.name, "-p", patch, stdout=subprocess.DEVNULL)

    def _get(self, *what: str) -> dict[str, Any] | None:
        """None if Kubernetes does not answer."""
        asked = self._kubectl("get", *what, "--output=json", stdout=subprocess.PIPE)
        return None if asked.returncode else dict(json.loads(asked.stdout or "{}"))

    def _kubectl(self, *arguments: str, **settings: Any) -> subprocess.CompletedProcess[str]:
        command = ["kubectl", "--namespace", self.namespace, *arguments]
        return subprocess.run(command, encoding="utf-8", **settings)

    def _spelt(self, arguments: str) -> str:
        return f"kubectl --namespace {self.namespace} {arguments}"


@dataclass(frozen=True)
class Scheduled(Applied):
    def send(self, echo: Echo) -> int:
        self._apply()
        if schedule := self._get("cronjob", self.name):
            self._own(schedule)
        echo(f"Job id: {self.name}\nLog: {self._spelt(f'logs {self.name}-runner')}")
        echo(f"To run it now: {self._spelt(f'create job --from=cronjob/{self.name} NAME')}")
        return 0


@dataclass(frozen=True)
class Started(Applied):
    label: str
    wait: bool
    patience: float  # seconds that the driver's pod may stay absent or broken

    def send(self, echo: Echo) -> int:
        self._apply()
        echo(f"Job id: {self.name}\nLog: {self._spelt(f'logs {self._runner}')}")
        self._tidy()
        if not self.wait:
            return 0
        try:
            code = self._waited()
        except KeyboardInterrupt:
            raise RunError(f"stopped waiting. {self._goes_on}") from None
        # A job whose log we could not show stays, so that somebody can look at it.
        if not self._kubectl("logs", self._runner).returncode:
            self._delete(self.name)
        return exit_code(code)

    @property
    def _runner(self) -> str:
        return f"{self.name}-runner"

    @property
    def _goes_on(self) -> str:
        return f"The job stays; `{self._spelt(f'delete daskjob {self.name}')}` ends it."

    def _tidy(self) -> None:
        """The operator never removes a DaskJob."""
        listed = self._get("daskjobs", f"--selector={JOB_LABEL}={self.label}") or {}
        for job in listed.get("items", []):
            name = job["metadata"]["name"]
            if name == self.name:
                self._own(job)
            elif job.get("status", {}).get("jobStatus") in _ENDED:
                self._delete(name)

    def _waited(self) -> int:
        well, seen = time.monotonic(), False
        while True:
            pod = self._get("pod", self._runner, "--ignore-not-found")
            status = pod.get("status", {}) if pod else {}
            state = status.get("containerStatuses", [{}])[0].get("state", {})
            if "terminated" in state or status.get("phase") == "Failed":
                return _code_of(state.get("terminated"), status)
            if seen and pod == {}:
                raise RunError(f"the pod {self._runner} was deleted before it ended.")
            seen = seen or bool(pod)
            if not (trouble := _trouble(pod, state.get("waiting"))):
                well = time.monotonic()
            elif time.monotonic() - well > self.patience:
                raise RunError(f"for {self.patience:g} seconds, {trouble}. {self._goes_on}")
            time.sleep(_POLL_SECONDS)

    def _delete(self, name: str) -> None:
        self._kubectl("delete", "daskjob", name, "--wait=false", "--ignore-not-found")


def _trouble(pod: dict[str, Any] | None, waiting: dict[str, str] | None) -> str | None:
    """A pod that only waits for room, or for its image to arrive, has none."""
    if pod is None:
        return "kubectl has not answered"
    if not pod:
        return "the Dask operator has made no pod. Check that it runs and watches this namespace"
    if waiting and waiting.get("reason") not in ("ContainerCreating", "PodInitializing"):
        reason = f"{waiting.get('reason')}: {waiting.get('message', '')}".rstrip(": .")
        return f"the driver's pod could not start ({reason})"
    return None


def _code_of(terminated: dict[str, Any] | None, status: dict[str, Any]) -> int:
    """Where the driver had no chance to say why it ended, we do."""
    if terminated and terminated.get("reason") == "OOMKilled":
        raise RunError(
            "the driver's pod ran out of memory. Raise `driver_memory` in the cluster file, and "
            "submit again; finished work is kept."
        )
    if terminated is None or status.get("reason"):
        raise RunError(
            f"Kubernetes ended the driver's pod ({status.get('message') or status.get('reason')}). "
            "Submit again; finished work is kept."
        )
    return int(terminated["exitCode"])
