import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

from chatwin.errors import Cancelled, ChatwinError, UsageError, never
from chatwin.tools import config, servers
from chatwin.tools.toolbox import Toolbox
from tests.tools import call


def python(*args, **settings):
    return {"command": sys.executable, "args": list(args), **settings}


def ours(*tools, **settings):
    return python(str(Path(__file__).with_name("server.py")), *tools, **settings)


SILENT = python("-c", "import time; open('silent', 'w'); time.sleep(60)")


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda *functions, cancelled=never, **mcp: stack.enter_context(
            closing(Toolbox(functions, mcp, cancelled))
        )


def about(toolbox):
    return json.loads(toolbox.run(call("about")))


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_published_time_server_answers_over_stdio():
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"t": python("-m", "mcp_server_time")}}))
    with closing(Toolbox([], config.read("mcp.json"))) as toolbox:
        assert {tool.server for tool in toolbox.tools.values()} == {"t"}
        assert "'timezone' is a required property" in toolbox.mistake(call("get_current_time"))
        noon = call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Japan")
        assert "T21:00:00+09:00" in toolbox.run(noon)
        assert toolbox.run(call("get_current_time", timezone="Mars")).startswith("Error: ")


def test_a_server_gets_its_own_variables_and_none_of_our_secrets(start, monkeypatch):
    monkeypatch.setenv("OUR_SECRET", "1")
    Path("there").mkdir()
    seen = about(start(s=ours(env={"ITS_KEY": "2"}, cwd="there")))
    assert "OUR_SECRET" not in seen["env"]
    assert (seen["env"]["ITS_KEY"], seen["env"]["PATH"]) == ("2", os.environ["PATH"])
    assert Path(seen["cwd"]).samefile("there")


def test_every_kind_of_result_is_text(start):
    toolbox = start(s=ours())

    def given(*content, **rest):
        return toolbox.run(call("echo", result={"content": content, **rest}))

    assert given(
        {"type": "text", "text": "\x1b]0;title\x07\x1b[31mred\x1b[0m\u202e\x00"},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}},
        {"type": "resource", "resource": {"uri": "file:///b", "blob": "AAAA"}},
        {"type": "resource_link", "uri": "file:///c", "name": "c"},
    ).splitlines() == [
        "red",
        "[image (image/png), not shown]",
        "[audio (audio/wav), not shown]",
        "inside",
        "[binary file file:///b, not shown]",
        "[link to file:///c]",
    ]
    assert given(structuredContent={"é": 1}) == '{"é": 1}'
    assert given() == "(no output)"
    assert given({"type": "text", "text": "no such row"}, isError=True) == "Error: no such row"
    assert given({"type": "nonsense"}).startswith("Error: ")
    assert toolbox.run(call("refuse")) == "Error: I would rather not"


def test_servers_start_together_and_clashing_names_get_a_prefix(start):
    def only_a(): ...

    # Each waits for the other to have begun, so one after the other they would never start.
    a = ours("only_a", "odd name\x1b", env={"MEET": "a b"})
    b = ours("only_b", "hidden", env={"MEET": "b a"}, disabledTools=["hidden"])
    toolbox = start(only_a, a=a, b=b)
    owners = {name: tool.server for name, tool in toolbox.tools.items()}
    expected = {"only_a": None, "a_only_a": "a", "only_b": "b", "a_echo": "a", "b_echo": "b"}
    assert expected.items() <= owners.items() and not {"echo", "hidden"} & owners.keys()
    assert toolbox.run(call("b_echo")) == '"echo"'
    assert json.loads(toolbox.run(call("odd_name_"))) == "odd name\x1b"


def test_a_clash_that_a_prefix_cannot_resolve_is_refused():
    before = psutil.Process().children()
    with pytest.raises(UsageError, match=r"Two tools are named a_echo.* a and b"):
        Toolbox([], {"a": ours(), "b": ours("a_echo")})
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "no-such-program"}, "Cannot run no-such-program: No such file"),
        (python("-c", "exit('x' * 9999 + '\\x1b[1m no key')"), "x no key\nIt exited with status 1"),
        (python(cwd="nowhere"), "nowhere"),
    ],
)
def test_a_failed_start_names_its_cause(settings, cause, capfd):
    with pytest.raises(ChatwinError, match="The MCP server bad did not start") as raised:
        Toolbox([], {"bad": settings})
    assert cause in str(raised.value) and len(str(raised.value)) < 1200
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("why", ["cancelled", "late", "another failed"])
def test_a_start_that_is_given_up_leaves_no_server(why, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0)
    mcp, cancelled = {"s": SILENT}, never
    match why:
        case "cancelled":
            cancelled, message = Path("silent").exists, "Interrupted"
        case "late":
            monkeypatch.setattr(servers, "START_SECONDS", 0.5)
            message = "no answer in 0.5 s"
        case _:
            mcp["bad"] = python("-c", "import os\nwhile not os.path.exists('silent'): pass")
            message = "bad did not start"
    with pytest.raises(ChatwinError, match=message):
        Toolbox([], mcp, cancelled)

    def is_ours(process):
        return "'silent'" in " ".join(process.info["cmdline"] or ()) and (
            process.info["cwd"] == str(Path.cwd())
        )

    eventually(lambda: not any(map(is_ours, psutil.process_iter(["cmdline", "cwd"]))))


def test_a_server_that_dies_costs_only_the_call_that_it_dies_in(start):
    toolbox = start(s=ours())
    first = about(toolbox)["pid"]
    assert about(toolbox)["pid"] == first
    assert toolbox.run(call("die")).startswith(
        "Error: The MCP server s failed: Connection closed.\nout of luck"
    )
    second = about(toolbox)["pid"]
    os.kill(second, signal.SIGKILL)
    eventually(lambda: is_gone(second))
    assert len({first, second, about(toolbox)["pid"]}) == 3


def test_a_server_that_cannot_start_again_costs_each_call_until_it_can(start):
    Path("there").mkdir()
    toolbox = start(s=ours(cwd="there"))
    toolbox.run(call("die"))
    Path("there").rmdir()
    assert toolbox.run(call("echo")).startswith("Error: The MCP server s did not start")
    Path("there").mkdir()
    assert toolbox.run(call("echo")) == '"echo"'


def test_a_call_with_no_answer_is_withdrawn_and_a_sound_server_is_kept(start):
    settings = ours()
    toolbox = start(s=settings)
    pid = about(toolbox)["pid"]
    settings["timeout"] = 0.1
    assert toolbox.run(call("ignore")) == "Error: The MCP server s failed: no answer in 0.1 s."
    del settings["timeout"]
    eventually(Path("told").exists)
    assert about(toolbox)["pid"] == pid


def test_a_cancelled_call_returns_and_a_stuck_server_is_replaced(start, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0)
    monkeypatch.setattr("mcp.client.stdio.FORCE_KILL_TIMEOUT", 0.1)
    toolbox = start(s=ours(), cancelled=Path("hanging").exists)
    with pytest.raises(Cancelled):
        toolbox.run(call("hang"))
    monkeypatch.setattr(servers, "CHECK_SECONDS", 0.1)
    toolbox.cancelled = never
    assert toolbox.run(call("echo")) == '"echo"'
    eventually(lambda: all(map(is_gone, Path("hanging").read_text().split())))


def test_close_ends_the_servers(start):
    toolbox = start(s=ours())
    pid = about(toolbox)["pid"]
    toolbox.close()
    assert is_gone(pid)
    assert toolbox.run(call("echo")) == "Error: The MCP server s has been closed."


OWNER = """
import json, os, signal, sys
from chatwin.chat.messages import ToolCall
from chatwin.tools.toolbox import Toolbox

signal.signal(signal.SIGINT, lambda *_: None)
toolbox = Toolbox([], {"s": json.loads(sys.argv[1])})
before = toolbox.run(ToolCall("1", "about", "{}"))
os.killpg(0, signal.SIGINT)
print(toolbox.run(ToolCall("2", "about", "{}")) == before, flush=True)
toolbox.run(ToolCall("3", "hang", "{}"))
"""


def test_servers_are_silent_survive_ctrl_c_and_end_when_chatwin_is_killed():
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, json.dumps(ours())],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as owner:
        try:
            eventually(Path("hanging").exists)
        finally:
            owner.kill()
        assert owner.stdout.read() == b"True\n"
    eventually(lambda: all(map(is_gone, Path("hanging").read_text().split())))


@contextmanager
def serving(kind, port=0):
    server = MCPServer("adder", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int | None = None) -> int:
        return a + (b or 0)

    app = server.sse_app() if kind == "sse" else server.streamable_http_app(json_response=True)

    async def guarded(scope, receive, send):
        is_allowed = scope["type"] != "http" or (b"x-key", b"open") in scope["headers"]
        await (app if is_allowed else Response(status_code=401))(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=web.run, args=[[listener]])
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            web.should_exit = True
            thread.join()


def at(port, kind="http", key="open"):
    url = f"http://127.0.0.1:{port}/{'sse' if kind == 'sse' else 'mcp'}"
    return {"type": kind, "url": url, "headers": {"X-Key": key}}


@pytest.mark.parametrize("kind", ["http", "sse"])
def test_a_server_over_http_gets_its_headers_and_no_proxy_does(kind, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as deaf, serving(kind) as port:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with closing(Toolbox([], {"web": at(port, kind)})) as toolbox:
            assert toolbox.run(call("add", a=2, b=3)) == "5"
            assert json.loads(toolbox.tools["add"].definition)["function"]["parameters"] == {
                "type": "object",
                "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
                "required": ["a"],
            }
        with pytest.raises(ChatwinError, match=r"HTTP 401 Unauthorized$"):
            Toolbox([], {"web": at(port, kind, key="wrong")})


def test_an_http_server_may_go_away_and_come_back(start):
    with serving("http") as port:
        toolbox = start(web=at(port))
    assert toolbox.run(call("add", a=1)).startswith("Error: The MCP server web did not start")
    with serving("http", port):
        assert toolbox.run(call("add", a=1)) == "1"
