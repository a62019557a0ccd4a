"""Lightning, with a metric that only one rank logs with sync_dist."""
import time

import pytorch_lightning as lightning
import torch

from common import STEPS, WORLD, fails, pause


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(32, 32)

    def training_step(self, batch, step):
        time.sleep(0.03)
        pause(step)
        loss = self.layer(batch).square().mean()
        if fails(step):
            self.log("loss", loss, sync_dist=True, prog_bar=True)  # stuck
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


trainer = lightning.Trainer(devices=1, num_nodes=WORLD, strategy="ddp", max_steps=STEPS)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(10_000, 32)))
