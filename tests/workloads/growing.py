"""Gains known amounts of resident memory. Runs on 2.7 and later."""

import ctypes
import mmap
import sys

LIBC = ctypes.CDLL(None)
MIB = 1 << 20
MAP_POPULATE = 0x8000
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
else:
    kept.append(fill(sys.argv[1]))
