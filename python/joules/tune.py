"""Finds the power limit at which training uses the least energy, while it trains.

with joules.Meter() as meter, joules.tune.PowerLimit(meter, max_slowdown=0.05) as tuner:
    for batch in loader:
        with meter.step():
            ...
print(tuner)
"""

from __future__ import annotations

import atexit
import itertools
import math
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _core
from ._devices import _POWER_LIMIT, devices
from ._guard import Setting
from ._meter import Meter
from ._run import Run
from ._tuning_ranks import Board
from ._warn import warn

__all__ = ["Choice", "PowerLimit"]

_Value = TypeVar("_Value")

_SEARCH_POLL_S, _SETTLED_POLL_S = 0.02, 0.25
_RANKS_POLL_S = 0.0005  # For each rank, since they all ask one store.
_FIRST_STEPS = 3  # They compile and allocate, and so are unlike the rest.
_MOST_UNMEASURED = 5  # Spans in a row.
_PATIENCE_S = 15  # For a driver or a relay to answer, when the block ends.
_PAUSE_S, _PAUSE_STEPS = 2, 5  # So long without a step is a pause. A limit can slow one fourfold.
_MORE_STEPS = "more steps"

_tuned: set[Run] = set()


@dataclass(frozen=True)
class Choice:
    """A limit, and what it changes against the one that was found. Intervals are of 95%."""

    limit_w: float
    saving: float
    saving_interval: tuple[float, float]
    slowdown: float
    slowdown_interval: tuple[float, float]
    searches: int
    original_limit_w: float

    def __str__(self) -> str:
        if self.limit_w == self.original_limit_w:
            return f"Kept the power limit of {self.limit_w:g} W: no lower one was shown to save."
        return (
            f"A power limit of {self.limit_w:g} W in place of {self.original_limit_w:g} W saves "
            "{:.1%} of the energy ({:.1%} to {:.1%}), ".format(self.saving, *self.saving_interval)
            + "for {:+.1%} time ({:+.1%} to {:+.1%}).".format(
                self.slowdown, *self.slowdown_interval
            )
        )


class _EndedError(Exception):
    """The block has ended, here or on another rank, or the meter has."""


class PowerLimit:
    """Tunes the power limit of the meter's GPUs during a `with` block, on a thread of its own.

    It never goes above the limits that it finds, and they come back however the process ends. If it
    cannot tune, it warns, and `problem` says why.

    Args:
        meter: Its steps are the work that is measured, by their units if they have any.
        max_slowdown: The share by which steps may get slower. None allows any.
        together: Whether the ranks of a job choose one limit. Each must then have a tuner.
    """

    def __init__(
        self, meter: Meter, max_slowdown: float | None = 0.05, *, together: bool = True
    ) -> None:
        if not isinstance(meter, Meter):
            raise TypeError(f"meter must be a joules.Meter, not {meter!r}")
        self._max_slowdown = check_slowdown(max_slowdown)
        self._run = meter._run
        self._board = Board(together)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._work, name="joules-tuner", daemon=True)
        self._pid = os.getpid()
        self._awaited = "steps; mark each with meter.step()"
        self._step_s = 0.0
        self.choice: Choice | None = None
        self.settled = False
        self.problem: str | None = None

    def __enter__(self) -> PowerLimit:
        if self._run in _tuned or self._thread.ident:
            raise _core.JoulesError("a tuner is used once, and a meter has one at a time")
        _tuned.add(self._run)
        atexit.register(self.close)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops tuning, and puts the limits back."""
        if self._thread.ident and os.getpid() == self._pid and not self._ended.is_set():
            self._ended.set()
            self._thread.join(_PATIENCE_S)
            atexit.unregister(self.close)
            _tuned.discard(self._run)

    def __str__(self) -> str:
        if self.problem:
            return self.problem
        return str(self.choice or f"No power limit has been chosen: it needs {self._awaited}.")

    # ---- The tuner's thread ----

    def _work(self) -> None:
        try:
            with ExitStack() as undo, suppress(_EndedError):
                self._tune(undo)
        except Exception as error:  # Training goes on, whatever it was.
            self.problem = f"The power limit is not being tuned: {str(error).rstrip('.')}."
            self.settled = False
        with suppress(RuntimeError):  # The store may have gone with the first rank.
            if not self._board.read("ended"):
                rank = self._board.rank * self._board.stride
                self._board.post("ended", {"rank": rank, "problem": self.problem})
        if self.problem or self._awaited != _MORE_STEPS:
            warn(str(self))

    def _wait_for(self, find: Callable[[], _Value | None]) -> _Value:
        pause_s = max(_SEARCH_POLL_S, _RANKS_POLL_S * self._board.count)
        while (found := find()) is None:
            ended = self._board.read("ended")
            if ended and ended["problem"]:
                raise _core.JoulesError(f"rank {ended['rank']} has given up; its warning says why")
            if ended or self._run.stopped():
                raise _EndedError
            if self._ended.wait(max(pause_s, _SETTLED_POLL_S * self.settled)):
                raise _EndedError
        return found

    def _receive(self, name: str, turn: int) -> Any:
        def find() -> Any:
            message = self._board.read(name)
            return message[1] if message and message[0] == turn else None

        return self._wait_for(find)

    def _gather(self, turn: int, value: list[float]) -> list[list[float]]:
        """Every rank's value for the first rank; the others get none."""
        self._board.post(str(self._board.rank), (turn, value))
        ranks = range(self._board.count) if self._board.rank == 0 else ()
        return [self._receive(str(rank), turn) for rank in ranks]

    def _tune(self, undo: ExitStack) -> None:
        self._await_steps()
        self._board.join()
        limits = _Limits(self._run, undo)
        # No limit changes before every rank has read its own, since ranks may share a GPU.
        self._awaited = "a tuner on every rank"
        ranges = self._gather(-1, [limits.lowest_w, limits.highest_w])
        search = None
        if ranges:
            lowest_w, highest_w = map(max, zip(*ranges))
            search = _core.LimitSearch(lowest_w, highest_w, self._max_slowdown)

        unmeasured = 0
        for turn in itertools.count():
            if search:
                self._board.post("order", (turn, (search.order(), search.choice(), highest_w)))
            order, (settled, *found), original_w = self._receive("order", turn)
            if not settled:
                limits.check_unshared()
            limits.set(order[0])
            self._awaited = _MORE_STEPS
            if settled:
                fields: Any = (tuple(f) if isinstance(f, list) else f for f in [*found, original_w])
                self.choice = Choice(*fields)
            self.settled = settled
            span = self._measure(limits, *order)
            unmeasured = unmeasured + 1 if math.isnan(span[-1]) else 0
            if unmeasured == _MOST_UNMEASURED:
                raise _core.JoulesError("the meter gives no energy; see `joules doctor`")
            spans = self._gather(turn, span)
            if search:
                search.tell(order[0], *_combine(spans))

    def _time_span(self, steps: float, duration_s: float, patience_s: float) -> tuple[Any, ...]:
        """Its start and end, steps, work, time and scatter; or nothing if the steps pause."""
        _core.begin_span(self._run, steps, duration_s)
        span = self._wait_for(lambda: _core.poll_span(self._run, patience_s))
        if span:
            self._step_s = span[4] / span[2]
        return span

    def _await_steps(self) -> None:
        self._time_span(_FIRST_STEPS, 0, math.inf)

    def _measure(
        self, limits: _Limits, limit_w: float, steps: float, duration_s: float
    ) -> list[float]:
        """A span's steps, work, time, scatter, energy and bound, from the plain curve."""
        patience_s = _PAUSE_S + _PAUSE_STEPS * self._step_s
        while not (span := self._time_span(steps, duration_s, patience_s)):
            # A limit that is only being tried could make a long evaluation far slower.
            limits.set(limit_w if self.settled else math.inf)
            self._await_steps()
            limits.set(limit_w)
            patience_s *= 2
        start_ns, end_ns, *timing = span
        self._run.settle(end_ns)
        total = self._run.read_energy(start_ns, end_ns)[0]
        energy_j, error_j, complete = total[0], total[1], total[9]
        return [*timing, *((energy_j, error_j) if complete and energy_j else (math.nan, math.nan))]


def check_slowdown(max_slowdown: float | None) -> float:
    if max_slowdown is None:
        return math.inf
    if isinstance(max_slowdown, (str, bool)) or not 0 <= max_slowdown < 1:
        raise ValueError(
            f"max_slowdown is a share under 1, such as 0.05 for 5%, or None; not {max_slowdown!r}"
        )
    return max_slowdown


def _combine(spans: list[list[float]]) -> tuple[float, ...]:
    """The ranks' spans as one, as long as the first rank's.

    They begin a step or so apart, so it is their powers and their rates of work that are added.
    """
    steps, _, time_s, *_ = spans[0]
    work, energy_j, error_j = (sum(s[i] * time_s / s[2] for s in spans) for i in (1, 4, 5))
    return steps, work, time_s, max(span[3] for span in spans), energy_j, error_j


class _Limits:
    """The limits of the GPUs in a meter's total. `undo` puts them back."""

    def __init__(self, run: Run, undo: ExitStack) -> None:
        measured = [d for d in run.devices() if d.kind == "gpu" and d.in_total]
        visible = {gpu.id: gpu for gpu in devices().gpus}
        if not measured:
            raise _core.JoulesError("the meter measures no GPU; see `joules doctor`")
        self._run = run
        self._settings: list[Setting] = []
        self.lowest_w = 0.0
        for device in measured:
            if device.shared or device.id not in visible:
                raise _core.JoulesError(f"GPU {device.index} is not this job's alone to limit")
            gpu = visible[device.id]
            setting = gpu._setting(_POWER_LIMIT)
            undo.callback(setting.restore)
            setting.protect()
            self._settings.append(setting)
            self.lowest_w = max(self.lowest_w, gpu.power_limit_range_w()[0])
        self.highest_w = max(setting.previous[0] for setting in self._settings)
        self._limit_w = math.inf

    def check_unshared(self) -> None:
        """In a container, the node's other ranks cannot be told from another job."""
        for device, pid in zip(self._run.devices(), self._run.read_other_pids()):
            if pid and device.in_total and not _core.has_neighbours():
                raise _core.JoulesError(
                    f"a limit would also slow another job (process {pid}) on GPU {device.index}. "
                    "Give the meter only this job's GPUs with gpus="
                )

    def set(self, limit_w: float) -> None:
        for setting in self._settings if limit_w != self._limit_w else ():
            own_w = min(limit_w, setting.previous[0])
            setting.set(own_w, own_w)
            if own_w < setting.previous[0]:
                self._run.mark_tuned()
        self._limit_w = limit_w
