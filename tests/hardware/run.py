"""What `make test-hardware` runs: probes a GPU, drives known loads on it, and judges joules."""

import argparse
import csv
import faulthandler
import json
import os
import subprocess
import sys
import tempfile

import checks
from energy_counter import EnergyCounter
from plan import Plan
from recording import Recording

# A hung driver must not hold a rented machine. The rows written until then are kept.
DEADLINE_S = 420
PROBE_S, REHEARSAL_PROBE_S = 60, 8
REHEARSAL_SCALE = 0.1


def probe(joules_bin, load, uuid, duration_s, recording):
    """Records what `joules doctor --probe` finds and reads. Returns the findings."""
    with tempfile.NamedTemporaryFile("r") as saved:
        options = ["--json", "--gpus", uuid, "--duration", str(duration_s), "--save", saved.name]
        command = [joules_bin, "doctor", "--probe", *options, "--", *load.probe_command]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        readings = {}
        for row in csv.DictReader(line for line in saved if not line.startswith("#")):
            series = readings.setdefault(row["source"], {"t_ms": [], "value": []})
            series["t_ms"].append(round(float(row["t_ms"]), 1))
            series["value"].append(float(row["value"]))
    # A probe that fails part of the way still reports what it saw.
    devices = json.loads(done.stdout)["devices"] if done.stdout else []
    for findings in (device for device in devices if device["id"] == uuid):
        recording.add("probe", findings=findings, readings=readings)
        for topic in ("name", "power", "buffer", "buffer_empty", "counter", "inconclusive"):
            print(f"{topic}: {json.dumps(findings.get(topic))}")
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
    parser.add_argument("record", help="the file to append the record to")
    parser.add_argument("--rehearse", action="store_true", help="a short run on a simulated board")
    options = parser.parse_args()
    faulthandler.dump_traceback_later(DEADLINE_S, exit=True)

    load = choose_load(options.rehearse)
    uuid = load.find_gpu()
    if not uuid:
        sys.exit("test-hardware: there is no GPU to test; `joules doctor` may say why")
    # The meter and the probe's load then take this GPU for number 0, as CUDA does here.
    os.environ["CUDA_VISIBLE_DEVICES"] = uuid
    recording = Recording(options.record)
    try:
        lossy = False
        with recording.attempt("the probe"):
            duration_s = REHEARSAL_PROBE_S if options.rehearse else PROBE_S
            counter = probe(options.joules, load, uuid, duration_s, recording)["counter"]
            lossy = bool(counter) and any(route["lossy"] for route in counter["routes"])
        with recording.attempt("the loads"):
            scale = REHEARSAL_SCALE if options.rehearse else 1
            Plan(load, uuid, EnergyCounter(uuid, lossy), recording, scale).run()
    finally:
        recording.flush()
        print(f"The recording is in {recording.path}\n")
    return checks.report(recording.path)


if __name__ == "__main__":
    sys.exit(main())
