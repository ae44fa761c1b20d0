"""`report --trace`, against the rules of the Chrome trace event format."""

import json
from collections import defaultdict

import pytest
from page_records import HOSTILE, START_S, Record, training

NEEDS = {
    "M": {"args"},
    "C": {"args"},
    "X": {"dur"},
    "i": {"s"},
    "b": {"id", "cat"},
    "e": {"id", "cat"},
}


def make_trace(cli, *paths):
    """The events by phase, once they are known to be well formed."""
    done = cli.run("report", "--trace", "t.json", *paths)
    assert done.returncode == 0, done.stderr
    phases, threads = defaultdict(list), defaultdict(list)
    for event in json.loads((cli.directory / "t.json").read_text())["traceEvents"]:
        assert set(event) >= {"name", "ph", "ts", "pid", "tid"} | NEEDS[event["ph"]]
        assert type(event["pid"]) is type(event["tid"]) is int and event["ts"] >= 0
        phases[event["ph"]].append(event)
    for event in phases["C"]:
        assert all(type(value) is float for value in event["args"].values())
    for event in phases["X"]:
        threads[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert set(threads) <= {(event["pid"], event["tid"]) for event in phases["M"]}
    for spans in map(sorted, threads.values()):
        assert all(a[0] <= a[1] <= b[0] + 1e-4 for a, b in zip(spans, spans[1:]))
    assert [event["id"] for event in phases["b"]] == [event["id"] for event in phases["e"]]
    return phases


def test_counters_integrate_to_the_energy_and_steps_are_slices(cli, tmp_path):
    trace = make_trace(cli, training().write(tmp_path / "r"))
    for name, true_j in [("gpu0 power", 30000), ("gpu1 power", 30100)]:
        points = [(e["ts"] / 1e6, e["args"]["W"]) for e in trace["C"] if e["name"] == name]
        assert sum(a[1] * (b[0] - a[0]) for a, b in zip(points, points[1:])) == true_j
    assert [(e["ts"], e["dur"]) for e in trace["X"]] == [(5e6 * n, 5e6) for n in range(20)]
    last = trace["X"][-1]["args"]
    assert (last["step"], last["energy_j"], last["metrics"]["loss"]) == (20, 5005, 2.1)


def test_no_window_is_lost_however_they_overlap(cli, tmp_path):
    record = Record(lambda *_: 100, 20)
    windows = [("request", n / 10, 10 + n / 10) for n in range(100)]
    windows += [(f"{HOSTILE}{n}", n / 8, n / 8 + 1) for n in range(100)] + [("instant", 3, 3)]
    for window in windows:
        record.window(*window)
    trace = make_trace(cli, record.write(tmp_path / "r"))
    found = [(e["name"], e["ts"], e["ts"] + e["dur"]) for e in trace["X"]]
    found += [(b["name"], b["ts"], e["ts"]) for b, e in zip(trace["b"], trace["e"])]
    assert sorted(found) == sorted((name, round(a * 1e6), round(b * 1e6)) for name, a, b in windows)


def test_steps_that_overlap_by_rounding_share_a_thread(cli, tmp_path):
    record = Record(lambda *_: 100, 10)
    for n in range(14):
        record.step(n, n * 2 / 3, (n + 1) * 2 / 3)
    assert len({e["tid"] for e in make_trace(cli, record.write(tmp_path / "r"))["X"]}) == 1


def test_a_gap_is_marked_and_never_zero(cli, tmp_path):
    record = Record(lambda _, t: None if 3 <= t < 5 else 250, 8)
    trace = make_trace(cli, record.write(tmp_path / "r", killed=True))
    assert {e["args"]["W"] for e in trace["C"]} == {250}
    assert [e["ts"] for e in trace["i"]] == [3e6]


def test_nodes_share_one_clock(cli, tmp_path):
    for rank in range(2):
        heading = {"hostname": f"n{rank}", "job": "9", "rank": rank, "start_s": START_S + rank / 4}
        training(**heading).write(tmp_path / f"r{rank}")
    trace = make_trace(cli, "r0", "r1")
    pids = [e["pid"] for e in trace["M"] if e["name"] == "process_name"]
    for phase in "CX":
        starts = [min(e["ts"] for e in trace[phase] if e["pid"] == pid) for pid in pids]
        assert starts == pytest.approx([0, 250_000], abs=1)
