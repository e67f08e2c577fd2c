"""What users of ollama, llama-cli, aichat and llm type by habit, and what does that here."""

import re

_ADVICE = {
    "save session": "Every chat is saved as you go. /title TEXT names this one, /export FILE "
    "writes it out, and /write FILE writes the last reply.",
    "load": "/resume reopens a saved chat, /model NAME switches model, and /file PATH attaches "
    "a file.",
    "sessions list": "/chats lists the saved chats, and /resume reopens one.",
    "role prompt": "/system TEXT tells the model how to behave, and /preset NAME takes settings "
    "that you have named.",
    "compact compress": "None is needed: when the window is full, chatwin makes room by itself. "
    "/context shows what it holds, and /pin keeps an exchange in it.",
    "show info": "/set shows the settings, /system the system prompt, and /history the chat.",
    "read glob fragment add attach image": "/file PATH attaches files, folders or globs.",
    "regenerate redo": "/retry writes a different last reply.",
    "new empty reset": "/clear starts a new chat.",
    "rename": "/title TEXT names the chat.",
    "models": "/model NAME switches model, and Tab after /model lists them.",
    "multi": 'Alt-Enter starts a new line, and so does Enter between two """.',
    "editor": "Ctrl-G opens the message in $EDITOR.",
    "think nothink": "/set think on, off or hide says what becomes of reasoning.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}

_SETTINGS = {
    "temperature": "temp",
    "num_ctx": "ctx",
    "num_predict": "max-tokens",
    "max_output_tokens": "max-tokens",
    "num_thread": "threads",
    "num_gpu": "gpu-layers",
}
_WHOLE_SETTINGS = {"nothink": "think off", "quiet": "verbose off", "nohistory": "save off"}


def advice(name: str) -> str:
    """For a command that chatwin lacks, or nothing if no peer has it."""
    return _BY_NAME.get(name.lower().removeprefix("/"), "")


def setting(argument: str) -> str:
    """What follows /set, in chatwin's spelling."""
    argument = re.sub(r"^parameter\s+", "", argument)
    argument = re.sub(r"^\w+", lambda name: _SETTINGS.get(name[0], name[0]), argument)
    return _WHOLE_SETTINGS.get(argument, argument)


def meant(draft: str) -> str:
    """The command that a message would be elsewhere, where commands start with no slash."""
    found = re.fullmatch(r"[.!]([a-z]{3,12})|(exit|quit)", draft[:20].strip())
    return f"/{found[1] or found[2]}" if found else ""
