"""Gains known amounts of resident memory. Most scenes run on 2.7 too."""

import ctypes
import mmap
import os
import sys
import tempfile

LIBC = ctypes.CDLL(None)
MIB = 1 << 20
MAP_POPULATE, MADV_PAGEOUT = 0x8000, 21
# Called through the C library, since builds for an old one lack them in `os`.
PIDFD_OPEN, PROCESS_MADVISE = 434, 440
ADVICE = {"huge": 14, "small": 15}  # MADV_HUGEPAGE and MADV_NOHUGEPAGE


def take(size):
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


def advise(block, pages):
    address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(block)))
    LIBC.madvise(address, ctypes.c_size_t(len(block)), ADVICE[pages])
    return address


def fill(pages):
    block = take(200 * MIB)
    address = advise(block, pages)
    ctypes.memset(address, 1, len(block))  # fills 200 MiB
    return block


def churn(pages):
    block = take(4 * MIB)
    advise(block, pages)
    block[:: mmap.PAGESIZE] = b"x" * (len(block) // mmap.PAGESIZE)
    block.close()


def leak(kept):
    kept.append(b"x" * (MIB // 10))


def fill_new_mapping():
    return mmap.mmap(-1, 8 * MIB, flags=mmap.MAP_PRIVATE | MAP_POPULATE)


def reallocate():
    numbers = bytearray()
    for _ in range(24):
        numbers += b"x" * (2 * MIB)


def serialize():
    return len(repr(list(range(200000))))


def touch(block, first, pages):
    block[first * mmap.PAGESIZE : (first + pages) * mmap.PAGESIZE : mmap.PAGESIZE] = b"x" * pages


def take_little(block, turn):
    touch(block, 40 * turn, 10)


def take_much(block, turn):
    touch(block, 40 * turn + 10, 30)


def take_in_turns():
    """Between turns, another process has page faults on the same CPU."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    block, (asked, ask), (answered, answer) = take(160 * MIB), os.pipe(), os.pipe()
    advise(block, "small")
    is_child = not os.fork()
    for turn in range(160 * MIB // mmap.PAGESIZE // 40):
        if is_child:
            os.read(asked, 1)
            touch(block, turn, 1)
            os.write(answer, b"x")
        else:
            take_little(block, turn)
            take_much(block, turn)
            os.write(ask, b"x")
            os.read(answered, 1)
    if is_child:
        os._exit(0)
    os.wait()
    return block


def copy_pages(block):
    touch(block, 0, len(block) // mmap.PAGESIZE)


def shrink(file, size):
    for left in range(size, 0, -mmap.PAGESIZE):
        os.ftruncate(file, left)


def lose_file_pages():
    """The pages of a file give way to copies, and then to nothing."""
    file, size = LIBC.memfd_create(b"pages", 0), 64 * MIB
    os.ftruncate(file, size)
    shared, private = mmap.mmap(file, size), mmap.mmap(file, size, flags=mmap.MAP_PRIVATE)
    touch(shared, 0, size // mmap.PAGESIZE)
    assert private[:: mmap.PAGESIZE]
    copy_pages(private)
    private.close()
    shrink(file, size)


def reclaim(myself, address, size):
    pages = (ctypes.c_size_t * 2)(address, size)
    LIBC.syscall(PROCESS_MADVISE, myself, pages, ctypes.c_size_t(1), MADV_PAGEOUT, 0)


def gain_while_reclaimed():
    """As at a limit on memory, the process reclaims a page of a file for each that it gains."""
    size, step = 32 * MIB, 8 * mmap.PAGESIZE
    with tempfile.TemporaryFile(dir="/var/tmp", buffering=0) as file:
        for _ in range(size // mmap.PAGESIZE):
            file.write(bytes(mmap.PAGESIZE))
        os.fsync(file.fileno())
        cached, block = mmap.mmap(file.fileno(), size), take(size)
    address, myself = advise(cached, "small").value, LIBC.syscall(PIDFD_OPEN, os.getpid(), 0)
    advise(block, "small")
    assert cached[:: mmap.PAGESIZE]
    for offset in range(0, size, step):
        reclaim(myself, address + offset, step)
        touch(block, offset // mmap.PAGESIZE, step // mmap.PAGESIZE)
    return block, cached


kept = []
if sys.argv[1] == "leak":
    for _ in range(100):
        churn(sys.argv[2])
        leak(kept)
elif sys.argv[1] == "allocators":
    for _ in range(8):
        reallocate()
        serialize()
        kept.append(fill_new_mapping())
elif sys.argv[1] == "turns":
    kept.append(take_in_turns())
elif sys.argv[1] == "file":
    lose_file_pages()
elif sys.argv[1] == "reclaim":
    kept.append(gain_while_reclaimed())
else:
    kept.append(fill(sys.argv[1]))
