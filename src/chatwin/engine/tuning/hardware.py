"""The cores and memory that this process may really use."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from chatwin.errors import UsageError


def usable_cores(root: Path = Path("/")) -> int:
    """One thread per physical performance core.

    ggml's threads meet at a barrier after each operation, so the slowest one sets the pace.
    """
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        fast = allowed & _cpu_list(root / "sys/devices/cpu_core/cpus")  # only on hybrid Intel
        topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({_read(root / topology.format(n)) or n for n in fast or allowed})
    else:
        cores = _apple_performance_cores() or psutil.cpu_count(logical=False) or os.cpu_count() or 1
    for group in _control_groups(root, "cpu"):
        v1 = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        quota, _, period = (_read(group / "cpu.max") or v1).partition(" ")
        if quota.isdigit() and period.isdigit():
            cores = min(cores, max(1, int(quota) // int(period)))
    return cores


def checked_threads(threads: int | None) -> int | None:
    if threads and threads > 4 * (cpus := os.cpu_count() or 1):
        raise UsageError(f"threads is {threads}, but this machine has only {cpus} CPUs.")
    return threads


def usable_memory(root: Path = Path("/")) -> int:
    rooms = map(_room_in, _control_groups(root, "memory"))
    return min([psutil.virtual_memory().available, *(room for room in rooms if room is not None)])


def processor() -> str:
    lines = _read(Path("/proc/cpuinfo"), 1000).splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def _apple_performance_cores() -> int:
    """0 if the system does not tell, as before macOS 12."""
    cores = ctypes.c_int32(0)
    if platform.system() == "Darwin":
        size = ctypes.c_size_t(ctypes.sizeof(cores))
        ctypes.CDLL(None).sysctlbyname(
            b"hw.perflevel0.physicalcpu",
            ctypes.pointer(cores),
            ctypes.pointer(size),
            None,
            ctypes.c_size_t(0),
        )
    return cores.value


def _cpu_list(path: Path) -> set[int]:
    """Linux writes a set of CPUs as ranges, such as 0-3,8."""
    ranges = re.findall(r"(\d+)-?(\d*)", _read(path))
    return {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}


def _room_in(group: Path) -> int | None:
    """The cgroup's limit less its usage. The usage includes page cache, which can be reclaimed."""
    limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
    if not limit.isdigit():
        return None
    usage = _read(group / "memory.current") or _read(group / "memory.usage_in_bytes") or 0
    stat = dict(re.findall(r"(\w+) (\d+)", _read(group / "memory.stat")))
    # In version 1, only the total_ figures include the groups below.
    lists = "active_file", "inactive_file"
    page_cache = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in lists)
    return max(0, int(limit) - max(0, int(usage) - page_cache))


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in version 1 or 2. Any of them can set a limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / level


def _read(path: Path, most: int = -1) -> str:
    try:
        with path.open() as file:
            return file.read(most).strip()
    except OSError:
        return ""
