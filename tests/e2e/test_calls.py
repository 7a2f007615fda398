"""`smolder run --calls` gives cProfile's counts, however Python is started."""

import json
import marshal
import os
import subprocess
import sys

import pytest
from harness import WORKLOADS, interpreters, oldest_and_newest

COUNTED = WORKLOADS / "counted.py"


@pytest.fixture
def count(shared_daemon, tmp_path):
    """Runs a command, and gives its pstats entries."""

    def run(*command, **options):
        result = shared_daemon.run("--calls", "-o", tmp_path / "a.pstats", "--", *command, **options)
        assert "inflated" in result.stderr and "smolder:" not in result.stderr
        return marshal.loads((tmp_path / "a.pstats").read_bytes())

    return run


def calls_by_name(entries, *files):
    """Primitive calls and all calls, added up over the functions of one name."""
    counts = {}
    for (file, _, name), (primitive, calls, *_) in entries.items():
        if file.endswith(files) and calls:
            name = name.rpartition(".")[2]
            earlier = counts.get(name, (0, 0))
            counts[name] = (earlier[0] + primitive, earlier[1] + calls)
    return counts


@pytest.mark.parametrize("python", interpreters(), ids=str)
def test_threads_forks_and_subprocesses_all_count(count, python):
    counts = calls_by_name(count(python.path, COUNTED), "counted.py")
    expected = {"fibonacci": (1, 177), "in_thread": (4, 4), "repeat": (7, 7), "leaf": (4321, 4321)}
    assert {name: counts[name] for name in expected} == expected


@pytest.mark.parametrize("python", oldest_and_newest(), ids=str)
def test_the_demo_counts_equal_cprofiles(count, python, tmp_path):
    demo = [WORKLOADS / "earthquakes.py", "--records=200"]
    subprocess.run([python.path, "-m", "cProfile", "-o", tmp_path / "theirs", *demo], check=True)
    as_json = "import json, pstats, sys; print(json.dumps([[k, v[:2]] for k, v in pstats.Stats(sys.argv[1]).stats.items()]))"  # noqa: E501
    listed = json.loads(subprocess.check_output([python.path, "-c", as_json, tmp_path / "theirs"]))
    theirs = {tuple(key): value for key, value in listed}
    ours = count(python.path, *demo)
    files = ("earthquakes.py", "_strptime.py")
    assert calls_by_name(ours, *files) == calls_by_name(theirs, *files)
    assert calls_by_name(ours, *files)["_strptime"] == (200 * 24, 200 * 24)
    [built_in] = [key for key in theirs if key[0] == "~" and "strptime" in key[2]]
    assert ours[built_in][1] == 200 * 24


@pytest.mark.parametrize("python", oldest_and_newest(), ids=str)
def test_counts_and_times_share_a_row(shared_daemon, python):
    command = [python.path, "earthquakes.py", "--records=200"]
    result = shared_daemon.run("--calls", "--json", "--limit=0", "--frequency=999", *command, cwd=WORKLOADS)
    [row] = [row for row in json.loads(result.stderr)["functions"] if row["name"] == "distance_km"]
    assert row["calls"] == 200 * 36 and row["total"] > 0


@pytest.mark.parametrize("way", ["module", "code", "launcher"])
def test_every_way_to_start_python(count, tmp_path, way):
    launcher = tmp_path / "launcher"
    launcher.write_text(f"#!{sys.executable}\nimport counted\n")
    launcher.chmod(0o755)
    command = {
        "module": [sys.executable, "-m", "counted"],
        "code": [sys.executable, "-c", "import counted"],
        "launcher": [launcher],
    }[way]
    environment = {**os.environ, "PYTHONPATH": str(WORKLOADS), "PYTHONDONTWRITEBYTECODE": "1"}
    assert calls_by_name(count(*command, 25, env=environment), "counted.py")["leaf"] == (25, 25)


@pytest.mark.parametrize("python", oldest_and_newest(), ids=str)
def test_the_program_sees_its_own_sitecustomize_and_path(shared_daemon, python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 'mine'\n")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [python.path, "-c", "import sitecustomize, sys; print(sitecustomize.MINE + str(sys.path))"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "TMPDIR": str(scratch)}
    alone = subprocess.check_output(command, env=environment, text=True)
    assert shared_daemon.run("--calls", "--", *command, env=environment).stdout == alone
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-I", "-c", "pass"], "no calls were counted"),
        (["-c", "import os; os.kill(os.getpid(), 9)"], "1 of 1 processes are missing"),
    ],
)
def test_missing_counts_are_reported(shared_daemon, arguments, message):
    assert message in shared_daemon.run("--calls", "--", sys.executable, *arguments, check=False).stderr
