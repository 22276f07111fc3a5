"""A real Prometheus on loopback, and targets for it to scrape."""

import json
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import requests

from tests.support.harness import wait_for
from tests.support.loopback import QuietHandler, free_port
from tests.support.programs import program
from trimtab.sandbox.certificates import Authority, key_pem, new_key
from trimtab.sandbox.processes import Supervisor

USER, PASSWORD = "trimtab", "open sesame"
_BCRYPT = "$2b$04$NfMjd1cyJrrsX0lUjf2X2.Z0E/yXPmBxWv.potga9Kiq9.jYR6eM6"


class Prometheus:
    """Scrapes each `host:port` of `targets` ten times a second, beginning some five seconds after its start.

    `secure` asks for TLS and basic auth. `settings` are further keys of its configuration, such as `rule_files`.
    """

    def __init__(self, targets=(), secure=False, **settings):
        job = {"job_name": "test", "honor_labels": True, "static_configs": [{"targets": list(targets)}]}
        intervals = {"scrape_interval": "100ms", "evaluation_interval": "100ms"}
        self._config = {"global": intervals, "scrape_configs": [job]} | settings
        self._secure, self._access, self.ca_file = secure, {}, None

    def __enter__(self):
        binary, self._processes = program("prometheus"), Supervisor()
        try:
            address = f"127.0.0.1:{free_port()}"
            self.url = f"{'https' if self._secure else 'http'}://{address}"
            argv = [
                str(binary),
                f"--config.file={self._write('config.yml', json.dumps(self._config).encode())}",
                f"--storage.tsdb.path={self._processes.directory / 'data'}",
                f"--web.listen-address={address}",
                *([f"--web.config.file={self._web_config()}"] if self._secure else []),
            ]
            process = self._processes.spawn("prometheus", argv, {})
            wait_for(lambda: process.poll() is not None or "ready to receive" in self.log())
            assert process.poll() is None, self.log()
        except BaseException:
            self._processes.close()
            raise
        return self

    def __exit__(self, *_):
        self._processes.close()

    def log(self):
        return self._processes.log_path("prometheus").read_text()

    def query(self, promql):
        reply = requests.post(f"{self.url}/api/v1/query", {"query": promql}, timeout=30, **self._access)
        return reply.json()["data"]["result"]

    def _write(self, name, data):
        (path := self._processes.directory / name).write_bytes(data)
        return str(path)

    def _web_config(self):
        authority, key = Authority(), new_key()
        self.ca_file = self._write("ca.pem", authority.certificate_pem)
        self._access = {"verify": self.ca_file, "auth": (USER, PASSWORD)}
        tls = {
            "cert_file": self._write("cert.pem", authority.issue("prometheus", key, "127.0.0.1")),
            "key_file": self._write("key.pem", key_pem(key)),
        }
        web = {"tls_server_config": tls, "basic_auth_users": {USER: _BCRYPT}}
        return self._write("web.yml", json.dumps(web).encode())


@contextmanager
def serving(answer):
    """Yield the `host:port` of an HTTP server. `answer(request)` gives a status and a text."""

    class Handler(QuietHandler):
        def do_GET(self):
            self.read_body()
            status, text = answer(self)
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
