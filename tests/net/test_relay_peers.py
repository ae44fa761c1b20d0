"""The released Zeus, as an ordinary user, through our relay."""

import json
import time

import pytest
from serve_harness import GROUP, Relay, denied_view, needs_root, two_sockets

pytestmark = [pytest.mark.peers, needs_root]

# The interpreter may lie where only root can read, so root is given up after the imports, before
# Zeus has touched a device.
ZEUS = """
import encodings.idna, json, os, sys
import httpcore, pynvml
from zeus.device import get_gpus
from zeus.monitor import ZeusMonitor

pynvml.nvmlInit()
os.setgroups(json.loads(sys.argv[1])); os.setgid(65534); os.setuid(65534)
monitor = ZeusMonitor()
monitor.begin_window("work", sync_execution=False)
print("started", flush=True)
sys.stdin.read()
used = monitor.end_window("work", sync_execution=False)
try:
    get_gpus().set_power_management_limit(1, 300_000)
    refusal = None
except Exception as error:
    refusal = str(error)
print(json.dumps([used.cpu_energy, used.dram_energy, used.gpu_energy, used.time, refusal]))
"""


@pytest.fixture
def measure(cli, public, peers, simulate, sysfs):
    sim = simulate("datacenter:root=1*2")
    powercap = two_sockets(sysfs)

    def run(groups, *options):
        relay = Relay(cli, public / "relay.sock", "--group", str(GROUP), *options)
        env = {**cli.env, "ZEUSD_SOCK_PATH": str(relay.path), "PYTHONPATH": ""}
        # Zeus looks in the real /sys, so it gets a mount namespace with the double there.
        mount = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /sys && exec "$@"']
        command = [*mount, denied_view(public), peers / "python", "-c", ZEUS, json.dumps(groups)]
        zeus = cli.spawn(command, env=env, cwd=public)
        zeus.out.expect(b"started\n")
        powercap.draw(2)
        time.sleep(0.06)
        stdout, stderr = zeus.communicate(timeout=30)
        assert zeus.returncode == 0, stderr.decode()
        return sim, *json.loads(stdout.splitlines()[-1])

    return run


def test_zeus_reads_the_cpu_and_still_sees_its_gpus(measure):
    sim, cpu_j, dram_j, gpu_j, duration_s, refusal = measure([GROUP])
    assert cpu_j == pytest.approx({"0": 200, "1": 120}, rel=0.001)
    assert dram_j == pytest.approx({"0": 40}, rel=0.001)
    assert gpu_j == pytest.approx({"0": 70 * duration_s, "1": 70 * duration_s}, rel=0.15)
    assert "--allow-controls" in refusal and sim.limit_w(1) == 700


def test_zeus_sets_a_limit_where_that_is_allowed(measure):
    sim, *_, refusal = measure([GROUP], "--allow-controls")
    assert refusal is None and (sim.limit_w(0), sim.limit_w(1)) == (700, 300)


def test_zeus_outside_the_group_gets_nothing(measure):
    sim, cpu_j, dram_j, *_ = measure([], "--allow-controls")
    assert (cpu_j, dram_j, sim.limit_w(1)) == (None, None, 700)
