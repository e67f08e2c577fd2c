"""The cores and memory that this process may really use."""

import os
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil


def usable_cores(root: Path = Path("/")) -> int:
    """One thread per physical core: more only spin against each other at ggml's barriers."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({_read(root / topology.format(n)) or n for n in os.sched_getaffinity(0)})
    for group in _control_groups(root, "cpu"):
        v1 = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        quota, _, period = (_read(group / "cpu.max") or v1).partition(" ")
        if quota.isdigit() and period.isdigit():
            cores = min(cores, max(1, int(quota) // int(period)))
    return cores


def usable_memory(root: Path = Path("/")) -> int:
    limits = (
        _read(group / name)
        for group in _control_groups(root, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min([psutil.virtual_memory().available, *(int(n) for n in limits if n.isdigit())])


def processor() -> str:
    lines = _read(Path("/proc/cpuinfo"), 1000).splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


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
