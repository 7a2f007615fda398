"""Fixtures for every test, and the closing count."""

import contextlib
import os
import signal
import subprocess

import pytest
from harness import WORKLOADS, Daemon


def require(condition, reason):
    """Skips the test unless the condition holds. CI has everything, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def live():
    """For tests that load BPF programs."""
    require(os.geteuid() == 0, "sampling needs root: run `sudo make test`")
    try:
        Daemon().launch().close()
    except (OSError, AssertionError) as error:
        require(False, f"this host cannot sample: {error}")


@pytest.fixture
def start_daemon(live):
    """Starts daemons with extra flags, and ends them and their programs after the test."""
    daemons = []

    def start(*arguments):
        daemons.append(Daemon(*arguments))
        return daemons[-1].launch()

    yield start
    for daemon in daemons:
        daemon.close()


@pytest.fixture
def daemon(start_daemon):
    """Samples at ten times the default rate, so that a short workload gives enough samples."""
    return start_daemon("--frequency", 999)


@pytest.fixture(scope="module")
def shared_daemon(live):
    """One for a whole file, at the default rate, for tests that only make recordings and dumps."""
    with contextlib.closing(Daemon()) as daemon:
        yield daemon.launch()


@pytest.fixture
def scene(shared_daemon):
    """Starts workloads/waiting.py with an interpreter and arguments, and ends it after the test."""
    with contextlib.ExitStack() as started:

        def start(python, *arguments):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = shared_daemon.start(python, WORKLOADS / "waiting.py", *arguments, **pipes)
            started.enter_context(process)
            started.callback(process.kill)
            assert process.stdout.readline() == "ready\n"
            return process

        yield start


@pytest.fixture
def private(live, monkeypatch):
    """For tests in which the client starts a daemon of its own."""
    monkeypatch.delenv("SMOLDER_SOCKET", raising=False)
    require(not os.path.exists("/run/smolder/smolder.sock"), "the installed daemon would answer instead")


@pytest.fixture(autouse=True)
def without_sudo(monkeypatch):
    """Under `sudo make test`, `run` and `record` would act as a user who cannot reach the tests' folders."""
    monkeypatch.delenv("SUDO_UID", raising=False)


@pytest.hookimpl(tryfirst=True)
def pytest_configure():
    """A shell's background job ignores SIGINT, and so would every program that a test interrupts."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    if "live" in item.fixturenames:
        item.add_marker("live")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
