"""python -m zeus.monitor energy|power: measures until Ctrl-C."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import shutil
import sys
import time
from datetime import datetime

from zeus.exception import ZeusBaseError
from zeus.monitor import PowerMonitor, ZeusMonitor
from zeus.monitor.power import PowerDomain

_WINDOW = "zeus.monitor.energy"


def energy(gpu_indices: list[int] | None) -> None:
    monitor = ZeusMonitor(gpu_indices)
    with contextlib.suppress(KeyboardInterrupt):
        # This process queues no GPU work, so it has nothing to wait for.
        monitor.begin_window(_WINDOW, sync_execution=False)
        while True:
            time.sleep(3600)
    result = monitor.end_window(_WINDOW, sync_execution=False)
    print("Total energy (J):")
    if len(repr(result)) <= shutil.get_terminal_size().columns:
        print(result)
    else:
        fields = [f"    {f.name}={getattr(result, f.name)!r}" for f in dataclasses.fields(result)]
        print("Measurement(", ",\n".join(fields), ")", sep="\n")


def _by_name(values: dict[int, float]) -> dict[str, float]:
    return {f"GPU{index}": value for index, value in values.items()}


def power(gpu_indices: list[int] | None, update_period: float, power_domain: str) -> None:
    domain = PowerDomain(power_domain)
    if not update_period > 0:
        raise ValueError(f"--update-period must be above 0 seconds, not {update_period}")
    # Only the latest sample is shown, so samples are taken more often than lines are printed.
    monitor = PowerMonitor(gpu_indices, min(update_period, 0.05), 1, [domain])
    start_time, start_s = time.time(), time.monotonic()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(update_period - (time.monotonic() - start_s) % update_period)
            if powers_w := monitor.get_power(power_domain=domain):
                now = datetime.now().isoformat(" ", "microseconds")
                print(now, _by_name(powers_w), flush=True)
    end_time, duration_s = time.time(), time.monotonic() - start_s
    monitor.stop()
    print(f"\nTotal time (s): {duration_s}")
    print("Total energy (J):", _by_name(monitor.get_energy(start_time, end_time, domain)))


def main() -> None:
    parser = argparse.ArgumentParser("python -m zeus.monitor", description="Measures until Ctrl-C.")
    commands = parser.add_subparsers(dest="subcommand", required=True)
    energy_parser = commands.add_parser("energy", help="print the time and energy at the end")
    power_parser = commands.add_parser("power", help="print the GPUs' power as it goes")
    for command in (energy_parser, power_parser):
        command.add_argument(
            "--gpu-indices", nargs="+", type=int, metavar="I", help="default: all that are visible"
        )
    power_parser.add_argument(
        "--update-period", type=float, default=1.0, metavar="S", help="seconds between lines (1)"
    )
    power_parser.add_argument(
        "--power-domain",
        choices=[domain.value for domain in PowerDomain],
        default="device_instant",
        help="default: %(default)s",
    )
    arguments = parser.parse_args()
    try:
        if arguments.subcommand == "energy":
            energy(arguments.gpu_indices)
        else:
            power(arguments.gpu_indices, arguments.update_period, arguments.power_domain)
    except KeyboardInterrupt:
        pass  # It came before the measuring had begun.
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ZeusBaseError, ValueError, IndexError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
