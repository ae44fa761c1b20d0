"""Writes records of devices whose true energy is known, as docs/reference/record.md describes them.

Times are seconds since EPOCH, on one true clock.
"""

from __future__ import annotations

import bisect
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

EPOCH = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
Row = dict[str, Any]


def stamp(time_s: float) -> str:
    moment = EPOCH + timedelta(seconds=time_s)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Device:
    id: str
    levels: Sequence[tuple[float, float]]  # (from this time on, these watts), ascending.
    kind: str = "gpu"
    name: str = "NVIDIA H100"
    limit_w: float | None = 700.0
    inside: bool = False
    throttled: tuple[float, float] = (0, 0)
    telemetry: bool = False

    def stretches(self, start_s: float, end_s: float) -> list[tuple[float, float]]:
        """(seconds, watts)"""
        first = max(bisect.bisect(self.levels, (start_s, 0)) - 1, 0)
        levels = self.levels[first : bisect.bisect(self.levels, (end_s, 0))]
        ends_s = [time_s for time_s, _ in levels[1:]] + [end_s]
        spans = (
            (min(end_s, until_s) - max(start_s, time_s), watts)
            for (time_s, watts), until_s in zip(levels, ends_s)
        )
        return [span for span in spans if span[0] > 0]

    def energy_j(self, start_s: float, end_s: float) -> float:
        return sum(length_s * watts for length_s, watts in self.stretches(start_s, end_s))

    def peak_w(self, start_s: float, end_s: float) -> float:
        return max((watts for _, watts in self.stretches(start_s, end_s)), default=0.0)


def gpu(number: int, watts: float | Sequence[tuple[float, float]], **settings: Any) -> Device:
    levels = [(-1e9, watts)] if isinstance(watts, (int, float)) else watts
    return Device(f"GPU-{number:08x}-0000-4000-8000-000000000000", levels, **settings)


def zone(name: str, watts: float, kind: str = "cpu", inside: bool = False) -> Device:
    return Device(name, [(-1e9, watts)], kind, name, None, inside)


@dataclass
class Span:
    """A step if `mark` is a number, else a window."""

    mark: int | str
    start_s: float
    end_s: float
    more: Row = field(default_factory=dict)


def even_steps(count: int, length_s: float, start_s: float = 0, **more: Any) -> list[Span]:
    return [
        Span(n + 1, start_s + n * length_s, start_s + (n + 1) * length_s, more)
        for n in range(count)
    ]


@dataclass
class Session:
    devices: Sequence[Device]
    start_s: float
    end_s: float
    spans: Sequence[Span] = ()
    run_id: str = "run"
    host: str = "node1"
    rank: int | None = None
    scope: str = "gpu"
    interval_s: float = 1.0
    killed: bool = False
    skew_s: float = 0.0  # How far this host's clock is ahead.
    error_j: float = 1.0
    start: Row = field(default_factory=dict)  # Further fields of session_start.
    end: Row = field(default_factory=dict)
    phases: dict[str, Row] = field(default_factory=dict)  # Further fields of each phase row.

    def counts(self, device: Device) -> bool:
        return device.kind in self.scope.split(",") and not device.inside

    def total_j(self, start_s: float, end_s: float) -> Any:
        parts = [d.energy_j(start_s, end_s) for d in self.devices if self.counts(d)]
        return round(sum(parts), 3) if parts else None

    def _row(self, kind: str, time_s: float, **fields: Any) -> Row:
        row = {"type": kind, "ts": stamp(time_s + self.skew_s), "run_id": self.run_id}
        return {**row, **({} if self.rank is None else {"rank": self.rank}), **fields}

    def _identity(self, device: Device) -> Row:
        return {
            "id": device.id,
            "name": device.name,
            "kind": device.kind,
            "index": [d for d in self.devices if d.kind == device.kind].index(device),
            "sensor": "nvml" if device.kind == "gpu" else "rapl",
            "source": "counter",
            "power_limit_w": device.limit_w,
            "in_total": self.counts(device),
            "inside": device.inside,
            "shared": False,
            "estimate": False,
        }

    @staticmethod
    def _powers(devices: Sequence[Device], start_s: float, end_s: float) -> Row:
        if not devices:
            return {"avg_power_w": None, "peak_power_w": None}
        energy_j = sum(device.energy_j(start_s, end_s) for device in devices)
        return {
            "avg_power_w": round(energy_j / (end_s - start_s), 1),
            "peak_power_w": sum(device.peak_w(start_s, end_s) for device in devices),
        }

    def _figures(self, start_s: float, end_s: float) -> Row:
        gpus = [device for device in self.devices if device.kind == "gpu"]
        counted = [device for device in self.devices if self.counts(device)]
        return {
            "duration_s": round(end_s - start_s, 6),
            **self._powers(counted, start_s, end_s),
            "gpus": [
                {"idx": index, "energy_j": round(device.energy_j(start_s, end_s), 3)}
                | self._powers([device], start_s, end_s)
                for index, device in enumerate(gpus)
            ],
            "error_j": self.error_j if counted else None,
            "complete": bool(counted),
        }

    def _head(self) -> Row:
        gpus = [device for device in self.devices if device.kind == "gpu"]
        fields = {
            "matcha_version": "joules-0.1.0",
            "hostname": self.host,
            "driver_version": "580.82.07",
            "interval_ms": round(self.interval_s * 1000),
            "energy_source": "counter",
            "gpus": [{"idx": i, "uuid": d.id, "name": d.name} for i, d in enumerate(gpus)],
            "cmd": ["python", "train.py"],
            "labels": {},
            "format": 1,
            "joules_version": "0.1.0",
            "scope": self.scope,
            "devices": [self._identity(device) for device in self.devices],
            "rank": self.rank,
            "job": None,
            "pid": 1000 + (self.rank or 0),
            "region": None,
        }
        return self._row("session_start", self.start_s, **{**fields, **self.start})

    def _sample(self, time_s: float) -> Row:
        entries = []
        for device in self.devices:
            power_w = device.energy_j(time_s - self.interval_s, time_s) / self.interval_s
            entry: Row = {
                "id": device.id,
                "energy_j": round(device.energy_j(self.start_s, time_s), 3),
                "power_w": round(power_w, 1),
                "peak_power_w": device.peak_w(time_s - self.interval_s, time_s),
            }
            if device.telemetry:
                capped = device.throttled[0] < time_s <= device.throttled[1]
                entry.update(
                    utilization_pct=97 if power_w > 100 else 0,
                    memory_utilization_pct=40,
                    memory_total_bytes=85899345920,
                    memory_free_bytes=42278584320,
                    memory_used_bytes=43620761600,
                    temperature_c=65,
                    throttle_reasons=["power_cap"] if capped else [],
                )
            entries.append(entry)
        elapsed_s, total_j = round(time_s - self.start_s, 6), self.total_j(self.start_s, time_s)
        return self._row(
            "sample", time_s, elapsed_s=elapsed_s, total_energy_j=total_j, devices=entries
        )

    def _span(self, span: Span) -> Row:
        energy_j, gap = self.total_j(span.start_s, span.end_s), span.more.get("step_gap", 1)
        fields: Row = {"name": span.mark, "energy_j": energy_j}
        if isinstance(span.mark, int):
            fields = {"step": span.mark, "step_gap": gap, "energy_j": energy_j}
            fields["energy_per_step_j"] = energy_j and round(energy_j / gap, 3)
        fields |= self._figures(span.start_s, span.end_s)
        fields["start_s"] = round(span.start_s - self.start_s, 6)
        fields["device_energy_j"] = [
            round(device.energy_j(span.start_s, span.end_s), 3) for device in self.devices
        ]
        kind = "step" if isinstance(span.mark, int) else "window"
        return self._row(kind, span.end_s, **{**fields, **span.more})

    def _phase(self, name: str) -> Row:
        windows = [span for span in self.spans if span.mark == name]
        return self._row(
            "phase",
            self.end_s,
            name=name,
            count=len(windows),
            start_s=windows[0].start_s - self.start_s,
            duration_s=sum(span.end_s - span.start_s for span in windows),
            energy_j=sum(self.total_j(span.start_s, span.end_s) for span in windows),
            error_j=self.error_j,
            separable=True,
            fitted=False,
            complete=True,
        ) | self.phases.get(name, {})

    def _tail(self) -> Row:
        whole = self.start_s, self.end_s
        total_j = self.total_j(*whole)
        rows = [span for span in self.spans if isinstance(span.mark, int)]
        steps = sum(span.more.get("step_gap", 1) for span in rows)
        steps_j = total_j and sum(self.total_j(span.start_s, span.end_s) for span in rows)
        fields = {
            "total_energy_j": total_j,
            "energy_wh": total_j and round(total_j / 3600, 4),
            **self._figures(*whole),
            "total_samples": round(50 * (self.end_s - self.start_s)),
            "total_steps": len(rows),
            "energy_per_step_j": total_j / len(rows) if rows and total_j else None,
            "energy_source": "counter",
            "scope": self.scope,
            "exit_code": 0,
            "estimated_energy_j": None,
            "estimate_model": None,
            "steps": steps,
            "step_energy_j": steps_j,
            "mean_step_energy_j": steps_j / steps if steps and total_j else None,
            "outside_energy_j": total_j and max(total_j - steps_j, 0),
            "summed_windows": 0,
            "lost_rows": 0,
            "devices": [
                self._identity(device)
                | {"energy_j": round(device.energy_j(*whole), 3), "error_j": self.error_j}
                | self._powers([device], *whole)
                | {"complete": True}
                for device in self.devices
            ],
            "warnings": [],
        }
        return self._row("session_end", self.end_s, **{**fields, **self.end})

    def rows(self) -> list[Row]:
        count = int((self.end_s - self.start_s) / self.interval_s + 1e-9)
        body = [self._sample(self.start_s + n * self.interval_s) for n in range(count + 1)]
        body += [self._span(span) for span in self.spans]
        rows = [self._head(), *sorted(body, key=lambda row: str(row["ts"]))]
        if self.killed:
            return rows
        names = dict.fromkeys(span.mark for span in self.spans if isinstance(span.mark, str))
        return [*rows, *map(self._phase, names), self._tail()]

    def save(self, path: Path) -> Path:
        return save(path, self.rows())


def save(path: Path, rows: Iterable[Row]) -> Path:
    """Appends, as joules does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    return path
