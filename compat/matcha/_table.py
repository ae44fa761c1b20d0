"""What `init(quiet=False)` prints. `matcha monitor` has the same layout."""

from __future__ import annotations

from ._recording import Recording
from ._results import SessionResult, StepResult

_RULE = "  " + "─" * 52
_BAR_CELLS = 12
_DOLLARS_PER_KWH = 0.12


def opening(recording: Recording, interval_ms: int) -> str:
    limits_w = [gpu.power_limit_w or 0 for gpu in recording.gpus]
    lines = ["", "  ⚡ matcha — gpu energy metering", _RULE, f"  gpu        {recording.gpu_name}"]
    if all(limits_w):
        lines.append(f"  tdp        {sum(limits_w):.0f}W")
    lines += [f"  sampling   every {interval_ms}ms", _RULE, ""]
    return "\n".join([*lines, "    step      energy      time    avg W   peak W  power", _RULE])


def row(step: StepResult) -> str:
    if step.energy_j >= 1000:
        energy = f"{step.energy_j / 1000:.2f} kJ"
    elif step.energy_j >= 1:
        energy = f"{step.energy_j:.2f} J"
    else:
        energy = f"{step.energy_j * 1000:.1f} mJ"
    part = step.avg_power_w / max(1.1 * step.peak_power_w, 300)
    bar = "█" * (int(_BAR_CELLS * part) if part > 0 else 0)
    return (
        f"  {step.step!s:>6}  {energy:>10}  {step.duration_s:7.3f}s  {step.avg_power_w:6.1f}W  "
        f"{step.peak_power_w:6.1f}W  {bar.ljust(_BAR_CELLS, '░')}"
    )


def closing(run: SessionResult) -> str:
    if run.total_energy_j >= 3.6e6:
        energy = f"{run.energy_kwh:.4f} kWh"
    elif run.total_energy_j >= 3600:
        energy = f"{run.energy_wh:.2f} Wh"
    else:
        energy = f"{run.total_energy_j:.2f} J"
    dollars = run.energy_kwh * _DOLLARS_PER_KWH
    entries = {
        "total energy": energy,
        "total time": f"{run.total_duration_s:.2f}s",
        "steps": str(run.total_steps),
        "energy/step": run.total_steps and f"{run.j_per_step:.2f} J",
        "avg power": f"{run.avg_power_w:.1f}W",
        "peak power": f"{run.peak_power_w:.1f}W",
        "samples": str(run.total_samples),
        "est. cost": dollars > 0.0001 and f"${dollars:.6f} @ ${_DOLLARS_PER_KWH}/kWh",
    }
    lines = ["", _RULE, "  ⚡ session summary", _RULE, "", f"  gpu            {run.gpu_name}"]
    return "\n".join([*lines, *(f"  {key:16}{text}" for key, text in entries.items() if text), ""])
