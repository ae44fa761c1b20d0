"""The drop-in's `python -m zeus.monitor` and `python -m zeus.show_env`."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rapl import Powercap
from sdk_child import eventually

NUMBER = r"(\d+\.\d+)"


@pytest.fixture
def start(env, tmp_path):
    """No framework can be imported."""
    for name in ("torch", "jax", "cupy"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('absent')")
    env["PYTHONPATH"] += os.pathsep + str(tmp_path)

    def popen(*arguments, **variables):
        return subprocess.Popen(
            [sys.executable, "-m", *arguments],
            env={**env, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    return popen


def interrupt(process):
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=30)
    assert (process.returncode, stderr) == (0, "")
    return stdout


@pytest.mark.parametrize(("columns", "lines"), [("80", 8), ("300", 2)])
def test_energy(start, simulate, columns, lines):
    sim = simulate("datacenter*2", noise_w=0)
    sim.set_power(300, 1)
    process = start("zeus.monitor", "energy", "--gpu-indices", "1", COLUMNS=columns)
    assert eventually(lambda: sim.calls(1, "buffer") > 30)
    time.sleep(0.2)
    text = interrupt(process)
    pattern = (
        rf"Totalenergy\(J\):Measurement\(time={NUMBER},gpu_energy=\{{1:{NUMBER}\}},"
        r"cpu_energy=None,dram_energy=None,soc_energy=None\)"
    )
    time_s, energy_j = map(float, re.fullmatch(pattern, "".join(text.split())).groups())
    assert energy_j / time_s == pytest.approx(300, rel=0.02) and text.count("\n") == lines


def test_power(start, simulate):
    simulate("datacenter:counter=0", noise_w=0).set_power(250)
    process = start("zeus.monitor", "power", "--update-period", "0.2")
    lines = [process.stdout.readline() for _ in range(3)]
    assert re.fullmatch(r"[\d-]{10} [\d:]{8}\.\d{6} \{'GPU0': 250\.0\}\n", lines[-1])
    totals = rf"\nTotal time \(s\): {NUMBER}\nTotal energy \(J\): \{{'GPU0': {NUMBER}\}}\n$"
    time_s, energy_j = map(float, re.search(totals, interrupt(process)).groups())
    assert energy_j / time_s == pytest.approx(250, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "required"),
        (["power", "--power-domain", "x"], 2, "device_instant"),
        (["energy", "--gpu-indices", "0,1"], 2, "invalid int"),
        (["energy", "--gpu-indices", "5"], 1, "1 are visible"),
        (["power", "--update-period", "nan"], 1, "above 0"),
        (["power", "--power-domain", "memory_average"], 1, "not supported"),
    ],
)
def test_errors_are_one_message(start, simulate, arguments, status, message):
    simulate("geforce")
    process = start("zeus.monitor", *arguments)
    stdout, stderr = process.communicate(timeout=30)
    assert (process.returncode, stdout) == (status, "")
    assert message in stderr and "Traceback" not in stderr


def show_env(start, **variables):
    process = start("zeus.show_env", COLUMNS="30", **variables)
    stdout, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    before, *parts, after = stdout.split("-" * 30 + "\n")
    assert before == after == "" and len(parts) == 5
    return [[line.strip() for line in part.splitlines() if line[:1] == " "] for part in parts]


def test_show_env_on_a_bare_machine(start):
    packages, gpus, cpus, soc, [daemon] = show_env(start, CUDA_VISIBLE_DEVICES="")
    assert packages[1:] == [
        "Zeus: 0.16.0",
        *(f"{n}: not available" for n in ("PyTorch", "JAX", "CuPy")),
    ]
    assert gpus + cpus + soc == ["No GPUs available.", "No CPUs available.", "No SoC available."]
    assert daemon.startswith("Not configured")


def test_show_env_with_devices(start, simulate, sysfs, tmp_path):
    simulate("datacenter*2")
    Powercap(sysfs).add("intel-rapl:0", "package-0")
    Path(tmp_path, "torch.py").write_text(
        "__version__ = '2.0'\nclass cuda:\n    is_available = lambda: True\n"
    )
    variables = {"CUDA_VISIBLE_DEVICES": "1", "ZEUSD_SOCK_PATH": str(tmp_path / "absent")}
    packages, gpus, cpus, _, [daemon] = show_env(start, **variables)
    assert "PyTorch: 2.0 (with CUDA support)" in packages and daemon.startswith("Error:")
    assert gpus[:2] == ["CUDA_VISIBLE_DEVICES=1", "HIP_VISIBLE_DEVICES=[NOT SET]"]
    assert gpus[3:] == ["GPU 1 -> GPU 0 (NVIDIA H100 80GB HBM3)"]
    assert cpus[0] == "CPU 0:" and cpus[2] == "DRAM measurements unavailable"
