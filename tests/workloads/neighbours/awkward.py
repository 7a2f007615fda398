"""Programs that are hard on a profiler: `awkward.py SCENE [ARGUMENT]`. Each ends by itself."""

import _ctypes
import ctypes
import mmap
import os
import random
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAPS = Path("/proc/self/maps")
SHT_DYNSYM = 11
CLONE_VM, CLONE_FILES, CLONE_NEWUSER = 0x100, 0x400, 0x10000000
EXECUTABLE = {"flags": mmap.MAP_PRIVATE, "prot": mmap.PROT_READ | mmap.PROT_EXEC}


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def link(chain):
    return chain.pop()(chain)


def hold():
    """Keeps what it has until its input ends."""
    print("holding", flush=True)
    sys.stdin.read()


def run_named(names, seconds, **changes):
    """Spins under one new function for each name, and returns their code."""
    codes = [link.__code__.replace(co_name=name, co_qualname=name, **changes) for name in names]
    link([lambda _: spin(seconds)] + [type(link)(code, {}) for code in codes])
    return codes


def neighbour():
    """For each line of input: a new function, and a library that nobody has seen."""
    print("ready", flush=True)
    for line in sys.stdin:
        with tempfile.NamedTemporaryFile(suffix=".so") as copy, open(_ctypes.__file__, "rb") as original:
            copy.write(original.read())
            ctypes.CDLL(copy.name)
        run_named([line.strip()], 0.04)
        print("done", flush=True)


def many_names():
    for batch in range(1000):
        run_named([f"made_{batch}_{number}" for number in range(1000)], 0.001)


def many_stacks():
    """Each sample has a stack of its own, a thousand frames deep."""
    links = [type(link)(link.__code__.replace(co_name=name, co_qualname=name), {}) for name in "abcd"]
    choices = random.Random(1).choices
    for _ in range(1000):
        link([lambda _: spin(0.001), *choices(links, k=1000)])


def past_the_limits():
    """A name, a path, a line table and a list of mappings that are too long."""
    with open(_ctypes.__file__, "rb") as library:
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
        kept = [mmap.mmap(library.fileno(), 4096, **EXECUTABLE) for _ in range(1500)]
    table = link.__code__.co_linetable.ljust(5 << 20, b"\x80")
    kept += run_named(["n" * 100_000], 0.1, co_filename="/" + "p" * 100_000, co_linetable=table)
    hold()


def spoilt_library(how):
    """Works in two functions of a copy of zlib, each up to a line of input. Then it spoils the copy."""
    with tempfile.NamedTemporaryFile(suffix=".so") as copy:
        shutil.copyfile(
            next(line.split()[-1] for line in MAPS.read_text().splitlines() if "/libz.so" in line), copy.name
        )
        library, data = ctypes.CDLL(copy.name), bytes(1 << 20)
        for function in (library.adler32_z, library.crc32_z):
            end = time.thread_time() + 0.05
            while time.thread_time() < end:
                function(0, data, ctypes.c_size_t(len(data)))
            print("worked", flush=True)
            sys.stdin.readline()
        if how == "truncated":
            copy.truncate(0)
        else:
            os.pwrite(copy.fileno(), random.Random(1).randbytes(os.path.getsize(copy.name)), 0)
    os._exit(0)


def large_code(table_bytes):
    """Code whose descriptions are larger than the ring, and together larger than the daemon's pool."""
    table = link.__code__.co_linetable.ljust(int(table_bytes), b"\x80")
    kept = [
        run_named([f"{batch}_{number}".ljust(4000) for number in range(1000)], 0.1, co_linetable=table)
        for batch in range(6)
    ]
    hold()
    return kept


def fill_ring():
    run_named([str(number).ljust(4000) for number in range(1000)], 0.02)


def crowd():
    """Children that end with the input."""
    for _ in range(300):
        if not os.fork():
            os.read(0, 1)
            os._exit(0)
    hold()
    for _ in range(300):
        os.wait()


def sleepers(count):
    """Processes that share this one's memory, and so cost little."""
    libc = ctypes.CDLL(None)
    stacks = [ctypes.create_string_buffer(1024) for _ in range(int(count))]
    for stack in stacks:
        assert libc.clone(libc.pause, ctypes.byref(stack, 1008), CLONE_VM | CLONE_FILES, None) > 0
    hold()


def sleepers_in_namespace(count):
    """Waits for a line, by when the new user namespace must have uids."""
    print(ctypes.CDLL(None).unshare(CLONE_NEWUSER) or "unshared", flush=True)
    sys.stdin.readline()
    os.setuid(1)
    sleepers(count)


def forks():
    for _ in range(300):
        if not (child := os.fork()):
            spin(0.001)
            os._exit(0)
        subprocess.run(["true"], check=True)
        os.waitpid(child, 0)


def mappings():
    with open(_ctypes.__file__, "rb") as library:
        kept = [mmap.mmap(library.fileno(), 4096, **EXECUTABLE) for _ in range(900)]
        for number in range(50000):
            kept[number % len(kept)] = mmap.mmap(library.fileno(), 4096 << number % 3, **EXECUTABLE)


def map_large_files(count):
    libc = ctypes.CDLL(None)
    for _ in range(count):
        file = os.memfd_create("large")
        os.ftruncate(file, 2 << 20)
        libc.mmap(None, 4096, EXECUTABLE["prot"], EXECUTABLE["flags"], file, 0)
        os.close(file)


def large_files():
    """More than the daemon has room for, and all of them stay mapped."""
    waiting, _ = os.pipe()
    for _ in range(18):
        mapped, done = os.pipe()
        if not os.fork():
            map_large_files(1000)
            spin(0.02)
            os.close(done)
            os.read(waiting, 1)
        os.close(done)
        os.read(mapped, 1)
    hold()


def hollow_file():
    """A library that takes no room, and claims a table of symbols of 1 GiB."""
    with open(_ctypes.__file__, "rb") as original:
        image = bytearray(original.read())
    [sections_at], [count] = struct.unpack_from("Q", image, 40), struct.unpack_from("H", image, 60)
    for section in range(sections_at, sections_at + 64 * count, 64):
        if image[section + 4] == SHT_DYNSYM:
            struct.pack_into("QQ", image, section + 24, 1 << 20, (1 << 30) // 24 * 24)
    file = os.memfd_create("hollow")
    os.write(file, image)
    os.ftruncate(file, 2 << 30)
    with mmap.mmap(file, 4096, **EXECUTABLE):
        spin(0.1)
        hold()
    print(os.fstat(file).st_blocks * 512)


def bent_chain(target, work=spin, arguments=(0.1,)):
    """Points this frame's link to its caller at itself, or at garbage, while it works. From 3.11."""
    words = ctypes.POINTER(ctypes.c_size_t)
    frame, caller = (ctypes.cast(id(each), words)[3] for each in (sys._getframe(), sys._getframe(1)))
    fields = ctypes.cast(frame, words)
    [previous] = [index for index in range(7) if fields[index] == caller]
    noise = ctypes.create_string_buffer(os.urandom(1 << 16))
    places = {"loop": frame, "unmapped": 0x1008, "noise": ctypes.addressof(noise) + 8192}
    fields[previous] = places.get(target, target)
    work(*arguments)
    fields[previous] = caller


def hanging_frame(path):
    """Sleeps under a frame that lies in a file."""
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 4096, flags=mmap.MAP_PRIVATE)
    bent_chain(ctypes.addressof(ctypes.c_char.from_buffer(mapped)), hold, ())


def hanging_file(path):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 4096, **EXECUTABLE) as mapped:
        spin(0.1)
        hold()
        return mapped[0]


sys.setrecursionlimit(2000)
globals()[sys.argv[1]](*sys.argv[2:])
