"""Reads what a running profiler costs: CPU time, BPF run time, wake-ups and memory."""

import contextlib
import ctypes
import os
import time
from dataclasses import dataclass
from pathlib import Path

from sandbox import checked

MAPS_OF_MAPS = {"12", "13"}
libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)


@contextlib.contextmanager
def closing(descriptor):
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def bpf_statistics():
    """The kernel times BPF programs while this is held. That slows them, so timed jobs run without it."""
    return closing(checked(libbpf.bpf_enable_stats(0)))


def read_fields(path):
    """The `name: value` lines of a file in /proc; none if its subject has gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        lines = (line.partition(":") for line in Path(path).read_text().splitlines())
        return {name: value.strip() for name, _, value in lines}
    return {}


def descriptors(pid):
    return [read_fields(path) for path in Path(f"/proc/{pid}/fdinfo").iterdir()]


def cpu_ns(pid):
    return time.clock_gettime_ns(~pid << 3 | 2)  # As clock_getcpuclockid makes it.


def bpf_ns(pid):
    held = descriptors(pid)
    programs = {each["prog_id"]: int(each["run_time_ns"]) for each in held if "run_time_ns" in each}
    links = {each["prog_id"]: each["link_type"] for each in held if "link_type" in each}
    assert set(links) <= set(programs), "the profiler closed a program, which would go uncounted"
    # An iterator runs inside a read by the process, so its CPU time already has it.
    return sum(time_ns for program, time_ns in programs.items() if links.get(program) != "iter")


def wake_ups(pid):
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int(read_fields(thread / "status").get("voluntary_ctxt_switches", 0)) for thread in threads)


@dataclass
class Cost:
    """Each for one second."""

    cpu_us: float
    bpf_us: float
    wake_ups: float

    @property
    def total_us(self):
        return self.cpu_us + self.bpf_us

    def __str__(self):
        return f"process {self.cpu_us:,.0f} + BPF {self.bpf_us:,.0f}"


def cost_during(pid, action):
    def read():
        return time.monotonic(), cpu_ns(pid) / 1000, bpf_ns(pid) / 1000, wake_ups(pid)

    with bpf_statistics():
        before = read()
        action()
        seconds, *amounts = (end - start for start, end in zip(before, read(), strict=True))
    return Cost(*(amount / seconds for amount in amounts))


def map_bytes(map_id, counted):
    """With the maps inside it, for which a profiler need hold no descriptor."""
    if map_id in counted or (descriptor := libbpf.bpf_map_get_fd_by_id(map_id)) < 0:
        return 0
    counted.add(map_id)
    with closing(descriptor):
        fields = read_fields(f"/proc/self/fdinfo/{descriptor}")
        total = int(fields["memlock"])
        key, previous, inner = ctypes.create_string_buffer(int(fields["key_size"])), None, ctypes.c_uint32()
        while fields["map_type"] in MAPS_OF_MAPS and not libbpf.bpf_map_get_next_key(
            descriptor, previous, key
        ):
            if libbpf.bpf_map_lookup_elem(descriptor, key, ctypes.byref(inner)) == 0:
                total += map_bytes(inner.value, counted)
            previous = key.raw
        return total


def memory_mib(pid):
    """Anonymous resident memory, and BPF maps."""
    counted = set()
    maps = sum(map_bytes(int(each["map_id"]), counted) for each in descriptors(pid) if "map_type" in each)
    return int(read_fields(f"/proc/{pid}/status")["RssAnon"].split()[0]) / 1024, maps / 2**20
