"""plain_loop.py STEPS: a training loop with no framework."""

import sys

import gpu

for step in range(1, int(sys.argv[1]) + 1):
    gpu.work(step)
    gpu.note_end(step)
    print(f"step:{step}/{sys.argv[1]} train_loss:{1 / step:.4f} train_time:350ms")
