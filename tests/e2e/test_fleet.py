"""`smolder serve` against Prometheus, and `smolder push` against a stand-in that misbehaves."""

import contextlib
import gzip
import json
import shutil
import ssl
import subprocess
import time
import urllib.parse

import pytest
from clients import generate_history
from conftest import require
from fleet import Pushed, StandIn, decode, fetch, free_ports, listening, parse_metrics, running
from harness import ROOT, WORKLOADS, Daemon, smolder, wait_until

EXAMPLES = ROOT / "packaging" / "fleet"
BEARER = {"Authorization": "Bearer s3cret"}


@pytest.fixture(scope="module")
def host(live):
    """A daemon with a few windows of history, and nothing running."""
    with contextlib.closing(Daemon()) as daemon:
        generate_history(daemon.state, "--hours", 0.01, "--stacks", 200)
        daemon.samples = daemon.launch().json("top", "--all")["samples"]
        yield daemon


@pytest.fixture
def token(tmp_path):
    (tmp_path / "smolder.token").write_bytes(b"\xef\xbb\xbfs3cret\r\n\r\n")
    return tmp_path / "smolder.token"


@pytest.fixture
def push(host, tmp_path):
    def run(url, *options, check=True):
        return host.smolder("push", "--once", "--state-dir", tmp_path, "--url", url, *options, check=check)

    return run


def samples_in(server):
    return sum(Pushed(body).samples for body in server.accepted)


def test_split_pieces_fit_and_have_times_of_their_own(host, push):
    with StandIn() as server:
        for _ in range(2):
            push(server.url, "--max-stacks", 50, "--max-bytes", 12000, "--label", "region=eu")
    pieces = list(map(Pushed, server.accepted))
    assert samples_in(server) == host.samples
    assert all(piece.stacks <= 50 and piece.size <= 12000 for piece in pieces)
    assert len({piece.time_ns for piece in pieces}) == len(pieces) > 8
    assert pieces[0].labels.items() >= {"service_name": "shop", "region": "eu"}.items()


@pytest.mark.parametrize("fault", [429, 500, 503, 401, "cut", "hang"])
def test_a_fault_loses_nothing_and_the_resend_is_identical(host, push, fault):
    faults = [fault]
    with StandIn(lambda body: faults.pop() if faults else 200) as server:
        push(server.url, "--timeout", "1s" if fault == "hang" else "60s")
    first, second, *_ = server.requests
    assert first.body in server.accepted
    assert sum(Pushed(body).samples for body in set(server.accepted)) == host.samples
    assert fault != 429 or second.time - first.time >= 1


def test_windows_that_filled_early_go_out_together(tmp_path):
    with contextlib.closing(Daemon()) as daemon, StandIn() as server:
        made = generate_history(daemon.state, "--hours", 2 / 3600, "--frequency", 10_000, "--stacks", 0)
        limits = ["--max-stacks", 100_000, "--max-bytes", 10_000_000]
        daemon.launch().smolder("push", "--once", "--state-dir", tmp_path, "--url", server.url, *limits)
    assert samples_in(server) == made["samples"]
    assert len(server.accepted) <= 2  # Of five windows, in which a tenth second may fall.


def test_a_killed_pusher_resends_the_same_bytes(host, push, tmp_path):
    with StandIn(lambda body: "hang" if server.accepted else 200) as server:
        with listening(host, "push", "--url", server.url, "--state-dir", tmp_path) as pusher:
            wait_until(lambda: len(server.requests) >= 2, "a second request")
            assert "another pusher" in push(server.url, check=False).stderr
            pusher.kill()
        server.answer = lambda body: 200
        push(server.url)
    assert server.requests[1].body in server.accepted
    assert samples_in(server) == host.samples


def test_a_restart_of_the_daemon_under_a_pusher_loses_nothing(daemon, tmp_path):
    def work():
        assert daemon.start("/usr/bin/python3", WORKLOADS / "stacks" / "sorting.py").wait() == 0

    with StandIn() as server, listening(daemon, "push", "--url", server.url, "--state-dir", tmp_path):
        work()
        daemon.stop()
        daemon.launch()
        work()
        daemon.ask(request="close_window")
        samples = daemon.json("top", "--all")["samples"]
        wait_until(lambda: samples_in(server) >= samples, "the samples of both daemons")
    assert samples_in(server) == samples > 150


def test_a_refused_profile_is_logged_without_secrets_and_blocks_nothing(host, push, token):
    with StandIn(lambda body: 400 if len(server.requests) == 1 else 200) as server:
        log = push(server.url, "--token-file", token, "--tenant", "shop").stderr
    first = server.requests[0]
    assert (first.headers["Authorization"], first.headers["X-Scope-OrgID"]) == ("Bearer s3cret", "shop")
    assert samples_in(server) == host.samples - Pushed(first.body).samples
    assert "refused for good (1 so far): HTTP 400" in log and "s3cret" not in log


def test_a_profile_that_always_draws_500_is_given_up(host, push):
    with StandIn(lambda body: 500 if body == server.requests[0].body else 200) as server:
        log = push(server.url, "--patience", "0s").stderr
    assert samples_in(server) == host.samples - Pushed(server.requests[0].body).samples
    assert "refused for good" in log


def test_a_slow_server_gets_several_requests_at_once(host, push):
    def answer(body):
        time.sleep(0.25)
        in_flight.append(len(server.requests) - len(server.accepted))
        return 200

    in_flight = []
    with StandIn(answer) as server:
        push(server.url, "--max-stacks", 50)
    assert max(in_flight) > 1 and samples_in(server) == host.samples


def test_tls_is_verified(host, push, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = StandIn()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http", "https")
    with server:
        with listening(host, "push", "--url", url, "--state-dir", tmp_path) as pusher:
            assert "certificate" in pusher.stderr.readline()
        assert not server.requests
        push(url, "--ca-file", certificate)
    assert samples_in(server) == host.samples


def test_proxy_and_basic_credentials(push, tmp_path):
    (tmp_path / "login").write_text("me:pw\n")
    with StandIn() as proxy, StandIn() as server:
        options = ["--proxy", proxy.url, "--basic-auth-file", tmp_path / "login"]
        assert "show the credentials" in push(server.url, *options, check=False).stderr
        push(server.url, *options, "--cleartext-credentials")
        refusal = push(server.url.replace("//", "//me:s3cret@"), check=False)
    assert refusal.returncode == 2 and "s3cret" not in refusal.stderr
    assert proxy.requests[0].path == f"{server.url}/push.v1.PusherService/Push"
    assert proxy.requests[0].headers["Authorization"] == "Basic bWU6cHc="


def test_functions_and_profiles_need_the_token(host, token):
    with listening(host, "serve", "--token-file", token, "--top", 3) as serve:
        metrics, profile = f"{serve.url}/metrics", f"{serve.url}/debug/pprof/profile"
        assert b"function=" not in fetch(metrics)[1]
        assert fetch(metrics, Authorization="Bearer no")[0] == fetch(profile)[0] == 401
        assert fetch(metrics, **BEARER)[1].count(b"function=") == 3 + 1
        for wrong in ["seconds=0", "seconds=301", "pid=x", "pid=1&service=a", "frames=x"]:
            assert fetch(f"{profile}?{wrong}", **BEARER)[0] == 400


def test_a_missing_daemon_is_a_metric(tmp_path):
    smolder("--socket", tmp_path / "none", "serve", "--textfile", tmp_path / "a.prom")
    assert parse_metrics((tmp_path / "a.prom").read_text()) == {"smolder_up": 0}


def test_counters_never_go_back_when_the_top_changes(daemon, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import sys\nexec(f'def {sys.argv[1]}(): sum(range(int({sys.argv[2]})))\\n{sys.argv[1]}()')"
    )
    seen = {}
    for name, size in [("first", 3e6), ("second", 1e7), ("first", 3e7), ("first", 1)]:
        daemon.start("/usr/bin/python3", script, name, size).wait()
        daemon.ask(request="close_window")
        wait_until(lambda: not daemon.ask(request="status")["history"]["unwritten_windows"], "the store")
        daemon.smolder("serve", "--textfile", tmp_path / "a.prom", "--top", 1)
        metrics = parse_metrics((tmp_path / "a.prom").read_text())
        assert all(value >= seen.get(series, 0) for series, value in metrics.items() if "_total" in series)
        seen |= metrics
    assert any('function="second"' in series for series in seen.keys() - metrics.keys())
    assert max(value for series, value in metrics.items() if 'function="first"' in series) > 0


def test_prometheus_sees_a_services_cpu_and_runs_every_query(daemon, tmp_path):
    require(shutil.which("prometheus"), "needs Prometheus")
    (tmp_path / "smolder.token").write_text("s3cret")
    shutil.copy(EXAMPLES / "alerts.yml", tmp_path)
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def query(expression):
        status, body = fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        assert status in (0, 200, 503), body
        return [float(row["value"][1]) for row in json.loads(body)["data"]["result"]] if status == 200 else []

    with contextlib.ExitStack() as started:
        serve = started.enter_context(listening(daemon, "serve", "--token-file", tmp_path / "smolder.token"))
        sink = started.enter_context(StandIn())
        pusher = started.enter_context(listening(daemon, "push", "--url", sink.url, "--state-dir", tmp_path))
        config = (EXAMPLES / "prometheus.yml").read_text() + "global: {scrape_interval: 500ms}\n"
        for port, process in [(9765, serve), (9766, pusher)]:
            config = config.replace(f"localhost:{port}", process.url.removeprefix("http://"))
        (tmp_path / "prometheus.yml").write_text(config)
        subprocess.run(["promtool", "check", "config", "prometheus.yml"], cwd=tmp_path, check=True)
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        started.enter_context(running("prometheus", *flags, cwd=tmp_path))

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        worker = daemon.start("/usr/bin/python3", WORKLOADS / "spinning.py", **pipes)
        print(0.01, file=worker.stdin, flush=True)
        worker.stdout.readline()
        wait_until(lambda: query("count_over_time(smolder_cpu_seconds_total[1m]) > 1"), "two scrapes")
        print(2, file=worker.stdin, flush=True)
        status, profile = fetch(f"{serve.url}/debug/pprof/profile?seconds=1&pid={worker.pid}", **BEARER)
        assert status == 200 and b"spin" in decode(gzip.decompress(profile))[6]
        worker.stdout.readline()
        [now] = query("vector(time())")
        wait_until(lambda: query(f"timestamp(smolder_up) > {now + 2.5}"), "later scrapes")
        [first] = query("min_over_time(timestamp(smolder_gil_cpu_seconds_total)[5m:500ms])")
        span = int(now + 2.5 - first)
        [rate] = query(f"sum(rate(smolder_cpu_seconds_total[{span * 1000 + 500}ms] @ {first + span + 0.25}))")
        assert rate * span == pytest.approx(2, rel=0.05)

        for url in (serve.url, pusher.url):
            subprocess.run(
                ["promtool", "check", "metrics"], input=fetch(f"{url}/metrics", **BEARER)[1], check=True
            )
        dashboard = (EXAMPLES / "dashboard.json").read_text().replace("$__rate_interval", "5m")
        for panel in json.loads(dashboard.replace("$instance", ".*").replace("$service", ".*"))["panels"]:
            for target in panel["targets"]:
                assert query(target["expr"]), target
