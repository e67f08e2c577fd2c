"""The real `chatwin serve`, through the official client."""

import http.client
import json
import signal
import time
from contextlib import ExitStack, closing

import openai
import pytest

from chatwin.frontends.server.app import MAX_BODY
from chatwin.frontends.server.scheduler import MOST_WAITING
from dev.harness import environment, models
from dev.harness.server import Served
from tests.conftest import template_folder
from tests.talk import run

KEY = "open-sesame"
MARKUP = 24  # tokens of the template around a message
ENDLESS = 10**7


class Client(Served):
    def __init__(self, home, *arguments):
        usual = "--threads", 1, "--no-recall", "--api-key", KEY
        super().__init__(*usual, *arguments, env=environment(home))
        direct = openai.DefaultHttpxClient(trust_env=False)
        self.api = openai.OpenAI(
            base_url=self.url, api_key=KEY, http_client=direct, max_retries=0, timeout=60
        )
        self.home = home

    def create(self, messages, **fields):
        messages = [user(messages)] if isinstance(messages, str) else messages
        return self.api.chat.completions.create(model="any", messages=messages, **fields)

    def ask(self, messages, text):
        """Add a message and its streamed reply to `messages`. Gives the tokens prefilled."""
        messages.append(user(text))
        *chunks, last = self.create(messages, stream=True, stream_options={"include_usage": True})
        messages.append({"role": "assistant", "content": content(chunks)})
        return last.usage.prompt_tokens - last.usage.prompt_tokens_details.cached_tokens

    def send(self, body, path="/v1/chat/completions", method="POST", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, {"Authorization": f"Bearer {KEY}", **headers})
        return connection

    def refusal(self, *arguments, **more):
        with closing(self.send(*arguments, **more)) as connection:
            response = connection.getresponse()
            error = json.load(response)["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        return response.status, error["code"]

    def wait_for_log(self, text, times=1):
        until = time.monotonic() + 60
        while "".join(self.log).count(text) < times:
            assert time.monotonic() < until, self.log
            time.sleep(0.01)


def user(text):
    return {"role": "user", "content": text}


def content(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


@pytest.fixture(scope="module")
def talker(tmp_path_factory):
    """It has a token for each byte, and never ends a reply."""
    return models.tiny(tmp_path_factory.mktemp("talker") / "talker.gguf", ends_turns=False)


@pytest.fixture(scope="module")
def server(talker, tmp_path_factory):
    arguments = "-m", talker, "--ctx", 768, "--max-tokens", 100, "--temp", 1.5, "--seed", 1
    with closing(Client(tmp_path_factory.mktemp("home"), *arguments)) as client:
        yield client


@pytest.fixture(scope="module")
def real(smol, tmp_path_factory):
    template = template_folder() / "Qwen-Qwen2.5-7B-Instruct.jinja"
    arguments = "-m", smol, "--ctx", 512, "--temp", 0, "--template", template, "--on-full", "exit"
    with closing(Client(tmp_path_factory.mktemp("home"), *arguments)) as client:
        yield client


def test_a_streamed_reply_is_the_whole_one_in_pieces(server):
    assert [model.id for model in server.api.models.list()] == ["talker"]
    fields = {"seed": 5, "max_completion_tokens": 30, "extra_body": {"our_own": 1, "top_k": -1}}
    whole = server.create("Hello", **fields)
    first, *pieces, last = server.create("Hello", stream=True, **fields)
    assert content(pieces) == whole.choices[0].message.content
    assert first.choices[0].delta.role == "assistant" and not last.choices[0].delta.content
    assert last.choices[0].finish_reason == whole.choices[0].finish_reason == "length"
    assert whole.usage.total_tokens == whole.usage.prompt_tokens + 30
    assert 5 < whole.usage.prompt_tokens < 5 + MARKUP

    text = content(pieces)
    stopped = server.create("Hello", stop=text[10:14], **fields).choices[0]
    assert (stopped.message.content, stopped.finish_reason) == (text[:10], "stop")


def test_chats_alternate_past_the_window_among_titles_and_leave_no_trace(server):
    chats = {name: [] for name in ("Apples", "Pears", "Plums")}
    for turn in range(7):
        for name, messages in chats.items():
            if name == "Plums":  # this client trims
                del messages[:-6]
            assert server.ask(messages, f"{name} {turn}") < 8 + MARKUP
            for side in ("Title", "Tags"):
                server.create(f"{side} for {name} {turn}", max_tokens=2)
    whole = server.create([*chats["Apples"], user("More")])
    left_out = whole.chatwin["messages_left_out"]
    assert left_out >= 4
    server.wait_for_log(f"15 messages, {left_out} left out")
    assert "Apples" not in "".join(server.log)
    written = [path for path in server.home.rglob("*") if path.is_file()]
    assert all(b"Apples" not in p.read_bytes() and p.stat().st_size < 10_000 for p in written)


def test_a_short_request_passes_a_long_reply_which_stops_when_its_client_leaves(server):
    left = "".join(server.log).count("A client left")
    with server.create("Go on", stream=True, max_tokens=ENDLESS) as endless:
        next(endless)
        with closing(server.send({"messages": [user("And on")], "max_tokens": ENDLESS})):
            assert server.create("Hello", max_tokens=3).usage.completion_tokens == 3
    server.wait_for_log("A client left", left + 2)


def test_a_short_request_passes_a_long_prefill(smol, home):
    with closing(Client(home, "-m", smol, "--ctx", 4096, "--batch", 32)) as server:
        with closing(server.send({"messages": [user("apple " * 3900)], "max_tokens": 1})):
            server.api.models.list()
            server.create("Hello", max_tokens=2)
        server.wait_for_log("A client left")
    assert "".join(server.log).count("200 1 message") == 1


def test_the_queue_is_bounded_and_ctrl_c_ends_every_request(talker, home):
    body = {"messages": [user("Go on")], "max_tokens": ENDLESS}
    with closing(Client(home, "-m", talker, "--cache-mb", 0)) as server, ExitStack() as stack:
        endless = stack.enter_context(server.create("Go on", stream=True, max_tokens=ENDLESS))
        waiting = [stack.enter_context(closing(server.send(body))) for _ in range(MOST_WAITING + 1)]
        server.wait_for_log("429 queue_full")
        server.process.send_signal(signal.SIGINT)
        assert sorted(c.getresponse().status for c in waiting) == [429] + [503] * MOST_WAITING
        with pytest.raises(openai.APIError, match="stopping"):
            list(endless)
        assert server.process.wait() == 130
    assert "Keeping up to 1 chat ready" in server.log[1] and "Traceback" not in "".join(server.log)


def test_web_pages_and_strangers_are_refused(server):
    body = {"messages": [user("Hello")]}
    assert server.refusal(body, Host="localhost.example") == (403, "foreign_host")
    for origin in ("https://page.example", "null", "http://127.0.0.1:3000"):
        assert server.refusal(body, Origin=origin) == (403, "foreign_origin")
    for key in ("", "Bearer", "Bearer é", f"Bearer {KEY}x", f"Basic {KEY}"):
        assert server.refusal(body, Authorization=key) == (401, "invalid_api_key")
    with closing(server.send(None, "/health", "GET", Authorization="", Host="[::1]:1")) as health:
        assert health.getresponse().status == 200


def test_another_address_needs_a_key_and_a_port_in_use_is_named(server, talker):
    refused = run("serve", "--host", "0.0.0.0", "-m", "absent.gguf")
    assert refused.returncode == 2 and "--api-key" in refused.stderr
    assert "Cannot listen" in run("serve", "-m", talker, "--port", server.port).stderr


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"n": 2}, "unsupported_parameter"),
        ({"logit_bias": {"1": 5}}, "unsupported_parameter"),
        ({"messages": "Hello"}, "invalid_request"),
        ({"messages": [user("\ud800")]}, "invalid_request"),
        ({"temperature": -1}, "invalid_request"),
        ({"tool_choice": "required"}, "invalid_request"),
        ({"tools": [{"function": {"name": "f"}}]}, "invalid_request"),  # this model cannot
        ({"response_format": {"type": "json_schema"}}, "invalid_request"),
        ({"messages": [user("a" * 800)], "stream": True}, "context_length_exceeded"),
    ],
)
def test_a_bad_field_is_refused(server, fields, code):
    assert server.refusal({"messages": [user("Hello")]} | fields) == (400, code)


def test_a_bad_body_or_path_is_refused(server):
    for body in (b"", b"[]", b"\xff", b"[" * 100_000):
        assert server.refusal(body) == (400, "invalid_request")
    assert server.refusal(b" " * (MAX_BODY + 1)) == (413, "body_too_large")
    assert server.refusal(b"", "/v1/embeddings") == (404, "unknown_url")


def test_a_request_can_name_no_file(server, tmp_path):
    (path := tmp_path / "schema.json").write_text('{"const": 1}')
    for schema in (str(path), {"$ref": path.as_uri()}):
        wanted = {"type": "json_schema", "json_schema": {"schema": schema}}
        assert server.refusal({"messages": [user("Hello")], "response_format": wanted})[0] == 400
    named = dict.fromkeys(["schema", "system_file", "template", "mcp"], str(path))
    plain, other = (server.create("Hello", seed=1, extra_body=extra) for extra in ({}, named))
    assert plain.choices[0].message == other.choices[0].message


def test_reasoning_has_a_field_of_its_own(talker, home):
    template = home.with_name("thinks.jinja")
    template.write_text(models.CHATML + "{% if add_generation_prompt %}<think>\n{% endif %}")
    with closing(Client(home, "-m", talker, "--template", template, "--max-tokens", 9)) as server:
        for seed in range(10):
            choice = server.create("Hello", seed=seed).choices[0]
            assert (choice.message.content, choice.finish_reason) == ("", "length")
            _, *pieces, _ = server.create("Hello", seed=seed, stream=True)
            streamed = "".join(piece.choices[0].delta.reasoning_content for piece in pieces)
            assert streamed == choice.message.reasoning_content != ""


def test_an_answer_fits_its_schema(real):
    schema = {"properties": {"sure": {"type": "boolean"}}, "required": ["sure"], "type": "object"}
    wanted = {"name": "answer", "schema": schema | {"additionalProperties": False}}
    whole = real.create("Sure?", response_format={"type": "json_schema", "json_schema": wanted})
    assert json.loads(whole.choices[0].message.content).keys() == {"sure"}


def test_a_forced_call_goes_to_the_client_and_its_result_comes_back(real):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]
    messages, choice = [], tools[0]
    for city in ("Rome", "Lima"):  # a model this small needs examples
        function = {"name": "weather", "arguments": json.dumps({"city": city})}
        calling = {"role": "assistant", "tool_calls": [{"id": city, "function": function}]}
        messages += [user(city), calling, {"role": "tool", "tool_call_id": city, "content": "Sun"}]
        messages.append({"role": "assistant", "content": "Sun"})
    messages.append(user("Oslo"))
    chunks = list(
        real.create(messages, tools=tools, tool_choice=choice, stream=True, max_tokens=80)
    )
    (call,) = chunks[-2].choices[0].delta.tool_calls
    assert chunks[-1].choices[0].finish_reason == "tool_calls"
    assert (call.index, call.function.name) == (0, "weather")
    messages.append({"role": "assistant", "tool_calls": [call.model_dump()]})
    messages.append({"role": "tool", "tool_call_id": call.id, "content": "Snow"})
    usage = real.create(messages, tools=tools, max_tokens=2).usage
    assert usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens < 50


def test_under_exit_a_chat_that_outgrows_the_window_is_refused(real):
    messages = [user("apple " * 250), {"role": "assistant", "content": "pear " * 250}, user("Hi")]
    with pytest.raises(openai.BadRequestError, match="maximum context length is 512") as caught:
        real.create(messages)
    assert caught.value.code == "context_length_exceeded"
