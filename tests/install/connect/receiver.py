"""The two places where a hook's delivery can end up: a server that records it, and the spool."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Delivery:
    """One payload, as it was posted or spooled."""

    cli: str
    query: str
    body: bytes
    path: str = ""
    headers: Message | None = None

    @property
    def facts(self):
        return dict(parse_qsl(self.query, strict_parsing=True))

    @property
    def payload(self):
        return json.loads(self.body.decode(), parse_constant=refuse)


def refuse(word):
    raise AssertionError(f"{word} is not JSON")


def spooled(home):
    deliveries = []
    for path in sorted(home.spool.glob("[0-9]*.hook")):
        header, body = path.read_bytes().split(b"\n", 1)
        version, cli, query = header.decode("ascii").split(" ")
        assert version == "1"
        deliveries.append(Delivery(cli, query, body, path.name))
    return deliveries


class Receiver(ThreadingHTTPServer):
    """A server that records each post and answers with `status` and `reply`. If `status` is None, it never answers."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 204
        self.reply = b""
        self.deliveries = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        cli = self.path.rpartition("/")[2]
        self.server.deliveries.append(Delivery(cli, self.headers["Board-Hook"], body, self.path, self.headers))
        if self.server.status is None:
            self.rfile.read()  # until the hook hangs up
        else:
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(self.server.reply)

    def log_message(self, *_):
        pass
