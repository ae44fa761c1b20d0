"""Reports as tables for pandas, and what a Jupyter kernel shows."""

import contextlib
import html
import os
import re
import subprocess
import sys

import joules
import pandas
import pytest
from jupyter_client import BlockingKernelClient, write_connection_file
from made_records import Session, Span, even_steps, gpu, zone
from page_records import HOSTILE
from report_harness import report as json_report
from report_harness import text
from serving_scenario import serve


@pytest.fixture
def job(cli):
    for rank in range(2):
        spans = even_steps(30, 1, units=8, unit="token", train_metrics={"loss": 2})
        spans += [Span(HOSTILE, 1.25, 1.5), Span("007", 30, 31)]
        devices = [gpu(rank, 100), zone("package-0", 50)]
        session = Session(devices, 0, 31, spans, run_id="0123", host=f"n{rank}", rank=rank)
        session.save(cli.directory / "job" / f"{rank}.jsonl")
    return cli.directory / "job"


def test_a_report_is_the_commands_own(cli, job):
    report = joules.report(job, region="DE", pue=1.2, idle_w=40, scope=["gpu", "cpu"])
    options = ["--region", "DE", "--pue", "1.2", "--scope", "gpu,cpu", "--idle-power", "40", job]
    assert report.summary == json_report(cli, *options)
    assert f"{report}\n" == text(cli, *options)
    for form in ("markdown", "latex", "methods"):
        assert getattr(report, form)() == text(cli, f"--{form}", *options)


def test_pandas_takes_the_tables_as_they_are(job):
    report = joules.report(job)
    names = ("steps", "windows", "phases", "devices", "power")
    steps, windows, phases, devices, power = frames = [
        pandas.DataFrame(getattr(report, name)) for name in names
    ]
    assert [len(frame) for frame in frames] == [30, 4, 2, 4, 124]
    for frame in frames:
        assert set(frame.run_id) == {"0123"} and frame.energy_j.dtype == float
    assert (steps.step.dtype, steps.complete.dtype, steps.loss.dtype) == (int, bool, float)
    assert steps.ts[0] == pandas.Timestamp("2026-03-01 12:00:01Z")
    assert set(steps.energy_j) == {200} and list(phases.name) == [HOSTILE, "007"]
    assert list(windows.merge(steps, on="step").name) == [HOSTILE] * 2
    assert windows.step.isna().sum() == 2 and phases.unit.isna().all()
    assert dict(power.groupby("device").energy_j.sum()) == dict(
        zip(devices.device, devices.energy_j)
    )


def test_requests_are_a_table_too(cli, job):
    calls = serve(10002, output=cli.directory / "served.jsonl", duration_s=10).calls
    requests = pandas.DataFrame(joules.report(cli.directory / "served.jsonl").requests)
    assert requests.output_tokens.sum() == sum(call.output for call in calls) > 0
    assert requests.energy_j.sum() == pytest.approx(sum(call.final_j for call in calls), rel=1e-3)
    none = pandas.DataFrame(joules.report(job).requests)
    assert none.empty and list(none) == list(requests)


def test_trouble_is_named(job):
    with pytest.raises(FileNotFoundError):
        joules.report(job / "none")
    with pytest.raises(joules.JoulesError, match="not a joules record"):
        joules.report(__file__)
    with pytest.raises(ValueError, match="pue"):
        joules.report(job, pue=-1)
    report = joules.report(job)
    Session([gpu(5, 100)], 0, 31, killed=True).save(job / "late.jsonl")
    with pytest.warns(joules.JoulesWarning, match="have changed"):
        assert len(report.devices["device"]) == 5
    with pytest.warns(joules.JoulesWarning, match="killed or is still going"):
        assert "complete=False" in repr(joules.report(job))


@contextlib.contextmanager
def kernel(cli):
    """Gives a function that runs a cell, and returns its reply and its rich outputs."""
    connection = str(cli.directory / "kernel.json")
    write_connection_file(connection, ip="127.0.0.1", key=os.urandom(16).hex().encode())
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", connection]
    env = {**cli.env, "IPYTHONDIR": str(cli.directory / "ipython")}
    process = subprocess.Popen(command, env=env, cwd=cli.directory)
    client = BlockingKernelClient(connection_file=connection)
    client.load_connection_file()

    def run(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)
        return reply["content"], [m["content"]["data"] for m in messages if "data" in m["content"]]

    try:
        client.start_channels(hb=False)  # A slow start would pass for a dead kernel.
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        process.kill()
        process.wait()


def cells(output):
    assert "<img" not in output["text/html"]
    return [html.unescape(cell) for cell in re.findall(r"<t[dh]>(.*?)</t", output["text/html"])]


def test_in_a_kernel(cli, simulate):
    simulate("datacenter*2", noise_w=0).set_power(250)
    with kernel(cli) as run:
        run(f"%load_ext joules\nimport joules, time\nname = {HOSTILE!r}")
        reply, (summary, value) = run(
            "%%joules m gpus=[0], unit=name[:40], labels={'name': name}\n"
            "with m.step(3, units=2), m.window(name) as w:\n    time.sleep(0.3)\n"
            "x = 6\nx * 7"
        )
        fields = dict(zip(cells(summary)[::2], cells(summary)[1::2]))
        assert float(fields["avg_power_w"]) == pytest.approx(250, rel=0.1)
        assert fields["steps"] == "1" and value == {"text/plain": "42"}
        assert run("x")[1] == [{"text/plain": "6"}]

        assert "energy_j" in cells(run("w.result()")[1][0])
        for table in ("m.phases()", "joules.report(m).windows"):
            assert HOSTILE in cells(run(table)[1][0])
        [page] = run("joules.report(m)")[1]
        frame = re.fullmatch(r'<iframe ([^<>]*) srcdoc="([^"<>]*)"></iframe>', page["text/html"])
        assert 'sandbox="allow-scripts allow-downloads"' in frame[1]
        assert "Energy per step" in html.unescape(frame[2])

        reply, [summary] = run("%%joules failed\n1 / 0")
        assert reply["ename"] == "ZeroDivisionError" and {"gpu0", "gpu1"} < set(cells(summary))
        assert run("joules.report(failed).summary['exit_code']")[1] == [{"text/plain": "1"}]
        assert "arguments of Meter" in run("%%joules --region DE\npass")[0]["evalue"]
