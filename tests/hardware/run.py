"""What `make test-hardware` runs: probes a GPU, drives known loads on it, and judges joules."""

import argparse
import faulthandler
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import checks
from energy_counter import EnergyCounter
from plan import Plan
from recording import Recording

# A hung driver must not hold a rented machine. The rows written until then are kept.
DEADLINE_S = 420
# The probe's load by its cycle in ms, and for how many seconds. The first vouches for the counter.
# The cycles are those of the plan that tell a true integral from a sum of readings.
PROBES = {104: 60, 20.2: 15, 50: 15}


def first_gpu(joules_bin):
    """Its UUID. Unlike asking CUDA, this leaves the GPU idle and the choice of devices open."""
    report = json.loads(subprocess.check_output([joules_bin, "doctor", "--json"]))
    for device in report["devices"]:
        if device["sensor"] == "nvml":
            return device["id"]
    sys.exit(f"test-hardware: there is no NVIDIA GPU to test; `{joules_bin} doctor` says why")


def probe(joules_bin, load, cycle_ms, duration_s, recording):
    """Records what `joules doctor --probe` finds and reads. Returns the findings."""
    with tempfile.NamedTemporaryFile("r") as saved:
        options = ["--json", "--gpus", "0", "--duration", f"{duration_s:g}", "--save", saved.name]
        wave = [*load.square_wave, "--cycle-ms", str(cycle_ms)]
        command = [joules_bin, "doctor", "--probe", *options, "--", *wave]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        readings_csv = Path(saved.name).read_text()  # It has been replaced since it was opened.
    # A probe that fails part of the way still reports what it saw.
    devices = json.loads(done.stdout)["devices"] if done.stdout else []
    for findings in (device for device in devices if device["kind"] == "gpu"):
        recording.add("probe", cycle_ms=cycle_ms, findings=findings, readings_csv=readings_csv)
        for topic in ("name", "power", "buffer", "counter", "inconclusive"):
            print(f"{topic}: {json.dumps(findings[topic])}")
    done.check_returncode()
    return findings


def choose_load(rehearse):
    if rehearse:
        from simulated_load import SimulatedLoad

        return SimulatedLoad()
    try:
        from cuda_load import CudaLoad
    except ImportError as error:
        sys.exit(f"test-hardware: no GPU can be used without PyTorch: {error}")
    return CudaLoad()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("joules", help="the joules command")
    parser.add_argument("record", help="a new file for the record")
    parser.add_argument("--rehearse", action="store_true", help="load a simulated board")
    parser.add_argument("--scale", type=float, default=1, help="shorten each part to this share")
    options = parser.parse_args()
    faulthandler.dump_traceback_later(DEADLINE_S, exit=True)

    # CUDA, the meter and the probe then all take this GPU for number 0.
    uuid = os.environ["CUDA_VISIBLE_DEVICES"] = first_gpu(options.joules)
    load = choose_load(options.rehearse)
    recording = Recording(options.record)
    try:
        lossy = False
        for cycle_ms, duration_s in PROBES.items():
            with recording.attempt(f"the probe at {cycle_ms} ms"):
                found = probe(options.joules, load, cycle_ms, duration_s * options.scale, recording)
                routes = found["counter"]["routes"] if found["counter"] else []
                lossy |= any(route["lossy"] for route in routes)
        with recording.attempt("the loads"):
            Plan(load, uuid, EnergyCounter(uuid, lossy), recording, options.scale).run()
    finally:
        recording.finish(uuid)
        print(f"The recording is in {recording.path}\n")
    return checks.report(recording.path)


if __name__ == "__main__":
    sys.exit(main())
