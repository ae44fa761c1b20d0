"""Keeps every visible GPU busy for half of each cycle, as a load for the sensor probe.

    joules doctor --probe -- python examples/square_wave.py

The default cycle, 104 ms, is just longer than the sensor's period. A reading that sees only part of
each period then drifts slowly between the busy and the idle half, while a true integral stays
nearly level, and that difference shows which of the two the energy counter is.
"""

import argparse
import math
import sys
import time

import torch


def work_until(matrices: list[torch.Tensor], end_s: float) -> None:
    while time.monotonic() < end_s:
        for matrix in matrices:
            torch.mm(matrix, matrix)
        # Queued work would spill into the idle half.
        for matrix in matrices:
            torch.cuda.synchronize(matrix.device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cycle-ms", type=float, default=104, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=math.inf, help="default: until stopped")
    parser.add_argument(
        "--size",
        type=int,
        default=4096,
        help="side of the matrices; a product should take a few ms at most (default: %(default)s)",
    )
    options = parser.parse_args()
    if not (0 < options.cycle_ms < math.inf and options.size > 0):
        parser.error("--cycle-ms and --size must be positive")
    if not torch.cuda.is_available():
        sys.exit("square_wave.py: PyTorch sees no GPU")

    matrices = [
        torch.randn(options.size, options.size, dtype=torch.float16, device=f"cuda:{index}")
        for index in range(torch.cuda.device_count())
    ]
    cycle_s = options.cycle_ms / 1000
    start_s = time.monotonic()
    while (elapsed_s := time.monotonic() - start_s) < options.seconds:
        # Edges are fixed from the start, so that a late cycle does not delay the rest.
        edge_s = start_s + (elapsed_s // cycle_s + 1) * cycle_s
        work_until(matrices, edge_s - cycle_s / 2)
        time.sleep(max(0, edge_s - time.monotonic()))


if __name__ == "__main__":
    main()
