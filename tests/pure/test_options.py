import pytest

from chatwin import paths
from chatwin.cli.parser import parse_arguments
from chatwin.engine.tuning import hardware
from chatwin.errors import UsageError
from chatwin.options import parse_setting, read_config


def configure(text):
    paths.config_file().parent.mkdir(parents=True)
    paths.config_file().write_bytes(text.encode())


def test_a_config_saved_on_windows(home):
    configure(
        '\ufeffctx = 512\r\non_full = "reset"\r\nno-recall = true\r\nsystem-file = "r.txt"\r\n'
    )
    (home / "r.txt").write_bytes(b"\xef\xbb\xbfBe\r\nbrief.\r\n")
    assert read_config() == {
        "ctx": 512,
        "on_full": "reset",
        "recall": False,
        "system": "Be\nbrief.",
    }


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("tmep = 1", "no setting 'tmep'. Did you mean temp?"),
        ("ctx = -4", "ctx must be a whole number from 64"),
        ("[chat]\nctx = 512", "chat must be a single value"),
        ("ctx = \n", "line 1"),
    ],
)
def test_a_wrong_config_is_named(text, named):
    configure(text)
    with pytest.raises(UsageError, match=r"config\.toml") as error:
        read_config()
    assert named in str(error.value)


@pytest.mark.parametrize(
    "setting",
    [
        "temp nan",
        "temp inf",
        "top-p 2",
        "slide-by 0",
        "slide-by 101%",
        "batch 0",
        "seed -1",
        "vi 3",
    ],
)
def test_absurd_numbers_are_refused(setting):
    with pytest.raises(UsageError, match=f"{setting.split()[0]} must be"):
        parse_setting(*setting.split())


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, 4),
        ({"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ({"a/b/cpu.max": "50000 100000"}, 1),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_threads_follow_physical_cores_affinity_and_quota(tmp_path, monkeypatch, limits, expected):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    tree["proc/self/cgroup"] = "3:cpu,cpuacct:/docker/x\n0::/a/b"
    for cpu in range(16):
        tree[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = str(cpu // 2)
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(7)), raising=False)
    assert hardware.usable_cores(tmp_path) == expected


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("--format json -p hi", "unrecognized arguments: --format json."),
        ("-p hi -n 5", "unrecognized arguments: -n 5."),
        ("chast --json", "invalid choice: 'chast'"),
        ("chats --all", "unrecognized arguments: --all."),
        ("--ctx", "--ctx: expected one argument"),
    ],
)
def test_the_wrong_argument_is_the_one_named(capsys, line, named):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(line.split())
    assert named in capsys.readouterr().err


def test_file_takes_several_paths_and_can_be_repeated():
    assert parse_arguments(["--file", "a", "b", "-p", "Hi", "--file", "c"]).file == ["a", "b", "c"]
