"""A mixture of experts, one on each rank, with all_to_all_single and uneven splits. FAULT: expert, empty-expert, kernel."""
import time

import torch
import torch.distributed as dist

import fault
import ways

TOKENS, WIDTH, IDLE_EXPERT = 96, 128, 1


class AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(ctx, rows, receives, sends):
        ctx.splits = sends, receives
        result = rows.new_empty(sum(receives), WIDTH)
        dist.all_to_all_single(result, rows.contiguous(), receives, sends)
        return result

    @staticmethod
    def backward(ctx, gradient):
        return AllToAll.apply(gradient, *ctx.splits), None, None


def route(step):
    choices = torch.randint(fault.WORLD, (TOKENS,), device=fault.DEVICE)
    if step == fault.AT and fault.FAULT in ("none", "empty-expert"):
        choices[choices == IDLE_EXPERT] = 0
    return choices.argsort(), choices.bincount(minlength=fault.WORLD)


def run_expert(rows, step):
    if fault.strikes("expert", step):
        fault.read_from_dead_mount()
    if fault.strikes("kernel", step):
        ways.kernel()
    if len(rows) == 0 and fault.strikes("empty-expert", step):
        return torch.zeros_like(rows)  # has no gradient, so this rank's backward pass has no all-to-all
    return expert(rows).relu()


fault.start_torch()
torch.manual_seed(fault.RANK)
shared, expert = (torch.nn.Linear(WIDTH, WIDTH, bias=False).to(fault.DEVICE) for _ in range(2))
optimizer = torch.optim.AdamW([shared.weight, expert.weight])
for step in range(fault.STEPS):
    time.sleep(fault.STEP_SECONDS)
    order, counts = route(step)
    dist.all_to_all_single(incoming := torch.empty_like(counts), counts)
    sends, receives = counts.tolist(), incoming.tolist()
    hidden = shared(torch.randn(TOKENS, WIDTH, device=fault.DEVICE))[order]
    answers = AllToAll.apply(run_expert(AllToAll.apply(hidden, receives, sends), step), sends, receives)
    loss = (hidden + answers).square().mean()
    loss.backward()
    dist.all_reduce(shared.weight.grad)  # stuck
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step} loss {loss.item():.4f}", flush=True)
    fault.stepped()
dist.barrier()
dist.destroy_process_group()
