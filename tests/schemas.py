"""Varied schemas, each with a question that it suits."""

import json

import jsonschema


def record(**properties):
    return {"type": "object", "properties": properties, "required": [*properties]}


def text(**more):
    return {"type": "string", "maxLength": 16, **more}


def array(items, least=0, most=3):
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def whole(least, most, **more):
    return {"type": "integer", "minimum": least, "maximum": most, **more}


PERSON = record(full_name=text(), age_in_years=whole(0, 120), is_member={"type": "boolean"})
_NODE = record(name=text(), children=array({"$ref": "#/$defs/node"}, most=1))
_DRAFT = "http://json-schema.org/draft-0{}/schema#"

SCHEMAS = {
    "Ada is 36, and a member.": PERSON,
    "List two people.": array(PERSON, 2, 2),
    "Is this review positive? It broke in a day.": {"enum": ["positive", "negative", None, 3]},
    "How many legs has a spider?": whole(-5, 40, multipleOf=4),
    "Is the sea wet?": {"type": ["boolean", "null"]},
    "How sure are you?": record(
        score={"type": "number", "exclusiveMinimum": 0, "maximum": 1, "multipleOf": 0.25}
    ),
    "Make up a product code.": record(code={"type": "string", "pattern": r"^[A-Z]{3}-\d{4}$"}),
    "When was the launch, and from where?": record(
        day={"type": "string", "format": "date"}, host={"type": "string", "format": "ipv4"}
    ),
    "Draw a family tree.": {"$defs": {"node": _NODE}, "$ref": "#/$defs/node"},
    "Give a point and its label.": {
        "type": "array",
        "prefixItems": [whole(0, 9), whole(0, 9), text(minLength=3)],
        "items": False,
        "minItems": 3,
    },
    "Describe a pet.": {
        "oneOf": [
            record(kind={"const": "cat"}, lives=whole(1, 9)),
            record(kind={"const": "dog"}, breed=text()),
        ]
    },
    "Name a city, and perhaps its river.": record(city=text(), river=text()) | {"required": []},
    "Rate one fruit.": {
        "type": "object",
        "additionalProperties": whole(1, 5),
        "minProperties": 1,
        "maxProperties": 1,
    },
    "Describe a book.": {"allOf": [record(title=text()), record(year=whole(1450, 2030))]},
    "Grüße auf Japanisch?": record(**{"größe": {"enum": ["小さい", "😀"]}, 'a "b"\\': text()}),
    "Which marker ends a turn?": record(tag={"const": "<|im_end|> <think>"}, why=text()),
    "A number or a word?": array({"anyOf": [whole(0, 99), text(), {"type": "null"}]}, 1),
    "Pick a number above one.": {"$schema": _DRAFT.format(4), **whole(1, 2, exclusiveMinimum=True)},
    "Give a pair.": {
        "$schema": _DRAFT.format(7),
        "type": "array",
        "items": [{"type": "boolean"}, whole(0, 9)],
        "additionalItems": False,
    },
    "Summarise: the cat sat on the mat.": record(summary={"type": "string"}, words=whole(0, 99)),
}


def validate(answer, schema):
    jsonschema.validate(json.loads(answer), schema, format_checker=jsonschema.FormatChecker())
