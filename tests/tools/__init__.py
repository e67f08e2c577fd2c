import json

from chatwin.chat.messages import ToolCall


def call(name, /, **arguments):
    return ToolCall("1", name, json.dumps(arguments))
