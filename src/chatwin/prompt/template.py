"""A model's chat template, with its quirks found by trying it."""

from datetime import datetime

from chatwin.prompt.sandbox import Sandbox, TemplateError, TemplateTimeoutError

# Stands for text that is yet to be written.
BLANK = "\ufdd1blank\ufdd1"

# Templates agree on no one name for this switch, and gpt-oss can only be asked to be brief.
_THINK_ON = {"enable_thinking": True, "thinking": True}
_THINK_OFF = {
    "enable_thinking": False,
    "thinking": False,
    "thinking_budget": 0,
    "reasoning_effort": "low",
}
_TRIAL_ROLE = "Trial role."
_TRIAL_TURNS = ["First question?", "First answer.", BLANK]


class Template:
    def __init__(self, sandbox: Sandbox, source: str, *, bos: str, eos: str, think: bool) -> None:
        self._sandbox, self._source = sandbox, source
        self._variables: dict[str, object] = {"bos_token": bos, "eos_token": eos}
        self._variables |= _THINK_ON if think else _THINK_OFF

        # A template that refuses or ignores a system message gets the role in the first message.
        self._takes_role = self._takes_silence = True
        self._takes_role = _TRIAL_ROLE in self._try(_TRIAL_ROLE, _TRIAL_TURNS)
        trial = self.render(_TRIAL_ROLE, datetime.now(), _TRIAL_TURNS)
        if not all(text in trial for text in [_TRIAL_ROLE, *_TRIAL_TURNS]):
            raise TemplateError("it leaves out some of the messages")
        self._takes_silence = bool(self._try(_TRIAL_ROLE, [_TRIAL_TURNS[0], "", BLANK]))
        answered = self._try(_TRIAL_ROLE, _TRIAL_TURNS[:2])
        self.user_header = _header(trial.partition(BLANK)[0], answered)

    def render(self, role: str | None, date: datetime, turns: list[str]) -> str:
        """`turns` alternate, the user's first. After one of those comes the reply's header."""
        messages = [
            {"role": ("user", "assistant")[index % 2], "content": self._content(text)}
            for index, text in enumerate(turns)
        ]
        if role and self._takes_role:
            messages.insert(0, {"role": "system", "content": role})
        elif role:
            messages[0]["content"] = f"{role}\n\n{turns[0]}"
        variables = {"messages": messages, "add_generation_prompt": len(turns) % 2 == 1}
        return self._sandbox.render(self._source, date, self._variables | variables)

    def _content(self, text: str) -> str:
        """A reply stopped while reasoning is empty, which some templates refuse."""
        return text if self._takes_silence or text.strip() else "…"

    def _try(self, role: str, turns: list[str]) -> str:
        try:
            return self.render(role, datetime.now(), turns)
        except TemplateTimeoutError:
            raise
        except TemplateError:
            return ""


def _header(up_to_message: str, answered: str) -> str:
    """What a template puts between a closed reply and the next message, if that can be told."""
    reply = _TRIAL_TURNS[1]
    between, closing = up_to_message.partition(reply)[2], answered.partition(reply)[2]
    return between[len(closing) :] if closing and between.startswith(closing) else ""
