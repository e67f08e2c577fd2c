"""Runs a uv command, and shows how far its compile has got. It needs only the standard library.

uv hides a build's output, except in its debug log, where each step opens with "[done/total]".
"""

import os
import re
import subprocess
import sys
import time

_STEP = re.compile(r"DEBUG \[(\d+)/(\d+)\]")


def main(command: list[str]) -> int:
    env = {**os.environ, "RUST_LOG": "uv_build_frontend=debug"}
    uv = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, errors="replace")
    began, is_terminal = time.monotonic(), sys.stderr.isatty()
    erase, end = ("\r\x1b[K", "") if is_terminal else ("", "\n")
    for line in uv.stderr:
        if step := _STEP.match(line):
            done, total = map(int, step.groups())
            if is_terminal or done % 20 == 1:
                minutes, seconds = divmod(int(time.monotonic() - began), 60)
                text = f"Compiling llama.cpp, once: step {done} of {total}, {minutes}:{seconds:02}"
                print(erase + text, end=end, file=sys.stderr, flush=True)
        elif not line.startswith(("DEBUG", " + ")):
            print(erase + line, end="", file=sys.stderr)
    return uv.wait()


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
