"""A web server on loopback that takes notifications, or fails, hangs or redirects as its path says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Sink(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        """Each as its path, headers and body."""
        self.is_mended = False
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def got(self, path):
        return [json.loads(body) for at, _, body in self.requests if at.startswith(path)]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = {"fail": 200 if self.server.is_mended else 500, "redirect": 307}.get(self.path.split("/")[1], 200)
        self.server.requests.append(
            (self.path, dict(self.headers), self.rfile.read(int(self.headers["content-length"])))
        )
        if self.path.startswith("/hang"):
            self.server.closing.wait()
            return
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
