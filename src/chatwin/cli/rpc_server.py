"""`chatwin rpc-server`: holds some layers of a model for a chatwin elsewhere."""

import signal

from chatwin.engine.tuning import hardware
from chatwin.errors import UsageError
from chatwin.llama.rpc import server


def run(port: int, threads: int | None) -> None:
    if not 0 <= port < 2**16:
        raise UsageError(f"port must be a whole number from 0 to 65,535, not {port}.")
    # A worker has nothing to save, and an orderly exit would unload llama.cpp in mid-decode.
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"):
        if (number := getattr(signal, name, None)) and callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    server.serve(port, hardware.checked_threads(threads) or hardware.usable_cores(), _announce)


def _announce(address: str) -> None:
    print(f"A worker is listening on {address}. Ctrl-C ends it.", flush=True)
