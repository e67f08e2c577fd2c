"""A loopback server that answers as the Hugging Face Hub's documented API does."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.gated, self.requests = {}, set(), []
        self.corrupts = False
        self.stalled, self.stalls_at = threading.Event(), None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["Range"]))
        found = re.match(r"(?:/api/models)?/([^/]+/[^/?]+)(?:/resolve/\w+/(.*))?", self.path)
        name, file = found.groups() if found else ("", None)
        if name not in hub.repositories:
            return self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
        if not file:
            siblings = [{"rfilename": path} for path in hub.repositories[name]]
            info = {"id": name, "sha": COMMIT, "siblings": siblings}
            return self.answer(200, json.dumps(info).encode())
        if name in hub.gated:
            return self.answer(401, b"", {"X-Error-Code": "GatedRepo"})
        data = hub.repositories[name][file]
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": COMMIT}
        if hub.corrupts:
            data = data[:-1] + b"!"
        if start := int(re.search(r"\d+", self.headers["Range"] or "0")[0]):
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        return self.answer(206 if start else 200, data[start:], headers)

    do_HEAD = do_GET

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for header in {"Content-Length": str(len(body)), **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: self.server.stalls_at])
            if len(body) > (self.server.stalls_at or len(body)):
                self.server.stalled.set()
                self.rfile.read()  # until the client goes away
