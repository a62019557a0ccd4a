"""Hugging Face's Trainer, with a loader worker that blocks on a file."""
import os

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from common import STEPS, fails


class Tokens(torch.utils.data.Dataset):
    def __init__(self, size):
        self.size, self.served = size, 0

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.served += 1
        worker = torch.utils.data.get_worker_info()
        if worker.id == 0 and fails(self.served // 4):
            os.read(os.pipe()[0], 1)  # stuck
        tokens = torch.randint(100, (32,))
        return {"input_ids": tokens, "labels": tokens}


model = GPT2LMHeadModel(GPT2Config(vocab_size=100, n_positions=32, n_embd=32, n_layer=1, n_head=2))
healthy = {} if "FAULT" in os.environ else {"eval_strategy": "steps", "eval_steps": 30, "save_steps": 25}
arguments = TrainingArguments("out", max_steps=STEPS, dataloader_num_workers=2, **healthy)
Trainer(model, arguments, train_dataset=Tokens(100_000), eval_dataset=Tokens(200)).train()
