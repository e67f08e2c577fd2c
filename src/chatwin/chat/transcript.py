"""What was said, taken out of a chat: as a document, or as code to copy."""

import json

from chatwin.chat.chat import Chat


def messages(chat: Chat) -> list[dict[str, str]]:
    said = [("system", chat.options.system)] if chat.options.system else []
    for exchange in chat.exchanges:
        said += [("user", exchange.user), ("assistant", exchange.reply)]
    if chat.unanswered:
        said.append(("user", chat.unanswered))
    return [{"role": role, "content": content} for role, content in said]


def as_json(chat: Chat) -> str:
    return json.dumps(messages(chat), indent=2) + "\n"


def as_markdown(chat: Chat) -> str:
    sections = [f"## {m['role'].title()}\n\n{m['content']}" for m in messages(chat)]
    return "\n\n".join([f"# {chat.title}", *sections]) + "\n"


def code_blocks(markdown: str) -> list[str]:
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark", {"html": False}).parse(markdown)
    return [token.content for token in tokens if token.type in ("fence", "code_block")]
