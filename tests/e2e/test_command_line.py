"""Help, and the slips that a newcomer makes."""

import subprocess

import pytest
from harness import BUILD, smolder


@pytest.mark.parametrize("command", ["top", "serve"])
def test_help_for_one_command(command):
    text = smolder("help", command).stdout
    assert f"smolder {command}" in text and text == smolder(command, "--help").stdout


@pytest.mark.parametrize("command", [["smolder", "top"], ["smolderd"]])
def test_the_c_locale_changes_no_text(command):
    def run(*arguments):
        line = [BUILD / command[0], *command[1:], *arguments]
        return subprocess.run(line, env={"LC_ALL": "C"}, capture_output=True, encoding="utf-8")

    assert "[OPTION…]" in run("--help").stdout
    assert "é" in run(*(["--all", "--since=é"] if command[1:] else ["--retention=é"])).stderr


@pytest.mark.parametrize("command", ["doctor", "ps", "serve", "status"])
def test_a_stray_argument_is_refused(command):
    result = smolder(command, "4242", check=False)
    assert result.returncode == 2 and f"{command} takes only options, not '4242'" in result.stderr


def test_a_service_given_as_a_file(tmp_path):
    result = smolder("top", "web", "--since=1h", cwd=tmp_path, check=False)
    assert result.returncode == 1 and "write --service web" in result.stderr


def test_a_script_given_without_its_interpreter(shared_daemon):
    result = shared_daemon.run("script.py", check=False)
    assert result.returncode == 127 and "put its interpreter first" in result.stderr
