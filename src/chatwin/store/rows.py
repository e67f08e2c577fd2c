"""Chats, exchanges and parts as rows of the database, and back."""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, get_args

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange, Message, Part
from chatwin.options import Options, known_settings

Row = tuple[Any, ...]

_KINDS: dict[str, type[Part]] = {kind.__name__.lower(): kind for kind in get_args(Part)}
_COLUMNS = ("name", "text", "data")


def chat_fields(chat: Chat) -> str:
    fields = {"date": chat.date.isoformat(), "start": chat.start, "pins": sorted(chat.pins)}
    return json.dumps({**fields, "name": chat.name, "options": chat.options.of_chat()})


def exchange_fields(exchange: Exchange) -> str:
    return json.dumps({"stop": exchange.stop, "cut": exchange.cut, "dropped": exchange.dropped})


def part_rows(exchange: Exchange) -> list[Row]:
    rows = []
    for number, message in enumerate(exchange.messages):
        for part in message.parts:
            fields = dict(vars(part))
            columns = [fields.pop(column, None) for column in _COLUMNS]
            kind = type(part).__name__.lower()
            rows.append((number, message.role, kind, *columns, json.dumps(fields)))
    return rows


def chat_from(chat_id: str, length: int, fields: str, rows: Iterable[Row], base: Options) -> Chat:
    """Each of `rows` is an exchange's position and fields, and then one of its `part_rows`."""
    values = json.loads(fields)
    exchanges = [
        Exchange(_messages_from(row[2:] for row in parts), **json.loads(exchange_fields))
        for (_, exchange_fields), parts in groupby(rows, itemgetter(0, 1))
    ]
    return Chat(
        replace(base, **known_settings(values["options"])),
        chat_id,
        datetime.fromisoformat(values["date"]),
        tuple(exchanges[:length]),
        values["start"],
        frozenset(values["pins"]),
        unanswered=next(iter(exchanges[length:]), None),
        name=values.get("name", ""),
    )


def _messages_from(rows: Iterable[Row]) -> tuple[Message, ...]:
    return tuple(
        Message(role, tuple(_part_from(*row[2:]) for row in parts))
        for (_, role), parts in groupby(rows, itemgetter(0, 1))
    )


def _part_from(kind: str, *values: Any) -> Part:
    *columns, fields = values
    filled = {name: v for name, v in zip(_COLUMNS, columns, strict=True) if v is not None}
    return _KINDS[kind](**filled, **json.loads(fields or "{}"))
