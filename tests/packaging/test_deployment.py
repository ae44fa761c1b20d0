"""What can be run of packaging/ with no systemd, udev, Slurm or container runtime at hand."""

import json
import os
import re
import shlex
import shutil
import stat
import subprocess
import time

import cli_harness
import pytest
from cli_harness import has_ended, rows, wait_until
from paths import ROOT
from serve_harness import (
    GROUP,
    MEMBER,
    Endpoint,
    as_user,
    needs_root,
    two_sockets,
)

PACKAGING = ROOT / "packaging"


def unit_command(name, socket_path):
    """The arguments that a unit gives to joules, moved to this test's socket, group and port."""
    *_, line = re.findall(
        r"^ExecStart=joules (.*)", (PACKAGING / "systemd" / name).read_text(), re.M
    )
    moved = {"/run/joules/relay.sock": socket_path, "joules": str(GROUP), "${JOULES_LISTEN}": ":0"}
    return [moved.get(word, word) for word in shlex.split(line)]


@needs_root
@pytest.mark.parametrize("relay_unit", ["joules-relay.service", "joules-relay-controls.conf"])
def test_the_units_work_with_the_privileges_that_they_give(cli, public, sysfs, relay_unit):
    path = public / "relay.sock"
    confined = ["setpriv", "--regid", str(GROUP), "--clear-groups", "--bounding-set", "-all"]
    relay = cli.spawn(
        [*confined, "--no-new-privs", cli.binary, *unit_command(relay_unit, path)],
        env={**cli.env, **two_sockets(sysfs).live()},
    )
    relay.err.expect(b"2 CPU zones")
    binary, user = as_user(cli, public, MEMBER, path)
    exporter = cli.spawn([binary, *unit_command("joules-exporter.service", path)], **user)
    page = Endpoint(exporter).scrape()
    assert page.values("joules_device_info", sensor="relay") == [1, 1, 1]
    assert sum(page.values("joules_power_watts")) == pytest.approx(180, rel=0.2)


@needs_root
def test_the_udev_rules_commands_open_the_counters_to_the_group(cli, public):
    binary, user = as_user(cli, public, MEMBER, "")
    rule = (PACKAGING / "udev" / "70-joules-rapl.rules").read_text()

    def sees_cpu():
        found = json.loads(cli.spawn([binary, "doctor", "--json"], **user).out.rest())
        return any(device["sensor"] == "rapl" for device in found["devices"])

    assert not sees_cpu()
    for zone in (public / "sys" / "class" / "powercap").glob(
        re.search(r'KERNEL=="(.*?)"', rule)[1]
    ):
        for command in re.findall(r'RUN\+="(.*?)"', rule):
            command = command.replace(" joules ", f" {GROUP} ").replace("/sys%p", str(zone))
            subprocess.run(command.split(), check=True)
    assert sees_cpu()
    user["extra_groups"] = []
    assert not sees_cpu()


@pytest.mark.parametrize("name", ["container/Containerfile", "kubernetes/daemonset.yaml"])
def test_the_containers_arguments_are_accepted(cli, name):
    text = (PACKAGING / name).read_text()
    words = re.findall(r'"(.*?)"', re.search(r"(?:CMD|args:) \[(.*)\]", text)[1])
    endpoint = Endpoint(cli.start(*[word.replace("0.0.0.0:9410", ":0") for word in words]))
    assert endpoint.scrape().value("joules_running") == 1


class Slurm:
    """Runs the pair as slurmd does: with no PATH, and ending the process group afterwards."""

    def __init__(self, cli):
        self.cli, self.scripts = cli, cli.directory / "slurm"
        shutil.copytree(PACKAGING / "slurm", self.scripts)
        self.configure(
            joules=cli.binary, records=cli.directory / "log", state=cli.directory / "run"
        )
        cli.cleanup.callback(self.run, "epilog", 7)
        cli.cleanup.callback(self.run, "epilog", 8)

    def configure(self, **settings):
        with open(self.scripts / "joules-slurm.conf", "a") as conf:
            conf.writelines(f"{key}={value}\n" for key, value in settings.items())

    def run(self, script, job, **variables):
        env = {key: value for key, value in self.cli.env.items() if key != "PATH"}
        env.update(SLURM_JOB_ID=str(job), SLURMD_NODENAME="n1", SLURM_JOB_GID=str(os.getegid()))
        env.update(variables)
        with subprocess.Popen(
            [self.scripts / f"joules-{script}"],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            said, _ = process.communicate(timeout=30)
        cli_harness.Cli._end_group(process.pid)
        assert process.returncode == 0
        return said

    def record(self, job):
        return self.cli.directory / "log" / f"job-{job}" / "n1.jsonl"

    def pid_file(self, job):
        return self.cli.directory / "run" / f"{job}-n1.pid"


def test_each_slurm_job_gets_a_record_of_its_own_gpus(cli, simulate):
    sim, slurm = simulate("datacenter*2,datacenter:idle_w=500"), Slurm(cli)
    gpus = {"SLURM_JOB_GPUS": "0,2", "CUDA_VISIBLE_DEVICES": "0,2", "SLURM_JOB_USER": "ada"}
    assert slurm.run("prolog", 7, **gpus) == slurm.run("prolog", 7, **gpus) == b""
    slurm.run("prolog", 8)
    pid = int(slurm.pid_file(7).read_text())
    time.sleep(1)
    assert slurm.run("epilog", 7) == b""
    (start,), (end,) = (rows(slurm.record(7), kind) for kind in ("session_start", "session_end"))
    assert not slurm.pid_file(7).exists()
    wait_until(lambda: has_ended(pid))

    assert [device["id"] for device in end["devices"]] == [sim.uuid(0), sim.uuid(2)]
    assert end["duration_s"] > 1 and end["avg_power_w"] == pytest.approx(570, rel=0.01)
    assert start["labels"]["user"] == "ada"
    assert stat.S_IMODE(slurm.record(7).stat().st_mode) == 0o640
    assert rows(slurm.record(8))[0]["devices"] == [] and not rows(slurm.record(8), "session_end")

    slurm.run("prolog", 7, **gpus)
    slurm.run("epilog", 7)
    assert len(rows(slurm.record(7), "session_end")) == 2


CONFINED, FILES = "ConstrainDevices=yes", "Name=gpu Type=h100 File=/dev/nvidia[0-2]"


@pytest.mark.parametrize(
    ("cgroup", "gres", "numbers", "places"),
    [
        (CONFINED, FILES, "0", [1]),
        (CONFINED, f"#AutoDetect=nvml\n{FILES}", "1,2", [0, 2]),
        (CONFINED, "Name=gpu File=/dev/nvidia2\nname=gpu file=/dev/nvidia1 Cores=0-7", "1", [0]),
        (CONFINED, f"NodeName=n2 {FILES}\nNodeName=n1 Name=gpu File=/dev/nvidia[1,2]", "0", [2]),
        (CONFINED, f"AutoDetect=nvml\nNodeName=n1 AutoDetect=off {FILES}", "0", [1]),
        (CONFINED, f"AutoDetect=nvml\n{FILES}", "0", [0]),
        ("ConstrainDevices=no", FILES, "0", [0]),
        (CONFINED, "Name=gpu File=/dev/nvidia7", "0", None),
    ],
)
def test_the_prolog_finds_the_gpus_behind_slurms_numbers(
    cli, simulate, cgroup, gres, numbers, places
):
    sim, slurm = simulate("datacenter*3"), Slurm(cli)
    (slurm.scripts / "cgroup.conf").write_text(cgroup)
    (slurm.scripts / "gres.conf").write_text(gres)
    (slurm.scripts / "scontrol").write_text('#!/bin/sh\necho "$3"\n')
    (slurm.scripts / "scontrol").chmod(0o755)
    for bus, minor in (("18", 2), ("2a", 0), ("9b", 1)):
        gpu = cli.directory / "gpus" / f"0000:{bus}:00.0"
        gpu.mkdir(parents=True)
        (gpu / "information").write_text(f"Model: \t\t NVIDIA H100\nDevice Minor: \t {minor}\n")
    slurm.configure(nvidia_gpus=cli.directory / "gpus", PATH=f"{slurm.scripts}:$PATH")
    conf = str(slurm.scripts / "slurm.conf")
    assert slurm.run("prolog", 7, SLURM_JOB_GPUS=numbers, SLURM_CONF=conf) == b""
    if places:
        (start,) = cli_harness.wait_until(lambda: rows(slurm.record(7), "session_start"))
        assert [device["id"] for device in start["devices"]] == [sim.uuid(n) for n in places]
    else:
        assert "no GPU '/dev/nvidia7'" in slurm.pid_file(7).with_suffix(".log").read_text()


def test_the_prolog_follows_a_uuid(cli, simulate):
    sim, slurm = simulate("datacenter*3"), Slurm(cli)
    slurm.run("prolog", 7, SLURM_JOB_GPUS="14", CUDA_VISIBLE_DEVICES=sim.uuid(2))
    (start,) = cli_harness.wait_until(lambda: rows(slurm.record(7), "session_start"))
    assert [device["id"] for device in start["devices"]] == [sim.uuid(2)]


def test_the_pair_never_fails_a_job_nor_ends_another_process(cli):
    slurm = Slurm(cli)
    slurm.run("epilog", 7)
    slurm.configure(joules="/nonexistent/joules")
    slurm.run("prolog", 7)
    bystander = cli.spawn(["sleep", "60"])
    slurm.pid_file(7).write_text(f"{bystander.pid}\n")
    slurm.run("epilog", 7)
    assert bystander.poll() is None
    slurm.configure(records="/dev/null/log")
    assert b"mkdir" in slurm.run("prolog", 7)
