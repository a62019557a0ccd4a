"""Things that a PyTorch job may do, and that the plugin's writes on its streams must not disturb. The argument names one."""
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

import fault

STEPS = 30
STREAMS = 12  # more than the plugin follows on one communicator


def numbers(step):
    return torch.full((4096,), float(step + fault.RANK), device=fault.DEVICE)


def check(total, step):
    assert (total == sum(range(step, step + fault.WORLD))).all().item(), f"the sum of step {step} is {total}"


def steps():
    for step in range(STEPS):
        time.sleep(fault.STEP_SECONDS)
        yield step
        fault.stepped()


def sum_and_check(step):
    dist.all_reduce(total := numbers(step))
    check(total, step)


def losses():
    """The first run leaves its losses and weights in a file, and the second, which has no plugin, compares its own."""
    torch.manual_seed(fault.RANK)
    layers = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256))
    model = torch.nn.parallel.DistributedDataParallel(layers.to(fault.DEVICE), bucket_cap_mb=0.5)
    optimizer, values = torch.optim.AdamW(model.parameters()), []
    for _ in steps():
        batch = torch.randn(32, 256, device=fault.DEVICE)
        loss = (model(batch) - batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        values.append(loss.detach())
    bits = torch.cat([torch.stack(values), *(weights.detach().flatten() for weights in model.parameters())]).cpu().numpy().tobytes()
    first = Path(f"losses-{fault.RANK}")
    if "NCCL_PROFILER_PLUGIN" in os.environ:
        first.write_bytes(bits)
    else:
        assert first.read_bytes() == bits, "the plugin changes the losses or the weights"
        fault.report(f"{STEPS} losses and the last weights are the same bit for bit, with the plugin and without")


def graph():
    """PyTorch captures in CUDA's strictest mode. Plain calls, which have markers, come first, and then take turns with replays."""
    for step in steps():
        sum_and_check(step)
    total, captured = numbers(0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        dist.all_reduce(total)
    for step in steps():
        total.copy_(numbers(step))
        captured.replay()
        check(total, step)
        sum_and_check(step)
    time.sleep(0.5)  # a rank that exits at once resets its sockets while its peers still read the last sum
    os._exit(0)  # a process group with a captured graph cannot be destroyed


def fork():
    """A loader's workers come and go while a call is queued."""
    loader = torch.utils.data.DataLoader(range(4), num_workers=2, multiprocessing_context="fork")
    for step in steps():
        work = dist.all_reduce(total := numbers(step), async_op=True)
        if step % 5 == 0:
            assert sum(batch.item() for batch in loader) == 6
        work.wait()
        check(total, step)


def streams():
    """Two streams, and PyTorch's own for an asynchronous call; in the last steps, many."""
    pool = [torch.cuda.Stream() for _ in range(STREAMS)]
    for step in steps():
        totals = []
        for stream in pool[:2 if step < STEPS - 3 else STREAMS]:
            with torch.cuda.stream(stream):
                totals.append(numbers(step))
                dist.all_reduce(totals[-1])
        totals.append(numbers(step))
        dist.all_reduce(totals[-1], async_op=True).wait()
        torch.cuda.synchronize()
        for total in totals:
            check(total, step)


def restart():
    """In the first attempt rank 1 dies, and torchrun kills the others in the middle of their calls."""
    for step in steps():
        if attempt == "0" and step == STEPS // 2 and fault.RANK == 1:
            os._exit(1)
        sum_and_check(step)
    assert attempt == "1"
    fault.report("the second attempt ran to its end")


attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
if attempt == "0":
    fault.start_torch()
else:  # torchrun's store still holds the first attempt's addresses
    store = dist.PrefixStore(attempt, dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
    dist.init_process_group(fault.BACKEND, store=store, rank=fault.RANK, world_size=fault.WORLD)
{case.__name__: case for case in (losses, graph, fork, streams, restart)}[sys.argv[1]]()
dist.destroy_process_group()
