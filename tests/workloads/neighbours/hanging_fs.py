"""A FUSE file system that answers its owner and leaves everyone else waiting: `hanging_fs.py DIR UID`.

Run it in a mount namespace of its own. The file N.so has N MiB. Anyone may read 1.so, and nobody 3.so, which
is opened for direct I/O. It prints a line for each request that it leaves unanswered.
See include/uapi/linux/fuse.h."""

import ctypes
import errno
import os
import struct
import sys

LOOKUP, GETATTR, OPEN, READ, INIT = 1, 3, 14, 15, 26
UNANSWERED = {2, 36, 42}  # FORGET, INTERRUPT and BATCH_FORGET take no reply.
ROOT, FOR_LONG, HEADER_BYTES = 1, 3600, 40
READABLE, DIRECT, DIRECT_IO_KEEP_CACHE = ROOT + 1, ROOT + 3, 3
directory, owner = sys.argv[1], int(sys.argv[2])


def attributes(node):
    mode, size = (0o100755, (node - ROOT) << 20) if node > ROOT else (0o40755, 0)
    return struct.pack("6Q10I", node, size, 0, 0, 0, 0, 0, 0, 0, mode, 1, owner, owner, 0, 4096, 0)


device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id={owner},group_id={owner},allow_other,max_read=4096"
assert ctypes.CDLL(None).mount(b"hanging", directory.encode(), b"fuse", 0, options.encode()) == 0
print("mounted", flush=True)
while request := os.read(device, 1 << 20):
    _, operation, unique, node, uid = struct.unpack_from("IIQQI", request)
    if operation in UNANSWERED:
        continue
    if operation == READ and node != READABLE and (uid != owner or node == DIRECT):
        print("hanging", flush=True)
        continue
    if operation == LOOKUP:
        node = ROOT + int(request[HEADER_BYTES:].partition(b".")[0])
    reply = {
        INIT: struct.pack("4I2HI40x", 7, 31, 0, 0, 0, 0, 4096),
        LOOKUP: struct.pack("4Q2I", node, 0, FOR_LONG, FOR_LONG, 0, 0) + attributes(node),
        GETATTR: struct.pack("Q2I", FOR_LONG, 0, 0) + attributes(node),
        OPEN: struct.pack("Q2I", 0, DIRECT_IO_KEEP_CACHE * (node == DIRECT), 0),
        READ: bytes(4096),
    }.get(operation, b"")
    os.write(device, struct.pack("IiQ", 16 + len(reply), 0 if reply else -errno.ENOSYS, unique) + reply)
