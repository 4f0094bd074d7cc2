"""A webhook on loopback that keeps what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "T0k3n-of-the-w3bhook"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/{TOKEN}"
        self.refusals = []  # the statuses of its next answers. 0 hangs up, and None never answers.
        self.attempts = 0
        self.messages = []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.attempts += 1
        status = self.server.refusals.pop(0) if self.server.refusals else 200
        if status == 200:
            self.server.messages.append(body)
        if status is None:
            self.rfile.read()  # until the client gives up
        elif status:
            self.send_response(status, self.path)
            self.send_header("Location", self.server.url)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def running_webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
