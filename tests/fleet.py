"""The servers at the far end of `serve` and `push`, all on loopback, and the two commands themselves."""

import contextlib
import gzip
import http.server
import json
import socket
import subprocess
import threading
import time
import urllib.request
from collections import Counter, defaultdict

from harness import BUILD, wait_until

CPU_TYPE = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, data=None, **headers):
    """The status and the body; (0, b"") if nothing answers."""
    try:
        with direct.open(urllib.request.Request(url, data, headers), timeout=60) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 0, b""


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def listening(daemon, *arguments):
    """Runs `serve` or `push` on a free port. The process gets a `url`."""
    command = [BUILD / "smolder", "--socket", daemon.socket, *arguments, "--listen", "127.0.0.1:0"]
    with running(*command, stderr=subprocess.PIPE) as process:
        process.url = process.stderr.readline().split()[-1].removesuffix("/metrics")
        yield process


def parse_metrics(text):
    lines = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, value in lines}


def varint(data, at):
    value = shift = 0
    while data[at] >= 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def decode(data):
    """A protocol buffer's fields, by number."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = varint(data, at)
        value, at = varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        fields[tag >> 3].append(value)
    return fields


class Pushed:
    """One push request."""

    def __init__(self, body):
        series = decode(decode(body)[1][0])
        self.labels = {pair[1][0].decode(): pair[2][0].decode() for pair in map(decode, series[1])}
        plain = gzip.decompress(decode(series[2][0])[1][0])
        profile = decode(plain)
        self.size, self.stacks, self.time_ns = len(plain), len(profile[2]), profile[9][0]
        self.samples = sum(varint(decode(sample)[2][0], 0)[0] for sample in profile[2])


class StandIn(http.server.ThreadingHTTPServer):
    """Takes pushes. `answer(body)` gives a status, "cut" or "hang". A 429 asks for a second's pause."""

    request_queue_size = 64

    def __init__(self, answer=lambda body: 200):
        super().__init__(("127.0.0.1", 0), StandInHandler)
        self.answer, self.requests, self.accepted = answer, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()


class StandInHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.body, self.time = self.rfile.read(int(self.headers["Content-Length"])), time.monotonic()
        self.server.requests.append(self)
        status = self.server.answer(self.body)
        if status == "hang":
            self.rfile.read()
        if status == 200:
            self.server.accepted.append(self.body)
        if isinstance(status, int):
            self.send_response(status)
            self.send_header("Retry-After", int(status == 429))
            self.end_headers()
            self.wfile.write(self.headers.get("Authorization", "").encode())

    def log_message(self, *arguments):
        pass


class Pyroscope:
    """A real server, from version 2.0."""

    def __init__(self, program, directory):
        http, grpc, gossip, raft = free_ports(4)
        self.directory, self.url = directory, f"http://127.0.0.1:{http}"
        on_loopback = """server.http-listen-address server.grpc-listen-address memberlist.bind-addr
            memberlist.advertise-addr distributor.ring.instance-addr overrides-exporter.ring.instance-addr
            query-frontend.instance-addr query-scheduler.ring.instance-addr segment-writer.lifecycler.addr"""
        others = f"""server.http-listen-port={http} server.grpc-listen-port={grpc}
            memberlist.bind-port={gossip} memberlist.advertise-port={gossip}
            metastore.address=127.0.0.1:{grpc}
            query-backend.address=127.0.0.1:{grpc} metastore.raft.bind-address=127.0.0.1:{raft}
            metastore.raft.advertise-address=127.0.0.1:{raft} metastore.raft.server-id=127.0.0.1:{raft}
            architecture.storage=v2 usage-stats.enabled=false self-profiling.disable-push=true
            tracing.enabled=false segment-writer.min-ready-duration=0s metastore.min-ready-duration=0s"""
        flags = [f"{name}=127.0.0.1" for name in on_loopback.split()] + others.split()
        self.command = [program, *(f"-{flag}" for flag in flags)]

    @contextlib.contextmanager
    def up(self):
        with (self.directory / "pyroscope.log").open("a") as log:
            with running(*self.command, cwd=self.directory, stderr=log, stdout=log) as process:
                wait_until(lambda: process.poll() or fetch(f"{self.url}/ready")[0] == 200, "Pyroscope", 120)
                assert process.poll() is None, f"see {log.name}"
                yield self

    def flame_graph(self, selector, profile_type=CPU_TYPE, max_nodes=1_000_000):
        now_ms = int(time.time() * 1000)
        query = {"profileTypeID": profile_type, "labelSelector": selector, "maxNodes": max_nodes or None}
        body = json.dumps({**query, "start": now_ms - 3_600_000, "end": now_ms}).encode()
        path = "/querier.v1.QuerierService/SelectMergeStacktraces"
        status, reply = fetch(self.url + path, body, **{"Content-Type": "application/json"})
        assert status == 200, reply
        return json.loads(reply)["flamegraph"]

    def self_samples(self, selector):
        graph = self.flame_graph(selector, "process_cpu:samples:count:cpu:nanoseconds")
        counts = Counter()
        for level in graph["levels"]:
            values = list(map(int, level["values"]))
            for own, name in zip(values[2::4], values[3::4], strict=True):
                counts[graph["names"][name]] += own
        return +counts
