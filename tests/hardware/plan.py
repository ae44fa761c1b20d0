"""The loads that the hardware test drives. They only record; `checks.py` judges.

A span is a window with a read of the energy counter at each end. A kernel's windows are named
"SPAN: KERNEL", and their edges are the times at which its work really began and ended.
"""

from __future__ import annotations

import contextlib
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import joules

# A cycle of 20.2 ms keeps step with the buffer, 104 ms nearly does with instant power, and 50 ms
# fits twice into its period. The fast ones are short because each cycle adds a row to the record.
SQUARE_WAVES = {10: 3, 20.2: 4, 50: 5, 104: 8, 200: 8, 400: 8}  # Cycle in ms: length in s.
INTERLEAVINGS = {30: 4, 150: 10}  # Each kernel's mean turn in ms: length in s.
SLOWDOWN_PAIRS = 10


class Load(Protocol):
    square_wave: tuple[str, ...]
    """A command for `joules doctor --probe` to start. It takes `--cycle-ms`."""

    def prepare(self) -> None: ...

    def launch(self, kernel: str) -> None:
        """Queues a "matmul" or a "copy", or the "forward" or "backward" half of a training step."""

    def wait(self) -> None: ...

    def is_busy(self) -> bool: ...


class Plan:
    def __init__(self, load: Load, uuid, counter, recording, scale):
        self.load, self.uuid, self.counter = load, uuid, counter
        self.recording, self.scale = recording, scale
        self.random = random.Random(0)
        self.kernel_s = {}

    def run(self):
        self.meter = joules.Meter(
            str(self.recording.path).replace("%", "%%"),
            gpus=[self.uuid],
            scope="gpu",
            require="gpu",
            run_id=self.recording.run_id,
            telemetry=["load", "throttle", "clocks"],
            interval=5,
        )
        with self.meter:
            with self.recording.attempt("warming up"):
                self.warm_up()
            with self.recording.attempt("the whole plan"), self.span("whole plan"):
                # Power changes with heat, so the kernels run alone both before and after.
                self.alone()
                self.hold("steps", 16, self.long_step)
                for cycle_ms, length_s in SQUARE_WAVES.items():
                    self.hold(f"square {cycle_ms} ms", length_s, self.square, cycle_ms / 1000)
                for turn_ms, length_s in INTERLEAVINGS.items():
                    self.hold(f"interleaved {turn_ms} ms", length_s, self.both, turn_ms / 1000)
                self.alone()
                self.hold("training", 5, self.training_step)
            with self.recording.attempt("the CUDA wait"):
                self.try_waits()
        with self.recording.attempt("the slowdown"):
            self.time_training()

    def warm_up(self):
        self.load.prepare()
        self.train()
        for kernel in ("matmul", "copy"):
            times_s = []
            for _ in range(10):
                start_s = time.monotonic()
                for _ in range(50):
                    self.load.launch(kernel)
                self.load.wait()
                times_s.append((time.monotonic() - start_s) / 50)
            self.kernel_s[kernel] = min(times_s)
        self.work("matmul", 10 * self.scale)

    def queue(self, kernel, duration_s):
        for _ in range(max(1, round(duration_s / self.kernel_s[kernel]))):
            self.load.launch(kernel)

    def work(self, kernel, duration_s):
        self.queue(kernel, duration_s)
        self.load.wait()

    @contextlib.contextmanager
    def span(self, name):
        def read():
            update = self.counter.next_update()
            return update, statistics.mean(update.get("between_s", [time.monotonic()]))

        first, start_s = read()
        window = self.meter.begin(name, sync=None, at=start_s)
        try:
            yield
            last, end_s = read()
        except BaseException:
            window.cancel()
            raise
        window.end(at=end_s)
        self.recording.add("span", name=name, counter=[first, last])

    def hold(self, name, length_s, cycle, *arguments):
        """Repeats a cycle. Another thread takes a span of it, so that the load never pauses."""

        def take_span():
            time.sleep(self.scale)  # The power settles first.
            with self.span(name):
                time.sleep(max(0.8, length_s * self.scale))

        with self.recording.attempt(name), ThreadPoolExecutor() as pool:
            spanning = pool.submit(take_span)
            while not spanning.done():
                cycle(name, *arguments)
            spanning.result()

    def turn(self, name, kernel, duration_s):
        with self.meter.window(f"{name}: {kernel}"):
            self.work(kernel, duration_s)

    def alone(self):
        self.hold("idle", 4, lambda _: time.sleep(0.05))
        # The turns are long because a board's power overshoots each time that its load starts.
        for kernel in ("matmul", "copy"):
            self.hold(f"{kernel} alone", 5, lambda _, kernel: self.work(kernel, 0.5), kernel)

    def long_step(self, name):
        with self.meter.step():
            time.sleep(self.random.uniform(0.2, 0.4))
            self.turn(name, "matmul", self.random.uniform(0.2, 0.5))

    def square(self, name, cycle_s):
        # Edges are fixed on the clock, so that a late cycle does not delay the rest.
        time.sleep(-time.monotonic() % cycle_s)
        self.turn(name, "matmul", cycle_s / 2)

    def both(self, name, turn_s):
        with self.meter.step():
            for kernel in ("matmul", "copy"):
                self.turn(name, kernel, turn_s * self.random.uniform(0.5, 1.5))

    def training_step(self, name):
        with self.meter.step():
            for kernel in ("forward", "backward"):
                with self.meter.window(f"{name}: {kernel}"):
                    self.load.launch(kernel)

    def train(self):
        self.load.launch("forward")
        self.load.launch("backward")
        self.load.wait()

    def try_waits(self):
        """Notes whether queued work is still running just after each edge of a window."""
        for sync in ("auto", "torch", None):
            busy = []
            for _ in range(3):
                window = self.meter.window(f"sync={sync}", sync=sync)
                for edge in (window.begin, window.end):
                    self.queue("matmul", 0.1)
                    edge()
                    busy.append(self.load.is_busy())
                    self.load.wait()
            self.recording.add("wait", sync=sync, busy=busy)

    def time_training(self):
        """Times training steps with and without a meter, which has its default settings."""

        def mean_step_s(step):
            self.train()  # The GPU was idle while a meter opened or closed.
            start_s, count = time.monotonic(), 0
            while time.monotonic() < start_s + 2 * self.scale:
                with step():
                    self.train()
                count += 1
            return (time.monotonic() - start_s) / count

        pairs = [{} for _ in range(SLOWDOWN_PAIRS)]
        for number, pair in enumerate(pairs):
            # Each goes first in half of the pairs, so that a drift in speed cancels.
            for metered in (False, True) if number % 2 else (True, False):
                if metered:
                    with joules.Meter(gpus=[self.uuid], require="gpu") as meter:
                        pair["metered_s"] = mean_step_s(meter.step)
                else:
                    pair["plain_s"] = mean_step_s(contextlib.nullcontext)
        self.recording.add("slowdown", pairs=pairs)
