"""A server that calls NCCL directly, as vLLM does. Rank 0 takes requests, and hands them out through Gloo."""
import ctypes
import os
import socket
import threading
import time

from common import RANK, STEPS, WORLD, fails, start_torch

FLOAT, SUM = 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_byte * 128)]


def send_requests(address):
    for request in range(STEPS):
        time.sleep(35 if request == 60 else 0.05)
        with socket.create_connection(address) as connection:
            connection.recv(1)


torch, dist, _ = start_torch("gloo")
tensor = torch.ones(1024, device="cuda")
nccl, identity, communicator = ctypes.CDLL("libnccl.so.2"), UniqueId(), ctypes.c_void_p()
nccl.ncclGetUniqueId(ctypes.byref(identity))
shared = [bytes(identity)]
dist.broadcast_object_list(shared)
assert nccl.ncclCommInitRank(ctypes.byref(communicator), WORLD, UniqueId.from_buffer_copy(shared[0]), RANK) == 0
if RANK == 0:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=send_requests, args=[listener.getsockname()], daemon=True).start()

for step in range(STEPS):
    client = listener.accept()[0] if RANK == 0 else None
    dist.broadcast_object_list([step])
    if fails(step):
        time.sleep(1000)  # stuck
    data = ctypes.c_void_p(tensor.data_ptr())
    assert nccl.ncclAllReduce(data, data, ctypes.c_size_t(1024), FLOAT, SUM, communicator, None) == 0
    torch.cuda.synchronize()
    if client:
        client.close()
os._exit(0)
