"""The slash commands. One registry feeds dispatch, /help, completion and the docs."""

from chatwin.conversation.commands import handlers  # importing them registers them
from chatwin.conversation.commands.registry import COMMANDS, Request, is_command, named, request

__all__ = ["COMMANDS", "Request", "handlers", "is_command", "named", "request"]
