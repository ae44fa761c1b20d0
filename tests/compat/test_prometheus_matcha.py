"""matcha's metric names, where joules is invoked as `matcha`."""

import re
import time

import pytest
from cli_harness import python, wait_until
from otlp_collector import Collector, attributes
from serve_harness import Endpoint

OPTIONS = ["--prometheus", "127.0.0.1:0", "--run-id", "r1", "--label", "team=a"]
STEPS = """
import sys, time
for step in (10, 20, 30):
    time.sleep(step / 30)
    print(f"step {step} train_loss:{6 / step} train_time:500ms")
sys.stdin.read()
"""


@pytest.fixture
def scrape(cli, simulate):
    sim = simulate("datacenter:counter=0*3")  # A counter's corrections depend on the scheduler.
    for gpu, power_w in enumerate((200, 400, 500)):
        sim.set_power(power_w, gpu)

    def after_the_steps(matcha):
        env = {**cli.env, "PYTHONPATH": ""}
        endpoint = Endpoint(cli.spawn([matcha, "wrap", *OPTIONS, *python(STEPS)], env=env))

        def look():
            time.sleep(0.1)
            page = endpoint.scrape()
            return page.values("matcha_step_number") == [30] and page

        return wait_until(look)

    return after_the_steps


@pytest.fixture
def matcha(cli):
    (cli.directory / "matcha").symlink_to(cli.binary)
    return cli.directory / "matcha"


def test_the_figures(scrape, matcha):
    page = scrape(matcha)
    common = [("run_id", "r1"), ("backend", "nvml"), ("team", "a")]
    assert all([*labels.items()][:3] == common for _, labels, _ in page.samples)
    assert "joules_" not in page.text.replace("_joules_total", "")
    interval_s = page.value("matcha_step_duration_seconds")
    assert interval_s > 0.4, "the interval is not divided by the ten steps in it"
    for name, expected in {
        "gpu_power_watts": [200, 400, 500],
        "power_watts": [1100],
        "step_energy_joules": [1100 * interval_s],
        "step_gpu_energy_joules": [200 * interval_s, 400 * interval_s, 500 * interval_s],
        "step_gpu_energy_deviation_ratio": [-0.5, 0, 0.25],
        "steps_total": [2],
        "metric_train_loss": [0.2],
        "metric_train_time_ms": [500],
    }.items():
        assert page.values(f"matcha_{name}") == pytest.approx(expected, rel=0.02), name


@pytest.mark.peers
def test_the_released_matcha_has_the_same_series(scrape, matcha, peers):
    def series(page):
        # The release has no `backend` label, and the other two describe the program.
        left_out = ("backend", "version", "energy_source")
        return {
            (name, *(pair for pair in labels.items() if pair[0] not in left_out))
            for name, labels, _ in page.samples
        } | set(re.findall(r"# TYPE .*", page.text))

    assert series(scrape(matcha)) == series(scrape(peers / "matcha"))


@pytest.fixture
def push(cli, scrape):
    def after_the_steps(matcha):
        collector = Collector(cli)
        options = ["--otlp", collector.url, "--otlp-interval", "200", "--otlp-header", "k=a=b"]
        command = [matcha, "wrap", *options, *OPTIONS[2:], *python(STEPS)]
        job = cli.spawn(command, env={**cli.env, "PYTHONPATH": ""})
        job.err.expect(f"matcha: otlp exporter pushing to {collector.url}/v1/metrics\n".encode())
        found = collector.await_push(lambda push: push.values("matcha_step_number") == [30])
        assert (found.path, found.headers["k"]) == ("/v1/metrics", "a=b")
        return found

    return after_the_steps


def test_the_figures_that_are_pushed(push, matcha):
    found = push(matcha)
    assert found.resource.items() >= {
        ("service.name", "matcha"),
        ("matcha.run_id", "r1"),
        ("matcha.backend", "nvml"),
        ("matcha.label.team", "a"),
    }
    assert found.values("matcha_gpu_power_watts") == pytest.approx([200, 400, 500], rel=0.02)
    assert [*attributes(found.points("matcha_gpu_power_watts")[0])] == [
        "run_id",
        "team",
        "gpu",
        "name",
    ]
    assert not {"matcha_info", "hw.energy"} & set(found.metrics)


@pytest.mark.peers
def test_the_released_matcha_pushes_the_same_series(push, matcha, peers):
    def series(found):
        kinds = {
            (name, metric.unit, metric.sum.aggregation_temporality, metric.sum.is_monotonic)
            for name, metric in found.metrics.items()
        }
        points = {
            (name, *sorted(attributes(point).items()))
            for name in found.metrics
            for point in found.points(name)
        }
        # The release has no back end, and the others describe OpenTelemetry's SDK.
        left_out = ("matcha.backend", "telemetry.sdk.", "service.instance.id")
        resource = {key for key in found.resource if not key.startswith(left_out)}
        return kinds, points, resource, found.scope.name, found.headers["Content-Type"]

    assert series(push(matcha)) == series(push(peers / "matcha"))
