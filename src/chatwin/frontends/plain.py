"""Calls from a shell: one message, or a message on each line of stdin."""

import os
import sys
import threading
from collections.abc import Callable
from functools import partial

from chatwin import ChatwinError, UsageError, files
from chatwin.errors import INTERRUPTED
from chatwin.frontends import commands, requests
from chatwin.frontends.display import Display
from chatwin.frontends.events import Event
from chatwin.frontends.worker import Outcome, Worker

_PATIENCE = 2.0  # seconds of silence on stdin before the user is told what chatwin waits for


def one_shot(worker: Worker, prompt: str | None, *, has_files: bool) -> int:
    display = Display("shell")
    worker.start()  # the model loads while a pipe is still filling
    piped, notice = _piped_input(display)
    if not (piped or (prompt or "").strip() or has_files):
        raise UsageError("There is no message. Give a question, pipe one in, or run in a terminal.")
    with display:
        if (status := _final_status(worker.follow(display.show))) is not None:
            return status
        if notice:
            display.notice(notice)
        worker.submit(partial(requests.send_piped, piped=piped, prompt=prompt or ""))
        outcome = worker.follow(display.show)
    return _final_status(outcome) or int(outcome.failed)


def lines(worker: Worker) -> int:
    noticed: list[str] = []

    def submit(number: int, line: bytes) -> None:
        decoded = files.decode(line, f"Line {number}")
        if decoded.notice and not noticed:
            noticed.append(decoded.notice)
            display.notice(decoded.notice)
        if (text := decoded.text.removesuffix("\n")).strip():
            (worker.command if commands.is_command(text) else worker.send)(text)

    with Display("chat") as display:
        outcome = follow_lines(worker, submit, display.show, stops_on_ctrl_c=True)
    return _final_status(outcome) or int(outcome.failed)


def follow_lines(
    worker: Worker,
    submit: Callable[[int, bytes], None],
    show: Callable[[Event], None],
    *,
    stops_on_ctrl_c: bool,
) -> Outcome:
    """Carry out each line of stdin in turn. The outcome has failed if any line did."""
    numbered = enumerate(files.read_lines(sys.stdin.buffer), 1)
    outcome, failed = worker.follow(show), False
    while outcome.exit_status is None and not (outcome.interrupted and stops_on_ctrl_c):
        if not (entry := next((entry for entry in numbered if entry[1].strip()), None)):
            break
        try:
            submit(*entry)
        except ChatwinError as error:
            worker.refuse(error)
        outcome = worker.follow(show)
        failed = outcome.failed = failed or outcome.failed
    return outcome


def _final_status(outcome: Outcome) -> int | None:
    return INTERRUPTED if outcome.interrupted and not outcome.exit_status else outcome.exit_status


def _piped_input(display: Display) -> tuple[str | bytes, str]:
    """Its text or image, and what the user should know about it."""
    if sys.stdin.isatty():
        return "", ""
    waiting = "Waiting for standard input to end. To send none, add </dev/null to the command."
    reminder = threading.Timer(_PATIENCE, display.notice, [waiting])
    reminder.start()
    try:
        decoded = _read_stdin()
    finally:
        reminder.cancel()
    if isinstance(decoded, bytes):
        return decoded, ""
    if decoded.text.strip() or _is_null_device():
        return decoded.text, decoded.notice
    return "", "The piped input was empty, so the message goes without it."


def _read_stdin() -> files.Decoded | bytes:
    if not (start := sys.stdin.buffer.read(1)):
        return files.Decoded("")
    from chatwin import documents

    return documents.read_bytes(
        start + sys.stdin.buffer.read(documents.MAX_BYTES), "Standard input"
    )


def _is_null_device() -> bool:
    try:
        return os.path.samestat(os.fstat(0), os.stat(os.devnull))  # noqa: PTH116
    except OSError:  # stdin is closed
        return True
