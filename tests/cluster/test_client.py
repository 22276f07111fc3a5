"""The client and kopf's watches, against the real API server: pages, silence, back-off and changing credentials."""

import asyncio
import base64
import gc
import json
import os
import re
import ssl
import threading
import time
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import formatdate
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from kubernetes.config import incluster_config

from tests.support.builders import node
from tests.support.gate import HANG_UP, SILENCE, write_kubeconfig
from tests.support.harness import wait_for
from tests.support.loopback import QuietHandler, RelayServer
from trimtab.api.node import ComputeNode
from trimtab.cluster import client, key_files, login
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError, ClusterError
from trimtab.controller import feed, supervision
from trimtab.controller.feed import kopf_settings
from trimtab.sandbox import SandboxError
from trimtab.sandbox.certificates import Authority, key_pem, new_key

EXEC_VERSION = "client.authentication.k8s.io/v1"
WHO = "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}


@pytest.fixture
def admin(box):
    return yaml.safe_load(box.kubeconfig.read_text())["users"][0]["user"]["token"]


@pytest.fixture
def connect(gate, tmp_path, admin, monkeypatch):
    monkeypatch.setattr(feed, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(login, "RETRY_SECONDS", 0)
    monkeypatch.setattr(supervision, "FIRST_PAUSE_SECONDS", 0.01)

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
            replace(
                tmp_path / "reply", json.dumps({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status})
            )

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
    names, stop = set(), threading.Event()

    def settings():
        vars((result := kopf_settings()).watching).update(watch_settings)
        return result

    async def run():
        watch = partial(
            feed.watch, cluster, [pool.name], lambda _, body, __: names.add(body["metadata"]["name"]), lambda *_: True
        )
        task = asyncio.create_task(supervision.supervise("Watching", watch))
        await asyncio.to_thread(stop.wait)
        task.cancel()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feed, "kopf_settings", settings)
        threading.Thread(target=asyncio.run, args=[run()], daemon=True).start()
        try:
            yield names
        finally:
            stop.set()
            wait_for(lambda: not any(thread.name.startswith("kopf") for thread in threading.enumerate()))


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
    cluster.observer = lambda method, status, seconds: seen.append(status)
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


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("86400", 300), ("-1", 0), ("soon", 0), (formatdate(4e9, usegmt=True), 300), (formatdate(0), 0)],
)
def test_forms_of_retry_after(gate, connect, header, seconds):
    gate.script((503, header))
    with pytest.raises(ApiError) as failure:
        connect().request("POST", "/version")
    assert failure.value.retry_after == seconds


@pytest.mark.parametrize(("method", "options"), [("GET", {}), ("POST", {}), ("PUT", {"timeout": 0.1})])
def test_silence_is_a_request_in_doubt(gate, connect, monkeypatch, method, options):
    monkeypatch.setattr(client, "READ_SECONDS", 3600 if options else 0.1)
    gate.meddle = lambda _: SILENCE
    with pytest.raises(ApiError, match="timed out") as failure:
        connect().request(method, "/version", **options)
    assert failure.value.in_doubt


def test_a_watch_waits_as_asked_and_is_replaced_when_it_goes_silent(pool, gate, connect):
    assert 60 < kopf_settings().watching.inactivity_timeout < 120
    gate.script((429, "1"), (503, None), only="computenodes")
    gate.mute = lambda request: request in gate.seen("computenodes?watch=true")[:1]
    with watching(connect(), pool, inactivity_timeout=0.5) as names:
        wait_for(lambda: gate.seen("computenodes?watch=true"))
        add(pool, "a")
        wait_for(lambda: names == {"a"})
    lists = [request for request in gate.seen("computenodes") if "watch" not in request.path]
    assert (len(lists), lists[1].time - lists[0].time >= 1) == (3, True)


@pytest.mark.parametrize(
    ("answer", "only", "cause"),
    [
        (b'{"type":"ERROR","object":{"code":500,"message":"no leader"}}\n', "computenodes?watch", "no leader"),
        ((410, None), "computenodes?watch", "410"),
        (b'{"type":"ADDED","obj', "computenodes?watch", "JSONDecodeError"),
        (b'{"items":[{}', "computenodes?limit", "JSONDecodeError"),
    ],
    ids=["an error event", "an expired version", "half an event", "half a listing"],
)
def test_a_watch_that_fails_is_logged_and_starts_from_a_new_listing(pool, gate, connect, caplog, answer, only, cause):
    gate.script(answer, only=only)
    with watching(connect(), pool) as names:
        wait_for(lambda: len(gate.seen("computenodes?limit")) == 2)
        add(pool, "a")
        wait_for(lambda: names == {"a"})
    assert re.search(f"Watching failed, and starts again: .*{cause}", caplog.text)


@pytest.mark.parametrize("exempt", [True, False])
def test_requests_and_watches_take_the_same_proxy(pool, gate, connect, monkeypatch, exempt):
    asked = []

    class Handler(QuietHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(502)

    with closing(RelayServer(Handler)) as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.0/8" if exempt else "")
        with suppress(ApiError):
            (cluster := connect()).request("GET", "/version", timeout=30)
        with watching(cluster, pool):
            wait_for(lambda: len(asked) > 1 or gate.seen("watch=true"))
    assert (bool(asked), bool(gate.requests)) == (not exempt, exempt)


def test_requests_and_watches_act_as_the_user_that_the_kubeconfig_names(pool, gate, connect, admin):
    name, groups, extra = f"system:serviceaccount:{pool.name}:operator", ["x", "y"], {"a.io/b": ["c", "d"]}
    cluster = connect(token=admin, **{"as": name, "as-uid": "7", "as-groups": groups, "as-user-extra": extra})
    seen = cluster.request(*WHO)["status"]["userInfo"]
    assert seen == {"username": name, "uid": "7", "groups": [*groups, "system:authenticated"], "extra": extra}
    assert not cluster.may("list", "", "secrets", pool.name)
    with watching(cluster, pool):
        headers = wait_for(lambda: gate.seen("watch=true"))[0].headers
    assert (headers["Impersonate-User"], headers.get_all("Impersonate-Group")) == (name, groups)


def test_a_redirect_is_not_followed(pool, connect):
    asked = []

    class Handler(QuietHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with closing(RelayServer(Handler)) as server:
        with pytest.raises(ApiError, match="307"):
            (cluster := connect({"server": server.url})).request("GET", "/version")
        with watching(cluster, pool):
            wait_for(lambda: len(asked) > 6)
    assert "/elsewhere" not in asked


def test_a_run_of_kopf_that_has_ended_is_not_kept_in_memory(pool, gate, connect, caplog):
    caplog.set_level("CRITICAL")  # Captured records would keep it, through their tracebacks.
    gate.script(*[(410, None)] * 3, only="computenodes?watch")
    with watching(connect(), pool):
        wait_for(lambda: len(gate.seen("computenodes?watch")) == 4)
        gc.collect()
        assert sum(type(each).__name__ == "_KopfRun" for each in gc.get_objects()) <= 2


def test_a_plugin_that_hangs_keeps_no_request_waiting_and_is_run_again(connect, plugin, admin, monkeypatch, tmp_path):
    monkeypatch.setattr(login, "HUNG_SECONDS", 0)
    plugin.gives(token="expired")
    cluster = connect(exec=plugin.settings)
    os.mkfifo(tmp_path / "never")
    plugin.does("cat never")
    with pytest.raises(ApiError, match="401"):
        cluster.request(*WHO, timeout=1)
    wait_for(lambda: plugin.runs() == 2)
    plugin.does("cat reply")
    plugin.gives(token=admin)
    assert not is_account(cluster)
    (tmp_path / "never").write_text("")


def test_a_plugin_that_gives_nothing_new_is_not_run_for_every_request(connect, plugin, monkeypatch):
    monkeypatch.setattr(login, "RETRY_SECONDS", 3600)
    plugin.gives(token="expired")
    cluster = connect(exec=plugin.settings)
    for _ in range(3):
        with pytest.raises(ApiError, match="401"):
            cluster.request("GET", "/apis")
    assert plugin.runs() == 2


def test_a_token_file_goes_before_a_token_and_a_later_change_of_the_kubeconfig_does_not_count(
    pool, connect, admin, tmp_path, monkeypatch
):
    monkeypatch.setattr(login, "RELOAD_SECONDS", 0)
    replace(tmp_path / "token", account_token(pool))
    cluster = connect(token=admin, tokenFile="token")
    connect(token=admin)
    assert is_account(cluster)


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

    monkeypatch.setattr(login, "RELOAD_SECONDS", 0.05)
    cluster = load()
    replace(file, admin)
    wait_for(lambda: not is_account(cluster))


def test_a_plugin_runs_again_only_when_its_token_is_refused(pool, gate, connect, plugin, admin, monkeypatch):
    monkeypatch.setattr(login, "RELOAD_SECONDS", 0)
    plugin.gives(120, token=admin)
    cluster, token = connect(exec=plugin.settings), account_token(pool)
    assert ([is_account(cluster) for _ in range(3)], plugin.runs()) == ([False] * 3, 1)

    with watching(cluster, pool, server_timeout=1) as names:
        wait_for(lambda: gate.seen("watch=true"))
        plugin.gives(3600, token=token)
        gate.meddle = lambda request: (401, None) if admin in request.headers["Authorization"] else None
        wait_for(lambda: gate.seen("watch=true")[-1].headers["Authorization"] == f"Bearer {token}")
        add(pool, "a")
        wait_for(lambda: names == {"a"})
    assert (is_account(cluster), plugin.runs()) == (True, 2)


def test_a_plugin_that_breaks_stops_requests_until_it_works_again(gate, connect, plugin, admin, caplog):
    plugin.gives(token="expired")
    cluster = connect(exec=plugin.settings)
    plugin.does("exit 3")
    with pytest.raises(ApiError, match="401"):
        cluster.request(*WHO)
    assert "returned 3" in caplog.text
    plugin.does("cat reply")
    plugin.gives(token=admin)
    assert not is_account(cluster)
    assert all(request.headers["Authorization"] for request in gate.requests)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("echo s3cret; exit 1", "plugin ./plugin gave no credentials"),
        ("echo s3cret", "plugin ./plugin gave no credentials"),
        ("cat reply", "on one line"),
    ],
)
def test_a_bad_plugin_is_named_and_its_output_not_quoted(connect, plugin, caplog, script, complaint):
    plugin.gives(token="s3cret\nx")
    plugin.does(script)
    with pytest.raises(ClusterError, match=complaint) as failure:
        connect(exec=plugin.settings)
    assert "s3cret" not in f"{failure.value}{caplog.text}"


def test_a_plugins_new_certificate_is_used(pool, connect, plugin, tmp_path):
    """The sandbox takes no client certificates, so a server of our own notes whose it is shown."""
    authority, key, shown, expired = Authority(), new_key(), [], []
    (tmp_path / "ca").write_bytes(authority.certificate_pem)
    (tmp_path / "server").write_bytes(authority.issue("server", key, "127.0.0.1") + key_pem(key))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca")
    tls.load_cert_chain(tmp_path / "server")
    tls.verify_mode = ssl.CERT_REQUIRED

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            shown.append((self.path == "/own", name := self.connection.getpeercert()["subject"][0][0][1]))
            status = 401 if name in expired else 200 if self.path == "/own" else 503
            self.connection.sendall(b"HTTP/1.1 %d x\r\nContent-Length: 2\r\n\r\n{}" % status)

    def issue(name, seconds):
        key = new_key()
        certificate = authority.issue(name, key, "127.0.0.1")
        plugin.gives(seconds, clientCertificateData=certificate.decode(), clientKeyData=key_pem(key).decode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket, server.handle_error = tls.wrap_socket(server.socket, server_side=True), lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        issue("first", 3600)
        address = {"server": f"https://127.0.0.1:{server.server_port}", "certificate-authority": "ca"}
        cluster = connect(address, exec=plugin.settings)
        with watching(cluster, pool):
            cluster.request("GET", "/own")
            wait_for(lambda: {(True, "first"), (False, "first")} <= set(shown))
            issue("second", 3600)
            expired.append("first")
            wait_for(lambda: (False, "second") in shown)
            cluster.request("GET", "/own")
            assert (True, "second") in shown
        server.shutdown()
    assert Path(cluster.configuration.key_file).parent == key_files.FOLDER
