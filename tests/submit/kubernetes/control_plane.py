"""A real API server, Kubernetes' own controllers and the real Dask operator, on one test host."""

import http.client
import json
import secrets
import shutil
import socket
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from tests import jobs

PORT = 6443
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
_CONTROLLERS = (
    "cronjob,job,deployment,replicaset,garbagecollector,serviceaccount,root-ca-cert-publisher"
)


class ControlPlane:
    def __init__(self, network):
        if not (all(map(shutil.which, _PROGRAMS)) and find_spec("kopf")):
            pytest.skip("needs dask-kubernetes, and etcd and kubernetes-{server,client}")
        self.host, self.folder = network.hub, network.folder / "kubernetes"
        self.folder.mkdir()
        self.cert, self.key = self.folder / "cert.pem", self.folder / "key.pem"
        self.host.env["KUBECACHEDIR"] = str(self.folder / "cache")
        self._start_api()
        self._start_operator()

    def kubectl(self, *arguments, **settings):
        """As the administrator."""
        return self.host.run("kubectl", *arguments, env=self._admin, **settings).stdout

    def api(self, method, path, body=None):
        """The same, but quick enough to poll. None for what is not there."""
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(self.folder / "api"))
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection.request(method, path, body and json.dumps(body), {"Content-Type": kind})
        answer = connection.getresponse()
        content = answer.read()
        connection.close()
        assert answer.status < 300 or answer.status == 404, content
        return json.loads(content) if answer.status < 300 else None

    def names(self, kinds):
        found = self.kubectl("get", kinds, "-o", "name").split()
        return [each for each in found if "/daskshap-" in each]

    def login(self, account):
        """The environment in which a program has only that service account's rights."""
        return self._kubeconfig(account, self.kubectl("create", "token", account).strip())

    def _kubeconfig(self, user, token):
        server = f"https://{self.host.address}:{PORT}"
        cluster = {"server": server, "certificate-authority": str(self.cert)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        (self.folder / user).write_text(yaml.safe_dump(config))
        return {"KUBECONFIG": str(self.folder / user)}

    def _start_api(self):
        host, folder, token = self.host, self.folder, secrets.token_hex()
        host.shell(
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout {self.key} "
            f"-out {self.cert} -addext subjectAltName=IP:{host.address}"
        )
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        self._admin = self._kubeconfig("admin", token)
        host.start("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
        host.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={host.address}",
            f"--secure-port={PORT}",
            f"--tls-cert-file={self.cert}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--service-account-issuer=test",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--service-cluster-ip-range=10.77.1.0/24",  # only given out; nothing connects to it
        )
        ready = ("kubectl", "get", "--raw=/readyz")
        jobs.wait_for(lambda: host.listens(PORT), 200)
        jobs.wait_for(lambda: host.run(*ready, env=self._admin, check=False).stdout == "ok", 200)
        host.start("kubectl", "proxy", f"--unix-socket={folder}/api", env=self._admin)
        jobs.wait_for((folder / "api").exists)

    def _start_operator(self):
        """With the definitions and the rights of its own chart."""
        package = Path(find_spec("dask_kubernetes").origin).parent
        chart = next(package.rglob("Chart.yaml")).parent
        self.kubectl("create", "-f", chart / "crds")
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        rules = (chart / "templates" / "clusterrole.yaml").read_text().partition("\nrules:")[2]
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
        role |= {"metadata": {"name": "operator"}, "rules": yaml.safe_load(rules.split("{{")[0])}
        # The chart lacks this, which our server asks for as OpenShift's does.
        finalizers = {"apiGroups": ["*"], "resources": ["*/finalizers"], "verbs": ["update"]}
        role["rules"].append(finalizers)
        self.kubectl("create", "-f", "-", input=json.dumps(role))
        self.kubectl("create", "serviceaccount", "operator")
        binding = ("--clusterrole=operator", "--serviceaccount=default:operator")
        self.kubectl("create", "clusterrolebinding", "operator", *binding)
        self.host.start(
            "kube-controller-manager",
            f"--kubeconfig={self._admin['KUBECONFIG']}",
            f"--controllers={_CONTROLLERS}",
            f"--root-ca-file={self.cert}",
            "--leader-elect=false",
            "--secure-port=0",
        )
        operator = ("run", "-m", "dask_kubernetes.operator.controller", "--all-namespaces")
        self.host.start(sys.executable, "-m", "kopf", *operator, env=self.login("operator"))
        jobs.wait_for(lambda: self.api("GET", "/api/v1/namespaces/default/serviceaccounts/default"))
