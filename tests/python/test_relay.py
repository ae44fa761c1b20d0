"""The Python package through a relay: a meter, raw readings, and controls without permission."""

import textwrap

import cli_harness
import pytest
from nvsim import Sim
from serve_harness import Relay, two_sockets
from zeusd import Zeusd


@pytest.fixture
def path(public):
    return public / "relay.sock"


@pytest.fixture
def script(cli, public, path, tmp_path):
    """Starts Python beside a driver that refuses every control, with no CPU counters."""

    def start(source, boards="datacenter*2", **variables):
        env = {**cli.env, **Sim(boards, tmp_path / "unprivileged").env, **variables}
        env.update(JOULES_SOCKET=str(path), JOULES_SYSFS_ROOT=str(public))
        code = "import joules\n" + textwrap.dedent(source)
        return cli.spawn(cli_harness.python(code), env=env)

    return start


def output(process):
    stdout, stderr = process.communicate(timeout=30)
    assert process.returncode == 0, stderr.decode()
    return stdout.decode()


def test_a_window_is_within_1_percent(cli, path, sysfs, script):
    powercap = two_sockets(sysfs)
    Relay(cli, path)
    child = script(
        """
        import sys, time
        with joules.Meter() as meter, meter.window("work") as window:
            time.sleep(0.2)
            print("started", flush=True)
            sys.stdin.read()
            time.sleep(0.3)
        print(window.result().energy_j)
        """,
        boards="",
    )
    child.out.expect(b"started\n")
    powercap.draw(0.3, share=1e-4)  # A rise after a standstill is spread back over all of it.
    powercap.draw(1)
    assert float(output(child)) == pytest.approx(180, rel=0.01)


EVERY_CONTROL = """
    gpu = joules.devices().gpus[0]
    gpu.set_power_limit(300.5)
    gpu.set_persistence_mode(not gpu.persistence_mode())
    gpu.lock_graphics_clocks(900, 1200)
    gpu.reset_graphics_clocks()
    gpu.lock_memory_clocks(*gpu.supported_memory_clocks_mhz()[:1] * 2)
    gpu.reset_memory_clocks()
"""


def test_controls_reach_the_gpu_that_the_job_sees(cli, path, simulate, script):
    sim = simulate("datacenter:root=1*2")
    relay = Relay(cli, path, "--allow-controls")
    output(script(EVERY_CONTROL, CUDA_VISIBLE_DEVICES="1"))
    assert (sim.limit_w(0), sim.limit_w(1)) == (700, 300.5)
    for route in ("set_power", "set_pers", "set_gpu", "reset_gpu", "set_mem", "reset_mem"):
        relay.process.err.expect(rf"gpu=1 {route}.*: done".encode())


REFUSED = """
    try:
        joules.devices().gpus[0].set_power_limit(300)
    except joules.NoPermissionError as error:
        print(error)
"""


def test_a_refusal_has_the_relays_words(cli, path, simulate, script):
    assert "cannot be reached" in output(script(REFUSED))
    sim = simulate("datacenter:root=1*2")
    Relay(cli, path)
    assert "--allow-controls" in output(script(REFUSED)) and sim.limit_w(0) == 700


def test_a_gpu_is_found_by_its_address_and_never_by_a_stale_number(path, script):
    with Zeusd(path) as zeusd:
        other = {"id": 0, "name": "", "pci_address": "0000:ff:00.0"}
        zeusd.discovery["gpus"] = [other]
        assert "does not serve this GPU" in output(script(REFUSED)) and not zeusd.controls
        zeusd.discovery["gpus"] = [other, {"id": 5, "name": "", "pci_address": "00000000:1A:00.0"}]
        assert output(script(REFUSED)) == ""
    query = {"gpu_ids": "5", "power_limit_mw": "300000", "block": "true"}
    assert zeusd.controls == [("/gpu/set_power_limit", query)]


@pytest.mark.parametrize("version", ["0.2", "0.3"])
def test_an_old_zeusd_is_sent_no_control(path, script, version):
    with Zeusd(path, version) as zeusd:
        assert "older than zeusd 0.5" in output(script(REFUSED)) and not zeusd.controls
