"""A model whose layers load the simulated GPU with known powers, through a queue as CUDA's do."""

import queue
import random
import sys
import threading
import time
import types
from collections import Counter

import torch
from nvsim import Sim

torch.set_num_threads(1)


class Gpu:
    """Does the queued work on a thread. `sync="auto"` takes it for MLX's, and waits for it."""

    def __init__(self, seed=0, scale=1):
        self.sim, self.work, self.done = Sim.attach(), queue.Queue(), []
        self.random, self.scale = random.Random(seed), scale
        threading.Thread(target=self.run, daemon=True).start()
        device = types.SimpleNamespace(type="gpu")
        sys.modules["mlx.core"] = module = types.ModuleType("mlx.core")
        vars(module).update(gpu="gpu", default_device=lambda: device, synchronize=self.work.join)

    def launch(self, name, power_w, duration_s):
        self.work.put((name, power_w, duration_s * self.scale * self.random.uniform(0.9, 1.1)))

    def run(self):
        while True:
            name, power_w, duration_s = self.work.get()
            start_ns = time.monotonic_ns()
            self.sim.set_power(power_w)
            time.sleep(duration_s)
            if self.work.empty():
                self.sim.set_idle()
            self.done.append((name, self.sim.true_energy_j(start_ns, time.monotonic_ns())))
            self.work.task_done()

    def true_j(self):
        """By a layer's name and direction."""
        sums = Counter()
        for name, energy_j in self.done:
            sums[name] += energy_j
        return sums


class Layer(torch.nn.Module):
    """Its backward pass takes twice as long, at 50 W more."""

    def __init__(self, gpu, name):
        super().__init__()
        self.gpu, self.name, self.weight = gpu, name, torch.nn.Parameter(torch.ones(1))

    def forward(self, x):
        self.gpu.launch((self.name, "forward"), self.power_w, self.duration_s)
        y = x * self.weight
        if y.requires_grad:
            work = (self.name, "backward"), self.power_w + 50, 2 * self.duration_s
            y.grad_fn.register_hook(lambda *_: self.gpu.launch(*work))
        return y


class Attention(Layer):
    power_w, duration_s = 350, 0.02


class MLP(Layer):
    power_w, duration_s = 600, 0.015


class Norm(Layer):
    power_w, duration_s = 200, 0.001


class Block(torch.nn.Module):
    def __init__(self, gpu, name):
        super().__init__()
        self.norm = Norm(gpu, f"{name}.norm")
        self.attention = Attention(gpu, f"{name}.attention")
        self.mlp = MLP(gpu, f"{name}.mlp")

    def forward(self, x):
        return x + self.mlp(self.attention(self.norm(x)))


def network(gpu, blocks=2):
    return torch.nn.Sequential(*(Block(gpu, f"model.{n}") for n in range(blocks)))


def train(model, gpu, steps):
    for _ in range(steps):
        model(torch.ones(1)).sum().backward()
    gpu.work.join()
