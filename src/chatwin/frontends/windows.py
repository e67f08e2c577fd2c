"""Where a Windows console or pipe differs from a POSIX one."""

import errno
import sys

_STDOUT, _STDERR = -11, -12
_PROCESSED_OUTPUT, _VIRTUAL_TERMINAL_PROCESSING = 0x1, 0x4


def enable_escape_codes() -> None:
    """Without VT mode, a Windows console prints escape codes as text."""
    if sys.platform == "win32":
        import ctypes

        kernel, mode = ctypes.WinDLL("kernel32"), ctypes.c_ulong()
        kernel.GetStdHandle.restype = ctypes.c_void_p
        for stream in (_STDOUT, _STDERR):
            handle = ctypes.c_void_p(kernel.GetStdHandle(stream))
            if kernel.GetConsoleMode(handle, ctypes.pointer(mode)):  # fails for a pipe or a file
                wanted = mode.value | _PROCESSED_OUTPUT | _VIRTUAL_TERMINAL_PROCESSING
                kernel.SetConsoleMode(handle, wanted)


def is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as EINVAL, as it does a bad file name."""
    is_invalid_write = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (is_invalid_write and sys.platform == "win32")
