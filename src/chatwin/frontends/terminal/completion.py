"""Tab completion of commands and their arguments."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from chatwin import ChatwinError, config, kinds, local_models, options, saved_chats
from chatwin.frontends import commands
from chatwin.frontends.commands.arguments import NUMBER
from chatwin.text import one_line


class CommandCompleter(Completer):
    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        name, space, argument = document.text_before_cursor.partition(" ")
        setting, spaced, value = argument.partition(" ")
        if not name.startswith("/"):
            return
        if not space:
            known = ((n, command.summary) for command in commands.COMMANDS for n in command.names)
            yield from _starting(name, known)
        elif name in ("/file", "/export"):
            yield from _paths(argument)
        elif name == "/write":
            yield from _paths(re.sub(rf"^({NUMBER} +)?(--force +)?", "", argument))
        elif name == "/preset":
            with suppress(ChatwinError):
                yield from _starting(argument, ((preset, "") for preset in config.preset_names()))
        elif name == "/model":
            yield from _models(argument)
        elif name == "/resume":
            with suppress(ChatwinError):
                yield from _starting(argument, ((c.id, c.title) for c in saved_chats(most=50)))
        elif name == "/set" and not spaced:
            yield from _starting(setting, ((s.name, s.summary) for s in options.SPECS.values()))
        elif name == "/set" and setting == "model":
            yield from _models(value)
        elif name == "/set" and (spec := options.SPECS.get(setting)):
            choices = _starting(value, ((choice, "") for choice in spec.kind.choices))
            yield from _paths(value) if spec.kind is kinds.FILE else choices


def _starting(typed: str, candidates: Iterable[tuple[str, str]]) -> Iterator[Completion]:
    for text, description in candidates:
        if text.lower().startswith(typed.lower()):
            yield Completion(text, -len(typed), display_meta=one_line(description))


def _paths(typed: str) -> Iterable[Completion]:
    return PathCompleter(expanduser=True).get_completions(Document(typed), CompleteEvent())


def _models(typed: str) -> Iterator[Completion]:
    yield from _starting(typed, ((model.name, model.source) for model in local_models()))
    if typed:
        yield from _paths(typed)
