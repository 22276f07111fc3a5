"""A proxy on loopback between the operator and the sandbox's API server, which can lose replies and events."""

import json

import urllib3
import yaml

from tests.support.loopback import QuietHandler, RelayServer
from trimtab.cluster.configuration import load_configuration


class Proxy:
    """`lose_reply(method, path)` and `refuse(method, path)` pick requests; `lose_event(event)` picks watch events.

    `refuse` returns the status to answer with. While it blocks, the request is delayed, even past its sender's death.
    If `lose_event` raises ConnectionError, the watch breaks.
    """

    def __init__(self, kubeconfig, directory):
        self.lose_reply = self.refuse = self.lose_event = lambda *_: False
        configuration, proxy = load_configuration(kubeconfig, None), self
        upstream = urllib3.PoolManager(maxsize=32, ca_certs=configuration.ssl_ca_cert, retries=False)
        token = configuration.auth_settings()["BearerToken"]["value"]

        class Handler(QuietHandler):
            def relay(self):
                body = self.read_body()
                if status := proxy.refuse(self.command, self.path):
                    self.answer(status)
                    return
                headers = {key: self.headers[key] for key in ("Accept", "Content-Type") if key in self.headers}
                reply = upstream.request(
                    self.command,
                    configuration.host + self.path,
                    body=body or None,
                    headers=headers | {"Authorization": token},
                    preload_content=False,
                )
                try:
                    if not proxy.lose_reply(self.command, self.path):
                        self.pass_on(reply)
                    elif "watch=true" not in self.path:
                        reply.drain_conn()
                finally:
                    reply.close()

            def answer(self, status):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                if status == 429:
                    self.send_header("Retry-After", "1")
                self.end_headers()
                failure = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status}
                self.wfile.write(json.dumps(failure | {"message": "refused by the proxy"}).encode())

            def pass_on(self, reply):
                self.send_response(reply.status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                for line in reply:
                    if "watch=true" not in self.path or not proxy.lose_event(json.loads(line)):
                        self.wfile.write(line)

            do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay

        self._server = RelayServer(Handler)
        self.kubeconfig = directory / "through-proxy"
        settings = yaml.safe_load(kubeconfig.read_text())
        settings["clusters"][0]["cluster"] = {"server": self._server.url}
        self.kubeconfig.write_text(yaml.safe_dump(settings))

    def close(self):
        self._server.close()
