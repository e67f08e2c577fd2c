"""Makes docs/chat.svg from a real chat, in an emulated terminal."""

import re
import tempfile
from itertools import groupby
from pathlib import Path

import pyte
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from dev.harness import ROOT, SMOLLM2_LARGE, environment
from dev.harness.terminal import Terminal

COLUMNS, ROWS = 92, 70
SYSTEM = "Answer in one sentence."
LINES = [  # few, so that the picture fits the README's first screen
    "I keep bees, and my oldest hive is called Juniper.",
    "Why do leaves turn red?",
    "How do bees find their way home?",
    "What is my oldest hive called?",
]

with tempfile.TemporaryDirectory() as home:
    arguments = ["--model", SMOLLM2_LARGE, "--ctx", 160, "--temp", 0, "--system", SYSTEM]
    with Terminal(*arguments, env=environment(Path(home)), columns=COLUMNS, rows=ROWS) as terminal:
        terminal.wait(lambda: "thread" in terminal.text, timeout=900)
        for line in LINES:
            terminal.enter(line)
        terminal.press("And what about")
        terminal.expect("+3")
        output = terminal.output
        terminal.press("\x15\x04")  # Ctrl-U, Ctrl-D
        terminal.finish()

# pyte does not record dim text, so play the output again with grey in its place.
screen = pyte.Screen(COLUMNS, ROWS)
pyte.Stream(screen).feed(re.sub(r"(\x1b\[(?:0;)?)2(?=[;m])", r"\g<1>90", output))

rows = []
for y in range(ROWS):
    row = Text()
    cells = (screen.buffer[y][x] for x in range(COLUMNS))
    for (name, bold), run in groupby(cells, lambda cell: (cell.fg, cell.bold)):
        colour = {"brightblack": "grey58", "brown": "yellow"}.get(name, name)
        row.append("".join(cell.data for cell in run), colour + " bold" * bold)
    row.rstrip()
    if row or rows[-1]:  # the toolbar stands at the foot of a tall screen
        rows.append(row)

console = Console(record=True, width=COLUMNS + 2)  # some viewers draw the font wider
console.print(*rows, sep="\n")
picture = console.export_svg(title="chatwin", theme=MONOKAI)
offline = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", picture, flags=re.DOTALL)
(ROOT / "docs" / "chat.svg").write_text(offline.replace("<svg ", '<svg xml:space="preserve" '))
