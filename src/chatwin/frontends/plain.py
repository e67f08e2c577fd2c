"""Calls from a shell: one message, or a message on each line of stdin."""

import sys

from chatwin import files
from chatwin.conversation import commands
from chatwin.conversation.worker import Worker
from chatwin.errors import INTERRUPTED, ChatwinError
from chatwin.frontends.display import Display


def one_shot(worker: Worker, message: str) -> int:
    worker.send(message)
    outcome = Display().follow(worker)
    if outcome.exit_status is not None:
        return outcome.exit_status
    return INTERRUPTED if outcome.interrupted else int(outcome.failed)


def lines(worker: Worker) -> int:
    display, failed = Display(), False
    outcome = display.follow(worker)
    numbered = enumerate(files.read_lines(sys.stdin.buffer), 1)
    filled = ((number, line) for number, line in numbered if line.strip())
    while outcome.exit_status is None and (entry := next(filled, None)):
        try:
            text = files.decode(entry[1], f"Line {entry[0]}").text.removesuffix("\n")
        except ChatwinError as error:
            worker.refuse(error)
        else:
            if not text.strip():  # only a byte order mark, or a space that is not ASCII
                continue
            (worker.command if commands.is_command(text) else worker.send)(text)
        outcome = display.follow(worker)
        if outcome.interrupted:
            return INTERRUPTED
        failed |= outcome.failed
    return outcome.exit_status or int(failed)
