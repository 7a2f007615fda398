"""Each format in its real reader, other tools' files in ours, the limits, and failed writes."""

import gzip
import json
import os
import pstats
import re
import resource
import shutil
import signal
import subprocess

import pytest
from conftest import require
from harness import BUILD, parse_folded, smolder
from saved_profiles import encode, field, kernel, message, native, python, save

MODULE, PARSE = python("<module>"), python("Café.parse", first_line=10)
CPU = [("samples", "count"), ("cpu", "nanoseconds")]
CLEAN = "main (a.py:1);f (my (copy)/a.py:5) 60\nmain (a.py:1);std::map<a, b>::at(int) (libx.so);read_[k] 30\n"


@pytest.fixture
def profile(tmp_path):
    samples = [
        ([MODULE, PARSE, PARSE], 300, {"pid": 7}),
        ([MODULE, native("read"), kernel("vfs_read")], 100, {"pid": 7}),
    ]
    return save(tmp_path / "given.pb.gz", samples)


def export(source, path):
    smolder("export", source, "-o", path)
    return path


def run_pprof(*arguments):
    require(shutil.which("go"), "needs Go, for go tool pprof")
    return subprocess.check_output(["go", "tool", "pprof", *arguments])


def pprof_top(path):
    """Self and total milliseconds by name."""
    table = run_pprof("-top", "-unit=ms", "-nodefraction=0", "-symbolize=none", path).decode()
    rows = re.findall(r"^ *(\d+)(?:ms)? +\S+% +\S+% +(\d+)ms +\S+% +(.*?)(?: \(\S*inline\))?$", table, re.M)
    return {name: (int(own), int(total)) for own, total, name in rows}


def test_go_reads_our_pprof_and_we_read_its(profile, tmp_path):
    ours = export(profile, tmp_path / "a.pb.gz")
    assert pprof_top(ours) == {
        "Café.parse": (3000, 3000),
        "<module>": (0, 4000),
        "read": (0, 1000),
        "vfs_read": (1000, 1000),
    }
    (tmp_path / "theirs").write_bytes(run_pprof("-proto", ours))
    assert smolder("export", tmp_path / "theirs").stdout == smolder("export", profile).stdout


def test_a_go_programs_profile(tmp_path):
    require(shutil.which("go"), "needs Go")
    path, source = tmp_path / "cpu.prof", tmp_path / "a.go"
    source.write_text(
        "package a\n" + "".join(f"func F{n}(x int) int {{ return x / {n + 1} }}\n" for n in range(2000))
    )
    subprocess.run(["go", "tool", "compile", "-cpuprofile", path, source], check=True, cwd=tmp_path)
    ours = json.loads(smolder("top", path, "--json").stdout)["functions"]
    assert len(ours) > 10
    own = {name: times[0] for name, times in pprof_top(path).items() if times[0]}
    assert own == {
        name: sum(row["self_weight"] for row in ours if row["name"] == name) // 10**6 for name in own
    }
    assert sum(own.values()) * 10**6 == sum(row["self_weight"] for row in ours)


def test_python_reads_our_pstats(profile, tmp_path):
    stats = pstats.Stats(str(export(profile, tmp_path / "a.pstats")))
    module, parse = ("/app/main.py", 1, "<module>"), ("/app/main.py", 10, "Café.parse")
    assert stats.stats == {
        module: (400, 400, 1.0, 4.0, {}),
        parse: (300, 300, 3.0, 3.0, {module: (300, 300, 0.0, 3.0), parse: (300, 300, 3.0, 3.0)}),
    }
    stats.sort_stats("cumulative").print_stats().print_callers().print_callees()


def test_pstats_has_exact_calls(tmp_path):
    types = [CPU[0], ("calls", "count"), ("primitive_calls", "count"), CPU[1]]
    samples = [
        ([MODULE], (1, 1, 1, 9), {}),
        ([MODULE, PARSE], (0, 2, 2, 0), {}),
        ([PARSE, PARSE], (0, 2**40, 0, 0), {}),
    ]
    (tmp_path / "given").write_bytes(encode(samples, types))
    stats = pstats.Stats(str(export(tmp_path / "given", tmp_path / "a.pstats"))).stats
    key = ("/app/main.py", 10, "Café.parse")
    assert stats[key][:2] == (2, 2**40 + 2) and stats[key][4][key][:2] == (2**40, 0)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.strip().encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        (
            "# made by a tool 2\n\n  "
            + CLEAN.replace("\n", " \t\n\n").replace(";", " ; ").replace(" 60", "\t60.00")
        ).encode(),
        gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    ],
    ids=["clean", "no last newline", "Windows", "returns", "spacing", "gzip members"],
)
def test_folded_as_people_save_it(saved):
    assert smolder("export", "-", input=saved, text=False).stdout.decode() == CLEAN


def test_folded_of_other_tools():
    spied = "<module> (a.py:9);f (a.py:3) 5\n<module> (a.py:9);f (a.py:4) 6\n"
    spied += "<module> (a.py:9);<lambda> (a.py:1) 1\n<module> (a.py:9);<lambda> (a.py:2) 2\n 3\n"
    rows = json.loads(smolder("top", "-", "--json", input=spied).stdout)["functions"]
    assert [(row["name"], row["self"]) for row in rows[:4]] == [
        ("f", 11),
        ("[no Python frame]", 3),
        ("<lambda>", 2),
        ("<lambda>", 1),
    ]
    perf = "gzip;_start;main;[unknown];[unknown];deflate 7\nswapper;[libc.so.6];do_idle_[k] 2\n"
    assert smolder("export", "-", "--frames=all", input=perf).stdout == perf
    assert parse_folded(smolder("export", "-", input="a 2\nb 0.25\n").stdout) == {("a",): 200, ("b",): 25}


def test_lines_that_straddle_blocks():
    text = "".join(f"root;{'x' * (number % 300)}{number}y {number + 1}\n" for number in range(5000))
    assert smolder("export", "-", input=text).stdout == text


def whole_pprof(depth=1, values=(1, 1)):
    return encode([([MODULE] * depth, values, {})], CPU)


def deeply_inlined(frames, samples):
    location = field(4, message(2) + field(4, message(1)) * frames)
    return whole_pprof() + location + field(2, message(2, bytes([1, 1]))) * samples


REFUSED = {
    "it is empty": lambda: b"",
    "line 2: it must end in a space and a count, not in 'a;b'": lambda: b"a 1\na;b\n",
    "line 3: it must end in a space and a count, not in '-4'": lambda: b"a 1\n\nb -4\n",
    "line 1: it has a count but no stack": lambda: b"12\n",
    "not in '1,234'": lambda: b"a 1,234\n",
    "add up to more than": lambda: b"a 99999999999999999999\n",
    "line 1: the stack is deeper than the limit of 16384": lambda: b"a;" * 16384 + b"a 1\n",
    "frame is longer than the limit": lambda: b"a" * 65537 + b" 1\n",
    "longer than the limit of 16 MiB": lambda: gzip.compress(b"a" * (17 << 20), 1),
    "unzips to more than 300 times": lambda: gzip.compress(b"\n" + b" " * (1 << 20)) * 4000,
    "gzip data is cut short": lambda: gzip.compress(CLEAN.encode())[:-3],
    "gzip data is damaged": lambda: gzip.compress(CLEAN.encode())[:-8] + bytes(8),
    "nor a whole pprof profile": lambda: whole_pprof()[:-2],
    "neither folded text in UTF-8": lambda: CLEAN.encode("utf-16"),
    "refers to location 9": lambda: whole_pprof() + field(2, message(9, 1)),
    "function ID 1 is zero or used twice": lambda: whole_pprof() + field(5, message(1)),
    "1 values for 2 sample types": lambda: whole_pprof(values=[1]),
    "a value is negative": lambda: whole_pprof(values=[1, -1]),
    "a stack is deeper than the limit of 16384": lambda: whole_pprof(depth=16385),
    "1 to 256 sample types, not 257": lambda: encode([], [(f"t{n}", "count") for n in range(257)]),
    "limit of 16 frames a byte": lambda: deeply_inlined(frames=10_000, samples=100_000),
    "limit of 4000000 entries": lambda: gzip.compress(whole_pprof() + field(6, b"") * 4_000_000, 1),
}


def under_caps(mebibytes=256, seconds=5):
    resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_files_are_refused_with_the_cause(cause):
    result = smolder("top", "-", input=REFUSED[cause](), text=False, check=False, preexec_fn=under_caps)
    assert (result.returncode, result.stdout) == (1, b"") and cause in result.stderr.decode()


# Each prints folded text without end. 3,052 is the first number of 16,384-frame stacks past 50 million.
ENDLESS = {
    "line 20000001: it has more than the limit of 20000000 stacks": "yes 'a 1'",
    "line 3052: it has more than the limit of 50000000 call paths": f"seq -f '%.0f{';a' * 16383} 1' inf",
    "line 4000001: it has more than the limit of 4000000 functions": "seq inf | sed 's/$/ 1/'",
}


@pytest.mark.parametrize("cause", ENDLESS)
def test_endless_input_ends_at_a_limit(cause):
    with subprocess.Popen(ENDLESS[cause], shell=True, stdout=subprocess.PIPE) as source:
        result = smolder(
            "top", "-", stdin=source.stdout, check=False, preexec_fn=lambda: under_caps(1200, 20)
        )
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


@pytest.mark.parametrize("name", ["a.html", "a.svg", "a.speedscope.json"])
def test_a_file_for_viewing_is_refused_with_the_cure(profile, tmp_path, name):
    assert "save it as .pb.gz" in smolder("top", export(profile, tmp_path / name), check=False).stderr


def test_size_limit_and_deepest_stack(tmp_path):
    with (tmp_path / "huge").open("w") as file:
        file.truncate((2 << 30) + 1)
    assert "limit of 2 GiB" in smolder("top", tmp_path / "huge", check=False, preexec_fn=under_caps).stderr
    assert "neither" in smolder("top", "/dev/zero", check=False, preexec_fn=under_caps).stderr
    deepest = "a;" * 16383 + "a 1\n"
    assert smolder("export", "-", input=deepest).stdout == deepest


def small_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))


@pytest.mark.parametrize("name", ["a.folded", "a.pb.gz", "a.speedscope.json", "a.pstats"])
def test_a_failed_write_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    result = smolder("export", "-", "-o", tmp_path / name, input=CLEAN, check=False, preexec_fn=small_disk)
    assert result.returncode == 1 and "File too large" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


def test_a_killed_write_leaves_nothing(tmp_path):
    def die_at_40_bytes():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))

    result = smolder(
        "export", "-", "-o", tmp_path / "a.folded", input=CLEAN, check=False, preexec_fn=die_at_40_bytes
    )
    assert (result.returncode, list(tmp_path.iterdir())) == (-signal.SIGXFSZ, [])


def test_links_modes_pipes_and_devices(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.folded"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    smolder("export", "-", "-o", link, input=CLEAN)
    assert link.is_symlink() and real.read_text() == CLEAN and real.stat().st_mode & 0o777 == 0o640
    assert "No space" in smolder("export", real, "-o", "/dev/full", check=False).stderr
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen([BUILD / "smolder", "export", real, "-o", tmp_path / "pipe"]):
        assert (tmp_path / "pipe").read_text() == CLEAN
