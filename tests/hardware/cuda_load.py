"""The load on a real GPU: the first one that PyTorch sees. `plan.Load` describes the calls."""

import sys
from pathlib import Path

import torch

SQUARE_WAVE = Path(__file__).resolve().parents[2] / "examples" / "square_wave.py"


class CudaLoad:
    square_wave = (sys.executable, str(SQUARE_WAVE))

    def __init__(self, device="cuda", side=2048):
        self.device, self.side = device, side
        if device == "cuda" and not torch.cuda.is_available():
            sys.exit(f"test-hardware: PyTorch {torch.__version__} cannot use the GPU")

    def prepare(self):
        device, side = self.device, self.side
        # Single precision draws less than the tensor cores do, which would reach the power limit.
        # On an H100 the product and the copy each take under half a millisecond.
        matrix = torch.randn(side, side, device=device)
        product = torch.empty_like(matrix)
        source = torch.randn(16 * side, side, device=device)
        target = torch.empty_like(source)

        batch = torch.randn(4 * side, 2 * side, device=device)
        model = torch.nn.Sequential()
        for _ in range(4):
            model.extend([torch.nn.Linear(2 * side, 2 * side, device=device), torch.nn.Tanh()])
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        losses = []

        def forward():
            losses.append(torch.nn.functional.mse_loss(model(batch), batch))

        def backward():
            optimizer.zero_grad()
            losses.pop().backward()
            optimizer.step()

        self.kernels = {
            "matmul": lambda: torch.mm(matrix, matrix, out=product),
            "copy": lambda: target.copy_(source),
            "forward": forward,
            "backward": backward,
        }

    def launch(self, kernel):
        self.kernels[kernel]()

    def wait(self):
        torch.cuda.synchronize(0)

    def is_busy(self):
        return not torch.cuda.current_stream(0).query()
