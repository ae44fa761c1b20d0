"""What `Meter` and `Session` share: a joules meter, and its figures as matcha's results."""

from __future__ import annotations

import math

import joules

from ._backends import GpuSpec, backend_of, gpu_numbers, open_meter
from ._results import GpuStats, SessionResult, StepResult


def _figure(value: float | None) -> float:
    return math.nan if value is None else value


class Recording:
    def __init__(self, gpus: GpuSpec, backend: str | None) -> None:
        numbers = gpu_numbers(gpus)
        self._meter = open_meter(numbers, backend)
        devices = self._meter.devices
        self._positions = [i for i, device in enumerate(devices) if device.in_total]
        if numbers:
            self._positions.sort(key=lambda i: numbers.index(devices[i].index))
        self.gpus = [devices[i] for i in self._positions]
        self.backend = backend_of(self.gpus[0].sensor)
        self.gpu_name = (f"{len(self.gpus)}x " if len(self.gpus) > 1 else "") + self.gpus[0].name
        self.steps: list[StepResult] = []
        self.step_energy_j = 0.0
        self.result: SessionResult | None = None
        self.open_step: joules.Window | None = None
        self.firm_place = (
            -1
        )  # Of the latest of `steps` that settling has left, or will leave, as is.
        self._collector = self._meter.collector()

    @property
    def energy_source(self) -> str:
        devices = self._meter.devices
        counted = all(devices[i].source == "counter" for i in self._positions)
        return "counter" if counted else "polled"

    def begin_step(self) -> None:
        """Drops a step that is open."""
        if self.open_step is not None:
            self.open_step.cancel()
        self.open_step = self._meter.step().begin() if self.result is None else None

    def end_step(self, label: int) -> StepResult:
        """The figures as they stand. Those in `steps` are replaced once they have settled."""
        window, self.open_step = self.open_step, None
        if window is None:
            step = StepResult(label, 0.0, 0.0, 0.0, 0.0)
        else:
            figures = window.end().peek()
            step = self._step(label, figures)
            self._take_settled()
            self._collector.add(window, len(self.steps))
            if figures.firm:
                self.firm_place = len(self.steps)
        self.steps.append(step)
        self.step_energy_j += step.energy_j
        return step

    def finish(self) -> SessionResult:
        if self.result is None:
            self._meter.close()
            self._take_settled()
            run = self._meter.summary()
            self.result = SessionResult(
                total_energy_j=_figure(run.energy_j),
                total_duration_s=run.duration_s,
                total_steps=len(self.steps),
                avg_power_w=_figure(run.avg_power_w),
                peak_power_w=_figure(run.peak_power_w),
                total_samples=run.samples,
                gpu_name=self.gpu_name,
                gpu_count=len(self.gpus),
                steps=list(self.steps),
                energy_source=self.energy_source,
                backend=self.backend,
                per_gpu=self._per_gpu(run),
            )
        return self.result

    def _take_settled(self) -> None:
        for place, figures in self._collector.take():
            early = self.steps[place]
            self.steps[place] = self._step(early.step, figures)
            self.step_energy_j += self.steps[place].energy_j - early.energy_j
            self.firm_place = max(self.firm_place, place)

    def _step(self, label: int, figures: joules.Result) -> StepResult:
        start_s = figures.start_s
        readings = self._meter.timeline(
            self.gpus[0], start=start_s, end=start_s + figures.duration_s
        )
        return StepResult(
            label,
            _figure(figures.energy_j),
            figures.duration_s,
            _figure(figures.avg_power_w),
            _figure(figures.peak_power_w),
            len(readings),
            self._per_gpu(figures),
        )

    def _per_gpu(self, figures: joules.Result) -> list[GpuStats]:
        return [
            GpuStats(
                gpu.device.index, *map(_figure, (gpu.energy_j, gpu.avg_power_w, gpu.peak_power_w))
            )
            for gpu in map(figures.devices.__getitem__, self._positions)
        ]
