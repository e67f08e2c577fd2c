"""A chat as other programs and people read it: OpenAI-style messages, JSON or Markdown."""

import base64
import json
from typing import Any

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Image, Message, ToolCall, ToolResult, named


def messages(chat: Chat) -> list[dict[str, Any]]:
    system = [{"role": "system", "content": chat.options.system}] if chat.options.system else []
    return [*system, *(_as_dict(m) for exchange in chat.everything for m in exchange.messages)]


def as_json(chat: Chat) -> str:
    return json.dumps(messages(chat), indent=2) + "\n"


def as_markdown(chat: Chat) -> str:
    sections = [f"## System\n\n{chat.options.system}"] if chat.options.system else []
    for message in (m for exchange in chat.everything for m in exchange.messages):
        sections.append(f"## {message.role.title()}\n\n{_with_calls(message, message.content)}")
    return "\n\n".join([f"# {chat.title}", *sections]) + "\n"


def as_dialogue(chat: Chat) -> str:
    """For the model to go through. Files are only named."""
    return "\n\n".join(
        f"{message.role.title()}: {_with_calls(message, _with_names(message))}"
        for exchange in chat.exchanges
        for message in exchange.messages
    )


def _as_dict(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.content}
    if images := message.all(Image):
        text = message.without(Image).content
        fields["content"] = [*map(_image_part, images), {"type": "text", "text": text}]
    if calls := message.all(ToolCall):
        fields["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text}}
            for c in calls
        ]
    if results := message.all(ToolResult):
        fields["tool_call_id"] = results[0].id
    return fields


def _image_part(image: Image) -> dict[str, Any]:
    kind = "png" if image.data.startswith(b"\x89PNG") else "jpeg"
    url = f"data:image/{kind};base64,{base64.b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _with_calls(message: Message, text: str) -> str:
    calls = [f"Called `{call.name}` with `{call.text}`" for call in message.all(ToolCall)]
    return "\n\n".join(filter(None, [text, *calls]))


def _with_names(message: Message) -> str:
    return f"[{named(message.attachments)}] {message.text}" if message.attachments else message.text
