"""Emulators of object stores on loopback, each behind a proxy that counts and can refuse."""

import base64
import http.client
import json
import os
import shutil
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import fsspec
import pytest

from tests import jobs

SECRET = base64.b64encode(b"a very secret key").decode()


class Proxy(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # the method, the path and the bytes fetched
        self.allows = lambda path: True

    def fetched(self, part):
        return sum(size for _, path, size in self.requests if part in path.partition("?")[0])


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body, path = self._body(), unquote(self.path)
        status, headers, content = 403, [("Content-Length", "0")], b""
        if self.server.allows(path):
            own = {key: x for key, x in self.headers.items() if key.lower() not in _HOP_HEADERS}
            target = http.client.HTTPConnection("127.0.0.1", self.server.target)
            target.request(self.command, self.path, body, own)
            with target.getresponse() as answer:
                status, headers, content = answer.status, answer.getheaders(), answer.read()
            target.close()
        self.server.requests.append((self.command, path, len(content)))
        self.send_response_only(status)
        sized = {"content-length"} if self.command != "HEAD" else set()
        for key, value in headers:
            if key.lower() not in _HOP_HEADERS | sized:
                self.send_header(key, value)
        if sized:
            self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = forward


_HOP_HEADERS = {"connection", "expect", "transfer-encoding"}


def _s3(port, url):
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    settings = {
        "ACCESS_KEY_ID": "tester",
        "SECRET_ACCESS_KEY": SECRET,
        "EC2_METADATA_DISABLED": "true",
        "ENDPOINT_URL": url,
        "ALLOW_HTTP": "true",
        "DEFAULT_REGION": "us-east-1",
    }
    return command, {f"AWS_{key}": value for key, value in settings.items()}


def _gcs(port, url):
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    return [*command, "--host", "127.0.0.1", "--port", port], {
        "STORAGE_EMULATOR_HOST": url,
        "FSSPEC_GS": json.dumps({"token": "anon", "project": "tests"}),
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # which would ask Google about the bucket
    }


def _azure(port, url):
    if not shutil.which("azurite-blob"):
        pytest.skip("needs Azurite: npm install --global azurite")
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port, "--disableTelemetry"]
    account = f"AccountName=tester;AccountKey={SECRET};BlobEndpoint={url}/tester"
    return [*command, "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"], {
        "AZURITE_ACCOUNTS": f"tester:{SECRET}",
        "AZURE_STORAGE_CONNECTION_STRING": f"DefaultEndpointsProtocol=http;{account};",
        # For deltalake, whose client takes no connection string.
        "AZURE_STORAGE_ACCOUNT_NAME": "tester",
        "AZURE_STORAGE_ACCOUNT_KEY": SECRET,
        "AZURE_STORAGE_ENDPOINT": f"{url}/tester",
        "AZURE_ALLOW_HTTP": "true",
    }


EMULATORS = {"s3": _s3, "gs": _gcs, "abfs": _azure}


@contextmanager
def emulated(protocol):
    """The store's proxy, with its protocol and a client as `fs`."""
    port = jobs.free_port()
    with Proxy(port) as proxy, pytest.MonkeyPatch.context() as patch:
        command, environment = EMULATORS[protocol](port, proxy.url)
        for key, value in environment.items():
            patch.setenv(key, value)
        fsspec.config.set_conf_env(fsspec.config.conf, os.environ)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with jobs.serving(*command):
            jobs.wait_for(lambda: jobs.listens(port))
            fsspec.get_filesystem_class(protocol).clear_instance_cache()
            proxy.protocol = protocol
            proxy.fs = fsspec.filesystem(protocol, use_listings_cache=False)
            yield proxy
        proxy.shutdown()
