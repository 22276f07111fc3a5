"""Proxmox's API over HTTPS on loopback, one port for each host. Requests are checked against the published schema."""

import json
import re
import ssl
import threading
from functools import cache
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.drivers.proxmox.cluster import USER, ProxmoxRefusalError
from tests.support.loopback import QuietHandler
from tests.support.shared import SHARED
from trimtab.sandbox.certificates import Authority, key_pem, new_key

SECRET = "5f0c1b7e-0000-4000-8000-5ec2e75ec2e7"
SCHEMAS = SHARED / "backends" / "data"

_GUEST = {"node": {"type": "string"}, "vmid": {"type": "integer"}}
_CONFIG = {"parameters": {"properties": _GUEST}, "permissions": {"check": ["perm", "/vms/{vmid}", ["VM.Audit"]]}}
# Paths of both versions that the excerpts of the schemas leave out.
_FURTHER = {
    "/cluster/replication": {"GET": {"parameters": {}, "permissions": {}}},
    "/nodes/{node}/qemu/{vmid}/config": {"GET": _CONFIG},
    "/nodes/{node}/lxc/{vmid}/config": {"GET": _CONFIG},
}
_PATTERNS = {"integer": r"-?\d+", "number": r"-?[\d.]+", "boolean": "[01]", "string": ".*"}


@cache
def _schema(version):
    return json.loads((SCHEMAS / f"proxmox-api-{version}.json").read_text()) | _FURTHER


class Server:
    """`meddle(method, path)` may return a status to answer at once, or a pair ("after", status) to answer once the
    request has run. Status 0 drops the connection, and bytes are a body for a 200."""

    def __init__(self, cluster, directory):
        self.cluster, self.violations, self.requests = cluster, [], []
        self.meddle = lambda *_: None
        self.down = set()
        self.token_file, self.ca_file, chain = directory / "token", directory / "ca.pem", directory / "chain.pem"
        authority, key = Authority(), new_key()
        self.token_file.write_text(f"{USER}={SECRET}\n")
        self.ca_file.write_bytes(authority.certificate_pem)
        chain.write_bytes(key_pem(key) + authority.issue("pve", key, "127.0.0.1"))
        self._tls, self._lock = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), threading.Lock()
        self._tls.load_cert_chain(chain)
        self._servers = {name: self._listen(name) for name in list(cluster.hosts)[:2]}
        self.addresses = [f"127.0.0.1:{server.server_port}" for server in self._servers.values()]

    @property
    def options(self):
        return [
            *(f"--address={a}" for a in self.addresses),
            f"--token-file={self.token_file}",
            f"--ca-file={self.ca_file}",
        ]

    def close(self):
        for server in self._servers.values():
            server.shutdown()
            server.server_close()

    def _listen(self, host):
        outer = self

        class Handler(QuietHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def answer(self):
                form = self.read_body().decode()
                with outer._lock:
                    status, reason, body = outer._answer(host, self.command, self.path, form, self.headers)
                self.close_connection = not status
                if status:
                    self.send_response(status, reason)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST = do_DELETE = answer

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket = self._tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def _answer(self, host, method, url, form, headers):
        if host in self.down:
            return 0, "", b""
        if headers["Authorization"] != f"PVEAPIToken={USER}={SECRET}":
            return 401, "invalid token value!", b""
        path = unquote(urlsplit(url).path).removeprefix("/api2/json")
        self.requests.append((method, path))
        verdict = self.meddle(method, path)
        try:
            if verdict is None or isinstance(verdict, tuple):
                data = self._dispatch(host, method, path, dict(parse_qsl(form or urlsplit(url).query)))
        except ProxmoxRefusalError as refusal:
            return refusal.status, refusal.reason, json.dumps({"data": None, "errors": refusal.errors}).encode()
        if verdict is None:
            return 200, "OK", json.dumps({"data": data}).encode()
        if isinstance(verdict, bytes):
            return 200, "OK", verdict
        return verdict[1] if isinstance(verdict, tuple) else verdict, "Connection timed out", b""

    def _dispatch(self, host, method, path, given):
        for template, methods in _schema(self.cluster.version).items():
            match = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), path)
            if match and method in methods:
                break
        else:
            # A driver may try what only the other version has.
            self.violations += [] if self.cluster.version == "8.4" and "/lxc/" in path else [f"{method} {path}"]
            raise ProxmoxRefusalError(501, f"Method '{method} {path}' not implemented")
        arguments = self._checked(methods[method]["parameters"].get("properties", {}), given | match.groupdict())
        _, where, needed = methods[method]["permissions"].get("check", (None, "", ()))
        if missing := set(needed) - self.cluster.privileges:
            raise ProxmoxRefusalError(403, f"Permission check failed ({where.format(**arguments)}, {missing.pop()})")
        if "node" in arguments and self.cluster.hosts[arguments["node"]].status != "online":
            raise ProxmoxRefusalError(595, "No route to host")
        words = [word for word in template.split("/") if word and not word.startswith("{")]
        return getattr(self.cluster, "_".join([method.lower(), *words]))(host, **arguments)

    def _checked(self, properties, given):
        errors = {
            name: "is missing" for name, rule in properties.items() if not rule.get("optional") and name not in given
        }
        for name, value in given.items():
            rule = properties.get(name)
            if rule is None or name in ("force", "migration_type", "migration_network"):
                errors[name] = "is not in the schema, or only for root"
            elif not re.fullmatch(_PATTERNS[rule["type"]], value) or value not in rule.get("enum", [value]):
                errors[name] = f"{value} is of the wrong type"
            elif "minimum" in rule and float(value) < float(rule["minimum"]):
                errors[name] = "is too small"
        if errors:
            self.violations.append(errors)
            raise ProxmoxRefusalError(400, "Parameter verification failed.", errors)
        return {name: value if properties[name]["type"] == "string" else int(value) for name, value in given.items()}
