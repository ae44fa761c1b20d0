"""The exporter's figures as time passes, on a virtual clock."""

import pytest
from amdgpu import Card
from applesim import IDLE_W, Mac
from live_sysfs import VIRTUAL_ORIGIN_NS, Draw, Machine

pytestmark = pytest.mark.computes

ENERGY, DURATION = "joules_energy_joules_total", "joules_duration_seconds"


def pages(job, count, apart_s):
    return [job.wait(apart_s) or job.scrape() for _ in range(count)]


@pytest.mark.parametrize("board", ["datacenter", "nobuffer", "geforce"])
def test_the_counters_slope_is_the_power_even_over_a_second(virtual_job, board):
    job = virtual_job(board).set_power(300).open()
    seen = [job.scrape(), *pages(job, 10, 1.23)]
    for first, last in zip(seen, seen[1:]):
        energy_j, duration_s = (last.value(name) - first.value(name) for name in (ENERGY, DURATION))
        assert energy_j / duration_s == pytest.approx(300, rel=0.01)


@pytest.mark.parametrize("sensor", ["nvidia", "amd", "apple"])
def test_the_counter_climbs_evenly_between_rare_readings(virtual_job, env, sysfs, tmp_path, sensor):
    if sensor == "amd":
        machine = Machine(sysfs, virtual=True)
        Card(machine, "mi300x", 5, Draw(300, 300))
        env.update(machine.env)
        job, power_w = virtual_job(""), 300
    elif sensor == "apple":
        mac = Mac(tmp_path / "mac", "M5 Max", lambda: VIRTUAL_ORIGIN_NS)
        mac.batch()
        env.update(mac.env)
        job, power_w = virtual_job(""), sum(IDLE_W.values())
    else:
        job, power_w = virtual_job("datacenter", source="counter").set_power(300), 300
    seen = pages(job.open(), 100, 0.1)
    name = "joules_estimated_energy_joules_total" if sensor == "apple" else ENERGY
    ahead_s = [sum(page.values(name)) / power_w - page.value(DURATION) for page in seen]
    assert max(ahead_s) - min(ahead_s) < 0.12


def test_scraping_adds_no_call_to_the_driver(virtual_job):
    scraped, alone = (virtual_job("datacenter").open() for _ in range(2))
    for job in scraped, alone:
        job.scrape()
    for _ in range(400):
        calls = scraped.driver_calls
        scraped.scrape()
        assert scraped.driver_calls == calls
        scraped.wait(0.005)
    alone.wait((scraped.now_ns - alone.now_ns) / 1e9)
    assert scraped.driver_calls == pytest.approx(alone.driver_calls, rel=0.1)
