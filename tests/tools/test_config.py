import json
from pathlib import Path

import pytest

from chatwin.errors import ChatwinError
from chatwin.tools import config


def read(text, name="mcp.json", encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding)
    return config.read(name)


def one(**entry):
    return read(json.dumps({"mcpServers": {"s": entry}})).get("s")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_usual_form(encoding):
    entry = {"command": "npx", "args": ["-y", 80], "env": {"A": True, "B": None}, "cwd": None}
    entry |= {"disabled": False, "autoApprove": ["rm"], "timeout": 30, "disabledTools": ["rm"]}
    text = json.dumps({"theme": "dark", "mcpServers": {"s": entry}})
    process = {"command": "npx", "args": ["-y", "80"], "env": {"A": "true"}}
    assert read(text, encoding=encoding) == {
        "s": process | {"timeout": 30, "disabledTools": ["rm"]}
    }


def test_the_form_of_vs_code(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "k")
    text = """{
      // A comment, and trailing commas.
      "servers": {
        "web": {"type": "http", "url": "http://localhost/a//b", "headers": {"K": "${env:KEY}"}},
        "local": {"type": "stdio", "command": "s", "args": ["${workspaceFolder}"], "cwd": "."},
      },
    }"""
    servers = read(text, ".vscode/mcp.json")
    assert servers["web"] == {"type": "http", "url": "http://localhost/a//b", "headers": {"K": "k"}}
    assert servers["local"]["args"] == [str(tmp_path)]
    assert Path(servers["local"]["cwd"]) == tmp_path / ".vscode"
    assert read('{"mcp": {"servers": {"s": {"command": "c"}}}}').keys() == {"s"}


def test_variables_and_the_home_folder_are_expanded_once(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("SET", "${HOME}")
    args = ["${SET}", "${UNSET:-or}", "$SET", "~/a", "~b", "${userHome}"]
    settings = one(command="~/bin/s", args=args)
    assert settings["command"] == "/home/ada/bin/s"
    assert settings["args"] == ["${HOME}", "or", "$SET", "/home/ada/a", "~b", "/home/ada"]


def test_a_whole_command_line_is_split_unless_it_names_a_program():
    assert one(command="uvx 'a b' c") == {"command": "uvx", "args": ["a b", "c"], "env": {}}
    Path("my server").touch(0o755)
    assert one(command="./my server")["command"] == "./my server"


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ({"url": "https://localhost"}, "http"),
        ({"serverUrl": "https://localhost"}, "http"),
        ({"url": "https://localhost", "type": "streamable-http"}, "http"),
        ({"url": "https://localhost", "type": "streamableHttp"}, "http"),
        ({"url": "https://localhost", "type": "sse"}, "sse"),
    ],
)
def test_the_spellings_of_an_address(entry, kind):
    assert one(**entry) == {"type": kind, "url": "https://localhost", "headers": {}}


def test_a_disabled_server_is_not_even_checked():
    assert one(disabled=True, command="${UNSET}") is one(enabled=False) is None


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("npx", "it must be an object"),
        ({}, 'it needs a "command" or a "url"'),
        ({"command": ["npx"]}, '"command" must hold text'),
        ({"command": "a 'b"}, "No closing quotation"),
        ({"command": "c", "args": "-y"}, '"args" must be a list'),
        ({"command": "c", "env": ["A=1"]}, '"env" must be an object'),
        ({"command": "c", "env": {"A": "${UNSET}"}}, "the environment variable UNSET is not set"),
        ({"command": "c", "env": {"A": "${input:key}"}}, "only VS Code can ask"),
        ({"command": "c", "envFile": ".env"}, '"envFile" is not read'),
        ({"command": "c", "cwd": "nowhere"}, ".*nowhere, is not a folder"),
        ({"command": "c", "timeout": "1m"}, '"timeout" must be a number'),
        ({"url": "localhost:80"}, '"url" must start with http'),
        ({"url": "ws://localhost", "type": "ws"}, '"type" must be stdio, http or sse, not ws'),
    ],
)
def test_a_wrong_entry_is_named(entry, cause):
    with pytest.raises(ChatwinError, match=f"mcp.json, server s: {cause}"):
        read(json.dumps({"mcpServers": {"s": entry}}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"mcpServers": {]}', "is not valid JSON: line 2"),
        ("", "is not valid JSON"),
        ("[]", 'has no "mcpServers" object'),
        ('{"mcpServers": []}', 'has no "mcpServers" object'),
    ],
)
def test_a_wrong_file_is_named(text, cause):
    with pytest.raises(ChatwinError, match=f"mcp.json {cause}"):
        read(text)


def test_a_missing_file_is_named():
    with pytest.raises(ChatwinError, match="Cannot read absent"):
        config.read("absent")
