"""An MCP server over stdio that misbehaves on request. It avoids the SDK, so it starts at once.

server.py [TOOL...]    with these tools beside the usual ones, each of which echoes
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

NAMES = [*sys.argv[1:], "echo", "about", "die", "hang", "ignore", "refuse"]
SLEEPER = [sys.executable, "-c", "import time; time.sleep(60)"]


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def call(name, arguments):
    match name:
        case "about":
            return text({"pid": os.getpid(), "env": dict(os.environ), "cwd": str(Path.cwd())})
        case "die":
            sys.exit("out of luck")
        case "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            child = subprocess.Popen(SLEEPER)
            Path("pids.part").write_text(f"{os.getpid()} {child.pid}")
            Path("pids.part").rename("hanging")
            time.sleep(60)
    return arguments.get("result") or text(name)


def answer(method, params):
    match method:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
            return {"result": {"protocolVersion": "2025-06-18", **about}}
        case "tools/list":  # one a page
            page = int(params.get("cursor") or 0)
            more = {"nextCursor": str(page + 1)} if page + 1 < len(NAMES) else {}
            tool = {"name": NAMES[page], "inputSchema": {"type": "object"}}
            return {"result": {"tools": [tool], **more}}
        case "tools/call" if params["name"] == "ignore":
            return None
        case "tools/call" if params["name"] != "refuse":
            return {"result": call(params["name"], params["arguments"])}
    return {"error": {"code": -32601, "message": "I would rather not"}}


if meeting := os.environ.get("MEET"):
    own, other = meeting.split()
    Path(own).touch()
    while not Path(other).exists():
        time.sleep(0.01)
print("a banner, which is not JSON", flush=True)
print("chatter", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "notifications/cancelled":
        Path("told").touch()
    elif "id" in request and (reply := answer(request["method"], request.get("params") or {})):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
