"""The two ways in which `matcha` and `timemory-nvml` reach the PATH: links, and pip's scripts."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from paths import ROOT


def test_cmake_installs_the_names_as_links_on_request(tmp_path):
    cmake = Path(sys.executable).with_name("cmake")
    build, prefix = tmp_path / "build", tmp_path / "prefix"
    for wanted, expected in [("OFF", {}), ("ON", {"matcha": "joules", "timemory-nvml": "joules"})]:
        configure = [cmake, "-S", ROOT, "-B", build, "-GNinja", f"-DJOULES_COMPAT_LINKS={wanted}"]
        path = {"PATH": f"{cmake.parent}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run(configure, env={**os.environ, **path}, check=True)
        subprocess.run(
            [cmake, "--install", build / "packaging/links", "--prefix", prefix], check=True
        )
        assert {link.name: os.readlink(link) for link in prefix.glob("bin/*")} == expected


@pytest.mark.unsanitized
def test_a_script_becomes_the_binary_beside_it(joules_bin, env, simulate, tmp_path):
    simulate()
    (scripts := tmp_path / "bin").mkdir()
    (scripts / "joules").symlink_to(joules_bin)
    for name in ("matcha", "timemory-nvml"):
        call = f"import joules_compat\njoules_compat.{name.replace('-', '_')}()\n"
        (scripts / name).write_text(f"#!{sys.executable}\n{call}")
        (scripts / name).chmod(0o755)
    settings = {"env": env, "cwd": tmp_path, "capture_output": True, "timeout": 30}

    done = subprocess.run([scripts / "matcha", "run", "sh", "-c", "kill -PIPE $$"], **settings)
    assert (done.returncode, done.stdout[:14]) == (128 + signal.SIGPIPE, b"matcha_energy ")

    env["PATH"] = f"{scripts}{os.pathsep}{env['PATH']}"
    subprocess.run(["timemory-nvml", "-o", "--", "true"], check=True, **settings)
    assert (tmp_path / "timemory-nvml-output" / "true.json").exists()

    bare = {name: value for name, value in env.items() if not name.startswith(("LC_", "LANG"))}
    for locale in ({}, {"LC_CTYPE": "C"}):
        settings["env"] = given = {**bare, **locale}
        done = subprocess.run(["timemory-nvml", "--", "env", "-0"], check=True, **settings)
        entries = done.stdout.decode().partition("\n")[2].split("\0")[:-1]  # After the banner.
        assert dict(entry.split("=", 1) for entry in entries) == given


@pytest.mark.peers
def test_installing_over_the_originals(peers, env, simulate, tmp_path):
    """pip replaces the files that have the same names, and leaves the others."""
    [theirs] = peers.parent.glob("lib/*/site-packages")
    for source in (theirs, ROOT / "compat"):
        for name in ("zeus", "matcha"):
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source / name, tmp_path / name, ignore=ignore, dirs_exist_ok=True)
    simulate(noise_w=0)
    code = """if True:
        import time, matcha, zeus.callback, zeus.profile, zeus.show_env
        from zeus.monitor import ZeusMonitor
        monitor = ZeusMonitor()
        with matcha.session() as session:
            monitor.begin_window("a", sync_execution=False)
            time.sleep(0.3)
            result = monitor.end_window("a", sync_execution=False)
        print(session.result.avg_power_w, result.total_energy / result.time)
    """
    output = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=tmp_path)
    assert list(map(float, output.split())) == pytest.approx([70, 70], rel=0.02)
