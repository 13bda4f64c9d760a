"""What stands in for a kubelet, a container engine and the cluster's DNS.

Each pod is a test host. Its process has the pod's command, environment, volumes and memory limit,
and runs as the image's user. This Python environment, read-only, stands in for the image.
"""

import base64
import os
import re
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
from dask.utils import parse_bytes

from tests import jobs
from tests.submit.kubernetes.control_plane import PORT

API = "/api/v1/namespaces/default"
IMAGES = ("daskshap:latest", "alpine/kubectl")
USER = 1000  # as in cluster/Dockerfile

# The API server fetches a pod's log from its node.
_LOG_SERVER = """
import http.server, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[1:])
server = http.server.HTTPServer(("127.0.0.1", 10250), http.server.SimpleHTTPRequestHandler)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


class Node:
    def __init__(self, network, plane):
        self.network, self.plane = network, plane
        self.claims = {}  # a volume's folder, by the name of its claim
        self.logs = plane.folder / "containerLogs" / "default"
        self.compiled = plane.folder / "compiled"  # shared, only to save the pods time
        self.compiled.mkdir()
        os.chown(self.compiled, USER, USER)
        plane.host.start(sys.executable, "-c", _LOG_SERVER, plane.cert, plane.key, cwd=plane.folder)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        }
        plane.api("POST", "/api/v1/nodes", {"metadata": {"name": "node"}, "status": status})
        self._pods, self._ended = {}, threading.Event()
        self._thread = threading.Thread(target=self._keep_pods)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        assert self._thread.is_alive(), "the node failed"
        self._ended.set()
        self._thread.join()

    def _keep_pods(self):
        while not self._ended.wait(0.3):
            listed = self.plane.api("GET", f"{API}/pods")["items"]
            for manifest in listed:
                uid = manifest["metadata"]["uid"]
                if uid not in self._pods:
                    self._pods[uid] = Pod(self, manifest)
                if "deletionTimestamp" in manifest["metadata"]:
                    self._pods[uid].remove()
                else:
                    self._pods[uid].tend()
            # One that has ended is deleted without us.
            for uid in self._pods.keys() - {each["metadata"]["uid"] for each in listed}:
                self._pods.pop(uid).stop()
            self._name_services()

    def _name_services(self):
        for service in self.plane.api("GET", f"{API}/services")["items"]:
            selector = service["spec"].get("selector")
            for pod in self._pods.values():
                if selector and pod.host and selector.items() <= pod.labels.items():
                    name = f"{service['metadata']['name']}.default.svc.cluster.local"
                    self.network.call(name, pod.host)


class Pod:
    def __init__(self, node, manifest):
        self.node, self.api, self.spec = node, node.plane.api, manifest["spec"]
        self.name, self.labels = manifest["metadata"]["name"], manifest["metadata"]["labels"]
        self.uid, self.url = manifest["metadata"]["uid"], f"{API}/pods/{self.name}"
        [self.container] = self.spec["containers"]
        self.group = self.spec.get("securityContext", {}).get("fsGroup", USER)
        self.folder = node.plane.folder / self.uid
        self.host = self.process = None
        binding = {"metadata": {"name": self.name}, "target": {"name": "node"}}
        self.api("POST", f"{self.url}/binding", binding)
        if self.container["image"] not in IMAGES:
            self._report("Pending", waiting={"reason": "ImagePullBackOff", "message": "not found"})
            return
        self.host = node.network.add(self.name[:63].strip("-"))
        self._mount()
        self._start()

    def tend(self):
        if not self.process:
            return
        if self._over_its_limit():
            self.stop()
            self._report("Failed", terminated={"exitCode": 137, "reason": "OOMKilled"})
        elif (code := self.process.poll()) is not None:
            self.process = None
            if self.spec["restartPolicy"] == "Always":
                self._start()
            else:
                self._report("Failed" if code else "Succeeded", terminated={"exitCode": code})

    def stop(self):
        if self.host:
            self.host.kill()
        self.host = self.process = None

    def remove(self):
        self.stop()
        self.api("DELETE", f"{self.url}?gracePeriodSeconds=0")

    def _report(self, phase, **state):
        own = {"name": self.container["name"], "image": self.container["image"], "imageID": ""}
        own |= {"state": state, "ready": phase == "Running", "restartCount": 0}
        self.api(
            "PATCH", f"{self.url}/status", {"status": {"phase": phase, "containerStatuses": [own]}}
        )

    def _over_its_limit(self):
        limit = self.container["resources"].get("limits", {}).get("memory")
        with suppress(psutil.Error):
            processes = psutil.Process(self.process.pid).children(recursive=True)
            return limit and sum(each.memory_info().rss for each in processes) > parse_bytes(limit)
        return False

    def _mount(self):
        root = self.folder / "root"
        root.mkdir(parents=True)
        self.host.shell(
            f"mount -t tmpfs -o mode=755 tmpfs {root}; mkdir -m 1777 {root}/tmp {root}/home"
        )
        system = [each for each in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(each)]
        image = [*system, sys.base_prefix, sys.prefix, jobs.ROOT / "daskshap", self._programs]
        mounts = [(each, each, "bind,ro") for each in image]
        mounts += [(each, each, "rbind") for each in ("/dev", "/etc", "/proc", "/sys")]
        mounts += [(self.node.compiled, "/compiled", "bind")]
        volumes = {each["name"]: each for each in self.spec["volumes"]}
        for each in self.container.get("volumeMounts", []):
            mounts.append((self._volume(volumes[each["name"]]), each["mountPath"], "bind"))
        for source, target, options in mounts:
            self.host.run("mount", "-o", f"{options},X-mount.mkdir", source, f"{root}{target}")

    @property
    def _programs(self):
        return Path(shutil.which("kubectl")).resolve().parents[1]

    def _volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            folder = self.node.claims[claim["claimName"]]
            if "fsGroup" in self.spec.get("securityContext", {}):
                self.host.run("chgrp", "-R", self.group, folder)
                self.host.run("chmod", "-R", "g+rwX", folder)
            return folder
        if "configMap" in volume:
            files = self.api("GET", f"{API}/configmaps/{volume['configMap']['name']}")["data"]
        elif "secret" in volume:
            stored = self.api("GET", f"{API}/secrets/{volume['secret']['secretName']}")["data"]
            files = {name: base64.b64decode(value).decode() for name, value in stored.items()}
        else:  # the service account's
            token = self.node.plane.kubectl("create", "token", self.spec["serviceAccountName"])
            cert = self.node.plane.cert.read_text()
            files = {"token": token.strip(), "ca.crt": cert, "namespace": "default"}
        folder = self.folder / volume["name"]
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_text(content)
        return folder

    def _environment(self):
        found = {
            "PATH": f"{Path(sys.executable).parent}:{self._programs}/bin:/usr/bin",
            "HOME": "/home",
            "NUMBA_CACHE_DIR": "/compiled",
            "KUBERNETES_SERVICE_HOST": self.node.plane.host.address,
            "KUBERNETES_SERVICE_PORT": PORT,
        }
        for each in self.container.get("envFrom", []):
            secret = self.api("GET", f"{API}/secrets/{each['secretRef']['name']}")["data"]
            found |= {key: base64.b64decode(value).decode() for key, value in secret.items()}
        return found | {each["name"]: each["value"] for each in self.container.get("env", [])}

    def _start(self):
        environment = self._environment()
        command = [
            re.sub(r"\$\((\w+)\)", lambda found: environment.get(found[1], found[0]), each)
            for each in self.container["command"]
        ]
        user = [f"--userspec={USER}:{USER}", f"--groups={self.group}"]
        clean = ["env", "-i", *(f"{key}={value}" for key, value in environment.items())]
        self.process = self.host.start("chroot", *user, self.folder / "root", *clean, *command)
        log = self.node.logs / self.name / self.container["name"]
        log.parent.mkdir(parents=True, exist_ok=True)
        log.unlink(missing_ok=True)
        log.symlink_to(self.process.log)
        self._report("Running", running={})
