"""Installs the C library, moves the prefix, and builds the examples against it as a user would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from paths import BUILD, ROOT

pytestmark = pytest.mark.unsanitized

HEADER = (ROOT / "include" / "joules.h").read_text()
VERSION = re.search(r'JOULES_VERSION "(.*)"', HEADER)[1]
SONAME = "libjoules.so." + VERSION.rpartition(".")[0]
API = set(re.findall(r"^JOULES_API .*?(joules_\w+)\(", HEADER, re.MULTILINE))
EXAMPLES = ROOT / "examples"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
TOOLS = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command, env=TOOLS):
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needed(binary):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", binary)))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    [library] = prefix.glob("**/libjoules.so")
    return library.parent


@pytest.fixture
def check_figures(simulate, env):
    """Runs an example on boards that draw a steady 500 W between them."""
    # They have no counter, since its corrections depend on the scheduler.
    simulate("datacenter:counter=0:idle_w=400,datacenter:counter=0:idle_w=100", noise_w=0)

    def check(program):
        lines = dict(line.split(": ") for line in run(program, env=env).splitlines())
        figures = {name: [*map(float, re.findall(r"[\d.]+", text))] for name, text in lines.items()}
        steps = [f"step {n}" for n in range(5)]
        slept_s = {**dict.fromkeys(steps, 0.12), "load": 0.1, "forward": 0.2, "backward": 0.4}
        assert list(figures) == [*slept_s, "run"]

        for name, (energy_j, error_j, duration_s, *_) in figures.items():
            assert duration_s >= slept_s.get(name, 0.7)
            assert energy_j == pytest.approx(500 * duration_s, rel=0.01), name
            assert error_j < energy_j
        for step in steps:
            assert figures[step][3] == pytest.approx(figures[step][0] / 512, rel=0.001)
        total_j, _, _, outside_j = figures["run"]
        assert sum(figures[s][0] for s in steps) + outside_j == pytest.approx(total_j, abs=0.05)

    return check


def test_the_libraries_export_the_api_and_nothing_else(libdir):
    assert {"joules_meter_open", "joules_version", "joules_window_release"} <= API
    for table, library in [("--dynamic", "libjoules.so"), ("--extern-only", "libjoules.a")]:
        symbols = run("nm", table, "--defined-only", libdir / library)
        assert set(re.findall(r"^\w+ \w (\S+)$", symbols, re.MULTILINE)) == API, library


def test_the_library_and_the_command_need_only_libc(prefix, libdir, env):
    for binary in (libdir / SONAME, prefix / "bin" / "joules"):
        names = {name.partition(".")[0] for name in needed(binary) if not name.startswith("ld-")}
        assert {"libc"} <= names <= {"libc", "libm", "libdl", "libpthread", "libutil"}
    assert VERSION in run(prefix / "bin" / "joules", "--version", env=env)


@pytest.mark.parametrize(("compiler", "source"), [("cc", "steps.c"), ("c++", "steps.cpp")])
def test_examples_through_pkg_config(libdir, tmp_path, check_figures, compiler, source):
    search = {**TOOLS, "PKG_CONFIG_LIBDIR": str(libdir / "pkgconfig")}
    assert run("pkg-config", "--modversion", "joules", env=search).strip() == VERSION
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "joules", env=search))
    program = tmp_path / "steps"
    run(compiler, *STRICT, EXAMPLES / source, *flags, f"-Wl,-rpath,{libdir}", "-o", program)
    assert SONAME in needed(program)
    check_figures(program)


def test_examples_through_find_package(prefix, tmp_path, check_figures):
    build = tmp_path / "build"
    run("cmake", "-S", EXAMPLES, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    for name, shared in [("steps_c", True), ("steps_cpp", True), ("steps_static", False)]:
        assert (SONAME in needed(build / name)) == shared
        check_figures(build / name)


def test_the_example_of_requests(libdir, tmp_path, simulate, env):
    simulate("datacenter:idle_w=400", noise_w=0)
    program, library = tmp_path / "requests", [f"-L{libdir}", f"-Wl,-rpath,{libdir}", "-ljoules"]
    run("cc", *STRICT, f"-I{ROOT}/include", EXAMPLES / "requests.c", *library, "-o", program)
    lines = run(program, env=env).splitlines()
    *each, whole = ([*map(float, re.findall(r"[\d.]+", line))] for line in lines)
    assert [tokens for _, _, tokens in each] == [30, 10, 15] and whole[0] > 0.55 * 400
    assert sum(energy_j for energy_j, _, _ in each) == pytest.approx(whole[0], abs=0.05)


def test_a_program_may_define_the_static_librarys_internal_names(libdir, tmp_path, check_figures):
    internal = re.findall(r"^\w+ t (\w+)$", run("nm", libdir / "libjoules.a"), re.MULTILINE)
    assert len(internal) > 100
    own = tmp_path / "own.c"
    own.write_text("".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in {*internal}))

    search = {**TOOLS, "PKG_CONFIG_LIBDIR": str(libdir / "pkgconfig")}
    flags = run("pkg-config", "--static", "--cflags", "--libs", "joules", env=search)
    flags = shlex.split(flags.replace("-ljoules", "-l:libjoules.a"))
    run("cc", EXAMPLES / "steps.c", own, *flags, "-o", tmp_path / "steps")
    check_figures(tmp_path / "steps")


def test_the_demo_labels_the_simulation_and_matches_its_truth(env):
    env["CUDA_VISIBLE_DEVICES"] = ""
    command = [sys.executable, EXAMPLES / "demo.py"]
    output = subprocess.check_output(command, env=env, stderr=subprocess.STDOUT, text=True)
    real, simulated = output.split("== SIMULATED")
    assert "step 1 loss=" in real and "joules_energy estimated:" in real
    total_j = int(re.search(r"joules_energy total:(\d+)J", simulated)[1])
    assert total_j == pytest.approx(int(re.search(r"really used (\d+) J", simulated)[1]), rel=0.01)
