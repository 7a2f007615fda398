"""A user without privileges sees, through every command and endpoint, only what they could have ptraced.

Whatever must stay hidden from them has "covert" in its name, and nobody may see SECRET."""

import contextlib
import gzip
import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
from fleet import StandIn, decode
from harness import BUILD, WORKLOADS, Daemon

USER, OTHER = 61001, 61002
PYTHON = "/usr/bin/python3"
SECRET = "Zq7kVx2hunter9w"
TOKEN = "0123456789abcdef0123456789abcdef"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
HIDDEN = ["other", "root", "undumpable", "setuid", "setgid", "dropped"]


class Host:
    """A daemon, a copy of the client that anyone can run, and programs of several users."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.client = [shutil.copy(BUILD / "smolder", daemon.directory), "--socket", daemon.socket]
        shutil.copy(BUILD / "smolder-network", daemon.directory)
        self.programs = {}

    def script(self, name):
        return shutil.copy(WORKLOADS / "neighbours" / "guarded.py", self.daemon.directory / f"{name}.py")

    def start(self, name, user, guard="none", python=PYTHON, **environment):
        command = [python, "-X", SECRET, self.script(name), guard, SECRET]
        process = self.daemon.start(
            *command, user=user, env={**os.environ, "KEY": SECRET, **environment}, **PIPES
        )
        assert process.stdout.readline() == "worked\n"
        return process

    def start_all(self, prefix):
        """The user's own program, and one for each reason to hide one."""
        programs = {
            "own": self.start(f"{prefix}_own", USER),
            "other": self.start(f"{prefix}_covert_other", OTHER),
            "root": self.start(f"{prefix}_covert_root", None),
            # Its start, and so its name, are the user's to see.
            "undumpable": self.start("shy", USER, "undumpable", NAME=f"{prefix}_covert_undumpable"),
            "dropped": self.start(f"{prefix}_covert_dropped", None, f"drop={USER}"),
        }
        for name, mode in ("setuid", 0o4750), ("setgid", 0o2550):
            # Only the user can run it, and it becomes another user or group that owns nothing.
            python = shutil.copy(PYTHON, self.daemon.directory / f"python3-{prefix}-{name}")
            os.chown(python, *((OTHER, USER) if name == "setuid" else (USER, OTHER)))
            os.chmod(python, mode)
            programs[name] = self.start(f"{prefix}_covert_{name}", USER, python=python)
        return programs

    def as_user(self, user, *command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": False, "cwd": "/"}
        return self.daemon.start(*command, user=user, **pipes, **options)

    def smolder(self, user, *arguments):
        """Its status, and all that it wrote."""
        client = self.as_user(user, *self.client, *arguments, stdin=subprocess.DEVNULL)
        output = readable(client.communicate(timeout=120)[0])
        return client.returncode, output

    def ask(self, user, **request):
        script = (
            "import socket, sys; s = socket.socket(1); s.connect(sys.argv[1]); s.send(sys.argv[2].encode())"
        )
        line = json.dumps({"version": 1, **request}) + "\n"
        caller = self.as_user(
            user, PYTHON, "-c", script + "; print(s.makefile().readline())", self.daemon.socket, line
        )
        return readable(caller.communicate(timeout=120)[0])

    @contextlib.contextmanager
    def server(self, user, *arguments):
        """Gives a function that fetches a path, with the token."""
        with self.as_user(user, *self.client, *arguments, "--listen", "127.0.0.1:0") as process:
            try:
                lines = map(bytes.decode, process.stdout)
                site, token = next(
                    filter(None, map(re.compile(r"(http://[\d.:]+)/(?:\?token=(\w+))?").search, lines))
                ).groups()
                yield lambda path: fetch(f"{site}{path}&token={token or TOKEN}")
            finally:
                process.terminate()


def readable(output):
    text = (gzip.decompress(output) if output.startswith(b"\x1f\x8b") else output).decode(errors="replace")
    assert SECRET not in text
    return text


def fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as reply:
            return reply.status, readable(reply.read())
    except urllib.error.HTTPError as error:
        return error.status, readable(error.read())


@pytest.fixture(scope="module")
def host(live):
    with contextlib.closing(Daemon("--frequency", 999)) as daemon:
        host = Host(daemon.launch())
        host.programs = {"exited": host.start_all("exited"), "live": host.start_all("live")}
        for process in host.programs["exited"].values():
            process.communicate()
        daemon.ask(request="close_window")
        yield host


def assert_only_own(output, own="in_live_own"):
    assert own in output and "covert" not in output


@pytest.mark.parametrize("state", ["live", "exited"])
@pytest.mark.parametrize("command", ["top", "lines", "flame -o -", "export", "export --format pprof", "diff"])
def test_commands_on_history(host, command, state):
    for name, process in host.programs[state].items():
        targets = [process.pid] * (2 if command == "diff" else 1)
        status, output = host.smolder(USER, *command.split(), *targets)
        if name == "own":
            assert status == 0 and f"{state}_own" in output
        else:
            assert status == 1 and "use sudo" in output and "covert" not in output, name


@pytest.mark.parametrize("command", ["dump", "dump --json", "record --mode wall --duration 0.2s"])
def test_commands_on_live_processes(host, command):
    for name, process in host.programs["live"].items():
        status, output = host.smolder(USER, *command.split(), process.pid)
        if name == "own":
            assert status == 0 and "live_own" in output
        else:
            assert status == 1 and "use sudo" in output and "covert" not in output, name


@pytest.mark.parametrize(
    "command",
    [
        "ps",
        "ps --since 1h --json",
        "export --all",
        "lines --all --limit 0",
        f"export --children {os.getpid()}",
    ],
    ids=lambda command: command.rstrip("0123456789"),
)
def test_lists_have_only_the_users_own(host, command):
    assert "covert" not in host.smolder(USER, *command.split())[1]
    if "--children" not in command:
        assert "live_own" in host.smolder(USER, *command.split())[1]
        assert "live_covert" in host.smolder(None, *command.split())[1]


@pytest.mark.parametrize("mode", ["cpu", "memory"])
def test_other_recordings(host, mode):
    for name in HIDDEN:
        status, output = host.smolder(
            USER, "record", f"--mode={mode}", "--duration=0.2s", host.programs["live"][name].pid
        )
        assert status == 1 and "use sudo" in output and "covert" not in output, name


def test_push(host):
    state = host.daemon.directory / "pushed"
    state.mkdir()
    os.chown(state, USER, USER)
    with StandIn() as server:
        assert host.smolder(USER, "push", "--once", "--state-dir", state, "--url", server.url)[0] == 0
    series = [decode(decode(body)[1][0]) for body in server.accepted]
    assert_only_own("".join(str(each[1]) + readable(decode(each[2][0])[1][0]) for each in series))


def test_root_sees_all_of_them(host):
    output = host.smolder(None, "export", "--all")[1]
    assert all(f"in_{state}_covert_{name} " in output for state in host.programs for name in HIDDEN)


def test_names_and_status_give_nothing_away(host):
    refusals = [host.smolder(USER, "top", "--service", name) for name in ("live_covert_root.py", "absent")]
    assert refusals[0][1].replace("live_covert_root.py", "absent") == refusals[1][1] and refusals[0][0] == 1
    for command in ("status", "doctor"):
        status, output = host.smolder(USER, command, "--json")
        assert status == 0 and "covert" not in output


def test_the_raw_socket(host):
    for request in ("profile", "timeline", "dump", "record"):
        for name in HIDDEN:
            assert '"denied"' in host.ask(USER, request=request, pid=host.programs["live"][name].pid)
    for request in ("profile", "timeline"):
        for name in HIDDEN:
            assert '"denied"' in host.ask(USER, request=request, pid=host.programs["exited"][name].pid)
    assert_only_own(host.ask(USER, request="processes", since_us=1), "exited_own")
    assert_only_own(host.ask(USER, request="window", merge=True))
    assert_only_own(host.ask(USER, request="profile", all=True, by_thread=True))
    assert_only_own(host.ask(USER, request="counters"), "live_own")


def test_web(host):
    with host.server(USER, "web") as get:
        assert_only_own(get("/api/processes?range=1-")[1], "live_own")
        for path in (
            "graph?",
            "download?format=folded",
            f"lines?function=in_live_own&file={host.daemon.directory}/live_own.py",
        ):
            assert_only_own(get(f"/api/{path}&target=all")[1])
        for path in ("timeline?", "graph?", "download?format=folded", "lines?"):
            for state in host.programs.values():
                for name in HIDDEN:
                    status, body = get(f"/api/{path}&target=pid:{state[name].pid}")
                    assert status == 403 and "covert" not in body


def test_serve(host):
    token = host.daemon.directory / "token"
    token.write_text(TOKEN)
    os.chown(token, USER, USER)
    token.chmod(0o600)
    with host.server(USER, "serve", "--token-file", token) as get:
        assert_only_own(get("/metrics?")[1], "live_own")
        status, body = get(f"/debug/pprof/profile?seconds=1&pid={host.programs['live']['other'].pid}")
        assert status == 403 and "covert" not in body


def test_run_follows_no_child_that_the_user_could_not_trace(host):
    setuid = host.daemon.directory / "python3-live-setuid"
    script = '"$0" "$1" none "$4"; "$2" "$3" none "$4"'
    programs = [PYTHON, host.script("run_own"), setuid, host.script("run_covert")]
    saved = host.daemon.directory / "saved"
    saved.mkdir()
    os.chown(saved, USER, USER)
    status, output = host.smolder(
        USER, "run", "-o", saved / "run.pb.gz", "--", "sh", "-c", script, *programs, SECRET
    )
    assert status == 0 and output.count("worked") == 2
    assert_only_own(output + readable((saved / "run.pb.gz").read_bytes()), "in_run_own")


def test_what_ran_as_root_before_an_exec_stays_hidden(host):
    script = "def covert_setup(): sum(range(3000000))\ncovert_setup()\n"
    script += "import os, sys; os.execvp('setpriv', sys.argv[1:])"
    become = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    process = host.daemon.start(
        PYTHON, "-c", script, *become, PYTHON, host.script("after"), "none", "x", **PIPES
    )
    process.communicate()
    assert "covert_setup" in host.smolder(None, "export", process.pid)[1]
    assert_only_own(host.smolder(USER, "export", process.pid)[1], "in_after")


def test_a_reused_pid_gives_nothing_of_its_last_owner(host):
    script = """
        "$0" --socket "$SMOLDER_SOCKET" --state-dir "$SMOLDER_SOCKET.state" --frequency 999 2>/dev/null &
        until "$1" status >/dev/null 2>&1; do sleep 0.05; done
        as() { user=$1; shift; setpriv --reuid=$user --regid=$user --clear-groups "$@"; }
        echo 499 > /proc/sys/kernel/ns_last_pid; as $5 "$2" "$3" none x
        echo 499 > /proc/sys/kernel/ns_last_pid; as $6 "$2" "$4" none x
        "$1" ps --since 1h | grep -c '^ *500 '
        as $6 "$1" export 500 --children
        as $6 "$1" ps --since 1h
    """
    arguments = [
        BUILD / "smolderd",
        host.client[0],
        PYTHON,
        host.script("covert_first"),
        host.script("second"),
    ]
    environment = {**os.environ, "SMOLDER_SOCKET": str(host.daemon.directory / "inner")}
    namespace = ["unshare", "-pf", "--kill-child", "--mount-proc", "sh", "-ec", script]
    shell = host.as_user(None, *namespace, *arguments, OTHER, USER, env=environment, stdin=subprocess.DEVNULL)
    output = readable(shell.communicate(timeout=120)[0])
    assert shell.returncode == 0 and "2" in output.splitlines(), output
    assert_only_own(output, "in_second")


@pytest.mark.parametrize("state", ["live", "exited"])
def test_code_cannot_name_a_file_that_its_owner_may_not_read(host, state):
    source = host.daemon.directory / f"{state}-source"
    source.write_text(f"{SECRET}\n" * 100)
    source.chmod(0o600)
    link = source.with_suffix(".py")
    link.symlink_to(source)
    process = host.start("claimer", USER, SOURCE=str(link))
    if state == "exited":
        process.communicate()
    for user in (USER, None):
        assert "may not read it" in host.smolder(user, "lines", process.pid)[1]
        assert "in_claimer" in host.smolder(user, "flame", "-o", "-", process.pid)[1]
    with host.server(None, "web") as get:
        assert (
            "may not read it"
            in get(f"/api/lines?target=pid:{process.pid}&function=in_claimer&file={link}")[1]
        )
    assert state == "exited" or "in_claimer" in host.smolder(None, "dump", process.pid)[1]


def test_the_secret_is_in_no_output_store_or_log(start_daemon):
    host = Host(start_daemon("--frequency", 999))
    process = host.start("keeper", USER)
    inline = host.daemon.start(PYTHON, "-c", f"key = '{SECRET}'; sum(range(3000000))", SECRET)
    assert inline.wait() == 0
    for command in (
        "ps --since 1h --json",
        "export --all --frames all --format pprof",
        f"dump --json {process.pid}",
        f"record --json --mode wall --duration 0.2s --frames all {process.pid}",
        "flame --all --frames all -o -",
        "lines --all --limit 0",
    ):
        assert "keeper" in host.smolder(None, *command.split())[1]
    host.daemon.stop()
    store = host.daemon.state
    assert store.stat().st_mode & 0o077 == 0
    assert "in_keeper" in "".join(readable(file.read_bytes()) for file in [*store.iterdir(), host.daemon.log])
