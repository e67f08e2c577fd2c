"""How a model marks its reasoning. A reply that reasons has this form:

    opener  REASONING  closer  bridge  header  ANSWER  footer

Most templates show their dialect when they render a reply that has reasoning, so it is learned from
that. The tables here are for those that drop the reasoning, or whose tags are not single words.
"""

import re
from typing import NamedTuple

# Stand-ins for the two parts of the reply that a template is asked to render.
REASONING, ANSWER = "Trial reasoning.", "Trial answer."
# Templates look for a message's reasoning under one of these.
REASONING_KEYS = "reasoning_content", "reasoning", "thinking"

_TAG = r"(?:<[^<>\s]+>|\[[^\[\]\n]+\])"


class Dialect(NamedTuple):
    """Each part has the white space that the model was trained on, which matching ignores."""

    opener: str
    closer: str
    bridge: str = ""  # only after reasoning
    header: str = ""  # before every answer
    footer: str = ""  # after the answer, but before the token that ends the turn

    @property
    def ending(self) -> str:
        """What leads from the reasoning into the answer."""
        return self.closer + self.bridge + self.header

    @property
    def tags(self) -> frozenset[str]:
        return frozenset(re.findall(_TAG, "".join(self)))

    def rules_out_reasoning(self, prompt: str) -> bool:
        """Whether `prompt`, taken from after the last message, leaves only the answer to write."""
        if ends_in(prompt, self.opener):
            return False
        closed = ends_in(prompt, self.closer) or ends_in(prompt, self.header)
        return closed or self.opener.strip() in prompt


THINK = Dialect("<think>\n", "\n</think>\n\n")
HARMONY = Dialect(
    "<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant", "<|channel|>final<|message|>"
)
# Recognised under any template, since a fine-tune may reason in a form that its template lacks.
COMMON = (
    HARMONY,
    THINK,
    Dialect("<|channel>thought\n", "<channel|>"),
    Dialect("[THINK]", "[/THINK]"),
    Dialect("<seed:think>", "</seed:think>"),
)
# Each under a string by which its template is known.
_UNLEARNABLE = {
    "<response></response>": Dialect(  # Granite 3
        "<think>", "</think>", bridge="<response>", footer="</response>"
    ),
    "<|inner_prefix|>": Dialect("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    "<|START_RESPONSE|>": Dialect(  # Command R
        "<|START_THINKING|>",
        "<|END_THINKING|>",
        header="<|START_RESPONSE|>",
        footer="<|END_RESPONSE|>",
    ),
    "[BEGIN FINAL RESPONSE]": Dialect(  # Apriel
        "Here are my reasoning steps:\n",
        "\n[BEGIN FINAL RESPONSE]\n",
        footer="\n[END FINAL RESPONSE]",
    ),
    "<|open|>think<|sep|>": Dialect(  # Kimi K3
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|>",
        header="<|open|>response<|sep|>",
        footer="<|close|>response<|sep|><|close|>message<|sep|>",
    ),
}


def ends_in(text: str, tag: str) -> bool:
    return bool(tag) and text.rstrip().endswith(tag.strip())


def dialect_of(source: str, prompt: str, reply: str) -> Dialect:
    """`prompt` and `reply` are what the template renders after a question: open, and answered."""
    for sign, dialect in _UNLEARNABLE.items():
        if sign in source or sign in reply:
            return dialect
    named = (dialect for dialect in COMMON if dialect.opener.strip() in source)
    return _learn(prompt, reply) or next(named, THINK)


def _learn(prompt: str, reply: str) -> Dialect | None:
    before, _, rest = reply.partition(REASONING)
    between, answered, after = rest.partition(ANSWER)
    last_tag = re.search(rf"{_TAG}\s*\Z", before)
    closer = re.match(rf"\s*{_TAG}\s*", between)
    if not (answered and last_tag and closer):
        return None
    # If the prompt already holds the opener, only its last tag can be told from the turn's header.
    generated = before[len(prompt) :] if before.startswith(prompt) else ""
    opener = max(generated, last_tag[0], key=len)
    # Some models answer in a new message, which begins as the prompt ends.
    lead = between[closer.end() :]
    bridge = next(lead[:n] for n in range(len(lead), -1, -1) if prompt.endswith(lead[:n]))
    header = lead.removeprefix(bridge)
    footer = re.sub(rf"{_TAG}\s*\Z", "", after).strip() if header else ""
    return Dialect(opener, closer[0], bridge, header, footer)
