"""A chat as other programs and people read it: OpenAI-style messages, JSON or Markdown."""

import json
from typing import Any

from chatwin.chat.chat import Chat


def messages(chat: Chat) -> list[dict[str, Any]]:
    system = [("system", chat.options.system)] if chat.options.system else []
    said = [(m.role, m.content) for exchange in chat.everything for m in exchange.messages]
    return [{"role": role, "content": content} for role, content in [*system, *said]]


def as_json(chat: Chat) -> str:
    return json.dumps(messages(chat), indent=2) + "\n"


def as_markdown(chat: Chat) -> str:
    sections = [f"## {m['role'].title()}\n\n{m['content']}" for m in messages(chat)]
    return "\n\n".join([f"# {chat.title}", *sections]) + "\n"
