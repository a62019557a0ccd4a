"""Accelerate, where one rank runs out of data first."""
import time

import torch
from accelerate import Accelerator

from common import STEPS, fails, pause

accelerator = Accelerator()
model = torch.nn.Linear(32, 32)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01))
for step in range(STEPS):
    if fails(step):
        break
    time.sleep(0.03)
    pause(step)
    loss = model(torch.randn(8, 32, device=accelerator.device)).square().mean()
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
accelerator.wait_for_everyone()  # stuck
