"""The client and kopf's watches, against the real API server: pages, silence, back-off and changing credentials."""

import asyncio
import base64
import json
import re
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import kopf
import pytest
import yaml
from kubernetes.config import incluster_config

from tests.support.builders import node
from tests.support.gate import HANG_UP, SILENCE, write_kubeconfig
from tests.support.harness import wait_for
from trimtab.api.base import GROUP, VERSION
from trimtab.api.node import ComputeNode
from trimtab.cluster import client, credentials, exec_plugin, transport
from trimtab.cluster.client import ApiError, Cluster, ClusterError, load_configuration, path_of
from trimtab.controller import feed
from trimtab.controller.feed import Login, kopf_settings
from trimtab.sandbox import SandboxError
from trimtab.sandbox.certificates import Authority, key_pem, new_key

EXEC_VERSION = "client.authentication.k8s.io/v1"
WHO = "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}


@pytest.fixture
def admin(box):
    return yaml.safe_load(box.kubeconfig.read_text())["users"][0]["user"]["token"]


@pytest.fixture
def connect(gate, tmp_path, admin, monkeypatch):
    monkeypatch.setattr(credentials, "_LEAST_GAP_SECONDS", 0.05)
    monkeypatch.setattr(credentials, "_FAILURE_GAP_SECONDS", 0.05)

    def connect(cluster=None, **user):
        path = write_kubeconfig(tmp_path, cluster or {"server": gate.url}, user or {"token": admin})
        return Cluster(load_configuration(path, None))

    return connect


@pytest.fixture
def plugin(tmp_path):
    """A program that notes its runs, and prints what it was last given."""

    class Plugin:
        def __init__(self):
            self.settings = {"apiVersion": EXEC_VERSION, "command": "./plugin", "interactiveMode": "Never"}
            self.does("cat reply")

        def does(self, script):
            replace(tmp_path / "plugin", f"#!/bin/sh\necho >> runs\n{script}\n", 0o700)

        def gives(self, seconds=None, **status):
            if seconds:
                status["expirationTimestamp"] = datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()
            replace(tmp_path / "reply", json.dumps({"apiVersion": EXEC_VERSION, "status": status}))

        def runs(self):
            return len((tmp_path / "runs").read_text())

    return Plugin()


def replace(path, text, mode=0o600):
    """In one step, as the kubelet does."""
    (new := path.with_suffix(".new")).write_text(text)
    new.chmod(mode)
    new.replace(path)


def account_token(pool):
    path = f"/api/v1/namespaces/{pool.name}/serviceaccounts/operator/token"
    return pool.api.request("POST", path, {"spec": {}})["status"]["token"]


def is_account(cluster):
    return cluster.request(*WHO)["status"]["userInfo"]["username"].startswith("system:serviceaccount:")


def add(pool, *names):
    for name in names:
        pool.api.request("POST", path_of(ComputeNode, pool.name), node(name))


@contextmanager
def watching(cluster, pool, **watch_settings):
    """Yield the names of the nodes that kopf has reported, with the operator's settings and login."""
    names, stop, registry, settings = set(), threading.Event(), kopf.OperatorRegistry(), kopf_settings()
    settings.networking.error_backoffs = [0.05] * 1000
    vars(settings.watching).update(watch_settings)
    kopf.on.login(registry=registry)(Login(cluster).session)

    @kopf.on.event(GROUP, VERSION, ComputeNode.plural, registry=registry)
    async def note(name, **_):
        names.add(name)

    operator = kopf.operator(
        registry=registry, settings=settings, standalone=True, namespaces=[pool.name], stop_flag=stop
    )
    (thread := threading.Thread(target=asyncio.run, args=[operator], daemon=True)).start()
    try:
        yield names
    finally:
        stop.set()
        thread.join(30)


def expire_one_token(box, gate):
    """Date the next continue token back to before a compaction, so that the server's own 410 comes."""
    with suppress(SandboxError):  # It may have been compacted already.
        box.compact(2)

    def meddle(request):
        if match := re.search("continue=([^&]+)", request.path):
            token = json.loads(base64.urlsafe_b64decode(unquote(match[1]) + "==")) | {"rv": 1}
            old = base64.urlsafe_b64encode(json.dumps(token).encode()).decode().rstrip("=")
            request.path, gate.meddle = request.path.replace(match[1], old), lambda _: None

    gate.meddle = meddle


def statuses(cluster):
    seen = []
    cluster.transport.observer = lambda method, status, seconds: seen.append(status)
    return seen


def test_listings_are_paged_and_outlive_their_version(pool, gate, connect, monkeypatch):
    monkeypatch.setattr(client, "_PAGE", 2)
    add(pool, *"abcde")
    seen = statuses(cluster := connect())
    expire_one_token(pool.box, gate)
    assert [body["metadata"]["name"] for body in cluster.items(ComputeNode, pool.name)] == list("abcde")
    assert seen == [200, 410, 200, 200]

    expire_one_token(pool.box, gate)
    with watching(cluster, pool, chunk_size=2) as names:
        wait_for(lambda: names == set("abcde"))
    assert seen.count(410) == 2


def test_reads_wait_as_long_as_they_are_asked_to(gate, connect):
    gate.script((429, "1"), HANG_UP, (503, None))
    assert connect().request("GET", "/version")["major"] == "1"
    first, second, _, _ = gate.requests
    assert second.time - first.time >= 1

    gate.script((429, "0"))
    assert connect().may("list", "", "pods", None)


@pytest.mark.parametrize(
    ("method", "answer", "options", "tries"),
    [
        pytest.param("GET", (500, None), {}, 5, id="a read gives up in the end"),
        pytest.param("GET", (429, "120"), {}, 1, id="a long wait is left to the caller"),
        pytest.param("GET", (403, None), {}, 1, id="a refusal is final"),
        pytest.param("GET", (429, "1"), {"timeout": 30}, 1, id="a timeout means once"),
        pytest.param("POST", (429, "1"), {}, 1, id="a write is sent once"),
    ],
)
def test_what_is_tried_again(gate, connect, monkeypatch, method, answer, options, tries):
    monkeypatch.setattr(client, "_READ_PAUSES", [0.001] * 4)
    gate.meddle = lambda _: answer
    with pytest.raises(ApiError) as failure:
        connect().request(method, "/version", **options)
    assert (failure.value.status, failure.value.retry_after, len(gate.requests)) == (
        answer[0],
        int(answer[1] or 0),
        tries,
    )


def test_forms_of_retry_after():
    assert [transport.retry_after(text) for text in ("7", "86400", "-1", "soon", "", None)] == [7, 300, 0, 0, 0, 0]
    assert transport.retry_after(formatdate(time.time() + 86400, usegmt=True)) == 300
    assert transport.retry_after(formatdate(0, usegmt=True)) == 0


@pytest.mark.parametrize(("method", "options"), [("GET", {}), ("POST", {}), ("PUT", {"timeout": 0.1})])
def test_silence_is_a_request_in_doubt(gate, connect, monkeypatch, method, options):
    monkeypatch.setattr(transport, "READ_SECONDS", 3600 if options else 0.1)
    gate.meddle = lambda _: SILENCE
    with pytest.raises(ApiError, match="timed out") as failure:
        connect().request(method, "/version", **options)
    assert failure.value.in_doubt


def test_a_watch_waits_as_asked_and_is_replaced_when_it_goes_silent(pool, gate, connect):
    assert 60 < kopf_settings().watching.inactivity_timeout < 120
    gate.script((503, "1"), (429, formatdate(0, usegmt=True)), only="computenodes")
    gate.mute = lambda request: request in gate.seen("watch=true")[:1]
    with watching(connect(), pool, inactivity_timeout=0.5) as names:
        wait_for(lambda: gate.seen("watch=true"))
        add(pool, "a")
        wait_for(lambda: names == {"a"})
    lists = [request for request in gate.seen("computenodes") if "watch" not in request.path]
    assert (len(lists), lists[1].time - lists[0].time >= 1) == (3, True)


def test_a_watch_outlasts_errors_in_its_stream(pool, gate, connect, monkeypatch):
    monkeypatch.setattr(feed, "_PAUSE_SECONDS", 0)
    last = json.dumps({"type": "ADDED", "object": {"metadata": {"name": "last", "uid": "1"}}}).encode()
    error = b'{"type":"ERROR","object":{"kind":"Status","code":500,"message":"etcdserver: no leader"}}\n'
    gate.script(last + b"\n" + error, (410, None), b'{"type":"ADDED","obj', only="watch=true")
    with watching(connect(), pool) as names:
        wait_for(lambda: len(gate.seen("watch=true")) == 4)
        add(pool, "a")
        wait_for(lambda: names == {"last", "a"})
    assert len(gate.seen("computenodes?limit")) == 3  # A line that is cut short needs no new listing.


@pytest.mark.parametrize("source", ["tokenFile", "pod"])
def test_a_token_file_is_read_again_in_time_and_when_refused(pool, connect, admin, tmp_path, monkeypatch, source):
    authority, file = pool.api.configuration.ssl_ca_cert, tmp_path / "token"

    def load():
        if source == "tokenFile":
            return connect({"server": pool.box.server, "certificate-authority": authority}, tokenFile="token")
        monkeypatch.delenv("KUBECONFIG", raising=False)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", pool.box.server.rpartition(":")[2])
        monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(file))
        monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", authority)
        return Cluster(load_configuration(None, None))

    replace(file, "revoked")
    writer, watcher = load(), load()
    seen = statuses(watcher)
    add(pool, "a")
    with watching(watcher, pool) as names:
        wait_for(lambda: seen.count(401) > 4)  # kopf by itself gives up on credentials that were refused.
        replace(file, account_token(pool) + "\n")
        assert is_account(writer)
        wait_for(lambda: names == {"a"})

    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0.05)
    cluster = load()
    replace(file, admin)
    wait_for(lambda: not is_account(cluster))


def test_a_plugin_runs_again_only_when_its_token_runs_out(pool, gate, connect, plugin, admin):
    plugin.gives(120, token=admin)
    cluster = connect(exec=plugin.settings)
    assert ([is_account(cluster) for _ in range(3)], plugin.runs()) == ([False] * 3, 1)

    plugin.gives(1, token=admin)
    cluster, token = connect(exec=plugin.settings), account_token(pool)
    with watching(cluster, pool, server_timeout=1) as names:
        wait_for(lambda: gate.seen("watch=true"))
        plugin.gives(3600, token=token)
        wait_for(lambda: gate.seen("watch=true")[-1].authorization == f"Bearer {token}")
        add(pool, "a")
        wait_for(lambda: names == {"a"})
    assert is_account(cluster)


def test_a_plugin_that_breaks_stops_requests_until_it_works_again(gate, connect, plugin, admin, caplog):
    plugin.gives(-1, token=admin)
    cluster = connect(exec=plugin.settings)
    plugin.does("exit 3")

    def failure():
        try:
            cluster.request(*WHO)
        except ApiError as error:
            return str(error)

    assert "ended with status 3" in wait_for(failure)
    assert failure()
    assert caplog.text.count("were not renewed") == 1
    plugin.does("cat reply")
    wait_for(lambda: not failure())
    assert all(request.authorization for request in gate.requests)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("echo s3cret; echo s3cret >&2; exit 1", "ended with status 1"),
        ("echo s3cret", "printed no ExecCredential"),
        (f"""printf %s '{{"apiVersion": "{EXEC_VERSION}", "status": {{"token": "s3cret\\nx"}}}}'""", "on one line"),
        ("exec sleep 60", "did not end in"),
    ],
)
def test_a_bad_plugin_is_named_and_not_quoted(connect, plugin, monkeypatch, capfd, script, complaint):
    monkeypatch.setattr(exec_plugin, "TIMEOUT_SECONDS", 0.1 if "sleep" in script else 60)
    plugin.does(script)
    with pytest.raises(ClusterError, match=f"plugin ./plugin .*{complaint}") as failure:
        connect(exec=plugin.settings)
    assert "s3cret" not in f"{failure.value}{capfd.readouterr()}"


def test_a_plugins_new_certificate_is_used(pool, connect, plugin, tmp_path):
    """The sandbox takes no client certificates, so a server of our own notes whose it is shown."""
    authority, key, shown = Authority(), new_key(), []
    (tmp_path / "ca").write_bytes(authority.certificate_pem)
    (tmp_path / "server").write_bytes(authority.issue("server", key, "127.0.0.1") + key_pem(key))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca")
    tls.load_cert_chain(tmp_path / "server")
    tls.verify_mode = ssl.CERT_REQUIRED

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            shown.append((self.path == "/own", self.connection.getpeercert()["subject"][0][0][1]))
            self.connection.sendall(b"HTTP/1.1 %d x\r\nContent-Length: 2\r\n\r\n{}" % (200 if shown[-1][0] else 503))

    def issue(name, seconds):
        key = new_key()
        certificate = authority.issue(name, key, "127.0.0.1")
        plugin.gives(seconds, clientCertificateData=certificate.decode(), clientKeyData=key_pem(key).decode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket, server.handle_error = tls.wrap_socket(server.socket, server_side=True), lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        issue("first", 0.3)
        address = {"server": f"https://127.0.0.1:{server.server_port}", "certificate-authority": "ca"}
        cluster = connect(address, exec=plugin.settings)
        with watching(cluster, pool):
            cluster.request("GET", "/own")
            wait_for(lambda: {(True, "first"), (False, "first")} <= set(shown))
            issue("second", 3600)
            wait_for(lambda: (False, "second") in shown)
            cluster.request("GET", "/own")
            assert (True, "second") in shown
        server.shutdown()
