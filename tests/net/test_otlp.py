"""--otlp, against a collector that reads with the official definitions."""

import email.utils
import socket
import subprocess
import time

import pytest
from boards import add_cray
from cli_harness import PATIENCE_S, fields, logging, number, rows, warnings
from live_sysfs import Machine
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE
from otlp_collector import REJECTED, Collector, attributes
from serve_harness import Page, two_sockets

WAITS = ["sh", "-c", "cat; exit 7"]
STEPS = logging(*(f"step {n} loss=0.5" for n in range(3)), pause_s=0.1)
SECRET = "opensesame"


def start(cli, collector, interval="0.1"):
    return cli.start("run", "--otlp", collector.url, "--otlp-interval", interval, *WAITS)


def finish(job):
    """Returns its warnings."""
    job.stdin.close()
    assert job.wait(PATIENCE_S) == 7
    return warnings(job.err.rest())


def test_energy_and_power_follow_the_semantic_conventions(cli, simulate, sysfs):
    simulate("datacenter:idle_w=420")
    cli.env.update(two_sockets(sysfs).live())
    collector, before_ns = Collector(cli), time.time_ns()
    job = cli.start("serve", "--otlp", collector.url, "--otlp-interval", "0.1", "-l", "rack=7")
    push = collector.await_push(
        lambda push: len(push.values("hw.power")) == 4 and push.values("hw.energy")[0] > 420
    )
    job.terminate()
    assert job.wait(PATIENCE_S) == 0 and not warnings(job.err.rest())
    assert (push.path, push.headers["Content-Type"]) == ("/v1/metrics", "application/x-protobuf")
    host = socket.gethostname()
    assert push.resource == {
        "service.name": "joules",
        "service.version": push.scope.version,
        "service.instance.id": host,
        "host.name": host,
        "joules.label.rack": "7",
    }
    energy, power = push.metrics["hw.energy"], push.metrics["hw.power"]
    assert (energy.unit, power.unit, power.WhichOneof("data")) == ("J", "W", "gauge")
    assert energy.sum.is_monotonic
    assert energy.sum.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE

    # The cores are a part of their package, so they are left out.
    devices = [attributes(point) for point in push.points("hw.energy")]
    assert sorted(each["hw.type"] for each in devices) == ["cpu", "cpu", "gpu", "memory"]
    assert devices[0]["hw.id"].startswith("GPU-") and "H100" in devices[0]["hw.name"]
    assert sorted(push.values("hw.power")) == pytest.approx([20, 60, 100, 420], rel=0.03)
    rapl = push.values("hw.energy")[1:] + push.values("hw.power")[1:]
    assert all(value.is_integer() for value in rapl)

    points = [each.points("hw.energy")[0] for each in collector.pushes]
    (start_ns,) = {point.start_time_unix_nano for point in points}
    times_ns = [point.time_unix_nano for point in points]
    assert before_ns < start_ns < times_ns[0] and times_ns == sorted(set(times_ns))
    point = push.points("hw.energy")[0]
    assert point.as_double / (point.time_unix_nano - start_ns) * 1e9 == pytest.approx(420, rel=0.2)
    assert len({each.peer for each in collector.pushes[:-1]}) == 1, "the connection is kept"


@pytest.mark.darwin_too
def test_the_final_push_has_the_summary_and_all_of_the_prometheus_page(cli, simulate):
    simulate("datacenter*2")
    collector = Collector(cli)
    options = ["--otlp", f"http://localhost:{collector.server_port}", "--textfile", "a.prom"]
    done = cli.run("wrap", *options, "--label", b'a.b="\n\xff', *STEPS)
    (push,) = collector.pushes
    assert done.returncode == 0 and not warnings(done.stderr)
    total_j = number(fields(done.stderr)["total"])
    assert sum(push.values("hw.energy")) == pytest.approx(total_j, abs=0.51)
    assert push.resource["joules.label.a.b"] == '"\n\ufffd'
    pushed = [
        (name, attributes(point), pytest.approx(point.as_double))
        for name in push.metrics
        for point in push.points(name)
        if not name.startswith("hw.")
    ]
    assert pushed == Page((cli.directory / "a.prom").read_bytes()).samples
    assert push.values("joules_steps_total") == [2]
    for name, metric in push.metrics.items():
        assert metric.sum.is_monotonic == name.endswith(("_total", "hw.energy"))
    assert push.metrics["joules_step_duration_seconds"].unit == "s"


def test_a_whole_node_has_the_names_for_a_host(cli, sysfs):
    machine = Machine(sysfs)
    add_cray(machine, [])
    cli.env.update(machine.env)
    collector = Collector(cli)
    cli.run("run", "--otlp", collector.url, "sleep", "0.4")
    (push,) = collector.pushes
    assert [attributes(point)["hw.id"] for point in push.points("hw.host.energy")] == ["node"]
    assert "hw.energy" not in push.metrics


def test_an_estimate_does_not_pass_for_hw_energy(cli, simulate):
    simulate("datacenter,estimate-only")
    collector = Collector(cli)
    cli.run("run", "--otlp", collector.url, "sleep", "0.3")
    (push,) = collector.pushes
    assert len(push.values("hw.energy")) == 1
    assert len(push.values("joules_estimated_energy_joules_total")) == 1


@pytest.mark.parametrize(
    ("ending", "path"),
    [
        ("/", "/v1/metrics"),
        ("/v1/metrics/", "/v1/metrics"),
        (f"/otlp?a={SECRET}", f"/otlp/v1/metrics?a={SECRET}"),
    ],
)
def test_the_path(cli, ending, path):
    collector = Collector(cli)
    done = cli.run("run", "--otlp", collector.url + ending, "true")
    assert [push.path for push in collector.pushes] == [path]
    assert f"pushing to {collector.url}{path.partition('?')[0]}\n".encode() in done.stderr


@pytest.mark.parametrize("status", [429, 502, 503, 504, "close"])
def test_a_passing_failure_is_retried_with_the_same_request(cli, status):
    collector = Collector(cli, status if status == "close" else (status, {}, b""))
    job = start(cli, collector, "2")
    first, second = collector.await_pushes(2)
    assert second.time_s - first.time_s >= 0.5
    assert second.body == first.body
    assert len(finish(job)) == 1


def test_the_pauses_double(cli):
    collector = Collector(cli, *[(503, {}, b"")] * 4)
    job = start(cli, collector)
    times_s = [push.time_s for push in collector.await_pushes(5)]
    assert all(times_s[n + 1] - times_s[n] >= 0.05 * 2**n for n in range(4))
    assert len(finish(job)) == 1


def in_two_seconds():
    return email.utils.formatdate(time.time() + 2, usegmt=True)


@pytest.mark.parametrize("pause", ["1", in_two_seconds])
def test_retry_after_is_obeyed_even_at_the_end(cli, pause):
    collector = Collector(cli, (429, {"Retry-After": pause}, b""), (503, {"Retry-After": 99}, b""))
    job = start(cli, collector)
    first, second = collector.await_pushes(2)
    assert second.time_s - first.time_s >= 0.9
    time.sleep(0.5)  # For the reply to be read.
    assert b"asked for a pause" in finish(job)[-1] and len(collector.pushes) == 2


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (400, b"", b"(HTTP 400)"),
        (401, SECRET.encode(), b"Check the headers"),
        (500, b"", b"(HTTP 500)"),
        (307, b"", b"follows no redirect"),
        (200, REJECTED, b"rejected some points"),
    ],
)
def test_other_failures_are_neither_retried_nor_followed(cli, status, body, said):
    elsewhere = Collector(cli)
    collector = Collector(cli, (status, {"Location": elsewhere.url}, body))
    job = start(cli, collector, "1.2")
    first, second = collector.await_pushes(2)
    (warning,) = finish(job)
    assert first.body != second.body and not elsewhere.pushes
    assert said in warning and SECRET.encode() not in warning


@pytest.mark.darwin_too
def test_a_collector_that_hangs_holds_up_the_exit_only_briefly(cli, simulate):
    simulate()
    collector = Collector(cli, "hang", "hang")
    job = start(cli, collector)
    collector.await_pushes(1)
    start_s = time.monotonic()
    (warning,) = finish(job)
    assert time.monotonic() - start_s < 8, "a request's own limit is 10 s"
    assert b"the final push" in warning and "total" in fields(job.err.seen)
    assert collector.await_pushes(2)[1].values("joules_running") == [0]


@pytest.mark.unsanitized
@pytest.mark.parametrize("lookup", ["for (;;) sleep(60);", "return EAI_NONAME;"])
def test_a_name_that_does_not_resolve_holds_up_nothing(cli, lookup):
    source = "#include <netdb.h>\n#include <unistd.h>\nint getaddrinfo(const char *a, "
    source += f"const char *b, const struct addrinfo *c, struct addrinfo **d) {{ {lookup} }}"
    library = cli.directory / "resolver.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=source, text=True, check=True)
    cli.env["LD_PRELOAD"] = str(library)
    collector = Collector(cli)
    said = finish(start(cli, collector))[-1]
    assert (b"cannot be resolved" if "return" in lookup else b"does not answer") in said
    assert not collector.pushes


def test_ranks_push_each_gpu_once(cli, simulate):
    simulate("datacenter*2")
    collector = Collector(cli)
    jobs = []
    for rank in "01":
        slurm = {"JOB_ID": str(collector.server_port), "STEP_ID": "0", "NTASKS": "2"}
        slurm |= {"NNODES": "1", "PROCID": rank, "LOCALID": rank}
        env = {**cli.env, "CUDA_VISIBLE_DEVICES": rank}
        env |= {f"SLURM_{name}": value for name, value in slurm.items()}
        jobs.append(cli.start("run", "--otlp", collector.url, "sleep", "0.3", env=env))
    assert [job.wait(PATIENCE_S) for job in jobs] == [0, 0]
    first, second = collector.pushes
    (one,), (other,) = first.points("hw.energy"), second.points("hw.energy")
    assert attributes(one)["hw.id"] != attributes(other)["hw.id"]
    assert first.resource["service.instance.id"] != second.resource["service.instance.id"]


def test_a_collector_that_is_down_costs_a_warning(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = cli.run("run", "--otlp", f"http://127.0.0.1:{closed.getsockname()[1]}", *WAITS)
    assert done.returncode == 7 and b"does not answer" in b"".join(warnings(done.stderr))


def test_headers_are_sent_and_never_shown_or_stored(cli):
    collector = Collector(cli)
    variable = f"Authorization = Basic%20{SECRET}==, X-A=old,"
    cli.env["OTEL_EXPORTER_OTLP_HEADERS"] = variable
    inner = [cli.binary, "run", "-v", "-o", "r.jsonl", "--otlp", collector.url]
    inner += ["--otlp-header", f"x-a={SECRET}, %20", f"--otlp-h=X-B=b {SECRET}", "true"]
    outer = ["run", "-v", "-o", "r.jsonl", "env", f"OTEL_EXPORTER_OTLP_HEADERS={variable}"]
    done = cli.run(*outer, *inner)
    (push,) = collector.pushes
    assert push.headers["Authorization"] == f"Basic {SECRET}=="
    assert push.headers.get_all("X-A") == [f"{SECRET}, %20"]
    assert push.headers["X-B"] == f"b {SECRET}"
    record = cli.directory / "r.jsonl"
    assert len(rows(record, "session_end")) == 2
    assert SECRET.encode() not in record.read_bytes() + done.stderr + push.body


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--otlp", "HTTPS"], b"no TLS"),
        (["--otlp", "GRPC"], b"over HTTP only"),
        (["--otlp", "LOGIN"], b"OTEL_EXPORTER_OTLP_HEADERS"),
        (["--otlp", "BARE"], b"needs a URL"),
        (["--otlp", ""], b"needs a URL"),
        (["--otlp-header", f"a={SECRET}"], b"add --otlp"),
        (["--otlp", "URL", "--otlp-header", f"Bearer {SECRET}"], b"KEY=VALUE"),
        (["--otlp", "URL", "--otlp-header", f"A: {SECRET}=="], b"KEY=VALUE"),
        (["--otlp", "URL", "--otlp-header", f"a={SECRET}\r\nb: c"], b"line break"),
        (["--otlp", "URL", "--otlp-header", "content-length=1"], b"describe the body"),
        (["--otlp", "URL", f"--otlp-hedaer=a={SECRET}"], b"did you mean --otlp-header"),
        (["--otlp", "URL", "--otlp-interval", "0"], b"--otlp-interval"),
    ],
)
def test_refusals_name_the_fix_and_no_secret(cli, options, said):
    collector = Collector(cli)
    starts = {"URL": "http://", "HTTPS": "https://", "GRPC": "grpc://", "BARE": ""}
    starts["LOGIN"] = f"http://me:{SECRET}@"
    urls = {name: collector.url.replace("http://", start) for name, start in starts.items()}
    done = cli.run("run", *(urls.get(word, word) for word in options), "echo", "ran")
    assert (done.returncode, done.stdout, collector.pushes) == (2, b"", [])
    assert said in done.stderr and SECRET.encode() not in done.stderr
