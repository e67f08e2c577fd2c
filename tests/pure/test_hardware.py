import ctypes
from types import SimpleNamespace

import pytest

from chatwin.engine.tuning import hardware


def system(root, tree):
    for name, text in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("allowed", "expected"), [(range(20), 6), (range(8, 20), 2), (range(12, 20), 8)]
)
def test_efficiency_cores_get_threads_only_if_there_are_no_others(
    tmp_path, monkeypatch, allowed, expected
):
    tree = {"sys/devices/cpu_core/cpus": "0-10,11\n"}  # six cores with two threads, eight with one
    for cpu in range(20):
        siblings = str(cpu // 2 if cpu < 12 else cpu)
        tree[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = siblings
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(allowed), raising=False)
    assert hardware.usable_cores(system(tmp_path, tree)) == expected


@pytest.mark.parametrize(("known", "expected"), [({b"hw.perflevel0.physicalcpu": 4}, 4), ({}, 10)])
def test_a_mac_uses_its_performance_cores(tmp_path, monkeypatch, known, expected):
    def sysctlbyname(name, value, *_):
        if name in known:
            value[0] = known[name]

    monkeypatch.delattr("os.sched_getaffinity", raising=False)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 10)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    assert hardware.usable_cores(tmp_path) == expected


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ({"a/b/memory.max": "max", "a/b/memory.current": "900"}, 5000),
        ({"a/memory.max": "1000", "a/memory.current": "900"}, 100),
        ({"a/memory.max": "1000", "a/memory.current": "1001"}, 0),
        (
            {
                "a/b/memory.max": "1000",
                "a/b/memory.current": "900",
                "a/b/memory.stat": "file 600\nshmem 100\nactive_file 200\ninactive_file 300",
            },
            600,
        ),
        (
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 300",
            },
            400,
        ),
    ],
)
def test_a_cgroup_leaves_its_limit_less_what_cannot_be_reclaimed(
    tmp_path, monkeypatch, groups, expected
):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in groups.items()}
    tree["proc/self/cgroup"] = "3:memory:/docker/x\n0::/a/b"
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5000))
    assert hardware.usable_memory(system(tmp_path, tree)) == expected
