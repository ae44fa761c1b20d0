"""joules.report(): of records, and of meters with and without one."""

import math
import os
import time

from sdk_child import caught_warnings, close_to, in_child, marks, raises, steady_sim

pytestmark = marks("extension")


def take_steps(meter, count):
    for n in range(count):
        with meter.step(n, units=8) as step, meter.window("=forward"):
            step.set_metric("name", 0.5)
            time.sleep(0.05)


def check_against(meter, report):
    summary, phase = meter.summary(), meter.phases()["=forward"]
    assert close_to(report.summary["total_energy_j"], summary.energy_j, 1e-4)
    assert close_to(report.summary["mean_step_error_j"], summary.mean_step_error_j, 0.01)
    assert close_to(sum(report.power["energy_j"]), summary.energy_j, 1e-4)
    assert close_to(report.phases["energy_j"][0], phase.energy_j, 1e-4)
    assert report.steps["step"] == report.windows["step"] == list(range(summary.steps))
    assert report.summary["complete"] and report.summary["warnings"] == []
    assert close_to(
        report.summary["before_steps"]["duration_s"] + 1, report.steps["start_s"][0] + 1, 1e-3
    )


@in_child("datacenter*2")
def test_a_meter_without_a_record_is_reported_while_open_and_afterwards():
    import joules

    steady_sim(200, 100)
    with joules.Meter(interval="50ms", region="DE") as meter:
        take_steps(meter, 3)
        early = joules.report(meter)
        with meter.step():
            pass
    assert early.steps["step"] == [0, 1, 2] and early.steps["name"] == [0.5] * 3
    assert early.summary["complete"] and close_to(early.summary["avg_power_w"], 300)
    assert early.summary["co2e_g"] > 0 and early.phases["name"] == ["=forward"]
    assert joules.report(meter).steps["step"] == [0, 1, 2, 3]

    with joules.Meter(interval="50ms") as meter:
        take_steps(meter, 4)
    report = joules.report(meter)
    check_against(meter, report)
    assert len(report.power["power_w"]) >= 8
    for row in report.power.rows():
        assert close_to(row["power_w"], {"gpu0": 200, "gpu1": 100}[row["device"]], 0.05)


@in_child()
def test_a_meter_is_reported_without_the_other_runs_in_its_file():
    import joules

    steady_sim(200)
    with joules.Meter("r.jsonl", run_id="same") as first:
        take_steps(first, 2)
    alone = joules.report("r.jsonl").summary
    with joules.Meter("r.jsonl", run_id="same") as second:
        take_steps(second, 3)
        os.chdir("/")
        early = joules.report(second)
    assert early.summary["complete"] and early.steps["step"] == [0, 1, 2]
    assert joules.report(first).summary == alone
    check_against(second, joules.report(second))
    assert joules.report(first, second).summary["steps"] == 5

    with joules.Meter(os.devnull) as lost, raises(joules.JoulesError, "record is not in"):
        joules.report(lost)


@in_child()
def test_a_meter_without_a_record_keeps_only_its_first_rows_and_says_so():
    import joules

    with joules.Meter() as meter:
        for _ in range(7000):
            with meter.window("w" * 1000):
                pass
    with caught_warnings() as caught:
        report = joules.report(meter)
    assert ["only the first steps and windows" in str(each.message) for each in caught] == [True]
    assert report.phases["count"] == [7000] and 5000 < len(report.windows["name"]) < 7000


@in_child()
def test_a_meter_without_a_record_has_its_requests():
    import joules

    steady_sim(200)
    with joules.Meter() as meter, meter.request("only", prompt_tokens=5) as request:
        time.sleep(0.2)
        request.token()
    requests = joules.report(meter).requests
    assert requests["id"] == ["only"] and requests["prompt_tokens"] == [5]
    assert close_to(requests["energy_j"][0], request.result().energy_j)


@in_child(None)
def test_what_was_not_measured_is_nan():
    import joules

    with caught_warnings():
        with joules.Meter() as meter, meter.step():
            pass
        report = joules.report(meter)
    assert report.summary["total_energy_j"] is None and math.isnan(report.steps["energy_j"][0])
    assert report.devices["device"] == [] and "0 rows" in repr(report.devices)
