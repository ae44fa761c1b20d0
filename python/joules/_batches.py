"""A loader whose loading and steps are measured as a loop goes through it."""

from __future__ import annotations

from ._stages import DATA, DATA_IN_STEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from types import EllipsisType
    from typing import Any, SupportsFloat

    from ._meter import Meter
    from ._sync import Sync
    from ._window import Window

_END = object()


class Batches:
    """From `Meter.iterate()`. It can be gone through as often as its loader, one pass at a time."""

    __module__ = "joules"

    def __init__(
        self,
        meter: Meter,
        loader: Iterable[Any],
        units: SupportsFloat | Callable[[Any], SupportsFloat] | None,
        batches_per_step: int,
        sync: Sync | EllipsisType,
    ) -> None:
        if not isinstance(batches_per_step, int) or batches_per_step < 1:
            raise ValueError(f"batches_per_step must be 1 or more, not {batches_per_step!r}")
        meter.step(units=None if callable(units) else units, sync=sync)  # Checks them now.
        self._meter, self._loader, self._units, self._sync = meter, loader, units, sync
        self._batches_per_step = batches_per_step
        self._batches_left = 0  # Of the current step.
        self._step: Window | None = None

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        batches = None
        self._batches_left = 0
        try:
            while True:
                with self._meter.window(DATA_IN_STEP if self._step else DATA, sync=self._sync):
                    if batches is None:  # A loader starts its workers here.
                        batches = iter(self._loader)
                    batch = next(batches, _END)
                if batch is _END:
                    break
                self._begin_batch(batch)
                yield batch
                if not self._batches_left:
                    self._end_step(whole=True)
            self._end_step(whole=True)
        finally:
            # A generator cannot tell a break from an exception, nor how much of the step was done.
            self._end_step(whole=False)

    def _begin_batch(self, batch: Any) -> None:
        if not self._batches_left:
            self._batches_left = self._batches_per_step
            self._step = self._meter.step(sync=self._sync).begin()
        self._batches_left -= 1
        if self._step and self._units is not None:
            units = self._units(batch) if callable(self._units) else self._units
            self._step.units = (self._step.units or 0) + float(units)

    def _end_step(self, *, whole: bool) -> None:
        step, self._step = self._step, None
        if step and whole:
            step.end()
        elif step:
            step.cancel()

    def set_metric(self, name: str, value: SupportsFloat) -> None:
        """Adds a figure such as the loss to the open step's row in the record, if one is open."""
        if self._step:
            self._step.set_metric(name, value)

    def pause(self, name: str) -> Window:
        """Ends the step, and gives a window for what follows it, such as "evaluation".

        A step that has more batches to come is left out.
        """
        self._end_step(whole=not self._batches_left)
        return self._meter.window(name, sync=self._sync)
