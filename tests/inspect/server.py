"""An asyncio program of random shape. When every task waits, it prints what Python itself says of them.

usage: server.py SEED [torch]
"""
import asyncio
import ctypes
import gc
import json
import random
import sys
import types

PR_SET_PTRACER, ANY = 0x59616d61, ctypes.c_ulong(-1)
chance = random.Random(int(sys.argv[1]))
waits = {}  # for each task, its frames and whether it awaits a task


async def wait(future, awaits_task=False):
    frames, frame = [], sys._getframe(1)
    while frame.f_code.co_filename == __file__:
        frames.append({"function": frame.f_code.co_name, "file": __file__, "line": frame.f_lineno})
        frame = frame.f_back
    waits[asyncio.current_task()] = {"frames": frames, "awaits_task": awaits_task}
    await future


def step(depth):
    return chance.choice(LINKS if depth > 0 else ENDS)(depth - 1)


def spawn():
    waits[task := asyncio.create_task(step(chance.randrange(6)))] = None
    return task


async def plain(depth):
    await step(depth)


async def größe_计算(depth):
    for _ in range(2):
        try:
            print(depth,
                  await step(depth))
        finally:
            depth = 0


async def tokens(depth):
    yield 0
    yield await step(depth)


async def stream(depth):
    async for _ in tokens(depth):
        pass


@types.coroutine
def old_style(depth):
    yield from step(depth)


class Request:
    def __init__(self, depth):
        self.depth = depth

    def __await__(self):
        return step(self.depth).__await__()


async def custom(depth):
    await Request(depth)


async def legacy(depth):
    await old_style(depth)


async def on_future(_):
    await wait(asyncio.Future())


async def on_task(_):
    await wait(spawn(), awaits_task=True)


async def on_gather(_):
    await wait(asyncio.gather(spawn(), spawn()), awaits_task=True)


LINKS = [plain, größe_计算, stream, custom, legacy]
ENDS = [on_future, on_future, on_future, on_task, on_gather]


def report(loop):
    if None in waits.values():
        loop.call_soon(report, loop)
    else:
        print(json.dumps(list(waits.values())), flush=True)


async def main():
    for _ in range(12):
        spawn()
        await asyncio.sleep(0)
        chance.choice([lambda: None, lambda: gc.collect(0), lambda: gc.collect(1), gc.collect, gc.freeze])()
    never_started = plain(0)
    asyncio.get_running_loop().call_soon(report, asyncio.get_running_loop())
    await wait(asyncio.Future())
    await never_started


ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANY)  # for a machine with Yama
for module in sys.argv[2:]:
    __import__(module)
loop = asyncio.new_event_loop()
loop.run_until_complete(main())
