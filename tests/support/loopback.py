"""Ports and HTTP servers on loopback, for the tests' fakes and relays."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class QuietHandler(BaseHTTPRequestHandler):
    def read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def log_message(self, *_):
        pass


class RelayServer(ThreadingHTTPServer):
    """Serves from the moment it is made."""

    request_queue_size = 128  # With the default of 5, a burst of connections waits for a second.

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """Clients go away with their watches open."""

    def close(self):
        self.shutdown()
        self.server_close()
