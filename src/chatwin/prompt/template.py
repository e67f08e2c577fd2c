"""A model's chat template, with its quirks found by trying it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from chatwin.prompt import dialects
from chatwin.prompt.sandbox import Sandbox, TemplateError, TemplateTimeoutError

type Turn = dict[str, Any]  # a message or a tool, as a template takes it

# Stands for text that is yet to be written.
BLANK = "\ufdd1blank\ufdd1"

# Most templates switch reasoning with `enable_thinking`. For the rest, these are tried in turn.
_OTHER_SWITCHES: dict[bool, dict[str, object]] = {
    True: {"thinking": True, "reasoning_effort": "high"},
    False: {
        "thinking": False,
        "reasoning": False,
        "thinking_mode": "disabled",
        "thinking_budget": 0,
        "reasoning_effort": "low",
    },
}
_BE_BRIEF: dict[str, object] = {"reasoning_effort": "low", "reasoning_strength": "low"}
_LONGEST_TRIAL = 1000  # characters; a hostile template must not make learning slow
_TRIAL_QUESTION = {"role": "user", "content": "Trial question?"}
_TRIAL_REPLY = {"role": "assistant", "content": dialects.ANSWER} | dict.fromkeys(
    dialects.REASONING_KEYS, dialects.REASONING
)
TRIAL_SYSTEM = "Trial system prompt."
_TRIAL_CHAT = [
    {"role": "user", "content": "First question?"},
    {"role": "assistant", "content": "First answer."},
    {"role": "user", "content": BLANK},
]


class Template:
    def __init__(self, sandbox: Sandbox, source: str, *, bos: str, eos: str, think: bool) -> None:
        self._sandbox, self._source = sandbox, source
        self._variables: dict[str, object] = {"bos_token": bos, "eos_token": eos}
        self._variables["enable_thinking"] = True
        prompt = reply = ""
        if "think" in source.lower() or "reasoning" in source:
            prompt, reply = self._after_question({}), self._after_question({}, _TRIAL_REPLY)
        self.dialect = dialects.dialect_of(source, prompt, reply)
        self._variables["enable_thinking"] = think
        if prompt:
            self._variables |= self._switch(think, prompt if think else self._after_question({}))

        self._wants_parts = False
        try:
            trial = self._trial()
        except TemplateTimeoutError:
            raise
        except TemplateError as error:
            self._wants_parts = True  # as do the templates of some models that see
            try:
                trial = self._trial()
            except TemplateError:
                raise error from None
        question, answer, blank = _TRIAL_CHAT
        self._takes_silence = bool(self.attempt([question, {**answer, "content": ""}, blank]))
        self.user_header = _header(trial.partition(BLANK)[0], self.attempt([question, answer]))

    def render(
        self,
        system: str | None,
        date: datetime,
        chat: Sequence[Turn],
        tools: Sequence[Turn] = (),
        *,
        takes_system: bool = True,
    ) -> str:
        """Unless the last message is the model's, the header of its reply follows."""
        messages = [{**message, "content": self._content(message)} for message in chat]
        if system and takes_system and self._takes_system:
            messages.insert(0, {"role": "system", "content": system})
        elif system:
            messages[0]["content"] = f"{system}\n\n{chat[0]['content']}"
        if self._wants_parts:
            messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
        variables = {"messages": messages, "add_generation_prompt": chat[-1]["role"] != "assistant"}
        if tools:
            variables["tools"] = tools
        return self._sandbox.render(self._source, date, self._variables | variables)

    def attempt(self, chat: Sequence[Turn], tools: Sequence[Turn] = ()) -> str:
        """A trial chat as it is rendered, or nothing if the template refuses."""
        try:
            return self.render(TRIAL_SYSTEM, datetime.now(), chat, tools)
        except TemplateTimeoutError:
            raise
        except TemplateError:
            return ""

    def _trial(self) -> str:
        # If the template refuses or ignores a system message, the prompt opens the first message.
        self._takes_system = self._takes_silence = True
        self._takes_system = TRIAL_SYSTEM in self.attempt(_TRIAL_CHAT)
        trial = self.render(TRIAL_SYSTEM, datetime.now(), _TRIAL_CHAT)
        if not all(text in trial for text in [TRIAL_SYSTEM, *(m["content"] for m in _TRIAL_CHAT)]):
            raise TemplateError("it leaves out some of the messages")
        return trial

    def _switch(self, think: bool, prompt: str) -> dict[str, object]:
        """What else must be set for `think` to hold, given the `prompt` that we get so far.

        A switch counts only if it changes how the reply begins. So Granite's, which asks an
        ordinary model for long thoughts in the system prompt, stays off.
        """
        rules_out = self.dialect.rules_out_reasoning
        if rules_out(prompt) != think:
            return {}
        for name, value in _OTHER_SWITCHES[think].items():
            tried = self._after_question({name: value}) if name in self._source else ""
            if tried and rules_out(tried) != think:
                return {name: value}
        return {} if think else _BE_BRIEF

    def _after_question(self, switch: dict[str, object], *replies: dict[str, str]) -> str:
        """What is rendered after a trial question, or nothing if the template refuses."""
        chat = {"messages": [_TRIAL_QUESTION, *replies], "add_generation_prompt": not replies}
        try:
            text = self._sandbox.render(
                self._source, datetime.now(), self._variables | switch | chat
            )
        except TemplateTimeoutError:
            raise
        except TemplateError:
            return ""
        return text.partition(_TRIAL_QUESTION["content"])[2][:_LONGEST_TRIAL]

    def _content(self, message: Turn) -> str:
        """A reply stopped while reasoning is empty, which some templates refuse."""
        text: str = message["content"]
        return text if self._takes_silence or text.strip() or "tool_calls" in message else "…"


def _header(up_to_message: str, answered: str) -> str:
    """What a template puts between a closed reply and the next message, if that can be told."""
    reply = _TRIAL_CHAT[1]["content"]
    between, closing = up_to_message.partition(reply)[2], answered.partition(reply)[2]
    return between[len(closing) :] if closing and between.startswith(closing) else ""
