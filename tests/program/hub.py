"""A loopback server that answers as the Hugging Face Hub's documented API does."""

import hashlib
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "c" * 40
MOST_IN_ONE_RESPONSE = 50 * 10**9


class Zeros:
    """A file too large to hold. Only the start of any range of it is sent."""

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, _):
        return bytes(2**20)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.gated, self.requests = {}, set(), []
        self.corrupts = self.ignores_ranges = False
        self.drops_at, self.socks_targets = None, []
        self.stalled, self.stalls_at = threading.Event(), None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        pass  # a cancelled client hangs up


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        """Doubles as a SOCKS5 proxy, which notes the host asked for and then plays that host."""
        if self.connection.recv(1, socket.MSG_PEEK) == b"\5":
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            is_named = self.rfile.read(4)[3] == 3
            host = self.rfile.read(self.rfile.read(1)[0] if is_named else 4)
            self.server.socks_targets.append((host, self.rfile.read(2)))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        super().handle()

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["Range"]))
        found = re.match(r"(?:/api/models)?/([^/]+/[^/?]+)(?:/resolve/\w+/(.*))?", self.path)
        name, file = found.groups() if found else ("", None)
        if "/revision/" in self.path:
            name += "@" + self.path.rpartition("/")[2]
        elif file and "@" in (commit := bytes.fromhex(self.path.split("/")[4]).decode("latin-1")):
            name = commit
        if name not in hub.repositories:
            return self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
        if not file:
            siblings = [{"rfilename": path} for path in hub.repositories[name]]
            # Another branch is kept as OWNER/REPO@BRANCH, which its commit spells out.
            info = {
                "id": name,
                "sha": name.encode().hex() if "@" in name else COMMIT,
                "siblings": siblings,
            }
            return self.answer(200, json.dumps(info).encode())
        if name in hub.gated:
            return self.answer(401, b"", {"X-Error-Code": "GatedRepo"})
        data = hub.repositories[name][unquote(file)]
        etag = "zeros" if isinstance(data, Zeros) else hashlib.sha256(data).hexdigest()
        headers = {"ETag": f'"{etag}"', "X-Repo-Commit": COMMIT, "X-HF-Warning": "Log in."}
        if hub.corrupts:
            data = data[:-1] + b"!"
        start, end, status = 0, len(data), 200
        if self.headers["Range"] and not hub.ignores_ranges:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start, end, status = int(first), int(last) + 1 if last else end, 206
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        if self.command == "GET" and end - start > MOST_IN_ONE_RESPONSE:
            return self.answer(400, b"")
        return self.answer(status, data[start:end], {**headers, "Content-Length": str(end - start)})

    do_HEAD = do_GET

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for header in {"Content-Length": str(len(body)), **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: self.server.stalls_at or self.server.drops_at])
            if len(body) > (self.server.stalls_at or len(body)):
                self.server.stalled.set()
                self.rfile.read()  # until the client goes away
