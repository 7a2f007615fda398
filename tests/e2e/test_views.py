"""top, lines and diff, on saved profiles with known answers."""

import fcntl
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import tempfile
import termios
import unicodedata
from pathlib import Path

import pytest
from conftest import require
from harness import BUILD, parse_folded, smolder
from saved_profiles import encode, interpreter, kernel, marker, native, python, save

MAIN, WALK = python("main"), python("Tree.walk", first_line=10)
LOADS = python("loads", "/usr/lib/python3.12/json/__init__.py", 299)
START = [interpreter("_start"), native("[unknown]"), interpreter("Py_BytesMain"), interpreter("[unknown]")]
CALL = [interpreter("_PyObject_MakeTpCall"), interpreter("slot_tp_call.lto_priv.0")]
PROCESS = {"pid": 7, "process": "main.py", "python": "3.12.1", "thread_id": 7, "thread_name": "MainThread"}
HOLDING = {**PROCESS, "gil": "true"}


@pytest.fixture
def profile(tmp_path):
    samples = [
        ([*START, MAIN, WALK, WALK, WALK], 500, HOLDING),
        ([*START, MAIN, *CALL, LOADS, interpreter("list_sort_impl")], 200, HOLDING),
        ([*START, MAIN, WALK, interpreter("gc_collect_main")], 50, {**HOLDING, "collecting": "true"}),
        ([*START, MAIN, LOADS, native("inflate", "libz.so.1")], 140, {**PROCESS, "thread_id": 8}),
        ([*START, MAIN, LOADS, native("read"), kernel("vfs_read")], 100, PROCESS),
        (START, 10, HOLDING),
    ]
    return save(tmp_path / "a.pb.gz", samples)


def report(*arguments, **options):
    return json.loads(smolder(*arguments, "--json", **options).stdout)


def times(rows):
    return {row["name"]: (row["self"], row["total"]) for row in rows}


def stacks(*arguments):
    folded = parse_folded(smolder("export", *arguments).stdout)
    return {";".join(frame.split(" (")[0] for frame in stack): value for stack, value in folded.items()}


def on_terminal(*arguments, columns, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with (
        subprocess.Popen([BUILD / "smolder", *arguments], stdout=theirs, env=environment),
        open(ours, "rb") as screen,
    ):
        os.close(theirs)
        output = b""
        with pytest.raises(OSError):  # How a terminal says that its program has gone.
            while True:
                output += screen.read1()
    return output.decode()


def test_python_functions_lead_and_recursion_counts_once(profile):
    top = report("top", profile)
    assert list(times(top["functions"]).items()) == [
        ("Tree.walk", (550, 550)),
        ("loads", (440, 440)),
        ("[no Python frame]", (10, 10)),
        ("main", (0, 990)),
    ]
    assert times(top["native_functions"])["read"] == (0, 100)
    walk, loads = top["functions"][:2]
    assert loads["self_split"] == {"python": 2 * 10**9, "native": 14 * 10**8, "kernel": 10**9}
    assert (walk["gain"], walk["self_error"]) == pytest.approx((1 / 0.45, 0.0308), abs=1e-4)
    assert (top["samples"], top["gil_share"], top["collector_share"]) == (1000, 0.76, 0.05)
    assert times(report("top", profile, "--frames=all")["functions"])["loads"] == (0, 440)


def test_mixed_hides_plumbing_and_keeps_work(profile):
    assert stacks(profile) == {
        "main;Tree.walk;Tree.walk;Tree.walk": 500,
        "main;loads;list_sort_impl": 200,
        "main;Tree.walk;gc_collect_main": 50,
        "main;loads;inflate": 140,
        "main;loads;read;vfs_read_[k]": 100,
        "[no Python frame]": 10,
    }
    assert stacks(profile, "--frames=python")["main;loads"] == 440
    assert sum(stacks(profile, "--gil").values()) == 760
    assert stacks(profile, "--by-thread")["[thread 8 MainThread];main;loads;inflate"] == 140


def test_mixed_hides_inlined_helpers_and_wrapped_bodies(tmp_path):
    release = native("Py_DECREF", "_ext.so")._replace(file="/usr/include/python3.12/object.h")
    sort = [interpreter("list_sort"), interpreter("list_sort_impl")]
    path = save(tmp_path / "a.pb.gz", [([MAIN, *sort, WALK, native("run", "_ext.so"), release], 1)])
    assert stacks(path) == {"main;list_sort;Tree.walk;run": 1}


def test_markers_and_processes(tmp_path):
    gap, unnamed = marker("[native frames missing]"), native("[unknown]", "libblas.so")
    samples = [
        ([gap, MAIN, gap, unnamed, unnamed], 1, PROCESS),
        ([marker("[truncated]"), WALK], 2, {"pid": 9}),
    ]
    path = save(tmp_path / "a.pb.gz", samples)
    assert stacks(path) == {
        "[process 7 main.py];main;[native frames missing];[unknown]": 1,
        "[process 9];[truncated];Tree.walk": 2,
    }
    assert stacks(path, "--merge", "--frames=python") == {"main": 1, "[truncated];Tree.walk": 2}


def test_sort_filter_group_and_neighbours(profile):
    assert list(times(report("top", profile, "--sort=total", "--limit=1")["functions"])) == ["main"]
    assert list(times(report("top", profile, "--filter=JSON")["functions"])) == ["loads"]
    packages = times(report("top", profile, "--group=package")["functions"])
    assert (packages["/app"], packages["json"]) == ((550, 990), (440, 440))
    walk = report("top", profile, "--function=walk")
    assert times(walk["callers"]) == {"main": (50, 550), "Tree.walk": (500, 500)}
    assert times(walk["callees"]) == {"Tree.walk": (500, 500), "gc_collect_main": (50, 50)}
    threads = report("top", profile, "--by-thread", "--filter=loads")["functions"]
    assert {row["thread_id"]: row["self"] for row in threads} == {7: 300, 8: 140}


def test_few_samples_are_called_few(profile):
    assert "Too few samples" in smolder("top", "-", input="a;b 99\n").stdout
    assert "Too few samples" not in smolder("top", profile).stdout


def test_wall_time_says_what_threads_wait_for(tmp_path):
    states = {"running": 10, "waiting for the GIL": 30, "waiting for a CPU": 5}
    samples = [([MAIN], count, {**PROCESS, "state": state}) for state, count in states.items()]
    samples.append(([MAIN], 55, {**PROCESS, "state": "blocked", "system_call": "recvfrom"}))
    path = save(tmp_path / "a.pb.gz", samples, "wall")
    assert stacks(path) == {"main;[blocked in recvfrom]": 55} | {
        f"main;[{state}]": states[state] for state in states
    }
    assert "waiting for the GIL 30.0%, blocked 55.0%" in smolder("top", path).stdout


def test_memory_weighs_what_was_kept(tmp_path):
    churn = python("churn", first_line=20)
    samples = [
        ([WALK], 200 << 20),
        ([churn], 900 << 20, {"transient": "true"}),
        ([churn], 900 << 20, {"released": "true"}),
    ]
    path = save(tmp_path / "a.pb.gz", samples, "memory")
    assert stacks(path) == {"Tree.walk": 200 << 20}
    assert stacks(path, "--memory=transient") == {"churn": 900 << 20}
    assert re.search(
        r"200.0 MiB +100.0%.*Tree.walk.*\n.*900.0 MiB +900.0 MiB +churn", smolder("top", path).stdout
    )
    assert re.search(r"Line +Increment.*\n +11 +200.0 MiB", smolder("lines", path).stdout)


def test_call_counts(tmp_path):
    types = [("samples", "count"), ("calls", "count"), ("primitive_calls", "count"), ("cpu", "nanoseconds")]
    samples = [
        ([MAIN, WALK], (1, 0, 0, 9), {}),
        ([MAIN, WALK], (0, 2, 2, 0), {}),
        ([WALK, WALK], (0, 5, 0, 0), {}),
    ]
    output = smolder("top", "-", input=encode(samples, types), text=False).stdout.decode()
    assert "times are inflated" in output and re.search(r" 7/2 .*Tree.walk", output)


@pytest.mark.parametrize("command", ["top", "lines", "diff"])
@pytest.mark.parametrize("columns", [60, 80, 131])
def test_output_fits_the_terminal(tmp_path, command, columns):
    path = save(
        tmp_path / "a.pb.gz", [([MAIN, python("解析" * 60 + "\x1b]0;x\a", "/" + "é" * 200 + ".py")], 500)]
    )
    arguments = [command, path, path][: 3 if command == "diff" else 2]
    plain = on_terminal(*arguments, columns=columns, NO_COLOR="1")
    widths = [
        sum(1 + (unicodedata.east_asian_width(each) == "W") for each in line) for line in plain.splitlines()
    ]
    assert columns - 3 <= max(widths) <= columns and "\x1b" not in plain
    coloured = on_terminal(*arguments, columns=columns)
    assert coloured != plain == re.sub(r"\x1b\[\d+m", "", coloured)
    piped = smolder(*arguments).stdout
    assert "解析" * 60 + r"\x1b]0;x\x07" in piped and "\x1b" not in piped


SOURCE = "import os\n\ndef work(items):\n\tfor item in items:\n\t\tparse(item)\n\treturn 1\n\nwork([])\n"


def profile_of(source, path, **labels):
    samples = [
        ([python("work", source, 3, 4)], 100, labels),
        ([python("work", source, 3, 5), LOADS], 300, labels),
    ]
    return save(path, samples)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_annotates_the_whole_function(tmp_path, newline):
    (tmp_path / "a.py").write_text("\ufeff" + SOURCE, newline=newline)
    path = profile_of(tmp_path / "a.py", tmp_path / "a.pb.gz")
    (work,) = report("lines", path, "--function=work")["functions"]
    assert [(line["line"], line["total"], line["source"].strip()) for line in work["lines"]] == [
        (3, 0, "def work(items):"),
        (4, 100, "for item in items:"),
        (5, 300, "parse(item)"),
        (6, 0, "return 1"),
    ]
    assert re.search(r"75.0% +a.py:5 +parse\(item\)", smolder("top", path).stdout)
    assert "no function named absent" in smolder("lines", path, "--function=absent", check=False).stderr


def test_lines_says_why_source_is_missing_or_stale(tmp_path):
    source = tmp_path / "a.py"
    path = profile_of(source, tmp_path / "a.pb.gz", started_us=10**15)
    assert "the file is missing" in smolder("lines", path).stdout
    os.mkfifo(source)
    assert "not a regular file" in smolder("lines", path).stdout
    source.unlink()
    source.write_text(SOURCE)
    assert "newer than the process" in smolder("lines", path).stdout
    os.truncate(source, 17 << 20)
    assert "limit of 16 MiB" in smolder("lines", path).stdout
    assert "in a container" in smolder("lines", profile_of(source, path, container="0123456789ab")).stdout


@pytest.mark.parametrize("viewer", [0, 60001])
def test_source_needs_its_owners_rights(viewer):
    require(os.geteuid() == 0, "acting as other users needs root")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        client = shutil.copy(BUILD / "smolder", directory)
        source = directory / "code" / "a.py"
        source.parent.mkdir()
        source.write_text(SOURCE)
        (directory / "link.py").symlink_to(source)
        for each in source, source.parent:
            os.chown(each, viewer, viewer)

        def is_shown(process_owner, file_owner=0):
            path = profile_of(
                directory / "link.py", directory / "a.pb.gz", uid=process_owner, gid=process_owner
            )
            os.chown(path, file_owner, file_owner)
            output = subprocess.check_output(
                [client, "lines", path], user=viewer, group=viewer, extra_groups=[]
            )
            return b"parse(item)" in output

        assert is_shown(60002)
        for closed, mode in (source, 0o640), (source.parent, 0o750):
            closed.chmod(mode)
            assert is_shown(viewer) and not is_shown(60002) and not is_shown(viewer, file_owner=60002)
            closed.chmod(0o755)


def test_diff_marks_only_real_changes(tmp_path):
    def release(folder, shift, counts):
        names = [("parse", "shop/views.py"), ("parse", "blog/views.py"), ("render", "shop/views.py")]
        frames = [python(name, f"/srv/{folder}/{file}", 10 + shift) for name, file in names]
        return save(
            tmp_path / f"{folder}.pb.gz",
            [([frame], count) for frame, count in zip(frames, counts, strict=True)],
        )

    before, after = release("v1", 0, [3000, 500, 500]), release("v2", 7, [100, 510, 490])
    diff = report("diff", before, after)
    rows = [(row["file"], row["name"], row["self"]) for row in diff["functions"]]
    assert {
        (file, name): (row["change"], row["significant"], row["share_significant"])
        for file, name, row in rows
    } == {
        ("/srv/v2/shop/views.py", "parse"): (-29 * 10**9, True, True),
        ("/srv/v2/blog/views.py", "parse"): (10**8, False, True),
        ("/srv/v2/shop/views.py", "render"): (-(10**8), False, True),
    }
    assert re.search(
        r"30.0 s +1.00 s +-29.0 s \* +-29.0 s \* +75.0% → +9.1% \*", smolder("diff", before, after).stdout
    )
    assert "within sampling error" in smolder("diff", before, before).stdout
    smolder("diff", before, after, "-o", tmp_path / "change.svg")
    assert "render" in (tmp_path / "change.svg").read_text()


def test_diff_needs_one_unit(profile, tmp_path):
    wall = save(tmp_path / "wall.pb.gz", [([MAIN], 1)], "wall")
    assert "cannot be compared" in smolder("diff", profile, wall, check=False).stderr
    assert report("diff", profile, "-", input=smolder("export", profile).stdout)["all"]["change"] == 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("top", "name a target"),
        ("top 1 --all", "only one target"),
        ("top 0", "not a PID"),
        ("top 1 --since soon", "'soon' is not a time"),
        ("top a.folded --since 1h", "read whole"),
        ("top 1 --frames some", "python, mixed or all"),
        ("top 1 --live", "needs a terminal"),
        ("export 1 -o a.doc", ".pb.gz"),
        ("diff 1", "two profiles"),
        ("diff --all 1h..2h 1h..", "forwards"),
    ],
)
def test_wrong_usage(arguments, message):
    result = smolder(*arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
