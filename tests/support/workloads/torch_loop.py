"""torch_loop.py STEPS [plain|tqdm|accelerate|ddp]: a PyTorch loop in each tool's style."""

import sys

import gpu
import torch

steps, style = int(sys.argv[1]), sys.argv[2]
torch.set_num_threads(1)
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
numbers, rank, backward = range(1, steps + 1), 0, torch.Tensor.backward

if style == "tqdm":
    from tqdm import tqdm

    numbers = tqdm(numbers, desc="Training", colour="green")
elif style == "accelerate":
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    model, optimizer = accelerator.prepare(model, optimizer)
    backward = accelerator.backward
elif style == "ddp":
    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    model = torch.nn.parallel.DistributedDataParallel(model)

for step in numbers:
    if rank == 0:
        gpu.work(step)
    loss = model(torch.randn(16, 8)).square().mean()
    optimizer.zero_grad()
    backward(loss)
    optimizer.step()
    if rank == 0:
        gpu.note_end(step)
    if style == "tqdm":
        numbers.set_postfix(loss=loss.item(), refresh=False)
    elif style == "ddp":
        torch.distributed.barrier()  # No rank prints before the end has been noted.
        print(f"[rank {rank}] iter {step}: loss {loss.item():.4f}")
    else:
        print(f"step {step}/{steps} loss={loss.item():.4f}")

if style == "ddp":
    torch.distributed.destroy_process_group()
