import pytest

from chatwin import paths
from chatwin.cli.parser import given_options, parse_arguments
from chatwin.config import preset_names, read_config, with_preset
from chatwin.engine.tuning import hardware
from chatwin.errors import ChatwinError, UsageError
from chatwin.options import parse_setting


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
        ("[preset.a]\nctx = 512", "[presets.NAME]"),
        ('preset = "a"\n[presets]\nctx = 512', "[presets.NAME]"),
        ('preset = "a"\n[presets.a]\ntmep = 1', "preset a: There is no setting 'tmep'"),
        ('preset = "a"\n[presets.a]\npreset = "a"', "cannot name another"),
    ],
)
def test_a_wrong_config_is_named(text, named):
    configure(text)
    with pytest.raises(UsageError, match=r"config\.toml") as error:
        read_config()
    assert named in str(error.value)


PRESETS = """
ctx = 512
temp = 1
[presets.code]
temp = 0
top-k = 5
system-file = "code.txt"
[presets.eyes]
model = "a"
mmproj = "a-mmproj.gguf"
[presets.broken]
system-file = "absent.txt"
"""


@pytest.mark.parametrize("line", ["--preset code --top-k 9", "--preset code serve --top-k 9"])
def test_flags_outrank_a_preset(home, line):
    configure(PRESETS)
    (home / "code.txt").write_text("Write code.")
    given = given_options(parse_arguments(line.split()))
    assert given == {"temp": 0, "top_k": 9, "system": "Write code."}
    assert read_config() == {"ctx": 512, "temp": 1}


def test_a_default_preset_outranks_the_top_and_its_projector_stays_with_its_model(home):
    configure('preset = "eyes"\nmodel = "b"' + PRESETS)
    projector = str(home / "a-mmproj.gguf")
    assert read_config() == {"ctx": 512, "temp": 1, "model": "a", "mmproj": projector}
    assert with_preset({"preset": "eyes", "model": "b"}) == {"model": "b"}


def test_an_unknown_preset_gets_the_known_ones():
    with pytest.raises(UsageError, match=r"Add \[presets.cdoe\] to .*config.toml"):
        with_preset({"preset": "cdoe"})
    configure(PRESETS)
    assert preset_names() == ["code", "eyes", "broken"]
    for name, said in [("cdoe", "Did you mean code?"), ("x", "code, eyes, broken")]:
        with pytest.raises(UsageError, match=said):
            with_preset({"preset": name})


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


def test_a_config_that_is_out_of_reach_is_not_taken_for_an_empty_one():
    (path := paths.config_file()).parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(path)
    with pytest.raises(ChatwinError, match="Cannot read"):
        read_config()
