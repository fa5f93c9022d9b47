"""A receiver on loopback that keeps sessions in memory by the protocol's own rules, and fails when it is told to."""

import copy
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import msgspec

from board.model.forwarding import VERSION, Held, Holdings, Receipt, Reply, Summary, Update
from board.model.masking import Masker
from board.model.receiving import accept, unpack

PAGE = 3


@dataclass
class Copy:
    held: Held
    summary: Summary
    lines: list = field(default_factory=list)
    requests: list = field(default_factory=list)


class FaultyReceiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sessions, self.counter, self.keeps_since = {}, 0, None
        self.updates, self.requests = [], []
        """Every update that arrived, and each request's method and headers."""
        self.fault = lambda method, body, updates: None
        """May return a status and headers to answer with, `drop` to hang up, or `lose reply` to store first."""
        self.refused = set()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # the sender hangs up whenever it starts again

    def backup(self):
        with self.lock:
            return copy.deepcopy((self.sessions, self.counter))

    def restore(self, backup):
        with self.lock:
            self.sessions, self.counter = copy.deepcopy(backup)

    def holdings(self, after):
        held = [self.sessions[one].held for one in sorted(self.sessions) if one > after]
        following = held[PAGE - 1].session if len(held) > PAGE else None
        return Holdings(VERSION, "ann", self.counter, held[:PAGE], following, self.keeps_since)

    def store(self, updates):
        self.counter += bool(updates)
        self.updates += updates
        return Reply(self.counter, list(map(self._store, updates)))

    def _store(self, update):
        had = self.sessions.get(update.session)
        if update.session in self.refused:
            return Receipt(update.session, refused="it breaks a rule")
        if update.is_gone:
            self.sessions.pop(update.session, None)
            return Receipt(update.session)
        if accepted := accept(had and had.held, update):
            if accepted.starts_over:
                had = self.sessions[update.session] = Copy(accepted.held, accepted.summary)
            had.held, had.summary = accepted.held, accepted.summary or had.summary
            had.lines += [json.loads(bytes(line)) for line in accepted.lines]
            if requests := accepted.requests:
                had.requests = [one for one in had.requests if one.seq <= requests.after] + requests.items
        return Receipt(update.session, had and had.held)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        updates = [msgspec.json.decode(raw, type=Update) for raw in unpack(body, Masker()).updates]
        self._answer(body, updates, lambda: self.server.store(updates))

    def do_GET(self):
        after = parse_qs(urlsplit(self.path).query).get("after", [""])[0]
        self._answer(b"", [], lambda: self.server.holdings(after))

    def _answer(self, body, updates, work):
        self.server.requests.append((self.command, dict(self.headers)))
        fault = self.server.fault(self.command, body, updates)
        status, headers, reply = 200, {}, b""
        if isinstance(fault, tuple):
            (status, headers), reply = fault, b'{"ok":false,"detail":"not now"}'
        elif fault != "drop":
            with self.server.lock:
                reply = msgspec.json.encode(work())
        if fault in ("drop", "lose reply"):
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in (headers | {"content-length": len(reply)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
