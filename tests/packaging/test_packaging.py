"""Builds the packages, installs them into clean environments and measures something with them."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

import pytest
from cli_harness import PATIENCE_S, Cli, fields, number
from otlp_collector import Collector
from paths import ROOT
from smi_logs import stamp

pytestmark = pytest.mark.packaging

VERSION = re.search(r'JOULES_VERSION "(.*)"', (ROOT / "include" / "joules.h").read_text())[1]

# The build tools come from the tests' own environment, so that no test needs a network.
BUILD_ENV = {
    **os.environ,
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    # The builds differ only in their place, so with relative paths ccache compiles once.
    "CMAKE_C_COMPILER_LAUNCHER": "ccache",
    "CCACHE_BASEDIR": tempfile.gettempdir(),
    "CCACHE_NOHASHDIR": "1",
    "SKBUILD_BUILD_DIR": "build",
}
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]

MEASURE = """
import importlib.metadata, json, time, joules
with joules.Meter() as meter, meter.window("nap") as nap:
    time.sleep(0.2)
version = importlib.metadata.version("joules")
print(json.dumps([joules.__file__, joules.__version__, version, nap.result().avg_power_w]))
"""

REPORT = """
import json, time, joules
with joules.Meter() as meter, meter.step(7), meter.window("nap"):
    time.sleep(0.2)
report = joules.report(meter)
print(json.dumps([report.windows["step"], report._repr_html_(), report.latex(), report.methods()]))
"""

MAGIC = r"""
import sys
sys.path.append(sys.argv[1])  # For IPython, which the new environment lacks.
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("%load_ext joules").raise_error()
shell.run_cell("%%joules\nimport time; time.sleep(0.2)").raise_error()
"""

MEASURE_AS_ZEUS = """
import importlib.metadata, time, matcha, zeus.profile, zeus.show_env
from zeus.monitor import ZeusMonitor
monitor = ZeusMonitor()
monitor.begin_window("nap", sync_execution=False)
time.sleep(0.3)
nap = monitor.end_window("nap", sync_execution=False)
print(zeus.__file__, importlib.metadata.version("joules-compat"), nap.total_energy / nap.time)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, so that uncommitted changes are tested too."""
    path = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.stdout.split("\0")):
        if (ROOT / name).is_file():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, path / name)
    git = ["git", "-C", path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Snapshot")
    return path


@pytest.fixture(scope="module")
def dist(repository, tmp_path_factory):
    """With neither --sdist nor --wheel, `build` makes the sdist and then the wheel from it."""
    path = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", path, repository]
    run(*build, env=BUILD_ENV, cwd=path)
    return path


def check_log_and_attachment(cli, sim):
    """These need jansson and libevent, which the build may have failed to find."""
    rows = [f"{stamp(n)}, {gpu}, 100.00 W\n" for n in range(61) for gpu in range(2)]
    (cli.directory / "gpu.csv").write_text("".join(["timestamp, index, power.draw [W]\n", *rows]))
    result = json.loads(cli.run("report", "--json", "gpu.csv").stdout)
    assert result["total_energy_j"] == pytest.approx(2 * 100 * 60, rel=1e-3)

    job, collector = cli.spawn(["cat"]), Collector(cli)
    sim.add_process(0, job.pid, b"cat")
    pushing = ["--otlp", collector.url, "--otlp-interval", "0.1"]
    joules = cli.start("run", "--pid", str(job.pid), *pushing)
    push = collector.await_push(lambda push: push.values("hw.power"))
    assert push.values("hw.power") == [pytest.approx(250, rel=0.25)]
    job.stdin.close()
    assert joules.wait(PATIENCE_S) == 0
    assert number(fields(joules.err.rest())["avg_power"]) == pytest.approx(250, rel=0.05)


def check_install(prefix, env, simulate):
    sim = simulate(noise_w=0)
    sim.set_power(250)
    del env["PYTHONPATH"]
    options = {"env": env, "cwd": prefix}

    path, *versions, power_w = json.loads(run("bin/python", "-c", MEASURE, **options).stdout)
    assert Path(path).is_relative_to(prefix)
    assert versions == [VERSION, VERSION]
    assert power_w == pytest.approx(250, rel=0.25)

    # The environment is not on the PATH, as in a notebook's kernel.
    steps, page, latex, methods = json.loads(run("bin/python", "-c", REPORT, **options).stdout)
    assert steps == [7] and "Save as SVG" in page and "tabular" in latex and "H100" in methods
    env["IPYTHONDIR"] = str(prefix / "ipython")
    shown = run("bin/python", "-c", MAGIC, sysconfig.get_path("purelib"), **options).stdout
    assert float(re.search(r"avg_power_w=([\d.]+)", shown)[1]) == pytest.approx(250, rel=0.25)

    assert (prefix / "bin" / "joules").read_bytes().startswith(b"\x7fELF")
    summary = run("bin/joules", "run", "sleep", "0.3", **options).stderr
    assert float(re.search(r"avg_power:([\d.]+)W", summary)[1]) == pytest.approx(250, rel=0.05)

    cli = Cli(prefix / "bin" / "joules", env, prefix)
    with cli.cleanup:
        check_log_and_attachment(cli, sim)


def test_contents(dist, tmp_path):
    with tarfile.open(dist / f"joules-{VERSION}.tar.gz") as sdist:
        sources = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"LICENSE", "include/joules.h", "python/ext/window.c", "src/cli/main.c"} <= sources

    [wheel] = dist.glob(f"joules-{VERSION}-cp39-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
        metadata = archive.read(f"joules-{VERSION}.dist-info/METADATA").decode()
        extension = archive.extract("joules/_core.abi3.so", tmp_path)
    assert {"joules/py.typed", "joules/_core.pyi"} <= names
    others = {name for name in names if not re.match(r"joules/|joules-.*\.dist-info/", name)}
    manuals = {name for name in others if name.startswith(f"joules-{VERSION}.data/data/share/")}
    assert others - manuals == {f"joules-{VERSION}.data/scripts/joules"}
    assert {"joules-run.1", "joules", "_joules", "joules.fish"} <= {Path(n).name for n in manuals}
    assert "License-Expression: Apache-2.0" in metadata and "Requires-Dist" not in metadata

    symbols = run("nm", "--dynamic", "--defined-only", "--format=posix", extension).stdout
    assert [line.split()[0] for line in symbols.splitlines()] == ["PyInit__core"]


def test_install_from_the_wheel(dist, tmp_path, env, simulate):
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    run(*PIP, "--python", prefix, "install", "--no-index", *dist.glob("*.whl"))
    check_install(prefix, env, simulate)


def test_install_from_a_git_url(repository, tmp_path, env, simulate):
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    install = ["install", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(*PIP, *install, "--prefix", prefix, f"git+{repository.as_uri()}", env=BUILD_ENV)
    check_install(prefix, env, simulate)


def test_install_compat_beside_joules(repository, tmp_path, env, simulate):
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    # The build tools are in this environment, and the scripts must name the new one's Python.
    wheel = ["wheel", "--no-index", "--no-build-isolation", "--wheel-dir", tmp_path]
    run(*PIP, *wheel, ".", "./compat", env=BUILD_ENV, cwd=repository)
    run(*PIP, "--python", prefix, "install", "--no-index", *tmp_path.glob("*.whl"))
    assert list(tmp_path.glob(f"joules_compat-{VERSION}-py3-none-any.whl"))

    simulate(noise_w=0).set_power(250)
    del env["PYTHONPATH"]
    options = {"env": env, "cwd": prefix}
    path, version, power_w = run("bin/python", "-c", MEASURE_AS_ZEUS, **options).stdout.split()
    assert Path(path).is_relative_to(prefix) and Path(path).with_name("py.typed").exists()
    assert version == VERSION and float(power_w) == pytest.approx(250, rel=0.02)

    line = run("bin/matcha", "run", "sleep", "0.3", **options).stdout
    power_w = re.fullmatch(r"matcha_energy .*avg_power:([\d.]+)W.*\n", line)[1]
    assert float(power_w) == pytest.approx(250, rel=0.05)
    usage = subprocess.run(["bin/timemory-nvml", "--help"], capture_output=True, **options)
    assert b"timemory-nvml" in usage.stdout + usage.stderr
