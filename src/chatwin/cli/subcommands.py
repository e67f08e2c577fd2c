"""Everything on the command line that is not a chat. Each function is named for its subcommand."""

import argparse
import os
import sys

from chatwin.cli import fetching
from chatwin.cli.chat import fetched_model
from chatwin.cli.parser import NOT_FOR_SERVING, given_options
from chatwin.config import layered, read_config
from chatwin.errors import UsageError
from chatwin.models import catalog
from chatwin.options import Options
from chatwin.text import printable


def pull(arguments: argparse.Namespace) -> None:
    model = catalog.obtain(arguments.name, report=fetching.report)
    _print(f"{model.name} is at {model.path}\nChat with it: chatwin -m {model.name}")


def models(_: argparse.Namespace) -> None:
    from chatwin.models.listing import report

    _print(report())


def chats(arguments: argparse.Namespace) -> None:
    from chatwin.cli import chats

    chats.run(arguments)


def serve(arguments: argparse.Namespace) -> None:
    from chatwin.frontends import server

    if unusable := vars(arguments).keys() & NOT_FOR_SERVING:  # given before the word `serve`
        raise UsageError(f"serve does not take --{min(unusable).replace('_', '-')}.")
    api_key = arguments.api_key or os.environ.get("CHATWIN_API_KEY")
    server.check_address(arguments.host, arguments.port, api_key)
    options = layered(read_config(fetching.report), given_options(arguments))
    options["model"] = fetched_model(options.get("model")).reference
    server.run(options, arguments.host, arguments.port, api_key, arguments.cache_mb)


def tune(arguments: argparse.Namespace) -> None:
    from chatwin.engine.tuning import tune

    options = Options(**layered(read_config(), given_options(arguments)))
    path = fetched_model(options.model).path
    _print(tune.tune(path, options, lambda text: print(text, file=sys.stderr)))


def rpc_server(arguments: argparse.Namespace) -> None:
    from chatwin.cli import rpc_server

    rpc_server.run(arguments.port, given_options(arguments).get("threads"))


def completion(arguments: argparse.Namespace) -> None:
    from chatwin.cli.completion import script

    print(script(arguments.shell))


def _print(text: str) -> None:
    print(printable(text))
