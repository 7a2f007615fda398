"""Runs each C unit test program."""

import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in Path(__file__).parent.glob("test_*.c")))
def test_program(name):
    subprocess.run([BUILD / "unit" / name], cwd=ROOT, check=True, timeout=120)
