"""A real Prometheus and promtool, on loopback in a network namespace of their own."""

import contextlib
import ctypes
import json
import subprocess
import time
import urllib.parse
import urllib.request

import pytest
from cli_harness import python, wait_until
from paths import ROOT
from rapl import Powercap
from serve_harness import Endpoint

pytestmark = pytest.mark.cluster

CLONE_NEWNET = 0x40000000
RULES = ROOT / "packaging" / "prometheus" / "rules.yml"
AWKWARD = 'a "quoted" \\ value\non two lines'
TRAINS = """
import itertools, time
for step in itertools.count():
    time.sleep(0.3)
    print(f"step {step} loss: 2.5 train_time:300ms")
"""


@pytest.fixture(autouse=True)
def private_network():
    """This thread, and what it starts, can reach nothing else."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside:
        assert libc.unshare(CLONE_NEWNET) == 0, "a network namespace needs root"
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), CLONE_NEWNET) == 0


def ask(route, **parameters):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://127.0.0.1:19090/api/v1/{route}?{urllib.parse.urlencode(parameters)}"
    with opener.open(url, timeout=30) as reply:
        return json.load(reply)["data"]


def query(expression):
    return ask("query", query=expression)["result"]


def values(expression):
    return sorted(float(series["value"][1]) for series in query(expression))


def start_prometheus(cli, endpoints):
    targets = [f"127.0.0.1:{endpoint.port}" for endpoint in endpoints]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "joules", "static_configs": [{"targets": targets}]}],
    }
    (cli.directory / "prometheus.yml").write_text(json.dumps(config))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    cli.spawn([*command, "--web.listen-address=127.0.0.1:19090"], stderr=subprocess.DEVNULL)
    for scrapes in (1, 11):

        def has_scraped(scrapes=scrapes):
            time.sleep(0.3)
            with contextlib.suppress(OSError):
                return len(query(f"sum_over_time(up[1m]) >= {scrapes}")) == len(targets)

        wait_until(has_scraped)
    return targets


def test_prometheus_scrapes_the_truth_and_fills_the_dashboard(cli, simulate, sysfs):
    sim = simulate("datacenter*2")
    sim.set_power(650, 0)
    sim.set_power(210, 1)
    powercap = Powercap(sysfs)
    powercap.add("intel-rapl:0", "package-0", 120)
    powercap.add("intel-rapl:0:0", "core", 90)
    cli.env.update(powercap.live())
    node = Endpoint(cli.start("serve", "--prometheus", ":0", "--label", f"note={AWKWARD}"))
    job = Endpoint(cli.start("wrap", "--prometheus", ":0", *python(TRAINS)))
    instance, _ = start_prometheus(cli, [node, job])

    rates_w = values(f'rate(joules_energy_joules_total{{instance="{instance}"}}[8s])')
    print("rate():", rates_w)
    assert rates_w == pytest.approx([120, 210, 650], rel=0.02)
    (series,) = query(f'joules_build_info{{instance="{instance}"}}')
    assert series["metric"]["note"] == AWKWARD

    dashboard = json.loads((ROOT / "packaging" / "grafana" / "dashboard.json").read_text())
    expressions = [one["expr"] for panel in dashboard["panels"] for one in panel["targets"]]
    assert len(expressions) >= 10
    for expression in expressions:
        for name, value in [("instance", ".*"), ("__rate_interval", "8s"), ("__range", "1m")]:
            expression = expression.replace(f"${name}", value)
        assert query(expression), expression
    assert dashboard["templating"]["list"][1]["query"].startswith(
        f"label_values({series['metric']['__name__']}, instance)"
    )

    (group,) = ask("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert len(query("device:joules_energy_joules:rate5m")) == 6 and not query("ALERTS")
    for endpoint in (node, job):
        check = ["promtool", "check", "metrics"]
        subprocess.run(check, input=endpoint.scrape().text.encode(), check=True)
    sim.fault(1, "lost")
    wait_until(lambda: query('ALERTS{alertname="JoulesSensorDown",index="1"}'))


def test_promtool_passes_the_rules():
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", RULES.with_name("rules-test.yml")], check=True)
