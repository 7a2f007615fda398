"""A FUSE file system that answers its owner and leaves everyone else waiting: `hanging_fs.py DIR UID`.

Run it in a mount namespace of its own. Any name in it is a file of 2 MiB. It prints a line for each request
that it leaves unanswered. See include/uapi/linux/fuse.h."""

import ctypes
import errno
import os
import struct
import sys

LOOKUP, GETATTR, OPEN, READ, INIT = 1, 3, 14, 15, 26
UNANSWERED = {2, 36, 42}  # FORGET, INTERRUPT and BATCH_FORGET take no reply.
ROOT, FILE, FOR_LONG = 1, 2, 3600
directory, owner = sys.argv[1], int(sys.argv[2])


def attributes(node):
    mode = 0o40755 if node == ROOT else 0o100755
    return struct.pack("6Q10I", node, 2 << 20, 0, 0, 0, 0, 0, 0, 0, mode, 1, owner, owner, 0, 4096, 0)


device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id={owner},group_id={owner},allow_other"
assert ctypes.CDLL(None).mount(b"hanging", directory.encode(), b"fuse", 0, options.encode()) == 0
print("mounted", flush=True)
while request := os.read(device, 1 << 20):
    _, operation, unique, node, uid = struct.unpack_from("IIQQI", request)
    if operation in UNANSWERED:
        continue
    if operation == READ and uid != owner:
        print("hanging", flush=True)
        continue
    reply = {
        INIT: struct.pack("4I2HI40x", 7, 31, 0, 0, 0, 0, 4096),
        LOOKUP: struct.pack("4Q2I", FILE, 0, FOR_LONG, FOR_LONG, 0, 0) + attributes(FILE),
        GETATTR: struct.pack("Q2I", FOR_LONG, 0, 0) + attributes(node),
        OPEN: bytes(16),
    }.get(operation, b"")
    os.write(device, struct.pack("IiQ", 16 + len(reply), 0 if reply else -errno.ENOSYS, unique) + reply)
