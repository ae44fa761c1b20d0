"""Our NVML declarations and loader, held against NVIDIA's own files."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from paths import BUILD, ROOT


def compile_declarations(source_dir):
    (header,) = (file for file in metadata.files("nvidia-nvml-dev") if file.name == "nvml.h")
    includes = [source_dir, ROOT / "src", ROOT / "include", Path(header.locate()).parent]
    return subprocess.run(
        [
            os.environ.get("CC", "cc"),
            "-fsyntax-only",
            *(f"-I{directory}" for directory in includes),
            ROOT / "tests" / "sensor" / "nvml_declarations.c",
        ],
        capture_output=True,
        text=True,
    )


def test_declarations_agree_with_nvidias_header():
    result = compile_declarations(ROOT / "src")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("X(FI_DEV_POWER_INSTANT, 186)", "X(FI_DEV_POWER_INSTANT, 187)", "FI_DEV_POWER_INSTANT"),
        ("long long latency_us;", "int latency_us;", "latency_us"),
        ("nv_device, unsigned long long *", "nv_device, unsigned *", "TotalEnergyConsumption"),
    ],
)
def test_a_wrong_declaration_would_be_caught(tmp_path, right, wrong, named):
    ours = (ROOT / "src" / "sensor" / "nvml_api.h").read_text()
    assert right in ours
    (tmp_path / "sensor").mkdir()
    (tmp_path / "sensor" / "nvml_api.h").write_text(ours.replace(right, wrong))
    result = compile_declarations(tmp_path)
    assert result.returncode != 0
    assert any("static" in line and named in line for line in result.stderr.splitlines())


def find_nvidias_stub():
    prefixes = [os.environ.get("CUDA_HOME"), Path(sys.prefix) / "cuda", "/usr/local/cuda"]
    for prefix in filter(None, prefixes):
        for stub in Path(prefix).glob("lib*/stubs/libnvidia-ml.so"):
            return stub
    pytest.skip("NVIDIA's stub is not installed: see docs/internals/contributing.md")


@pytest.mark.parametrize("maker", ["nvidia", "lookalike"])
def test_the_stub_is_named_and_never_prints(maker, tmp_path, env, joules_bin):
    lookalike = BUILD / "tests" / "sensor" / "stub" / "libnvidia-ml.so.1"
    stub = tmp_path / "libnvidia-ml.so.1"
    shutil.copy(find_nvidias_stub() if maker == "nvidia" else lookalike, stub)
    env["LD_LIBRARY_PATH"] = str(tmp_path)

    command = [joules_bin, "run", "sh", "-c", "echo job; exit 3"]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (3, "job\n")
    first_line = result.stderr.splitlines()[0]
    assert f"{stub} is the CUDA toolkit's stub" in first_line
    assert "LD_LIBRARY_PATH" in first_line

    # This program flushes its C streams, so a banner could not hide in a buffer.
    report = subprocess.check_output([BUILD / "tests" / "sensor" / "read_ports"], env=env)
    assert json.loads(report)["notices"][0]["code"] == "stub"
