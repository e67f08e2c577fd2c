"""Generation speed under a JSON Schema, against llama-server's `json_schema`."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import jsonschema

from dev.bench import ours
from dev.bench.contest import SERVER, Rules, against_server, rate, report, running, take_turns
from dev.bench.peers import LlamaServer

_OURS = "chatwin"


def _record(**types: str) -> dict[str, Any]:
    properties = {key: {"type": kind} for key, kind in types.items()}
    return {"type": "object", "properties": properties, "required": [*types]}


_ORDERS = [
    "Maria Keller from Lyon ordered 3 desk lamps for 84 euros, with express delivery.",
    "Tom Baker of Leeds bought 12 notebooks for 30 euros. Standard shipping is fine.",
]
# name: (schema, messages, target)
_CASES = {
    "long keys": (
        _record(
            customer_full_name="string",
            customer_city_of_residence="string",
            ordered_product_name="string",
            number_of_items_ordered="integer",
            total_price_in_euros="integer",
            express_delivery_was_requested="boolean",
        ),
        _ORDERS,
        1.3,
    ),
    "short keys": (_record(name="string", city="string", count="integer"), _ORDERS, 0.97),
    "free text": (
        _record(answer="string"),
        ["Explain in two sentences why the sky is blue.", "In two sentences, what causes tides?"],
        0.97,
    ),
}


class _Server(LlamaServer):
    schema: dict[str, Any]

    def messages(self, message: str) -> list[dict[str, str]]:
        """llama-server does not show the model the schema, so do that as chatwin does."""
        told = f"Answer with JSON on one line that fits this schema:\n{json.dumps(self.schema)}"
        return super().messages(f"{message}\n\n{told}")

    def post(self, path: str, body: Any) -> Iterator[dict[str, Any]]:
        wanted = {"type": "json_schema", "json_schema": {"schema": self.schema}}
        return super().post(path, body | {"response_format": wanted})


def records(rules: Rules) -> None:
    """Greedy, so that the contenders give much the same answers."""
    makers = {_OURS: partial(ours.Json, rules), SERVER: partial(_Server, rules)}
    makers[f"{SERVER} -fa off"] = partial(_Server, rules, "-fa", "off")
    with running(makers) as contenders:
        for case, (schema, messages, target) in _CASES.items():
            contenders[_OURS].enter(f"/set schema {json.dumps(schema)}")
            for server in contenders.values():
                if isinstance(server, _Server):
                    server.schema = schema
            timings = take_turns(contenders, messages * rules.scale, fresh=True)
            rows = [("", "tokens a second", "tokens an answer", "seconds an answer")]
            for name, replies in timings.items():
                for reply in replies:
                    jsonschema.validate(json.loads(reply.text), schema)
                tokens = sum(reply.tokens for reply in replies) / len(replies)
                seconds = sum(reply.generating for reply in replies) / len(replies)
                rows.append((name, f"{rate(replies):.1f}", f"{tokens:.0f}", f"{seconds:.2f}"))
            report(f"Under a schema with {case}", rows)
            against_server(case, {name: 1 / rate(t) for name, t in timings.items()}, _OURS, target)
