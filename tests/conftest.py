"""Fixtures for every test, and the closing count."""

import os

import pytest
from harness import Daemon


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


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
