"""The benchmarks take too long to run here, but each must start, and the one in C must finish."""

import subprocess
import sys

import pytest
from paths import BUILD, ROOT

SCRIPTS = sorted(path.stem for path in (ROOT / "bench").glob("*.py"))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_finds_what_it_imports(env, name):
    del env["PYTHONPATH"]
    command = [sys.executable, "-c", f"import {name}"]
    subprocess.run(command, env=env, cwd=ROOT / "bench", check=True)


def test_the_cost_of_a_window_is_measured(env, simulate):
    simulate("datacenter")
    output = subprocess.check_output([BUILD / "bench" / "bench_window", "1000"], env=env, text=True)
    figures = dict(line.split("\t") for line in output.splitlines())
    costs_ns = [float(value) for label, value in figures.items() if label.endswith("(ns)")]
    assert (len(figures), len(costs_ns)) == (4, 3) and min(costs_ns) > 0
