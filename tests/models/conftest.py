import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, {k.lower(): v for k, v in self.headers.items()}))
        page = self.server.pages.get(self.path, self.server.otherwise)
        status, body = page if isinstance(page, tuple) else (200, page)
        if status is None:
            return  # hang up without a word
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    """A loopback server that answers GET with `pages[path]`: JSON, bytes or (status, body)."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        server.pages, server.seen, server.otherwise = {}, [], (404, b"not found")
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
