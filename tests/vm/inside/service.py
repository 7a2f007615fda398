"""Two days with the package, inside a guest that runs systemd. The first argument names the boot."""

import contextlib
import http.server
import json
import re
import shutil
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from expected import PYTHON, WORKLOAD, check_stacks
from harness import WORKLOADS, parse_folded, wait_until

PACKAGE = sys.argv[2]
CONFIG = Path("/etc/smolder/smolderd.conf")
BEFORE_REBOOT = Path("/root/stacks")
TOKEN = "0123456789abcdef0123456789abcdef"
EXPORT = "smolder export --frames all --by line"


def shell(command, user="root", succeeds=True):
    print(f"{user}$ {command}", flush=True)
    as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "--reset-env"]
    result = subprocess.run(
        [*as_user, "sh", "-c", command], capture_output=True, text=True, cwd="/tmp", timeout=120
    )
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result.stdout if succeeds else result.stdout + result.stderr


def frequency():
    return json.loads(shell("smolder status --json"))["frequency_hz"]


def profile_service(name):
    shell(f"systemd-run --wait --uid=user --unit={name} {PYTHON} {WORKLOAD} 3")
    check_stacks(parse_folded(shell(f"{EXPORT} --service {name}", "user")), 3)


def check_install():
    shell(f"dpkg -i {PACKAGE}")
    assert shell("sysctl -n kernel.perf_event_paranoid") == "3\n"
    assert shell("systemctl is-active smolder") == "active\n"
    assert shell("ps -o user= -C smolderd") == "smolder\n"
    assert (
        float(re.search(r"Overall exposure.*: ([\d.]+)", shell("systemd-analyze security smolder"))[1]) <= 3
    )


def check_users():
    shell("useradd user && useradd other && useradd -G smolder on-call")
    shell("smolder doctor", "user")
    profile_service("shop")
    shell(f"{EXPORT} --service shop", "other", succeeds=False)
    assert "squeeze" in shell(f"{EXPORT} --service shop", "on-call")
    shell(f"smolder run --frequency 99 -o run.pb.gz -- {PYTHON} {WORKLOAD} 2", "user")
    check_stacks(parse_folded(shell(f"{EXPORT} run.pb.gz", "user")), 2)


def check_fleet_units():
    received = []

    class BackEnd(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                (self.headers["Authorization"], self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(200)
            self.send_header("Content-Type", "application/proto")
            self.send_header("Content-Length", "0")
            self.end_headers()

    def scraped():
        request = urllib.request.Request(
            "http://127.0.0.1:9765/metrics", headers={"Authorization": "Bearer " + TOKEN}
        )
        with contextlib.suppress(OSError), urllib.request.urlopen(request) as reply:
            return 'service="shop"' in reply.read().decode()

    back_end = http.server.ThreadingHTTPServer(("127.0.0.1", 0), BackEnd)
    threading.Thread(target=back_end.serve_forever, daemon=True).start()
    for unit, options in ("serve", ""), ("push", f"--url http://127.0.0.1:{back_end.server_port}"):
        token_file = f"/run/credentials/smolder-{unit}.service/secret"
        CONFIG.with_name(f"{unit}.env").write_text(f"OPTIONS={options} --token-file {token_file}\n")
        shell(f"umask 077; echo {TOKEN} > /etc/smolder/{unit}.secret; systemctl start smolder-{unit}")
    wait_until(scraped, "the metrics", timeout=120)
    wait_until(lambda: received, "a pushed profile", timeout=120)
    assert received[0][0] == "Bearer " + TOKEN
    shell("systemctl stop smolder-serve smolder-push")


def check_reload():
    CONFIG.write_text("frequency = 49\n")
    shell("systemctl reload smolder")
    wait_until(lambda: frequency() == 49, "the new rate")
    CONFIG.write_text("\nfrequency = fast\n")
    shell("systemctl reload smolder", succeeds=False)
    wait_until(lambda: "smolderd.conf:2" in shell("journalctl -u smolder"), "the error in the journal")
    assert frequency() == 49
    CONFIG.write_text("retention = 3d\n")


def check_restart_while_a_read_hangs():
    scenes = shutil.copytree(WORKLOADS / "neighbours", "/run/neighbours")
    uid = shell("id -u user").strip()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([PYTHON, f"{scenes}/hanging_fs.py", "/mnt", uid], **pipes)
    assert server.stdout.readline() == "mounted\n"
    command = [PYTHON, f"{scenes}/awkward.py", "hanging_file", "/mnt/2.so"]
    awkward = subprocess.Popen(command, user="user", **pipes)
    assert awkward.stdout.readline() == "holding\n"
    assert server.stdout.readline() == "hanging\n"
    for action in ("restart", "stop"):
        shell(f"timeout 60 systemctl {action} smolder.service")
        assert shell("systemctl show -p Result smolder") == "Result=success\n"
    assert "leaving a thread behind" in shell("journalctl --sync && journalctl -u smolder")
    assert "hanging_file" in shell(f"{EXPORT} {awkward.pid}")
    server.kill()
    awkward.kill()
    shell("umount --lazy /mnt")


def check_narrow_capabilities():
    narrow = "CAP_BPF CAP_PERFMON CAP_CHECKPOINT_RESTORE CAP_SYS_PTRACE CAP_DAC_READ_SEARCH"
    drop_in = Path("/run/systemd/system/smolder.service.d/narrow.conf")
    drop_in.parent.mkdir()
    names = ("AmbientCapabilities", "CapabilityBoundingSet")
    drop_in.write_text("[Service]\n" + "".join(f"{name}=\n{name}={narrow}\n" for name in names))
    shell("systemctl daemon-reload && systemctl restart smolder", succeeds=False)
    wait_until(lambda: "perf_event_paranoid=2" in shell("journalctl -u smolder"), "the cure in the journal")
    shell("sysctl kernel.perf_event_paranoid=2 && systemctl restart smolder")
    profile_service("narrow")


def first_boot():
    check_install()
    check_users()
    check_fleet_units()
    check_reload()
    check_restart_while_a_read_hangs()
    check_narrow_capabilities()
    BEFORE_REBOOT.write_text(shell(f"{EXPORT} --service narrow"))


def second_boot():
    def history_is_whole():
        return parse_folded(shell(f"{EXPORT} --service narrow", "user")) == parse_folded(
            BEFORE_REBOOT.read_text()
        )

    wait_until(
        lambda: "=active" in shell("systemctl show -p ActiveState smolder"), "the service", timeout=120
    )
    assert history_is_whole()

    old_daemon = shell("systemctl show -p MainPID smolder")
    shell(f"dpkg-deb -R {PACKAGE} next && sed -i '/^Version/s/$/.1/' next/DEBIAN/control")
    shell("dpkg-deb -Znone -b next && dpkg -i next.deb")
    assert shell("systemctl show -p MainPID smolder") != old_daemon
    assert history_is_whole()
    assert CONFIG.read_text() == "retention = 3d\n"

    shell("systemctl stop smolder.service")
    assert history_is_whole(), "a query starts the service through its socket"
    shell("systemctl start smolder-serve")
    shell("dpkg --purge smolder && test ! -e /var/lib/smolder && ! pgrep smolder")


try:
    globals()[sys.argv[1]]()
except Exception:
    subprocess.run(["journalctl", "--no-pager", "-u", "smolder*"])
    raise
