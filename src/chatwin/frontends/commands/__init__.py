"""The slash commands. One registry feeds dispatch, /help, completion and the docs."""

from chatwin.frontends.commands import handlers  # importing them registers them
from chatwin.frontends.commands.registry import COMMANDS, is_command, named, run

__all__ = ["COMMANDS", "handlers", "is_command", "named", "run"]
