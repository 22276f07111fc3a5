"""Each TLS client takes a CA without keyUsage, and still refuses a wrong CA or name."""

import ssl
import threading
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import requests

from tests.cluster.test_client import watching
from tests.support.gate import write_kubeconfig
from tests.support.harness import wait_for
from tests.support.loopback import QuietHandler
from tests.support.old_authority import verify_strictly, write_old_authority
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.prometheus.client import Client
from trimtab.drivers.prometheus.config import PrometheusConfig
from trimtab.drivers.proxmox.api import Api
from trimtab.sandbox.certificates import Authority

REPLIES = {
    "/own": b"{}",
    "/api/v1/query": b'{"status": "success", "data": {"resultType": "vector", "result": []}}',
    "/api2/json/cluster/status": b'{"data": [{"type": "node", "name": "a"}]}',
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    (ca_file, chain), paths = write_old_authority(tmp_path), []
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(chain)
    verify_strictly(monkeypatch)

    class Handler(QuietHandler):
        def do_GET(self):
            self.read_body()
            paths.append(self.path)
            self.send_response(200 if self.path in REPLIES else 503)
            self.send_header("Content-Length", str(len(body := REPLIES.get(self.path, b"{}"))))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket, server.handle_error = tls.wrap_socket(server.socket, server_side=True), lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(url=url, ca_file=ca_file, paths=paths, folder=tmp_path)
        server.shutdown()


def cluster_of(site, **settings):
    entry = {"server": site.url, "certificate-authority": str(site.ca_file)} | settings
    entry = {key: value for key, value in entry.items() if value is not None}
    return Cluster(load_configuration(write_kubeconfig(site.folder, entry, {"token": "t"}), None))


def kubernetes(site, **settings):
    cluster_of(site, **settings).request("GET", "/own", timeout=5)


def prometheus(site):
    Client(PrometheusConfig.model_validate({"url": site.url, "caFile": str(site.ca_file)})).query("up", "up", 0)


def proxmox(site):
    (site.folder / "token").write_text("a@pve!b=c")
    Api([site.url], site.folder / "token", site.ca_file).members()


def test_a_plain_client_refuses_this_ca(site):
    with pytest.raises(requests.exceptions.SSLError, match="key usage"):
        requests.get(f"{site.url}/own", verify=str(site.ca_file), timeout=5)


@pytest.mark.parametrize("ask", [kubernetes, prometheus, proxmox])
def test_a_ca_without_key_usage_is_trusted_and_no_other(site, ask):
    ask(site)
    assert site.paths
    site.paths.clear()
    site.ca_file.write_bytes(Authority().certificate_pem)
    with pytest.raises((ApiError, PlatformError), match=r"verify failed|not trusted|Check caFile"):
        ask(site)
    assert site.paths == []


def test_kopf_trusts_it_too(site):
    with watching(cluster_of(site), SimpleNamespace(name="pool")):
        wait_for(lambda: {"/api", "/apis"} & set(site.paths))


def test_the_kubeconfigs_settings_for_tls_still_count(site, monkeypatch):
    with pytest.raises(ApiError, match="mismatch"):
        kubernetes(site, **{"tls-server-name": "other"})
    with pytest.raises(ApiError, match="verify failed"):
        kubernetes(site, **{"certificate-authority": None})
    assert site.paths == []
    with pytest.warns(Warning, match="Unverified"):
        kubernetes(site, **{"certificate-authority": None, "insecure-skip-tls-verify": True})
    monkeypatch.setenv("SSL_CERT_FILE", str(site.ca_file))  # The system's authorities.
    kubernetes(site, **{"certificate-authority": None})
    assert site.paths == ["/own", "/own"]
