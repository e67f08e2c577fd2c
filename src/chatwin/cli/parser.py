"""The arguments. The settings among them come from `chatwin.options`."""

import argparse
from collections.abc import Collection
from typing import Any, NoReturn

from chatwin import __version__
from chatwin.cli import fetching
from chatwin.config import with_preset
from chatwin.errors import UsageError
from chatwin.kinds import SWITCH
from chatwin.options import SPECS, Spec, spell
from chatwin.text import printable

SETTINGS = {spec.key for spec in SPECS.values()} | {"system_file", "preset"}
_SHORT_FLAGS = {"model": ["-m"], "system": ["-s"]}
# A server saves nothing, runs no tool and has no editor.
NOT_FOR_SERVING = ("save", "snapshot_mb", "mcp", "allow", "max_steps", "whole", "vi")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"chatwin: {printable(message)}. See `{self.prog} --help`.\n")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = build_parser()
    try:
        try:
            arguments, unknown = parser.parse_known_args(words)
        except argparse.ArgumentError as error:
            if error.argument_name != "SUBCOMMAND":
                raise
            return _with_question(words)
    except argparse.ArgumentError as error:
        parser.error(str(error))
    if unknown:
        is_sentence = arguments.subcommand and not any(word.startswith("-") for word in unknown)
        advice = f". To ask a question that starts with {arguments.subcommand!r}, put it in quotes"
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{advice * bool(is_sentence)}")
    if arguments.prompt is None and arguments.file[1:]:
        from chatwin.cli.question import check_files

        check_files(arguments.file)
    return arguments


def _with_question(words: list[str]) -> argparse.Namespace:
    from chatwin.cli.question import question_in

    arguments, loose = _options_parser().parse_known_args(words)
    question = question_in(loose, words)
    if arguments.prompt is not None:
        raise UsageError(f"{question!r} is left over after -p. Put the whole question in quotes.")
    if arguments.lines or arguments.json:
        raise UsageError(f"--lines and --json read standard input, and cannot take {question!r}.")
    arguments.prompt, arguments.subcommand = question, None
    return arguments


def build_parser() -> argparse.ArgumentParser:
    parser = _options_parser()
    _add_subcommands(parser)
    return parser


def _options_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="chatwin",
        usage='chatwin [OPTIONS]\n       chatwin "QUESTION" [OPTIONS]\n'
        "       chatwin SUBCOMMAND ...",
        description="Chat with a local language model, without ever running out of context. "
        "Given a question, chatwin answers it and exits.",
        allow_abbrev=False,
        exit_on_error=False,
    )
    parser.add_argument("--version", action="version", version=f"chatwin {__version__}")
    _add_call_options(parser)
    _add_settings(parser, "settings (these also work in config.toml, and with /set in a chat)")
    return parser


def _add_settings(
    parser: argparse.ArgumentParser, title: str, without: Collection[str] = ()
) -> None:
    settings = parser.add_argument_group(title)
    settings.add_argument(
        "--preset",
        metavar="NAME",
        default=argparse.SUPPRESS,
        help="the settings under [presets.NAME] in config.toml; other flags outrank them",
    )
    system = settings.add_mutually_exclusive_group()
    for spec in SPECS.values():
        if spec.key not in without:
            _add_setting(system if spec.name == "system" else settings, spec)
    system.add_argument(
        "--system-file",
        metavar="FILE",
        default=argparse.SUPPRESS,
        help="the system prompt, from a text file",
    )


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that the command line asks for, by their flags or through a preset."""
    flags = {key: value for key, value in vars(arguments).items() if key in SETTINGS}
    return with_preset(flags, fetching.report)


def _add_call_options(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "-p",
        "--prompt",
        metavar="TEXT",
        help="send this, after any piped input, and exit; the same as a bare question",
    )
    mode.add_argument(
        "--lines", action="store_true", help="take each line of input as a message or a command"
    )
    mode.add_argument("--json", action="store_true", help="read and write JSON lines")
    parser.add_argument(
        "--file",
        metavar="PATH",
        action="extend",
        nargs="+",
        default=[],
        help="attach files, images or folders to the first message; a question goes before it",
    )
    reopen = parser.add_mutually_exclusive_group()
    reopen.add_argument(
        "-c", "--continue", dest="latest", action="store_true", help="reopen the latest chat"
    )
    reopen.add_argument("--resume", metavar="ID", help="reopen the chat with this id")


def _add_setting(group: Any, spec: Spec) -> None:
    flags = [*_SHORT_FLAGS.get(spec.name, []), f"--{spec.name}"]
    default = "" if spec.default in (None, ()) else f" (default: {spell(spec.default)})"
    details: dict[str, Any] = {"metavar": spec.kind.metavar}
    if spec.kind.repeats:
        details["action"] = "append"
    if spec.kind is SWITCH:
        details = {"action": argparse.BooleanOptionalAction}
    group.add_argument(*flags, default=argparse.SUPPRESS, help=spec.summary + default, **details)


def _add_serve(serve: argparse.ArgumentParser) -> None:
    serve.add_argument("--host", default="127.0.0.1", help="the address (default: %(default)s)")
    serve.add_argument(
        "--port", metavar="N", type=int, default=8080, help="0 takes a free one (default: 8080)"
    )
    serve.add_argument(
        "--api-key",
        metavar="KEY",
        help="what clients must send; required if other machines can connect "
        "(default: $CHATWIN_API_KEY)",
    )
    serve.add_argument(
        "--cache-mb",
        metavar="N",
        type=int,
        default=4096,
        help="memory for keeping chats ready to answer, in MB (default: %(default)s)",
    )
    _add_settings(serve, "the chat's settings, as defaults for requests", NOT_FOR_SERVING)


def _add_subcommands(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(
        title="subcommands", dest="subcommand", metavar="SUBCOMMAND", prog="chatwin"
    )
    pull = subcommands.add_parser("pull", help="download a model from Hugging Face")
    pull.add_argument("name", metavar="OWNER/REPO[:QUANT]")
    subcommands.add_parser("models", help="list the models on this machine, and suggest others")

    chats = subcommands.add_parser(
        "chats", help="list, show, search, import or delete saved chats", suggest_on_error=True
    )
    actions = chats.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="list them, latest first (the default)")
    show = actions.add_parser("show", help="print one as Markdown")
    show.add_argument("id")
    show.add_argument("--json", action="store_true", help="as OpenAI-style messages")
    # No option here starts with a dash, so that any text is a query.
    search = actions.add_parser(
        "search",
        help="list those that have all the words, and show where",
        prefix_chars="\0",
        add_help=False,
    )
    search.add_argument("words", nargs="+")
    importing = actions.add_parser("import", help="add one, from what `show --json` prints")
    importing.add_argument(
        "path", metavar="FILE", help="OpenAI-style messages; - is standard input"
    )
    delete = actions.add_parser("delete", help="remove chats and every trace of them")
    delete.add_argument("ids", metavar="id", nargs="+")

    summary = "offer a model through OpenAI's HTTP API"
    _add_serve(subcommands.add_parser("serve", help=summary, allow_abbrev=False))
    tune = subcommands.add_parser("tune", help="find the fastest settings for this machine")
    _add_setting(tune, SPECS["model"])
    _add_setting(tune, SPECS["ctx"])
    worker = subcommands.add_parser(
        "rpc-server", help="run part of a model for a chatwin that uses --rpc"
    )
    worker.add_argument(
        "--port", metavar="N", type=int, default=50052, help="0 takes a free one (default: 50052)"
    )
    _add_setting(worker, SPECS["threads"])
    worker.set_defaults(subcommand="rpc_server")
    completion = subcommands.add_parser("completion", help="print a shell's completion script")
    completion.add_argument("shell", choices=["bash", "zsh", "tcsh"])
