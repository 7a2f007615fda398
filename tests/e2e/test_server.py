"""The socket: its protocol, who sees what, and callers that behave badly."""

import contextlib
import grp
import json
import os
import resource
import socket
import subprocess
import threading

import pytest
from clients import Caller, ask, error_code, generate_history, sample_count, spin, start_spinner
from conftest import require
from harness import BUILD, Daemon, wait_until

OWNER, STRANGER = 1234, 4321
GENERATED = {"service": "shop", "since_us": 1}


@pytest.fixture(scope="module")
def served(live):
    """A daemon whose history has a service of user 1000 with a reply of many parts."""
    with contextlib.closing(Daemon("--frequency", 999)) as daemon:
        daemon.generated = generate_history(daemon.state, "--hours", 0.2, "--stacks", 0)["samples"]
        yield daemon.launch()


def clients(daemon):
    return daemon.ask(request="status")["daemon"]["clients"] - 1


def test_socat_and_jq_are_enough(served):
    request = '{"version":1,"request":"status"}'
    command = f"echo '{request}' | socat -t 60 - UNIX-CONNECT:{served.socket} | jq -r .history.state"
    assert subprocess.check_output(command, shell=True, text=True) == "ok\n"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"hello", "not a JSON object"),
        (b'{"request":"\xff"}', "not a JSON object"),
        (b"[" * 10000, "not a JSON object"),
        (b'{"version":2,"request":"status"}', '"version": 1'),
        (b'{"version":1,"request":"dance"}', "no request 'dance'"),
        (b'{"version":1,"request":"profile"}', "exactly one"),
        (b'{"version":1,"request":"profile","pid":-1}', "'pid' must be"),
        (b'{"version":1,"request":"profile","all":true,"since":5}', "no field 'since'"),
        (b'{"version":1,"request":"stop"}', "no recording"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_explained_and_the_connection_goes_on(served, line, complaint):
    with Caller(served) as caller:
        caller.sendall(line + b"\r\n\n")
        error = caller.reply()["error"]
        assert error["code"] == "usage" and complaint in error["message"]
        assert caller.ask("status")[0]["pid"] == served.process.pid


def test_an_endless_request_is_refused_at_the_limit(served):
    with Caller(served) as caller:
        caller.sendall(b" " * (16 << 10))
        assert error_code(caller.parts()) == "limit" and caller.reply() is None


def test_requests_sent_together_are_answered_in_order(served):
    with Caller(served) as caller:
        caller.request("timeline", **GENERATED)
        caller.request("counters")
        caller.shutdown(socket.SHUT_WR)
        assert sum(caller.reply()["cpu_ns"]) == served.generated * 10_000_000
        assert "services" in caller.reply() and caller.reply() is None


def test_a_large_profile_comes_in_parts(served):
    assert len(ask(served, "profile", packed=True, **GENERATED)) > 1
    assert served.json("top", "--service", "shop", "--since", "1h")["samples"] == served.generated


def test_users_see_only_what_they_could_have_ptraced(served):
    plain = spin(start_spinner(served, user=OWNER))
    protected = spin(start_spinner(served, "--protected", user=OWNER))
    for kind in ("profile", "timeline", "dump", "record"):
        assert error_code(ask(served, kind, OWNER, pid=plain.pid)) is None
        assert error_code(ask(served, kind, STRANGER, pid=plain.pid)) == "denied"
        assert error_code(ask(served, kind, OWNER, pid=protected.pid)) == "denied"
    assert error_code(ask(served, "record", STRANGER, pid=os.getppid(), descendants=True)) == "denied"
    assert [process["pid"] for process in ask(served, "processes", OWNER)[0]["processes"]] == [plain.pid]

    plain.communicate()
    protected.communicate()
    served.ask(request="close_window")
    assert sample_count(ask(served, "profile", OWNER, pid=plain.pid)) > 0
    assert error_code(ask(served, "profile", STRANGER, pid=plain.pid)) == "denied"
    assert error_code(ask(served, "profile", OWNER, pid=protected.pid)) == "denied"
    for kind, fields in [
        ("status", {}),
        ("counters", {}),
        ("processes", {"since_us": 1}),
        ("profile", {"all": True}),
        ("window", {"merge": True}),
    ]:
        text = json.dumps(ask(served, kind, STRANGER, **fields))
        assert "error" not in text and "spinning" not in text and "shop" not in text


def test_a_recording_leaves_out_descendants_of_another_user(served):
    with Caller(served, OWNER) as caller:
        assert caller.ask("record", descendants=True) == [{"recording": True}]
        own, other = spin(start_spinner(served, user=OWNER)), spin(start_spinner(served, user=STRANGER))
        pids = {process["pid"] for part in caller.ask("stop") for process in part["processes"]}
    assert own.pid in pids and other.pid not in pids


def test_the_group_sees_everything(live, tmp_path):
    """The daemon gets a group file of its own, in a mount namespace."""
    group = max(entry.gr_gid for entry in grp.getgrall() if entry.gr_gid < 60000) + 1
    (tmp_path / "group").write_text(f"smolder:x:{group}:\n")
    with contextlib.closing(Daemon()) as daemon:
        script = 'mount --bind "$0" /etc/group && exec "$@"'
        places = ["--socket", daemon.socket, "--state-dir", daemon.state, "--cgroup", daemon.cgroup.path]
        command = ["unshare", "--mount", "sh", "-c", script, tmp_path / "group", BUILD / "smolderd", *places]
        daemon.process = subprocess.Popen(command)
        wait_until(daemon._answers, "the daemon to answer")
        assert ask(daemon, "status", STRANGER, groups=[5, group])[0]["sees_all"]
        assert ask(daemon, "status", group)[0]["sees_all"]
        assert not ask(daemon, "status", STRANGER, groups=[5])[0]["sees_all"]


def test_a_pid_from_another_namespace_is_refused(served):
    spinner = spin(start_spinner(served))
    client = ["unshare", "--pid", "--fork", BUILD / "smolder", "--socket", served.socket, "top"]
    result = subprocess.run([*client, str(spinner.pid)], capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "another PID namespace" in result.stderr
    subprocess.run([*client, "--all", "--since", "1s"], capture_output=True, check=True)


def test_recordings_are_bounded_and_end_with_their_callers(served):
    spinner = spin(start_spinner(served, user=OWNER), 0)
    assert error_code(ask(served, "record", OWNER, pid=spinner.pid, frequency_hz=1001)) == "limit"
    with contextlib.ExitStack() as callers:
        codes = [
            error_code(callers.enter_context(Caller(served, OWNER)).ask("record", pid=spinner.pid))
            for _ in range(5)
        ]
        assert codes == [None] * 4 + ["limit"]
        codes = [
            error_code(callers.enter_context(Caller(served)).ask("record", pid=spinner.pid))
            for _ in range(13)
        ]
        assert codes == [None] * 12 + ["limit"]
    wait_until(lambda: served.ask(request="status")["daemon"]["recordings"] == 0, "the recordings to end")


def test_a_thousand_callers_crowd_out_nobody(served):
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    require(hard_limit >= 2048, "too few descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with contextlib.ExitStack() as callers:
        patient = callers.enter_context(Caller(served, OWNER))
        crowd = [callers.enter_context(Caller(served, STRANGER)) for _ in range(1000)]
        assert "version" in crowd[-1].ask("status")[0]
        assert clients(served) == 128 + 1
        assert "version" in patient.ask("status")[0]
    wait_until(lambda: clients(served) == 0, "the connections to end")


def test_callers_that_never_read_or_vanish_hold_up_nobody(served):
    with contextlib.ExitStack() as callers:
        for _ in range(20):
            hog = callers.enter_context(Caller(served, 1000))
            for _ in range(10):
                hog.request("profile", packed=True, **GENERATED)
            with Caller(served, 1000) as vanishing:
                vanishing.request("profile", **GENERATED)
        assert sample_count(ask(served, "profile", pid=spin(start_spinner(served)).pid)) > 0
        wait_until(lambda: clients(served) < 20, "a stalled caller to be dropped")
        status = served.ask(request="status")
        assert status["samples"]["lost"]["ring_full"] == 0
        assert status["daemon"]["memory_bytes"] < 160 << 20
    wait_until(lambda: clients(served) == 0, "the connections to end")


def test_the_largest_query_again_and_again_holds_up_nobody(served):
    answers, done = [], threading.Event()

    def repeat(caller):
        with caller:
            while not done.is_set():
                answers.append(error_code(caller.ask("profile", packed=True, **GENERATED)))

    threads = [threading.Thread(target=repeat, args=[Caller(served, 1000)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: len(answers) >= len(threads), "the first answers")
        assert (
            sample_count(ask(served, "profile", OWNER, pid=spin(start_spinner(served, user=OWNER)).pid)) > 0
        )
        status = served.ask(request="status")
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert set(answers) == {None} and status["samples"]["lost"]["ring_full"] == 0
    assert status["daemon"]["memory_bytes"] < 160 << 20


def test_it_recovers_from_running_out_of_descriptors(served):
    pid = served.process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    wait_until(lambda: clients(served) == 0, "earlier connections to end")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    with Caller(served) as caller:
        caller.request("timeline", **GENERATED)
        try:
            spin(start_spinner(served), 0.3)
        finally:
            resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
        assert sum(caller.reply()["cpu_ns"]) == served.generated * 10_000_000
