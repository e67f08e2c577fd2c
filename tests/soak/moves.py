"""What a user may do next. Each move takes the `User`, and is a few lines that belong together."""

import io
import json
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import PIL.Image

from chatwin import saved_chats
from chatwin.session.importing import chat_from_json
from chatwin.store.chats import Chats
from dev.harness import calling, samples, vision
from tests.faults import on_disk
from tests.soak.user import digest
from tests.talk import saved_chat

PRESETS = '[presets.calm]\ntemp = 0\nsystem = "Be calm."\n[presets.wild]\ntemp = 1.5\nsystem = ""\n'
COMMANDS = [
    *["/undo", "/retry", "/continue", "/edit Try this.", "/restore"] * 3,
    *["/pin", "/pin A note.", "/context", "/stats", "/history", "/chats lake", "/file"],
    *["/set temp 0", "/set temp 1", "/set slide-by 20%", "/system Be brief."],
    *["/set max-tokens 12", "/set max-tokens 4", "/set repeat-penalty 1.2", "/set batch 32"],
    *["/set on-full reset", *["/set on-full slide"] * 3, "/preset calm", "/preset wild"],
]
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def look(key: str, lines: int) -> str:
    """Look it up."""
    if lines < 0:
        raise LookupError(key)
    return f"{key[::-1]} is by the lake.\n" * lines


@contextmanager
def setting(user, **options):
    before = {name: getattr(user.talk.options, name) for name in options}
    user.talk.configure(**options)
    yield
    user.talk.configure(**before)


# Talking


def says(user):
    user.tries(user.message())


def commands(user):
    pins = user.talk.pins
    user.tries(f"/unpin {pins[0]}" if len(pins) > 1 else user.chance.choice(COMMANDS))


def resizes(user):
    user.tries(f"/set ctx {user.chance.choice([768, 900, 1024])}")


def recalls(user):
    user.tries(f"/recall {user.chance.choice(['dog', 'blue lake', '茶'])}")
    says(user)


def wants_json(user):
    with setting(user, schema=json.dumps(SCHEMA), max_tokens=user.chance.choice([4, 40])):
        before = user.talk.exchanges
        says(user)
        if user.talk.exchanges != before and user.talk.last.stop == "end":
            assert isinstance(json.loads(user.talk.last.reply.text)["ok"], bool)


def stops_early(user):
    with setting(user, stop=["HALT"], max_tokens=40), user.hearing("Go on, HAL. HALT here."):
        says(user)
    assert not any("HALT" in exchange.reply.text for exchange in user.talk.exchanges[-1:])


def calls_tools(user):
    calls = [calling.call("look", key="dog", lines=lines) for lines in (1, 1, -1, 30, "many")]
    calls += [calls[0] + calls[3], calling.call("unknown"), "<tool_call>{oh</tool_call>"]
    steps = user.chance.choices(calls, k=user.chance.choice([1, 1, 1, 2, 5]))
    with setting(user, max_tokens=200, max_steps=4), user.hearing(*steps, "Done."):
        says(user)


# Files and images


def text_file(user, lines, extra=""):
    text = "\n".join([extra, *(f"On day {n}, {user.words(9)}." for n in range(lines))])
    if user.chance.random() < 0.1:
        (path := Path("notes.pdf")).write_bytes(samples.pdf(text, "The end."))
    else:
        (path := Path(f"notes{user.chance.randrange(3)}.txt")).write_text(text)
    return path


def attaches(user):
    files = (text_file(user, user.chance.choice([1, 25])) for _ in range(user.chance.randint(1, 2)))
    user.tries(f"/file {' '.join(map(str, files))}")
    user.tries(user.chance.choice([user.message(), "Summarise it.", "/whole Which days?"]))


def shows(user):
    for name in user.chance.sample(["red", "green", "blue"], user.chance.randint(1, 2)):
        size = user.chance.choice([(56, 56), (168, 112), (900, 600)])
        Path(f"{name}.png").write_bytes(vision.picture(name, size=size))
        user.tries(f"/file {name}.png")
    says(user)


def writes(user):
    (path := Path("reply.txt")).unlink(missing_ok=True)
    user.tries(f"/write {path}")
    assert not path.exists() or path.read_bytes().decode().startswith(user.talk.last.reply.text)


# Going from chat to chat


def lately(user):
    """The number of a recent exchange, so that the chat still grows."""
    return max(1, len(user.talk.exchanges) - user.chance.randrange(8))


def forks(user):
    user.tries(f"/fork {lately(user)}")


def edits_earlier(user):
    user.tries(f"/edit {lately(user)}")
    user.tries(f"/edit {user.message()}")


def names_it(user):
    user.does(f"/title On the {user.chance.choice(['dog', 'café', '茶'])}")
    assert not user.talk.is_saved or saved_chat(user.talk.chat.id).title == user.talk.title


def visits(user, chat_id=None):
    """Says something in another chat, and comes back to find this one as it was."""
    talk = user.talk
    home, said = talk.chat.id, digest(talk.exchanges)
    if others := [chat.id for chat in saved_chats() if chat.id != home]:
        user.does(f"/resume {chat_id or user.chance.choice(others)}")
        says(user)
        user.does(f"/resume {home}")
        assert digest(talk.exchanges) == said


def exports_and_imports(user):
    user.does("/export --force chat.json")
    text = Path("chat.json").read_text()
    chat = chat_from_json(text, "chat.json", replace(user.talk.options, system=None))
    with closing(Chats()) as chats:
        chats.write(chat)
    assert len(chat.exchanges) == len(user.talk.exchanges)
    for ours, copy in zip(user.talk.exchanges, chat.exchanges, strict=True):
        assert (copy.reply.text, len(copy.steps)) == (ours.reply.text, len(ours.steps))
        assert [image.data for image in copy.images] == [image.data for image in ours.images]
    visits(user, chat.id)


# Saying something and taking it back, after which no file may have it


def tells_a_secret(user, secret):
    user.does(secret)
    return secret.encode()


def attaches_a_secret(user, secret):
    user.does(f"/file {text_file(user, user.chance.choice([1, 25]), secret)}", "Who?")
    return secret.encode()


def looks_up_a_secret(user, secret):
    asking = calling.call("look", key=secret[::-1], lines=user.chance.choice([1, 30, 300]))
    with setting(user, max_tokens=200), user.hearing(asking, "Done."):
        user.does("Look.")
    return secret.encode()


def shows_a_secret(user, _):
    noise = PIL.Image.frombytes("L", (8, 8), user.chance.randbytes(64))
    noise.save(saved := io.BytesIO(), "PNG")
    Path("secret.png").write_bytes(saved.getvalue())
    user.does("/file secret.png", "Who?")
    return user.talk.last.images[0].data[-40:-24]


def regrets(user):
    talk, chance = user.talk, user.chance
    ways = [tells_a_secret, attaches_a_secret, looks_up_a_secret, shows_a_secret]
    reveal = chance.choice(ways if talk.options.mmproj else ways[:2])
    first, then = chance.choice(
        [
            ([], ["/undo"]),
            ([], ["/chats who", "/recall who", "/undo", "/restore", "/undo"]),
            ([], ["/retry", "/edit Never mind.", "/undo"]),
            ([], [f"/resume {talk.chat.id}", "/undo"]),
            ([], ["/set save off", "/undo", "/set save on"]),
            (["/set save off"], ["/set save on", "Go on.", "/undo", "/undo"]),
        ]
    )
    user.does("/file", "/set on-full slide", *(f"/unpin {pin}" for pin in talk.pins), *first)
    before = digest(talk.exchanges)
    trace = reveal(user, f"qzx{chance.getrandbits(40):x}")
    is_saving = talk.options.save
    assert bool(on_disk(trace)) == is_saving, f"{trace}, {is_saving=}, after {talk.events[-9:]}"
    user.does(*then)
    assert digest(talk.exchanges) == before
    assert not on_disk(trace), f"{trace} was taken back, and is in {on_disk(trace)}"


WEIGHTS = {
    says: 60,
    commands: 16,
    **dict.fromkeys([attaches, shows, calls_tools, regrets], 4),
    **dict.fromkeys([recalls, wants_json, stops_early], 2),
    **dict.fromkeys([resizes, writes, names_it, forks, edits_earlier, visits], 1),
    exports_and_imports: 0.5,
}
