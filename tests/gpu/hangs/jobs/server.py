"""A tensor-parallel server on asyncio: rank 0 takes client.py's requests, and hands each to the workers through a socket.

FAULT: worker (it blocks in a request), await (rank 0 awaits for ever, after it has told the workers).
"""
import asyncio
import os

import torch
import torch.distributed as dist
import uvloop
from aiohttp import web

import fault

HTTP_PORT, WORKER_PORT = int(os.environ["SPARE_PORT"]), int(os.environ["SPARE_PORT"]) + 2


@torch.inference_mode()
def forward():
    hidden = torch.ones(4, 256, device=fault.DEVICE)
    for _ in range(2):
        dist.all_reduce(hidden := layer(hidden).tanh())
    return hidden.argmax().item()


async def fetch_adapter(never_answers):
    await (asyncio.Event().wait() if never_answers else asyncio.sleep(0.005))  # stuck


async def serve():
    workers, stopping = [], asyncio.Event()

    async def complete(request):
        number = int(request.query["number"])
        for worker in workers:
            worker.write(b"%d\n" % number)
        await fetch_adapter(fault.strikes("await", number))  # stuck
        token = forward()
        fault.stepped()
        return web.json_response({"token": token})

    async def stop(_request):
        asyncio.get_running_loop().call_later(0.2, stopping.set)
        return web.Response()

    listener = await asyncio.start_server(lambda _, writer: workers.append(writer), "127.0.0.1", WORKER_PORT)
    dist.barrier()
    while len(workers) < fault.WORLD - 1:
        await asyncio.sleep(0.01)
    application = web.Application()
    application.add_routes([web.get("/complete", complete), web.get("/stop", stop)])
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", HTTP_PORT).start()
    await stopping.wait()
    for connection in (*workers, listener):
        connection.close()
    await runner.cleanup()


async def work():
    dist.barrier()
    requests, _writer = await asyncio.open_connection("127.0.0.1", WORKER_PORT)
    async for line in requests:
        if fault.strikes("worker", int(line)):
            fault.read_from_dead_mount()
        forward()


fault.start_torch()
layer = torch.nn.Linear(256, 256).to(fault.DEVICE)
forward()
uvloop.run(serve() if fault.RANK == 0 else work())
dist.barrier()
dist.destroy_process_group()
