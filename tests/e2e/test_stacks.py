"""Python frames on every interpreter, held against CPython's own account."""

import contextlib
import math
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from conftest import require
from harness import Daemon, interpreters, oldest_and_newest
from true_stacks import STACKS, assert_true_stacks, callers_of_spin, python_stacks, reported, run, share_under

every_python = pytest.mark.parametrize("python", interpreters(), ids=str)


@pytest.fixture(scope="module")
def daemon(live):
    with contextlib.closing(Daemon("--frequency", 999)) as daemon:
        yield daemon.launch()


def since(*version):
    return [python for python in interpreters() if python.version >= version]


@every_python
def test_stacks_equal_the_interpreters_own(daemon, python):
    pid, output = run(daemon, python.path, STACKS / "shapes.py")
    assert_true_stacks(daemon, output)
    [process] = [
        process for process in daemon.json("ps", "--since", "1h")["processes"] if process["pid"] == pid
    ]
    assert process["python"] == str(python).split("-")[1]
    assert (process["name"], process["problem"]) == ("shapes.py", "")


@every_python
def test_shares_and_total(daemon, python):
    process = daemon.start(python.path, STACKS / "shares.py")
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    stacks = python_stacks(daemon, process.pid)
    seconds = sum(stacks.values()) * daemon.ask(request="status")["period_ns"] / 1e9
    assert seconds == pytest.approx(usage.ru_utime + usage.ru_stime, rel=0.03)
    burning = {stack: count for stack, count in stacks.items() if share_under({stack: 1}, "burn")}
    for name, share in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)]:
        error = 3 * math.sqrt(share * (1 - share) / sum(burning.values()))
        assert share_under(burning, name) == pytest.approx(share, abs=error)


@every_python
def test_reused_addresses_never_give_a_wrong_name(daemon, python):
    pid, distinct_addresses = run(daemon, python.path, STACKS / "recycled.py")
    assert int(distinct_addresses) < 100
    checked = 0
    for stack, count in python_stacks(daemon, pid).items():
        if call := re.search(r"via_(\d) [^;]*;([^;]*)", ";".join(stack)):
            assert re.fullmatch(rf"made_{call[1]} \(same:\d\)|made_x \(file_{call[1]}:\d\)", call[2])
            checked += count
    assert checked > 400


@pytest.mark.parametrize("python", since(3, 11), ids=str)
def test_a_hot_function_does_not_vouch_for_its_successor(daemon, python):
    pid, distinct_addresses = run(daemon, python.path, STACKS / "specialised.py")
    assert int(distinct_addresses) < 20
    calls = (re.search(r"via_(\d) [^;]*;made_(\d)", ";".join(s)) for s in python_stacks(daemon, pid))
    assert {call.groups() for call in calls if call} == {("0", "0"), ("1", "1"), ("2", "2")}


@pytest.mark.parametrize("python", since(3, 12), ids=str)
def test_perf_trampolines_and_the_jit(daemon, python):
    environment = {**os.environ, "PYTHON_JIT": "1"}
    assert_true_stacks(daemon, run(daemon, python.path, STACKS / "shapes.py", env=environment)[1])
    # With a C call for each Python call, 3.12 allows no depth of 1,000.
    pid, output = run(daemon, python.path, "-X", "perf", STACKS / "shapes.py", 100)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"/tmp/perf-{pid}.map")
    assert_true_stacks(daemon, output)


@pytest.mark.parametrize("python", since(3, 8), ids=str)
def test_subinterpreters(daemon, python):
    assert_true_stacks(daemon, run(daemon, python.path, STACKS / "families.py", "subinterpreter")[1])


@every_python
def test_python_calling_c_calling_python(daemon, python):
    pid, _ = run(daemon, python.path, STACKS / "sorting.py")
    stacks = {s: n for s, n in daemon.stacks(pid, "--frames", "all").items() if share_under({s: 1}, "burn")}
    # A stripped interpreter has no name for its sort.
    sort = r"\[unknown\]" if python.origin == "system" else r"\w*sort\w*"
    in_order = re.compile(rf"<module> .*;outer .*;{sort} \((lib)?python.*;key .*;burn ")
    ordered = sum(count for stack, count in stacks.items() if in_order.search(";".join(stack)))
    assert ordered >= 0.97 * sum(stacks.values()) > 50


def test_an_extension_between_python_frames(daemon, tmp_path):
    source = """
        #include <Python.h>
        __attribute__((noinline)) PyObject *relay(PyObject *callable) {
            PyObject *result = PyObject_CallNoArgs(callable);
            Py_XDECREF(result);
            Py_RETURN_NONE;
        }
        static PyObject *call(PyObject *self, PyObject *callable) { return relay(callable); }
        static PyMethodDef methods[] = {{"call", call, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "bridge", .m_methods = methods};
        PyMODINIT_FUNC PyInit_bridge(void) { return PyModule_Create(&module); }
    """
    compiler = ["cc", "-O2", "-fomit-frame-pointer", "-shared", "-fPIC", "-I", sysconfig.get_path("include")]
    subprocess.run([*compiler, "-xc", "-", "-o", tmp_path / "bridge.so"], input=source, text=True, check=True)
    script = (
        "import bridge, spinning\ndef inner(): spinning.burn(0.2)\ndef outer(): bridge.call(inner)\nouter()"
    )
    pid, _ = run(daemon, "/usr/bin/python3", "-c", script, cwd=tmp_path, env={"PYTHONPATH": str(STACKS)})
    stacks = [stack for stack in daemon.stacks(pid) if share_under({stack: 1}, "burn")]
    expected = ("<module> (<string>:1)", "outer (<string>:3)", "relay (bridge.so)", "inner (<string>:2)")
    assert {stack[:4] for stack in stacks} == {expected}


def test_numpy_is_named_under_a_whole_python_stack(daemon):
    script = (
        "import numpy, time\n"
        "def multiply(m): return m @ m\n"
        "def work(m):\n"
        "    end = time.process_time() + 0.3\n"
        "    while time.process_time() < end: multiply(m)\n"
        "work(numpy.ones((200, 200)))"
    )
    pid, _ = run(daemon, "/usr/bin/python3", "-c", script, env={"OPENBLAS_NUM_THREADS": "1"})
    in_blas = {
        stack: n for stack, n in daemon.stacks(pid).items() if any("dgemm" in frame for frame in stack)
    }
    assert sum(in_blas.values()) > 100
    python = {tuple(frame for frame in stack if "<string>" in frame) for stack in in_blas}
    assert python == {("<module> (<string>:1)", "work (<string>:3)", "multiply (<string>:2)")}


@pytest.mark.parametrize("python", oldest_and_newest(), ids=str)
def test_past_the_cap_the_leaf_end_is_kept(daemon, python):
    pid, output = run(daemon, python.path, STACKS / "too_deep.py")
    [whole] = reported(output)[pid]
    for kept in callers_of_spin(python_stacks(daemon, pid)) or [()]:
        assert kept[0] == "[truncated]"
        assert 2040 < len(kept) <= 2048
        assert kept[1:] == whole[1 - len(kept) :]


@pytest.mark.parametrize(
    "python", oldest_and_newest(since=(3, 11)) + [p for p in since(3, 13) if p.free_threaded], ids=str
)
def test_odd_names_come_out_readable(daemon, python):
    pid, _ = run(daemon, python.path, STACKS / "odd_names.py")
    frames = {re.sub(r":\d+\)$", ")", frame) for stack in python_stacks(daemon, pid) for frame in stack}
    assert frames >= {
        "café (/données/é.py)",
        "函数 (/路径/文件.py)",
        "𐐀eseret (/🔥.py)",
        r"a:b\x0ac (/semi:colon\x0a.py)",
        r"<b>&amp: (/\x1b[31mred\xff.py)",
        "subclass (/subclass.py)",
    }
    assert any("<module> (/large.py:5001)" in stack for stack in python_stacks(daemon, pid))


def test_an_unreadable_page_costs_one_marked_frame(daemon):
    require(since(3, 11), "needs bytecode inside the code object, as from CPython 3.11")
    environment = {"MALLOC_MMAP_THRESHOLD_": "65536"}
    pid, _ = run(daemon, since(3, 11)[0].path, STACKS / "families.py", "hidden_code", env=environment)
    stacks = {tuple(frame.split(" (")[0] for frame in stack) for stack in python_stacks(daemon, pid)}
    expected = ("<module>", "hidden_code", "[unreadable frame]", "hidden_code.<locals>.leaf", "burn")
    assert {stack[:5] for stack in stacks if "burn" in stack} == {expected}


@pytest.mark.parametrize("python", [python for python in interpreters() if python.version < (3, 13)], ids=str)
def test_reused_addresses_never_give_a_wrong_line(daemon, python):
    for padding in 0, 100:
        pid, _ = run(daemon, python.path, STACKS / "moved_lines.py", padding)
        stacks = map(";".join, python_stacks(daemon, pid))
        calls = filter(None, (re.search(r"on_line_(\d).*;made \(same:(\d+)\);burn", each) for each in stacks))
        assert {(int(call[1]), int(call[2]) - padding) for call in calls} == {(3, 3), (5, 5)}


def has_library(python):
    name = "libpython{}.{}*.so".format(*python.version)
    return python.origin == "system" or any((Path(python.path).parent.parent / "lib").glob(name))


@pytest.mark.parametrize("python", filter(has_library, since(3, 11)), ids=str)
def test_each_life_of_an_embedded_interpreter_has_its_own_names(daemon, python, tmp_path):
    names = "'INCLUDEPY', 'LIBDIR', 'LDVERSION', 'prefix'"
    script = f"import sysconfig; print(*sysconfig.get_config_vars({names}))"
    headers, libraries, version, prefix = run(daemon, python.path, "-c", script)[1].split()
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", f"-lpython{version}"]
    built = subprocess.run(["cc", "-I", headers, STACKS / "lives.c", *link, "-o", tmp_path / "lives"])
    require(built.returncode == 0, f"{python} has no library to embed")
    # The daemon must have met this library: until it has, ticks have no stacks.
    run(daemon, tmp_path / "lives", env={"PYTHONHOME": prefix})
    daemon.smolder("ps")
    pid, _ = run(daemon, tmp_path / "lives", env={"PYTHONHOME": prefix})
    jobs = {frame.split()[0] for stack in python_stacks(daemon, pid) for frame in stack if "job_" in frame}
    assert jobs == {f"job_{letter}" for letter in "abcdefghijkl"}


@pytest.mark.parametrize("python", [python for python in interpreters() if not python.free_threaded], ids=str)
def test_samples_say_who_holds_the_gil_and_who_collects(daemon, python):
    pid, _ = run(daemon, python.path, STACKS / "collecting.py")

    def count(name, *flags):
        return sum(n for stack, n in daemon.stacks(pid, *flags).items() if share_under({stack: 1}, name))

    assert count("computing", "--gil") > 0.95 * count("computing")
    assert count("compressing", "--gil") < 0.05 * count("compressing")
    top = daemon.json("top", pid)
    # Before 3.7 the collector's flag has no name in the file.
    expected = count("collecting") / top["samples"] if python.version >= (3, 7) else 0
    assert top["collector_share"] == pytest.approx(expected, abs=0.08)
