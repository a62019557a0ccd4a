"""One rank's share of training a small transformer, in each of the usual ways, on the first GPU."""
import torch
import torch.distributed as dist
from torch import nn

WIDTH = 128


def join():
    torch.cuda.set_device(0)
    torch.manual_seed(0)
    dist.init_process_group("nccl")
    return dist.get_rank()


def layers(count):
    block = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, batch_first=True, device="cuda", dtype=torch.bfloat16)
    return nn.TransformerEncoder(block, count, enable_nested_tensor=False)


def batch(sequences, tokens):
    return torch.randn(sequences, tokens, WIDTH, device="cuda", dtype=torch.bfloat16)


class Replica:
    def __init__(self, inputs, microbatches=2):
        self.inputs, self.microbatches = inputs, microbatches
        self.model = nn.parallel.DistributedDataParallel(layers(4), bucket_cap_mb=0.5)
        self.optimizer = torch.optim.AdamW(self.model.parameters())

    def accumulate(self):
        nn.functional.mse_loss(self.model(self.inputs), self.inputs).backward()

    def step(self):
        self.optimizer.zero_grad()
        with self.model.no_sync():
            for _ in range(self.microbatches - 1):
                self.accumulate()
        self.accumulate()
        self.optimizer.step()
        torch.cuda.synchronize()


class Shard:
    def __init__(self, inputs):
        from torch.distributed.fsdp import fully_shard  # late, as it imports PyTorch's compiler

        self.inputs, self.model = inputs, layers(2)
        for module in (*self.model.layers, self.model):
            fully_shard(module)
        self.optimizer = torch.optim.AdamW(self.model.parameters())

    def step(self):
        self.optimizer.zero_grad()
        nn.functional.mse_loss(self.model(self.inputs), self.inputs).backward()
        self.optimizer.step()
        torch.cuda.synchronize()


class ScheduledStage:
    """PyTorch's own 1F1B schedule, which batches its sends and receives."""

    def __init__(self, inputs):
        from torch.distributed.pipelining import PipelineStage, Schedule1F1B  # likewise

        self.inputs, model = inputs, layers(1)
        self.stage = PipelineStage(model, dist.get_rank(), dist.get_world_size(), inputs.device)
        self.schedule = Schedule1F1B(self.stage, 4, nn.functional.mse_loss)
        self.optimizer = torch.optim.AdamW(model.parameters())

    def step(self):
        self.optimizer.zero_grad()
        self.schedule.step(*[self.inputs] if self.stage.is_first else [], target=self.inputs)
        self.optimizer.step()
        torch.cuda.synchronize()


class Stage:
    """A pipeline by hand. Without `learns` it has no optimizer, so nothing imports PyTorch's compiler."""

    def __init__(self, inputs, learns=True):
        self.inputs, self.model = inputs, layers(1)
        self.optimizer = torch.optim.AdamW(self.model.parameters()) if learns else None

    def receive(self, source):
        tensor = torch.empty_like(self.inputs)
        dist.recv(tensor, source)
        return tensor

    def step(self):
        rank, last = dist.get_rank(), dist.get_world_size() - 1
        self.model.zero_grad()
        inputs = self.receive(rank - 1).requires_grad_() if rank > 0 else self.inputs
        outputs = self.model(inputs)
        if rank == last:
            nn.functional.mse_loss(outputs, self.inputs).backward()
        else:
            dist.send(outputs.detach().contiguous(), rank + 1)
            outputs.backward(self.receive(rank + 1))
        if rank > 0:
            dist.send(inputs.grad.contiguous(), rank - 1)
        if self.optimizer:
            self.optimizer.step()
        torch.cuda.synchronize()
