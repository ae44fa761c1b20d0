"""Energy per step and per phase of a PyTorch training loop, on a GPU if there is one.

Writes the record training.jsonl.
"""

import joules
import torch

STEPS = 50


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    batch, width = (8192, 4096) if device == "cuda" else (128, 256)
    model = torch.nn.Sequential(
        torch.nn.Linear(width, width), torch.nn.GELU(), torch.nn.Linear(width, 1)
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters())

    with joules.Meter(output="training.jsonl", labels={"width": width}) as meter:
        for n in range(STEPS):
            with meter.step(n, units=batch) as step:
                with meter.window("data"):
                    inputs = torch.randn(batch, width).to(device)
                    targets = inputs[:, :1].sin()
                with meter.window("forward"):
                    loss = torch.nn.functional.mse_loss(model(inputs), targets)
                with meter.window("backward"):
                    loss.backward()
                with meter.window("optimizer"):
                    optimizer.step()
                    optimizer.zero_grad()
                step.set_metric("loss", loss.item())

    print("last step:", step.result())
    for name, phase in meter.phases().items():
        print(f"{name}:", phase)
    print("run:", meter.summary())


if __name__ == "__main__":
    main()
