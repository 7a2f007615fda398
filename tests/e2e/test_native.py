"""Native frames of live processes: hard kinds of code, and each place that debug information can be in."""

import os
import re
import subprocess
import sys

import pytest
from conftest import require
from harness import WORKLOADS, interpreters, wait_until

SOURCES = WORKLOADS / "native"
GAP = "[native frames missing]"


def shell(directory, script):
    subprocess.run(
        ["sh", "-ec", script], cwd=directory, check=True, env={**os.environ, "SOURCES": str(SOURCES)}
    )


def profile(daemon, *command, **options):
    process = daemon.start(*command, **options)
    assert process.wait(120) == 0
    return daemon.stacks(process.pid, "--frames", "all"), process.pid


def call(daemon, *functions):
    return profile(daemon, sys.executable, SOURCES / "call.py", *functions)


def inside(stacks, library, function):
    """Counts the user-space frames from `function` on, without the library's name."""
    found = {}
    for stack, count in stacks.items():
        if f"{function} ({library})" in stack:
            assert stack[0].startswith("_start ") and GAP not in stack, stack
            start = stack.index(f"{function} ({library})")
            assert any(frame.startswith("call (") for frame in stack[:start]), stack
            key = ";".join(frame for frame in stack[start:] if not frame.endswith("_[k]")).replace(
                f" ({library})", ""
            )
            found[key] = found.get(key, 0) + count
    assert sum(found.values()) > 50, stacks
    return found


def hottest(stacks):
    return max(stacks, key=stacks.get)


def test_kinds_of_frames(daemon, tmp_path):
    shell(tmp_path, 'cc -O2 -shared -fPIC -o kinds.so "$SOURCES/kinds.c"')
    kinds = ["plt", "vdso", "signal", "expression", "assembly", "languages"]
    stacks, _ = call(daemon, *(f"{tmp_path}/kinds.so:through_{kind}" for kind in kinds))
    found = {kind: inside(stacks, "kinds.so", f"through_{kind}") for kind in kinds}
    assert not [stack for stack in stacks if GAP in stack and "kinds.so" in str(stack)]

    # A stub is one instruction, and in some runs the CPU takes no interrupt there.
    def through_stub():
        return inside(call(daemon, f"{tmp_path}/kinds.so:through_plt")[0], "kinds.so", "through_plt")

    wait_until(lambda: "through_plt;nothing@plt" in through_stub(), "a sample in the stub")
    assert any(
        re.fullmatch(r"through_vdso;clock_gettime \(libc.*\(\[vdso\]\)", stack) for stack in found["vdso"]
    )
    assert re.fullmatch(r"through_signal;raise .*;\[signal handler\];handler;spin", hottest(found["signal"]))
    assert hottest(found["expression"]) == "through_expression;expression;spin"
    assert hottest(found["assembly"]) == "through_assembly;assembly"
    assert hottest(found["languages"]) == (
        "through_languages;quakes::Catalog<int>::sort;quakes::parse;quakes.Catalog.load_all;spin"
    )


def test_giant_frames_are_learnt(daemon, tmp_path):
    source = """
        __attribute__((noinline)) static void spin(void) { for (volatile int i = 0; i < 100000000; i++); }
        int giant(int depth) {
            volatile char locals[500000];
            locals[0] = depth ? giant(depth - 1) : (spin(), 0);
            return locals[0];
        }
        void enter(void) { giant(2); }
    """
    (tmp_path / "giant.c").write_text(source)
    shell(tmp_path, "cc -O1 -shared -fPIC -o giant.so giant.c")
    call(daemon, f"{tmp_path}/giant.so:enter")
    stacks, _ = call(daemon, f"{tmp_path}/giant.so:enter")
    assert hottest(inside(stacks, "giant.so", "enter")) == "enter;giant;giant;giant;spin"


BUILD_LIBRARY = 'cc -O2 -g -shared -fPIC -fno-toplevel-reorder -o lib.so "$SOURCES/inlining.c" '
SPLIT = "; objcopy --only-keep-debug $pack lib.so lib.debug; strip lib.so"
SPLIT += "; objcopy --add-gnu-debuglink=lib.debug lib.so"
OTHER_BUILD = '; cc -O0 -g -shared -fPIC -Dhidden=wrong -o lib.debug "$SOURCES/inlining.c"'
INLINED, NAMED, NAMELESS = "run;hidden;inlined", "run;hidden", "run;[unknown]"
DEBUG_INFORMATION = {
    "in-the-file": (BUILD_LIBRARY, INLINED),
    "dwarf-4-lto": (BUILD_LIBRARY + "-gdwarf-4 -flto", INLINED),
    "debuglink": (BUILD_LIBRARY + SPLIT, INLINED),
    "debuglink-by-checksum": (
        BUILD_LIBRARY + "-Wl,--build-id=none" + SPLIT + "; mkdir .debug; mv lib.debug .debug",
        INLINED,
    ),
    "compressed": ("pack=--compress-debug-sections; " + BUILD_LIBRARY + SPLIT, INLINED),
    "zstd": ("pack=--compress-debug-sections=zstd; " + BUILD_LIBRARY + SPLIT, INLINED),
    "dwz": (BUILD_LIBRARY + "; cp lib.so twin.so; dwz -m shared.debug lib.so twin.so", INLINED),
    "symbols-only": (BUILD_LIBRARY + "; strip --strip-debug lib.so", NAMED),
    "minidebuginfo": (
        BUILD_LIBRARY
        + "; objcopy --only-keep-debug lib.so mini; objcopy -S --keep-symbol=hidden mini; xz mini"
        "; strip lib.so; objcopy --add-section .gnu_debugdata=mini.xz lib.so",
        NAMED,
    ),
    "stripped": (BUILD_LIBRARY + "; strip lib.so", NAMELESS),
    "another-build": (BUILD_LIBRARY + SPLIT + OTHER_BUILD, NAMELESS),
    "another-checksum": (BUILD_LIBRARY + "-Wl,--build-id=none" + SPLIT + OTHER_BUILD, NAMELESS),
    "fifo": (BUILD_LIBRARY + SPLIT + "; rm lib.debug; mkfifo lib.debug", NAMELESS),
    "too-large-unpacked": (
        BUILD_LIBRARY + "; truncate -s 8M zeros; objcopy --add-section .debug_addr=zeros lib.so"
        "; objcopy --compress-debug-sections lib.so",
        NAMED,
    ),
}


def test_debug_information(daemon, tmp_path):
    """One process unloads each library before it loads the next, mostly at the same address."""
    for name, (script, _) in DEBUG_INFORMATION.items():
        (tmp_path / name).mkdir()
        shell(tmp_path / name, f"{script}; mv lib.so {name}.so")
    stacks, pid = call(daemon, *(f"{tmp_path}/{name}/{name}.so:run" for name in DEBUG_INFORMATION))
    found = {name: hottest(inside(stacks, f"{name}.so", "run")) for name in DEBUG_INFORMATION}
    assert found == {name: expected for name, (_, expected) in DEBUG_INFORMATION.items()}
    places = {
        (row["file"], row["line"])
        for row in daemon.json("top", pid, "--frames", "all", "--limit", 0)["functions"]
        if row["name"] == "inlined"
    }
    assert places == {(str(SOURCES / "inlining.c"), 11)}


def test_build_id_under_the_root_of_the_process(daemon, tmp_path):
    require(os.path.isdir("/usr/lib/debug"), "there is no /usr/lib/debug to mount over")
    shell(
        tmp_path,
        BUILD_LIBRARY + "-Wl,--build-id=0xabcdef0123456789; mkdir -p debug/.build-id/ab"
        "; objcopy --only-keep-debug lib.so debug/.build-id/ab/cdef0123456789.debug; strip lib.so",
    )
    script = 'mount --bind debug /usr/lib/debug && exec "$@"'
    command = [sys.executable, "-i", SOURCES / "call.py", "./lib.so:run"]
    process = daemon.start(
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        *command,
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    assert process.stderr.read(3) == ">>>"
    assert hottest(inside(daemon.stacks(process.pid, "--frames", "all"), "lib.so", "run")) == INLINED


@pytest.mark.parametrize("way", ["perf", "jit"])
def test_generated_code(daemon, way):
    probe = {
        "perf": "import sys; assert sys.is_stack_trampoline_active()",
        "jit": "import sys; assert sys._jit.is_enabled()",
    }[way]
    commands = [
        [python.path, "-X", "perf"] if way == "perf" else ["env", "PYTHON_JIT=1", python.path]
        for python in interpreters()
        if python.version >= (3, 12) and not python.free_threaded
    ]
    commands = [
        c
        for c in commands
        if subprocess.run([*c, "-c", probe], capture_output=True, check=False).returncode == 0
    ]
    require(commands, f"no interpreter here has {way}")
    for command in commands[:1] + commands[1:][-1:]:
        stacks, _ = profile(daemon, *command, SOURCES / "generated.py")
        assert sum(count for stack, count in stacks.items() if "[generated code]" in stack) > 50
        assert sum(count for stack, count in stacks.items() if GAP in stack) <= sum(stacks.values()) / 100
        # Every call of `key` has the same callers. A recovery that skipped the eval call would show others.
        callers = {
            stack[: index + 1]
            for stack in stacks
            for index, frame in enumerate(stack)
            if frame.startswith("key (") and GAP not in stack and len(stack) > index + 1
        }
        assert len({tuple(frame for frame in stack if not frame.startswith("_Py")) for stack in callers}) == 1
