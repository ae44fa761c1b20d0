"""A build that finds neither libevent nor jansson."""

import subprocess

import pytest
from cli_harness import fields
from otlp_collector import Collector
from paths import ROOT
from serve_harness import Page

pytestmark = pytest.mark.packaging


def test_it_installs_and_measures_and_names_what_it_lacks(cli, simulate, tmp_path):
    build, prefix = tmp_path / "build", tmp_path / "prefix"
    without = ["-DLIBEVENT_INCLUDE_DIR=OFF", "-DJANSSON_INCLUDE_DIR=OFF"]
    for arguments in [
        ["-S", ROOT, "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None", *without],
        ["--build", build],
        ["--install", build, "--prefix", prefix],
    ]:
        subprocess.run(["cmake", *arguments], check=True)
    cli.binary = prefix / "bin" / "joules"
    assert (prefix / "share" / "joules" / "systemd" / "joules-relay.service").exists()

    simulate("datacenter")
    result = cli.run("run", "--textfile", "a.prom", "sleep", "0.3")
    assert "total" in fields(result.stderr)
    assert Page((tmp_path / "a.prom").read_bytes()).value("joules_energy_joules_total") > 0
    for arguments in (
        ["serve", "--socket", "s"],
        ["run", "--prometheus", ":0", "echo", "ran"],
        ["proxy", "--listen", ":0", "--upstream", "none"],
    ):
        result = cli.run(*arguments)
        assert (result.returncode, result.stdout) == (1, b"") and b"libevent-dev" in result.stderr
    collector = Collector(cli)
    result = cli.run("run", "--otlp", collector.url, "echo", "ran")
    assert (result.returncode, result.stdout) == (1, b"") and b"libevent-dev" in result.stderr
    advice = cli.run("doctor").stdout
    assert all(word in advice for word in (b"`report`", b"libjansson-dev", b"`serve", b"libevent"))
    for arguments, status in (["report", "r"], 1), (["diff", "r", "r"], 2):
        result = cli.run(*arguments)
        assert result.returncode == status and b"libjansson-dev" in result.stderr
