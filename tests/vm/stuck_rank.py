#!/usr/bin/env python3
"""A rank that holds its own memory's lock in the kernel, as one does that is stuck on a dead file server.

It reads a mapped page of a FUSE file whose server never answers, in a way that keeps the lock. A second thread then
queues for the lock as a writer, and so holds up every later reader. Usage, as root: stuck_rank.py EMPTY_FOLDER
"""

import ctypes
import mmap
import os
import struct
import sys
import threading
import time

LOOKUP, GETATTR, OPEN, READ, INIT = 1, 3, 14, 15, 26
ENOSYS = 38


def attributes(node):
    mode = 0o040755 if node == 1 else 0o100644
    return struct.pack("<6Q10I", node, mmap.PAGESIZE, 1, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, mmap.PAGESIZE, 0)


def serve(device, has_stuck):
    while True:
        _, operation, unique, node = struct.unpack_from("<IIQQ", os.read(device, 1 << 20))
        if operation == READ:
            os.write(has_stuck, b".")
            continue
        body = {
            INIT: struct.pack("<4I2H2I", 7, 31, 0, 0, 1, 1, 4096, 1).ljust(64, b"\0"),
            LOOKUP: struct.pack("<4Q2I", 2, 0, 60, 60, 0, 0) + attributes(2),
            GETATTR: struct.pack("<Q2I", 60, 0, 0) + attributes(node),
            OPEN: bytes(16),
        }.get(operation, b"")
        os.write(device, struct.pack("<IiQ", 16 + len(body), 0 if body else -ENOSYS, unique) + body)


def main(folder):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
    if ctypes.CDLL(None).mount(b"stuck", folder.encode(), b"fuse", 0, options.encode()) != 0:
        sys.exit("cannot mount " + folder)
    is_stuck, has_stuck = os.pipe()
    if os.fork() == 0:  # it also stands for a loader's worker
        serve(device, has_stuck)
    os.close(device)

    page = mmap.mmap(os.open(folder + "/file", os.O_RDONLY), mmap.PAGESIZE, access=mmap.ACCESS_COPY)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    memory = os.open("/proc/self/mem", os.O_RDONLY)
    threading.Thread(target=lambda: (time.sleep(1), os.pread(memory, 1, address))).start()
    os.read(is_stuck, 1)
    mmap.mmap(-1, mmap.PAGESIZE)


if __name__ == "__main__":
    main(sys.argv[1])
