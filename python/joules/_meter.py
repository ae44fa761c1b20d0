"""The meter. Its window(), step() and request() are in ext/meter.c."""

from __future__ import annotations

import os
import sys
import time

from . import _core, _options, _sync
from ._batches import Batches
from ._collector import Collector
from ._ending import finish_at_exit, status_of, unfinished, worker_status
from ._request import Request
from ._run import Run
from ._warn import warn
from ._window import Window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from types import EllipsisType
    from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeVar

    from ._devices import Notice
    from ._results import Device, Phase, Result, Summary
    from ._shares import Serving
    from ._sync import Sync
    from ._telemetry import Telemetry

    Self = TypeVar("Self", bound="Meter")


class Meter(_core.Meter):
    """Measures energy from now until `close()`, on threads of its own.

    Args:
        output: A JSON Lines record to append to. %p is the process, %j the job, %h the host and
            %r the rank.
        gpus: The framework's GPU numbers, or UUID prefixes. Default: all that are visible.
        numbering: "physical" takes the driver's numbers instead, and every GPU as visible.
        sensor: The only back end to use, such as "nvml".
        per_node: Marks the record as its node's, in a job whose other ranks there write none.
        scope: What totals cover: "all", "platform", or some of "gpu", "cpu" and "dram".
            Default: the GPUs if there are any, else everything that does not overlap.
        sync: Whose queued work a window's edges wait for: "auto" (any framework that the program
            is using on a GPU), "torch", "jax", "cupy", "mlx" or None.
        source: What drives a GPU's curve: "auto", "buffer", "instant", "counter" or "average".
        require: Kinds of device without which the meter refuses to start.
        unit: What the units of windows count, such as "token", unless a window says otherwise.
        idle_w: The idle power of the devices in the total, for requests. Default: as it is seen.
        labels, run_id: Kept in the record.
        region: A country, US state or cloud region, such as "DE", "US-CA" or "us-east-1", for the
            summary's carbon figure.
        intensity: In its place, gCO2e/kWh, or an hourly CSV file of them.
        pue: The facility's overhead, by which carbon and electricity are multiplied.
        price_kwh, price_gpu_hour: Prices, such as 0.12 or "0.30EUR", for the summary's costs.
        history: How long every reading is kept, as seconds or a string such as "5m".
        interval: The time between the record's sample rows.
        telemetry: What else to read each interval, for the record and `telemetry()`: "all", or
            some of "load", "throttle", "limit", "clocks" and "processes".
        fresh: Takes each reading as soon as it exists, so that even a rare `peek()` is up to date.
        readings: Keeps the raw readings in the record, for `joules report --reanalyse`.
    """

    __module__ = "joules"

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        gpus: _options.Gpus | None = None,
        scope: str | Iterable[str] | None = None,
        sync: Sync = "auto",
        source: str | None = None,
        require: str | Iterable[str] | None = None,
        labels: Mapping[str, object] | None = None,
        run_id: str | None = None,
        region: str | None = None,
        intensity: float | str | os.PathLike[str] | None = None,
        pue: float | None = None,
        price_kwh: float | str | None = None,
        price_gpu_hour: float | str | None = None,
        history: float | str | None = None,
        interval: float | str | None = None,
        telemetry: str | Iterable[str] | None = None,
        fresh: bool = False,
        readings: bool = True,
        numbering: Literal["framework", "physical"] = "framework",
        sensor: str | None = None,
        per_node: bool = False,
        unit: str | None = None,
        idle_w: float | None = None,
    ) -> None:
        checked_sync = None if sync is None else _sync.check(sync)
        rates = {
            "intensity": intensity,
            "pue": pue,
            "price_kwh": price_kwh,
            "price_gpu_hour": price_gpu_hour,
        }
        given = [
            ("output", output),
            ("readings", None if readings else "off"),
            ("gpus", None if gpus is None else _options.gpus_text(gpus)),
            ("scope", None if scope is None else _options.kinds_text(scope)),
            ("numbering", numbering),
            ("sensor", sensor),
            ("per_node", "on" if per_node else None),
            ("source", source),
            ("require", None if require is None else _options.kinds_text(require) or None),
            ("run_id", run_id),
            ("unit", unit),
            ("idle_w", None if idle_w is None else _options.rate_text(idle_w)),
            ("region", region),
            *((key, _options.rate_text(rate)) for key, rate in rates.items() if rate is not None),
            ("history", None if history is None else _options.duration_text(history)),
            ("interval", None if interval is None else _options.duration_text(interval)),
            ("telemetry", None if telemetry is None else _options.kinds_text(telemetry) or None),
            ("memory_power", "on"),
            # The job's other ranks cannot be told from another job.
            ("interference", None if _core.has_neighbours() else "within"),
            *(("label", text) for text in _options.label_texts(labels or {})),
        ]
        run = Run(
            tuple(_options.encode(key, value) for key, value in given if value is not None),
            tuple(os.fsencode(str(word)) for word in (sys.executable, *sys.argv)),
        )
        super().__init__(run, Window, Request, checked_sync)
        self._run, run.unit, run.begun = run, unit, self._begun()
        if fresh:
            run.keep_fresh()
        finish_at_exit(run)
        run.warn_new()

    def close(self) -> None:
        """Ends the run and its open windows, and finishes the record. Figures stay readable."""
        self._close(self._run.status_now())

    def _close(self, status: int) -> None:
        # The Hugging Face Trainer tells nobody of a crash, but leaves its step open.
        status = status or int(self._run.training and bool(self._run.open_steps()))
        self._run.conclude(status)
        try:
            if not status:  # As for a window: no wait for a GPU that may be broken or stuck.
                self.synchronize()
        finally:
            self._finish()

    def _finish(self) -> None:
        self._run.stop()
        unfinished.discard(self._run)
        self._run.warn_new()

    def __enter__(self: Self) -> Self:
        if self._run.stopped():
            raise _core.JoulesError("the meter is closed, and cannot start again; make a new Meter")
        return self

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        self._close(status_of(exception))

    def __del__(self) -> None:
        run = getattr(self, "_run", None)  # Absent if the constructor raised.
        if run is None or run.stopped() or run.inherited():
            return
        unfinished.discard(run)
        run.abandon(worker_status())
        run.warn_new()
        if begun := list(run.begun):
            warn(f"A meter was dropped, which ends {begun[0]!r}. Keep it until its windows end.")

    def begin(
        self,
        name: str,
        units: SupportsFloat | SupportsIndex | None = None,
        sync: Sync | EllipsisType = ...,
        *,
        at: float | None = None,
        unit: str | None = None,
        device: Device | int | None = None,
    ) -> Window:
        """Opens a window, which stays open until its `end()` or `Meter.end(name)`."""
        return self.window(name, units, sync, unit=unit, device=device).begin(at=at)

    def end(self, name: str, *, at: float | None = None) -> Window:
        """Ends and returns the latest window of that name that `begin()` has left open."""
        begun = list(self._run.begun)
        for window in reversed(begun):
            if window.name == name:
                return window.end(at=at)
        names = sorted({window.name for window in begun if window.name})
        raise ValueError(f"begin() has left no window {name!r} open; it has left {names or 'none'}")

    def iterate(
        self,
        loader: Iterable[Any],
        units: SupportsFloat | Callable[[Any], SupportsFloat] | None = None,
        sync: Sync | EllipsisType = ...,
        *,
        batches_per_step: int = 1,
    ) -> Batches:
        """Gives the loader's batches. Loading is the phase "data", and the loop's body is a step.

        `units` are those of one batch, or a function that counts them in a batch.
        """
        return Batches(self, loader, units, batches_per_step, sync)

    def collector(self) -> Collector:
        """A new queue, which gives the results of the windows added to it as they settle."""
        return Collector(self._run)

    @property
    def devices(self) -> tuple[Device, ...]:
        """Everything that is measured, whether or not totals cover it."""
        return self._run.devices()

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Why devices are missing, and what has gone wrong so far."""
        from ._devices import Notice

        return tuple(map(Notice._from_row, self._run.read_notices()))

    def synchronize(self) -> None:
        """Waits for the work that `sync` names. `close()` and `joules.profile` call this."""
        self._drain()

    def wait(self) -> None:
        """Returns once the sensors have passed this moment, after about one sensor period."""
        self._run.settle(time.monotonic_ns())

    def reached(self, device: Device | int) -> float:
        """The `time.monotonic()` time up to which a device's readings go so far."""
        return self._run.reached_ns(self._run.position(device)) / 1e9

    def summary(self, *, wait: bool = True) -> Summary:
        """The run so far, or the whole run once closed.

        With `wait`, which takes about one sensor period, every step that has ended is counted.
        """
        from ._results import Footprint, Summary

        if wait:
            self.wait()
        rows, extras, step_figures, mean = self._run.read_summary()
        units, unit, energy_per_unit_j, *rest = mean
        fields: Any = (
            *rows[0][:5],
            units,
            energy_per_unit_j,
            *rows[0][7:],
            self._run.parts(rows, None),
            *extras,
            tuple(self._run.warnings()),
            Footprint(*self._run.read_footprint()),
            unit,
            *step_figures,
            *rest,
        )
        return Summary(*fields)

    def phases(self, *, wait: bool = True) -> dict[str, Phase]:
        """The windows summed by name, in order of first use. `wait` is as for `summary()`."""
        from ._results import Phase, Phases

        if wait:
            self.wait()
        phases = Phases((name, Phase(*row, *mean)) for name, row, mean in self._run.read_phases())
        self._run.warn_new()
        return phases

    def serving(self) -> Serving:
        """The requests that have settled so far, which once the meter is closed is all of them."""
        from ._shares import Serving

        serving = Serving(*self._run.read_serving())
        self._run.warn_new()
        return serving

    def energy(self, start: float, end: float, *, wait: bool = True) -> Result:
        """The energy between two `time.monotonic()` times, clipped to the run."""
        start_ns, end_ns = _options.past_ns("start", start), _options.past_ns("end", end)
        if end_ns < start_ns:
            raise ValueError(f"end={end!r} is before start={start!r}")
        if wait:
            self._run.settle(end_ns)
        try:
            rows = self._run.read_energy(start_ns, end_ns)
        except ValueError:
            raise ValueError(f"the meter was not running between {start!r} and {end!r}") from None
        return self._run.result(rows)

    def timeline(
        self,
        device: Device | int,
        domain: Literal["instant", "average", "memory"] = "instant",
        *,
        start: float | None = None,
        end: float | None = None,
    ) -> list[tuple[float, float | None]]:
        """The power of one of `devices`, or of the GPU with that number, oldest first.

        Each point is a `time.monotonic()` time and the mean watts since the point before.
        """
        domain_number = _options.domain_number(domain)
        start_ns = _options.EARLIEST_NS if start is None else _options.past_ns("start", start)
        end_ns = _options.LATEST_NS if end is None else _options.past_ns("end", end)
        if end_ns < start_ns:
            raise ValueError(f"end={end!r} is before start={start!r}")
        position = self._run.position(device)
        points = self._run.read_timeline(position, domain_number, start_ns, end_ns)
        self._run.warn_new()
        return points

    def telemetry(self, device: Device | int) -> Telemetry | None:
        """The latest round of the `telemetry` option, or None. Makes no driver call."""
        from ._telemetry import Telemetry

        row = self._run.read_telemetry(self._run.position(device))
        return None if row is None else Telemetry._from_row(row)

    def __repr__(self) -> str:
        names = ", ".join(f"{device.kind} {device.index}" for device in self.devices)
        state = "closed" if self._run.stopped() else "measuring"
        return f"<joules.Meter {state}: {names or 'no sensor'}>"
