"""Runs the Live tests of tests/unit/daemon/kube_*_test.cpp, with the servers that they need."""

import http.server
import json
import os
import ssl
import subprocess
import threading
import time
from urllib.parse import parse_qs, urlparse

import pytest

from harness import BUILD
from kube_cluster import API_SERVER, Cluster, needs_cluster


def make_certificate(directory):
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


def run_live_tests(pattern, prefix=(), **variables):
    command = [*prefix, BUILD / "tests/daemon_tests", f"--gtest_filter=Live.{pattern}"]
    environment = {**os.environ, **{f"TEST_{name.upper()}": str(value) for name, value in variables.items()}}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[       OK ]" in result.stdout and "SKIPPED" not in result.stdout


def thing(name, version):
    return {"metadata": {"name": name, "resourceVersion": version}}


class Script(http.server.BaseHTTPRequestHandler):
    """What a real API server does only under strain."""

    protocol_version = "HTTP/1.1"

    def answer(self, status, *lines, missing=0):
        body = "".join(json.dumps(line) + "\n" for line in lines).encode()
        self.send_response(status)
        self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(body) + missing))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        url = urlparse(self.path)
        is_first = url.path not in self.server.paths
        self.server.paths.add(url.path)
        if url.path == "/things":
            self.things(is_first, parse_qs(url.query).get("resourceVersion", [None])[0])
        elif url.path == "/stall":
            self.rfile.read()
        elif url.path == "/cut":
            self.answer(200, {}, missing=5)
            self.close_connection = True
        else:
            self.answer(429 if url.path == "/busy" or (url.path == "/busy-once" and is_first) else 200, {})

    def things(self, is_first, version):
        self.server.versions.append(version)
        if version is None:
            items = [thing("kept", "1"), thing("lost", "2") if is_first else thing("found", "8")]
            self.answer(200, {"metadata": {"resourceVersion": "2" if is_first else "9"}, "items": items})
        elif version == "2":
            # A watch that ends sooner counts as a failure.
            time.sleep(1.1)
            self.answer(200, {"type": "BOOKMARK", "object": thing("", "5")})
        else:
            self.answer(
                200, {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}
            )


def test_the_client_copes_with_a_server_under_strain(tmp_path):
    certificate, key = make_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    (tmp_path / "token").write_text("token")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Script) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.paths, server.versions = set(), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        try:
            run_live_tests("ScriptedServer*", server=url, ca_file=certificate, token_file=tmp_path / "token")
        finally:
            server.shutdown()
    assert server.versions[:4] == [None, "2", "5", None]


@pytest.mark.full
@needs_cluster
def test_the_client_works_with_a_real_api_server(tmp_path):
    with Cluster() as cluster:
        run_live_tests(
            "ApiServer*",
            cluster.inside(),
            server=API_SERVER,
            ca_file=cluster.ca_file,
            token_file=cluster.token_file,
            other_ca_file=make_certificate(tmp_path)[0],
        )
