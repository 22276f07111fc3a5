"""A relay that passes a client's own credentials on to the API server, notes requests and can delay them."""

import json
import threading
import time
from dataclasses import dataclass
from email.message import Message

import urllib3

from tests.support.loopback import QuietHandler, RelayServer
from trimtab.cluster.configuration import load_configuration

SILENCE, HANG_UP = "silence", "hang up"


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    time: float


class Gate:
    """`meddle(request)` may change its path, and returns None, SILENCE, HANG_UP, a body, or (status, Retry-After)."""

    def __init__(self, box):
        self.meddle, self.requests, self._closed = lambda _: None, [], threading.Event()
        self.mute = lambda _: False  # whether the lines of an answer that has begun are kept back
        upstream = urllib3.PoolManager(
            maxsize=64, ca_certs=load_configuration(box.kubeconfig, None).ssl_ca_cert, retries=False
        )
        gate = self

        class Handler(QuietHandler):
            def relay(self):
                body = self.read_body()
                request = Request(self.command, self.path, self.headers, time.monotonic())
                gate.requests.append(request)
                answer = gate.meddle(request)
                if answer == SILENCE:
                    gate._closed.wait()
                elif isinstance(answer, bytes):
                    self.begin(200)
                    self.wfile.write(answer)
                elif isinstance(answer, tuple):
                    self.begin(*answer)
                    self.wfile.write(json.dumps({"kind": "Status", "message": "busy"}).encode())
                elif answer is None:
                    headers = urllib3.HTTPHeaderDict(self.headers.items())
                    for name in ("Host", "Accept-Encoding"):
                        headers.discard(name)
                    url = box.server + request.path
                    with upstream.request(
                        self.command, url, body or None, headers=headers, preload_content=False
                    ) as reply:
                        self.begin(reply.status)
                        for line in reply:
                            if not gate.mute(request):
                                self.wfile.write(line)

            def begin(self, status, retry_after=None):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                if retry_after is not None:
                    self.send_header("Retry-After", retry_after)
                self.end_headers()

            do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay

        self._server = RelayServer(Handler)
        self.url = self._server.url

    def script(self, *answers, only=""):
        """One for each of the next requests that have `only` in their path."""
        left = list(answers)
        self.meddle = lambda request: left.pop(0) if left and only in request.path else None

    def seen(self, part):
        return [request for request in self.requests if part in request.path]

    def close(self):
        self._closed.set()
        self._server.close()


def write_kubeconfig(directory, cluster, user):
    settings = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    }
    (path := directory / "kubeconfig").write_text(json.dumps(settings))
    return path
