"""Pipes, nohup and job control, and their Windows counterparts."""

import ctypes
import errno
import os
import signal
import subprocess
import sys
import termios
from pathlib import Path
from unittest.mock import Mock

from chatwin.frontends import windows
from dev.harness import CHATWIN
from dev.harness.terminal import PASTE_MODE_ON, Terminal


def test_a_listing_whose_reader_has_left_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([CHATWIN, "chats"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


def test_a_chat_under_nohup_survives_a_hangup(tiny):
    command = ["nohup", CHATWIN, "-m", tiny, "--ctx", "256", "--threads", "1", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        output, _ = process.communicate(b'{"command": "/help"}\n')
    assert process.returncode == 0 and b"/retry" in output


def test_keys_are_held_again_after_ctrl_z_and_fg():
    Path("reply.py").write_text(
        "import sys, time\n"
        "from chatwin.frontends.terminal.keyboard import holding_keys\n"
        "with holding_keys(sys.stdout):\n"
        "    while True: print('word', flush=True); time.sleep(0.05)\n"
    )
    with Terminal("--norc", "-i", env=os.environ, program="bash") as terminal:
        terminal.press(f"{sys.executable} reply.py\r")
        terminal.expect("word\n")
        terminal.press("\x1a")
        terminal.expect("Stopped")
        terminal.press("fg\r")
        terminal.wait(lambda: terminal.output.partition("Stopped")[2].count("word") > 2)
        modes = termios.tcgetattr(terminal.child.child_fd)
        assert not modes[3] & (termios.ECHO | termios.ICANON) and not modes[0] & termios.ICRNL
        assert terminal.output.rindex(PASTE_MODE_ON) > terminal.output.rindex("reply.py")


def test_einval_is_a_closed_pipe_only_for_a_write_on_windows(monkeypatch):
    assert not windows.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument"))
    monkeypatch.setattr(windows, "sys", Mock(platform="win32"))
    assert windows.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument"))
    assert not windows.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?.txt"))


def test_vt_mode_is_added_to_a_windows_console_and_not_to_a_pipe(monkeypatch):
    def get_mode(handle, mode):
        mode.contents.value = 0x2
        return handle.value == 12

    kernel = Mock(GetStdHandle=Mock(side_effect=abs), GetConsoleMode=get_mode)
    monkeypatch.setattr(ctypes, "WinDLL", lambda _: kernel, raising=False)
    monkeypatch.setattr(windows, "sys", Mock(platform="win32"))
    windows.enable_escape_codes()
    ((handle, mode),) = (call.args for call in kernel.SetConsoleMode.call_args_list)
    assert (handle.value, mode) == (12, 0x7)
