"""The immutable values that a meter returns. Fields are in the order in which _core gives them."""

from __future__ import annotations

from dataclasses import astuple, dataclass, fields

from ._figure import figure


def _field(owner: object, name: str) -> str:
    return f"{name}={figure(getattr(owner, name), trim=True)}"


def _work(figures: _Figures | Phase) -> list[str]:
    if figures.units is None:
        return []
    unit = getattr(figures, "unit", None)
    return [
        _field(figures, "units"),
        *([f"unit={unit!r}"] if unit else []),
        _field(figures, "energy_per_unit_j"),
    ]


def _html(shown: list[str]) -> str:
    """The fields of a repr, each of which is NAME=VALUE, as a table."""
    from ._table import html_table

    return html_table((), (field.split("=", 1) for field in shown))


@dataclass(frozen=True, repr=False)
class Device:
    """One measured channel: a GPU, a CPU package, a DRAM zone or the whole platform."""

    kind: str
    index: int
    name: str
    id: str
    sensor: str
    driver_version: str
    source: str
    power_limit_w: float | None
    in_total: bool
    inside: bool
    shared: bool
    estimate: bool
    modelled: bool = False

    def __repr__(self) -> str:
        return (
            f"Device(kind={self.kind!r}, index={self.index}, name={self.name!r}, "
            f"source={self.source!r}, in_total={self.in_total}"
            f"{', modelled=True' if self.modelled else ''})"
        )


@dataclass(frozen=True, repr=False)
class _Figures:
    energy_j: float | None
    error_j: float | None
    duration_s: float
    avg_power_w: float | None
    peak_power_w: float | None
    units: float | None
    energy_per_unit_j: float | None
    start_s: float
    settled: bool
    complete: bool

    def _shown(self) -> list[str]:
        names = ["energy_j", "error_j", "duration_s", "avg_power_w", "peak_power_w"]
        shown = [_field(self, name) for name in names] + _work(self)
        return shown + [f"{n}=False" for n in ("settled", "complete") if not getattr(self, n)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._shown())})"

    def _repr_html_(self) -> str:
        return _html(self._shown())


@dataclass(frozen=True, repr=False)
class DeviceResult(_Figures):
    """One device's share of a result."""

    device: Device
    unit: str | None = None

    def _shown(self) -> list[str]:
        return [f"{self.device.kind} {self.device.index}", *super()._shown()]


@dataclass(frozen=True, repr=False)
class _Total(_Figures):
    devices: tuple[DeviceResult, ...]

    def _repr_html_(self) -> str:
        from ._table import html_table

        names = ("energy_j", "error_j", "avg_power_w", "peak_power_w", "complete")
        rows = [
            [f"{part.device.kind}{part.device.index}", part.device.name, part.device.in_total]
            + [getattr(part, name) for name in names]
            for part in self.devices
        ]
        parts = html_table(("device", "name", "in_total", *names), rows) if len(rows) > 1 else ""
        return super()._repr_html_() + parts


@dataclass(frozen=True, repr=False)
class Result(_Total):
    """The energy of a span of time. What was not measured is None.

    `error_j` is a 95% bound from timing and sampling; the sensor's own gain error is extra.
    """

    unit: str | None = None

    @property
    def modelled(self) -> bool:
        """Whether the total comes from the maker's model, as on a Mac, and so is an estimate."""
        return any(part.device.modelled and part.device.in_total for part in self.devices)

    def _shown(self) -> list[str]:
        return super()._shown() + ["modelled=True"] * self.modelled

    @property
    def firm(self) -> bool:
        """Whether settling can change it by 2% at most, so that it can be shown at once."""
        return self.settled or (self.error_j or 0) <= 0.02 * (self.energy_j or 0)


@dataclass(frozen=True)
class Footprint:
    """A run's carbon and cost, of the measured devices only. What lacks its option is None.

    Quote `source`, `year` and `basis` with the carbon figure.
    """

    co2e_g: float | None
    electricity_cost: float | None
    rental_cost: float | None
    intensity_g_per_kwh: float | None
    region: str | None
    source: str | None
    year: int | None
    basis: str | None
    pue: float | None
    price_kwh: float | None
    price_gpu_hour: float | None
    currency: str | None


@dataclass(frozen=True, repr=False)
class _RunTotal(_Total):
    """A base of its own puts these fields before `Result.unit` in a summary's order."""

    samples: int
    steps: int
    step_energy_j: float | None
    outside_energy_j: float | None
    scope: str
    run_id: str
    output: str | None
    warnings: tuple[str, ...]
    footprint: Footprint


@dataclass(frozen=True, repr=False)
class Summary(Result, _RunTotal):
    """A run as a whole. Its units, and the energy for each, are those of its steps."""

    step_energy_error_j: float | None = None
    mean_step_energy_j: float | None = None
    mean_step_error_j: float | None = None
    error_per_unit_j: float | None = None
    step_cause: str | None = None
    step_cause_text: str | None = None

    @property
    def co2e_g(self) -> float | None:
        """The footprint's, under the name that the record gives it."""
        return self.footprint.co2e_g

    @property
    def total_energy_j(self) -> float | None:
        """`energy_j`, under the name that the record gives it."""
        return self.energy_j

    def _shown(self) -> list[str]:
        shown = [*super()._shown(), f"scope={self.scope!r}"]
        if self.steps:
            names = ("mean_step_energy_j", "mean_step_error_j", "outside_energy_j")
            shown += [f"steps={self.steps}", *(_field(self, n) for n in names)]
        if self.step_cause:
            shown.append(f"step_cause={self.step_cause!r}")
        for name in ("co2e_g", "electricity_cost", "rental_cost"):
            if (value := getattr(self.footprint, name)) is not None:
                shown.append(f"{name}={figure(value, trim=True)}")
        if self.co2e_g is not None:
            shown += [f"{n}={getattr(self.footprint, n)!r}" for n in ("source", "year", "basis")]
        if self.warnings:
            shown.append(f"warnings={self.warnings!r}")
        return shown


@dataclass(frozen=True, repr=False)
class Phase:
    """All the windows of one name. Time in which several of them overlap counts once."""

    count: int
    duration_s: float
    energy_j: float | None
    error_j: float | None
    separable: bool
    complete: bool
    units: float | None = None
    unit: str | None = None
    energy_per_unit_j: float | None = None
    error_per_unit_j: float | None = None
    cause: str | None = None
    cause_text: str | None = None

    def _shown(self) -> list[str]:
        names = ("duration_s", "energy_j", "error_j")
        shown = [f"count={self.count}", *(_field(self, n) for n in names)]
        shown += [*_work(self), f"separable={self.separable}"]
        if self.cause:
            shown.append(f"cause={self.cause!r}")
        return shown + ["complete=False"] * (not self.complete)

    def __repr__(self) -> str:
        return f"Phase({', '.join(self._shown())})"

    def _repr_html_(self) -> str:
        return _html(self._shown())


class Phases(dict[str, Phase]):
    """Phases by name, which a notebook shows as one table."""

    def _repr_html_(self) -> str:
        from ._table import html_table

        rows = ((name, *astuple(phase)) for name, phase in self.items())
        return html_table(("name", *(field.name for field in fields(Phase))), rows)
