"""deepspeed_loop.py STEPS: a loop whose only step lines are DeepSpeed's own."""

import sys

import deepspeed
import gpu
import torch

torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=0.01),
    config={"train_batch_size": 16, "steps_per_print": 1, "log_level": "info"},
)
for step in range(1, int(sys.argv[-1]) + 1):
    gpu.work(step)
    engine.backward(engine(torch.randn(16, 8)).square().mean())
    gpu.note_end(step)
    engine.step()
