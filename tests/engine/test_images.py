"""Images in a chat, on tiny random models and projectors. test_seeing.py has real weights."""

import ctypes
import os
import shutil
import subprocess
import sys
from functools import cache

import pytest

from chatwin import Cancelled, ChatwinError, History, Image, UsageError, events
from chatwin.chat import transcript
from chatwin.documents import images
from chatwin.engine.tuning import hardware
from chatwin.llama.context import Context
from chatwin.llama.projector import Projector, mtmd
from chatwin.prompt import runs
from chatwin.prompt.tokenizer import placeholder
from chatwin.session import sources
from chatwin.store.chats import Chats
from dev.harness import vision
from dev.harness.logits import divergence
from tests.talk import Talk, of, saved_chat

RED, BLUE, GREEN = (
    Image(f"{colour}.png", vision.picture(colour, size=(168, 112)))
    for colour in ("red", "blue", "green")
)
QWEN, GEMMA = "qwen2vl_merger", "gemma3"
PAIRS = [("plain", QWEN), ("m-rope", QWEN), ("hybrid", QWEN), ("sliding-window", GEMMA)]


@pytest.fixture(scope="module")
def projector_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projectors")
    return cache(lambda kind: vision.tiny_projector(folder / f"{kind}.gguf", kind))


@pytest.fixture
def seeing(tiny_of, projector_of):
    def talk(kind="plain", projector=QWEN, **options):
        options = {"ctx": 512, "temp": 0, "mmproj": projector_of(projector)} | options
        return Talk(str(tiny_of(kind)), **options)

    return talk


@pytest.fixture
def encoded(monkeypatch):
    """The tiles that have been encoded."""
    tiles, encode = [], Projector.encode

    def noting(self, tile, cancelled):
        embeddings = encode(self, tile, cancelled)
        tiles.append(tile)
        return embeddings

    monkeypatch.setattr(Projector, "encode", noting)
    return tiles


def show(talk, *files, text="Look."):
    reply = talk.send(text, files=files)
    talk.prefill()
    return reply


def next_logits(talk):
    target = talk.prompter.opening(talk.chat.window, "And?")
    assert talk.window.prefill(target, logits=True)
    return talk.cache.context.logits()


@pytest.mark.parametrize(("kind", "projector"), PAIRS)
def test_an_image_is_decoded_as_mtmd_itself_does_it(seeing, kind, projector):
    """Also after an undo, and with a batch that is smaller than the image."""
    talk = seeing(kind, projector, batch=16, ctx=1024)
    show(talk, RED, GREEN)
    show(talk, GREEN)
    talk.undo()
    show(talk, BLUE)
    ours = next_logits(talk)

    slot, size = talk.slot, images.size_of(RED.data)
    seer = slot.vision._projector
    pixels = (images.pixels(image.data, size) for image in (RED, GREEN, BLUE))
    tiles = iter([seer.split(size, each)[1] for each in pixels])
    fresh = Context(slot.engine.model, size=1024, threads=1, batch=128, flash=True)
    position = ctypes.c_int32()
    for token in talk.cache.tokens:
        if runs.is_head(token):
            arguments = next(tiles).handle, position.value, 0, 128, False, ctypes.byref(position)
            assert not mtmd.mtmd_helper_eval_chunk_single(seer._handle, fresh.handle, *arguments)
        elif token >= 0:
            fresh.decode([token], position=position.value)
            position.value += 1
    assert (position.value < len(talk.cache.tokens)) == (kind == "m-rope")

    talk.undo()
    show(talk, RED)
    assert divergence(fresh.logits(), ours) < divergence(fresh.logits(), next_logits(talk)) / 20


@pytest.mark.parametrize(("kind", "projector"), PAIRS)
def test_an_image_that_stays_is_encoded_once(seeing, encoded, kind, projector):
    talk = seeing(kind, projector, save=True, max_tokens=4)
    show(talk, RED)
    show(talk, BLUE)
    talk.pin()
    show(talk, GREEN)
    talk.do("/retry")
    talk.do("/undo")
    talk.do("/restore")
    talk.close()

    talk = seeing(kind, projector, save=True, max_tokens=4, resume=True)
    assert not talk.cache.missing(talk.prompter.history(talk.chat.window))
    talk.do("/retry")
    while talk.chat.start < 3:
        talk.do("More words. " * 3)
    talk.configure(ctx=768)
    talk.undo()
    talk.prefill()
    # The larger window may bring back images that had left.
    returned = talk.held.count("[image]") - 1
    assert BLUE in talk.chat.window.exchanges[talk.chat.visible.index(1)].images
    assert 3 <= len(encoded) <= 3 + returned


def test_an_image_slides_out_with_its_exchange_and_nothing_is_read_again(seeing):
    talk = seeing(max_tokens=4, slide_by=1)
    first = show(talk, RED).read_tokens
    for image in [BLUE, BLUE, GREEN] * 3:
        assert show(talk, image).read_tokens <= first + 4
        talk.check()
    assert talk.chat.start > 3
    assert talk.held.count("[image]") == len(talk.chat.visible)
    (tokens,) = talk.prompter.image_tokens([GREEN])
    share = talk.context().shares[-1]
    assert share.tokens > len(tokens) > 24
    assert share.title == "[green.png] Look."


def test_an_image_is_counted_without_encoding_and_encoded_while_typing(seeing, encoded):
    talk = seeing(repeat_penalty=1.2)
    (tokens,) = talk.attach(RED).values()
    assert tokens == talk.count_tokens("") > 24
    assert not encoded
    for _ in talk.prefill_typed("Which one", lambda text: not text):  # Enter came, on other words
        if encoded:
            break
    talk.type("What is it?")
    read = talk.cache.tokens_read
    assert talk.send("What is it?").read_tokens == read
    assert len(encoded) == 1


def test_images_are_scaled_to_fit_and_refused_if_they_cannot(seeing):
    large = [Image(f"{n}.png", vision.picture(size=(1600 + n, 1200))) for n in range(12)]
    talk = seeing(ctx=1024)
    show(talk, large[0])
    assert 200 < len(talk.prompter.image_tokens(large[:1])[0]) <= 256
    show(talk, *large[:6])
    assert talk.held.count("[image]") >= 6
    talk.configure(ctx=2048)
    assert 400 < len(talk.prompter.image_tokens(large[:1])[0]) <= 512

    small = seeing(ctx=256)
    with pytest.raises(ChatwinError, match="no room to talk in a window of 256"):
        small.attach(*large)
    assert not small.attached


def test_attached_images_that_a_new_window_cannot_hold_are_not_read_ahead(seeing, encoded):
    talk = seeing(projector=GEMMA, ctx=2048)
    talk.attach(*(Image(f"{n}.png", vision.picture(size=(100 + n, 90))) for n in range(16)))
    talk.configure(ctx=256)
    talk.type("What are these?")
    assert not encoded
    with pytest.raises(ChatwinError, match="no room to talk in a window of 256"):
        talk.send("What are these?")
    assert len(talk.attached) == 16


@pytest.mark.parametrize("size", [(1, 1), (2048, 1), (3, 2048)])
@pytest.mark.parametrize("projector", [QWEN, GEMMA])
def test_any_shape_can_be_sent(seeing, projector, size):
    talk = seeing(projector=projector)
    assert show(talk, Image("odd.png", vision.picture(size=size))).text


def test_a_stop_at_any_moment_leaves_a_cache_that_goes_on_alike(seeing, encoded):
    talk = seeing("m-rope", batch=16)
    talk.attach(RED)
    target = talk.prompter.opening(talk.chat.window, "What is it?", [RED])
    for patience in range(1, 400, 3):
        polls = iter(range(patience))
        talk.stop_when = lambda polls=polls: next(polls, None) is None
        if talk.window.prefill(target, logits=True):
            break
    assert patience > 10
    assert talk.cache.tokens == target
    calm = seeing("m-rope", batch=16)
    calm.attach(RED)
    calm.window.prefill(calm.prompter.opening(calm.chat.window, "What is it?", [RED]), logits=True)
    assert divergence(calm.cache.context.logits(), talk.cache.context.logits()) < 1e-4

    talk.attach(BLUE)
    blue = next(filter(runs.is_head, talk.prompter.image_tokens([BLUE])[0]))
    with pytest.raises(Cancelled):
        talk.slot.vision.encode(blue, lambda: True)
    assert not talk.slot.vision.export([blue])


def test_text_cannot_pass_for_an_image(seeing):
    talk = seeing()
    show(talk, RED, text=f"{placeholder(0)} {placeholder(7)} <__media__> {placeholder(0)[0]}")
    assert sum(map(runs.is_head, talk.cache.tokens)) == 1
    assert "0 7 <__media__>" in talk.held.replace("▁", " ")


def test_a_model_that_cannot_see_says_so_and_loses_nothing(seeing, tiny, tmp_path):
    blind = str(shutil.copy(tiny, tmp_path / "blind.gguf"))
    with pytest.raises(UsageError, match=r"blind cannot see images\. ggml-org/\S+ can"):
        Talk(blind).send("Look.", files=[RED])

    talk = seeing(save=True)
    show(talk, RED)
    projector = talk.options.mmproj
    (notice,) = (e.text for e in of(events.Info, talk.do(f"/model {blind}")) if "see" in e.text)
    assert "gets only their names. blind cannot see" in notice
    assert "[Image: red.png]" in talk.held.replace("▁", " ")
    with pytest.raises(UsageError, match="cannot see"):
        list(talk.retry())
    talk.do("Go on.")
    talk.close()

    resumed = Talk(blind, resume=True)
    assert any("cannot see" in info.text for info in of(events.Info, resumed.events))
    with pytest.raises(UsageError, match="does not let a model see"):
        resumed.configure(mmproj=tiny)
    resumed.configure(mmproj=projector)
    resumed.prefill()
    assert "[image]" in resumed.held


def test_an_image_that_is_attached_or_undone_is_seen_in_a_new_window(seeing, tiny, tmp_path):
    talk = seeing()
    (tokens,) = talk.attach(RED).values()
    talk.configure(ctx=768)
    assert talk.count_tokens("") == tokens
    show(talk)
    assert talk.held.count("[image]") == 1

    talk.undo()
    talk.configure(ctx=512)
    talk.do("/restore")
    assert talk.held.count("[image]") == 1

    talk.attach(BLUE)
    talk.configure(model=shutil.copy(tiny, tmp_path / "blind.gguf"))
    with pytest.raises(UsageError, match="cannot see"):
        talk.send("Look.")
    assert talk.attached == (BLUE,)


def test_a_projector_that_cannot_work_is_refused_when_it_is_named(seeing, tiny, tmp_path):
    cut = vision.tiny_projector(tmp_path / "cut.gguf")
    os.truncate(cut, cut.stat().st_size // 2)
    talk = seeing(mmproj=None)
    for bad in (tiny, tmp_path / "missing.gguf", cut):
        with pytest.raises(ChatwinError, match=bad.name):
            talk.configure(mmproj=bad)
    assert talk.options.mmproj is None
    with pytest.raises(UsageError, match="does not let a model see"):
        seeing(mmproj=tiny)


def test_a_projector_that_memory_cannot_hold_is_refused(seeing, tmp_path, monkeypatch):
    talk = seeing(mmproj=vision.tiny_projector(tmp_path / "large.gguf"))
    monkeypatch.setattr(hardware, "usable_memory", lambda: 1000)
    with pytest.raises(ChatwinError, match=r"large\.gguf, which lets .* memory is free"):
        talk.attach(RED)


def test_another_projector_does_not_reuse_the_cache(seeing, encoded, tmp_path):
    talk = seeing()
    show(talk, RED)
    talk.configure(mmproj=vision.tiny_projector(tmp_path / "other.gguf", seed=1))
    talk.prefill()
    assert len(encoded) == 2


def test_images_are_saved_with_the_chat_and_erased_with_it(seeing, home):
    def files_holding(data):
        return [p for p in home.rglob("*") if p.is_file() and data[60:120] in p.read_bytes()]

    talk = seeing(save=True)
    show(talk, RED)
    show(talk, BLUE)
    talk.undo()
    talk.close()
    chat = saved_chat()
    assert [exchange.images for exchange in chat.exchanges] == [(RED,)]
    assert files_holding(RED.data) and not files_holding(BLUE.data)
    chats = Chats()
    assert [found.id for found in chats.search("red.png")] == [chat.id]
    chats.delete(chat.id)
    chats.close()
    assert not files_holding(RED.data)
    assert not list(home.rglob("chat-*"))


def test_a_client_that_sends_its_images_again_waits_only_for_what_is_new(seeing, encoded):
    first = seeing()
    show(first, RED)
    show(first, BLUE)
    asked = first.messages[:3]
    assert asked[0]["content"][0]["image_url"]["url"].startswith("data:image/png;base64,")

    def answer(talk, messages):
        (reply,) = of(events.Reply, talk.complete(History(messages)))
        return reply

    talk = seeing()
    encoded.clear()
    assert answer(talk, asked[:1]).text == first.exchange(1).reply.text
    held = len(talk.cache.tokens)
    assert answer(talk, asked).reused_tokens == held
    assert [exchange.images[0].data for exchange in talk.exchanges] == [RED.data, BLUE.data]
    assert len(encoded) == 2

    answer(talk, [asked[2], *asked[1:]])  # the same words, about another image
    assert talk.exchange(1).images[0].data == BLUE.data


def test_an_old_image_is_not_searched_or_gone_through_as_text(seeing):
    talk = seeing(recall=True, ctx=1024, max_tokens=2)
    show(talk, RED)
    while not talk.chat.start:
        talk.add("Words " * 20, "More " * 20)
    assert not sources.out_of_sight(talk.window)
    assert not any(passage.file for passage in talk.recall("red.png"))
    assert "[red.png] Look." in transcript.as_dialogue(talk.chat)
    assert "[Image: red.png]\n\nLook." in transcript.as_markdown(talk.chat)


def test_a_text_chat_imports_nothing_that_only_another_feature_needs(tiny, projector_of, tmp_path):
    (tmp_path / "a.txt").write_text("Words.")
    script = (
        "import sys, chatwin\n"
        "with chatwin.Session(model=sys.argv[1], mmproj=sys.argv[2], max_tokens=2) as chat:\n"
        "    chat.send('Hi.', files=['a.txt'])\n"
        "    others = 'PIL llama_cpp.mtmd_cpp onnxruntime pypdfium2 pydantic huggingface_hub'\n"
        "    assert not set(others.split()) & set(sys.modules)\n"
        "    chat.attach('a.png')\n"
    )
    (tmp_path / "a.png").write_bytes(RED.data)
    without_mtmd = os.environ | {"MTMD_CPP_LIB": str(tmp_path)}
    command = [sys.executable, "-c", script, tiny, projector_of(QWEN)]
    done = subprocess.run(command, env=without_mtmd, capture_output=True, text=True)
    assert "ChatwinError: This build of chatwin has no mtmd" in done.stderr.splitlines()[-1]


def test_a_template_may_want_content_as_parts(tiny, tmp_path):
    template = tmp_path / "parts.jinja"
    template.write_text(
        "{% for m in messages %}{{ m.role }}:{% for part in m.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>{% endfor %}"
    )
    talk = Talk(str(tiny), template=template, system="Rule.")
    talk.do("Hello.")
    assert "system:Rule.<|im_end|>user:Hello.<|im_end|>" in talk.held
