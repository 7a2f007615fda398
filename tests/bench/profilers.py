"""Starts Smolder and its peers in a sandbox, at one rate, and tells what each has collected."""

import json
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD, wait_until
from rig import peer

FREQUENCY_HZ = 99


class Refused(Exception):
    """A profiler would not start."""


class Profiler:
    """A context that ends the profiler."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.directory = Path(tempfile.mkdtemp(dir=sandbox.directory))
        self.log = self.directory / "log"

    def launch(self, *command):
        self.started = time.monotonic()
        with self.log.open("w") as log:
            self.process = self.sandbox.start(*command, stdout=log, stderr=log)
        self.pid = self.process.pid

    def last_words(self):
        last_line = self.log.read_text().strip().rpartition("\n")[2]
        return ": ".join(last_line.split(": ")[-3:])

    def wait_for(self, condition):
        def met():
            if self.process.poll() is not None:
                raise Refused(self.last_words())
            return condition()

        wait_until(met, f"{self.name} to start", timeout=600)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Smolder(Profiler):
    name = "Smolder"

    def __init__(self, sandbox, frequency_hz=FREQUENCY_HZ):
        super().__init__(sandbox)
        self.socket = self.directory / "socket"
        places = ["--config", "/dev/null", "--socket", self.socket, "--state-dir", self.directory / "state"]
        self.launch(BUILD / "smolderd", *places, "--frequency", frequency_hz)
        self.wait_for(lambda: self.socket.exists() and self.ask("status", check=False))

    def ask(self, *arguments, check=True):
        """From inside the sandbox, where PIDs mean what they do to the daemon."""
        command = [BUILD / "smolder", "--socket", self.socket, *arguments]
        client = self.sandbox.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = client.communicate()
        assert not check or client.returncode == 0, errors
        return output

    def samples(self):
        return json.loads(self.ask("status", "--json"))["samples"]

    def collected(self, *names):
        stacks = self.ask("export", "--all", check=False)
        return all(name in stacks for name in names)


class OpenTelemetry(Profiler):
    """Exports to a sink in this process, which is outside the sandbox and whose cost is left out."""

    name = "OpenTelemetry"

    def __init__(self, sandbox, path, *flags):
        super().__init__(sandbox)
        self.exports = []
        port = self._start_sink()
        self.launch(
            path,
            f"-collection-agent=127.0.0.1:{port}",
            "-disable-tls",
            "-tracers=python",
            f"-samples-per-second={FREQUENCY_HZ}",
            *flags,
        )
        self.wait_for(lambda: "eBPF tracer loaded" in self.log.read_text())
        if "PID namespace translation enabled" not in self.log.read_text():
            self.process.kill()
            raise Refused("to keep to the sandbox, it needs pid_namespace_translation on")
        self.wait_for(lambda: "Attached sched monitor" in self.log.read_text())

    def _start_sink(self):
        import grpc

        export = grpc.unary_unary_rpc_method_handler(lambda request, _: self.exports.append(request) or b"")
        service = "opentelemetry.proto.collector.profiles.v1development.ProfilesService"
        handler = grpc.method_handlers_generic_handler(service, {"Export": export})
        server = grpc.server(
            ThreadPoolExecutor(1), [handler], options=[("grpc.max_receive_message_length", -1)]
        )
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self.sandbox.callback(server.stop, None)
        return port

    def collected(self, *names):
        return any(all(name.encode() in export for name in names) for export in self.exports)


def open_telemetry(sandbox, *flags):
    """None, after saying why, if it is absent or this host refuses it."""
    reason = "OTEL_PROFILER is not set"
    if path := peer("OTEL_PROFILER"):
        try:
            return OpenTelemetry(sandbox, path, *flags)
        except Refused as refusal:
            reason = f"it would not start: {refusal}"
    print(f"  OpenTelemetry was not measured: {reason}")
    print("  Its PUBLISHED upper limits, from its README: 1% CPU and 250 MB")


class Attached(Profiler):
    """A profiler of one process or family, which writes folded stacks when it is interrupted."""

    def __init__(self, sandbox, name, *command):
        super().__init__(sandbox)
        self.name = name
        self.output = self.directory / "stacks"
        self.launch(*command, "--output", self.output)

    def collected(self, *names):
        self.stop()
        stacks = self.output.read_text(errors="replace") if self.output.exists() else ""
        return all(name in stacks for name in names)


def austin(sandbox, target):
    if path := peer("AUSTIN", "austin"):
        flags = [f"--interval={10**6 // FREQUENCY_HZ}", *["--children"] * target.has_children]
        return Attached(sandbox, "Austin", path, f"--pid={target.pid}", *flags)


def py_spy(sandbox, target, flag="--native"):
    if path := peer("PY_SPY", "py-spy"):
        flags = [flag, f"--rate={FREQUENCY_HZ}", "--format=raw", *["--subprocesses"] * target.has_children]
        return Attached(sandbox, f"py-spy record {flag}", path, "record", f"--pid={target.pid}", *flags)


def standard_sampler(sandbox, target):
    command = [target.python, "-m", "profiling.sampling", "attach", target.pid]
    return Attached(sandbox, "profiling.sampling", *command, f"--sampling-rate={FREQUENCY_HZ}", "--collapsed")
