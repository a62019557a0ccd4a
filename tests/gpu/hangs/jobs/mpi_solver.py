"""A solver under mpirun, which sums on the GPU with NCCL and on the CPU with MPI. FAULT: before-nccl, before-mpi."""
import time

import cupy
import numpy
from mpi4py import MPI

import fault
import nccl_api  # loads the library that CuPy's binding needs
from cupy.cuda import nccl

print(f"ncclGetVersion {nccl_api.version()}", flush=True)
world = MPI.COMM_WORLD
source, target = (cupy.asarray(numpy.ones(4096, numpy.float32)) for _ in range(2))
communicator = nccl.NcclCommunicator(world.size, world.bcast(nccl.get_unique_id() if world.rank == 0 else None), world.rank)
for step in range(fault.STEPS):
    time.sleep(fault.STEP_SECONDS)
    if fault.strikes("before-nccl", step):
        fault.read_from_dead_mount()
    communicator.allReduce(source.data.ptr, target.data.ptr, source.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, cupy.cuda.Stream.null.ptr)
    residual = float(target.get()[0])
    if fault.strikes("before-mpi", step):
        fault.read_from_dead_mount()
    assert world.allreduce(residual) == world.size ** 2
    fault.stepped()
world.barrier()
communicator.destroy()
