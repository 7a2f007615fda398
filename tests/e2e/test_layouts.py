"""Smolder's tables and its line decoder against each interpreter's own. Needs no privileges."""

import os
import re
import subprocess

import pytest
from conftest import require
from harness import ROOT, interpreters
from true_stacks import STACKS

SOURCES = ["python", "layouts", "object_layout", "image", "machine_code", "line_table"]
# A seeded choice from the standard library; 1000 takes all of it.
MODULES = os.environ.get("SMOLDER_TEST_MODULES", "25")
every_python = pytest.mark.parametrize("python", interpreters(), ids=str)


def output(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("layouts") / "libinterpreters.so"
    flags = output("pkg-config", "--cflags", "--libs", "glib-2.0").split()
    sources = [ROOT / "daemon" / "python" / f"{name}.c" for name in SOURCES]
    sources.append(ROOT / "daemon" / "native" / "elf_file.c")
    output(
        "cc",
        "-O1",
        "-DXXH_INLINE_ALL",
        "-shared",
        "-fPIC",
        "-D_GNU_SOURCE",
        "-I",
        ROOT,
        "-o",
        path,
        *sources,
        *flags,
    )
    return path


@every_python
def test_offsets_equal_the_headers(library, python, tmp_path):
    script = "import sysconfig; print(sysconfig.get_path('include')); print(open('/proc/self/maps').read())"
    headers, *maps = output(python.path, "-c", script).splitlines()
    require(os.path.exists(f"{headers}/Python.h"), f"{python} has no headers")
    files = {line.split()[-1] for line in maps if re.search(r"r-xp.*/(lib)?python[^/]*$", line)}
    includes = ["-I", ROOT, "-I", headers, "-I", f"{headers}/internal"]
    includes += output("pkg-config", "--cflags", "glib-2.0").split()
    output("cc", "-w", *includes, STACKS / "check_layout.c", library, "-o", tmp_path / "check")
    assert output(tmp_path / "check", *files) == ""
    if python.version[:2] == (3, 12):
        # What is found without symbols must be what the symbol says, or nothing.
        for path in files:
            output("strip", path, "-o", tmp_path / os.path.basename(path))
        stripped = [tmp_path / os.path.basename(path) for path in files]
        counter = ["env", "PRINT_COUNTER=1", tmp_path / "check"]
        assert output(*counter, *stripped) in (output(*counter, *files), "0 0")


@every_python
def test_lines_agree_at_every_offset(library, python):
    assert int(output(python.path, "-W", "ignore", STACKS / "check_lines.py", library, MODULES)) > 20000
