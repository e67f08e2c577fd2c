import itertools
import random
import re

import pytest

from chatwin.generation.repetition import LoopDetector
from dev.harness import ROOT

HAPPY = "Give me 200 different words for happy"
VERSE = "The tide comes in and the tide goes out, and the keeper climbs the stair.\n"
LOG = "warning: the disk is nearly full\n" * 60


def stopped_at(reply, message=HAPPY):
    """After how many tokens, each a digit, a sign or a few letters, the reply is found to loop."""
    detector = LoopDetector(message)
    tokens = re.findall(r" ?[^\W\d]{1,6}| +|.", reply, re.DOTALL)
    return next((n for n, token in enumerate(tokens, 1) if detector.add(token)), None)


def numbered(lines):
    return "".join(f"{n}. {line}\n" for n, line in enumerate(lines, 1))


LOOPS = {
    "a line": "- Appreciate\n" * 200,
    "a word of the message": "- happy\n" * 200,
    "a numbered line": numbered(["Joyful"] * 200),
    "a few lines in any order": numbered(
        random.Random(0).choices(["Glad", "Merry", "Jolly"], k=200)
    ),
    "no line ends": "joyful, glad, " * 200,
    "no spaces": "很高兴很快乐。" * 200,
    "paragraphs": (VERSE + "\n") * 50,
    "a long paragraph": (VERSE.strip() + " He lights the lamp, and he winds the clock.\n\n") * 50,
}
REPETITIVE = {
    "counting": ", ".join(map(str, range(2000))),
    "counting in lines": "\n".join(map(str, range(1000))),
    "a times table": "".join(f"7 times {n} is {7 * n}\n" for n in range(100)),
    "fizzbuzz": numbered("Fizz" * (n % 3 == 0) + "Buzz" * (n % 5 == 0) or n for n in range(1, 200)),
    "a truth table": "\n".join(map(" | ".join, itertools.product(["true", "false"], repeat=6))),
    "a blank form": "| name | to do | to do |\n" * 40,
    "a ruler": "#" * 400 + "\n",
    "zeros": "[" + "0, " * 256 + "]",
    "a matrix": ("[" + "0, " * 16 + "],\n") * 16,
    "code": "```asm\n" + "    nop\n" * 200 + "```",
    "a chorus": "".join(f"This is verse {n}.\n" + VERSE * 4 for n in range(9)),
    "a passage quoted again": numbered(f"Add part {n} to the rest." for n in range(60)) * 2,
}


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_is_stopped_soon(kind):
    assert stopped_at(LOOPS[kind]) <= 230


@pytest.mark.parametrize("kind", REPETITIVE)
def test_repetitive_text_is_not_a_loop(kind):
    assert not stopped_at(REPETITIVE[kind])


@pytest.mark.parametrize("endless", ["\n", "0, ", "| to do | to do |\n"])
def test_even_such_text_is_stopped_in_the_end(endless):
    assert stopped_at("```\n" + endless * 2000) < 1700


@pytest.mark.parametrize("line", ["no", VERSE.strip()])
@pytest.mark.parametrize("join", [numbered, "\n".join, " ".join])
def test_the_user_may_ask_for_repetition(line, join):
    assert not stopped_at(join([line] * 30), f"Write '{line}' 30 times")


def test_a_copy_goes_on_while_it_is_faithful():
    assert not stopped_at(LOG, f"Copy this:\n{LOG}")
    assert stopped_at(LOG) < stopped_at(LOG * 2, f"Copy this:\n{LOG}")


def test_the_manual_and_the_source_hold_no_loop():
    for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("src/chatwin/prompt/*.py")]:
        assert not stopped_at(path.read_text()), path
