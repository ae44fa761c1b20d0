"""The report's idle figures and findings, for whole meters that ran on a virtual clock."""

import json

import pytest
import record_schema
from made_records import Session, Span, even_steps, gpu
from pytest import approx
from report_harness import refusal, report, succeed, text
from scenario import IDLE_W, Scenario

BUSY_W = 600


def start(cli, boards="datacenter", seed=0, **options):
    return Scenario(boards, seed, options={"output": cli.directory / "r.jsonl", **options}).open()


def finish(cli, scenario, *arguments):
    scenario.run()
    return report(cli, *arguments, "r.jsonl")


def found(whole):
    """By code. They are in order of energy, and share no joule."""
    energies_j = [finding["energy_j"] for finding in whole["findings"]]
    assert energies_j == sorted(energies_j, reverse=True)
    assert sum(energies_j) <= whole["total_energy_j"] + 0.01
    return {finding["code"]: finding for finding in whole["findings"]}


def stall(scenario, least_s, most_s, count=60, gpu=-1):
    """Returns the idle time."""
    idle_s = 0
    for _ in range(count):
        scenario.hold(BUSY_W, scenario.random.uniform(0.1, 0.2), gpu)
        idle_s += (pause_s := scenario.random.uniform(least_s, most_s))
        scenario.hold(IDLE_W, pause_s, gpu)
    return idle_s


@pytest.mark.parametrize("boards", ["datacenter", "geforce", "pascal"])
@pytest.mark.parametrize(("least_s", "most_s"), [(0.1, 0.1), (0.1, 0.2), (0.5, 1)])
def test_idle_time_is_within_a_tenth(cli, boards, least_s, most_s):
    scenario = start(cli, f"{boards}:idle_w={IDLE_W}:limit_w=700", seed=7, readings="off")
    idle_s = stall(scenario, least_s, most_s)
    total_j = scenario.run().total.true_j
    whole = report(cli, "r.jsonl")
    assert whole["devices"][0]["idle_s"] == approx(idle_s, rel=0.1)
    assert whole["idle_power_w"] == approx(IDLE_W, rel=0.05)
    true_j = total_j - IDLE_W * whole["duration_s"]
    assert abs(whole["above_idle_j"] - true_j) <= whole["above_idle_error_j"] < 0.1 * true_j
    assert list(found(whole)) == ["idle"]
    assert found(whole)["idle"]["energy_j"] == approx(IDLE_W * idle_s, rel=0.12)


@pytest.mark.parametrize("powers_w", [[600], [120], [650, 250], [650, 400, 200]])
def test_a_gpu_that_never_rests_has_no_idle_level(cli, powers_w):
    scenario = Scenario(options={"output": cli.directory / "r.jsonl"})
    scenario.hold(powers_w[0], 1)
    scenario.open()
    for power_w in powers_w * 20:
        scenario.hold(power_w, 0.3)
    scenario.run(after_w=None)
    whole = report(cli, "r.jsonl")
    assert (whole["idle_power_w"], whole["above_idle_j"]) == (None, None)
    assert (whole["devices"][0]["idle_s"], whole["findings"]) == (None, [])
    assert "idle" not in text(cli, "r.jsonl")


def test_an_idle_power_that_is_given(cli):
    scenario = start(cli, "datacenter:idle_w=200*2", idle_w=400)
    for _ in range(20):
        scenario.hold(BUSY_W, 0.3)
        scenario.hold(200, 0.2)
    whole = finish(cli, scenario)
    assert (whole["idle_power_w"], whole["idle_power_given"]) == (400, True)
    assert whole["above_idle_j"] == approx(2 * 400 * 6, rel=0.02)
    assert [device["idle_s"] for device in whole["devices"]] == approx([4, 4], rel=0.05)
    record_schema.check(cli.directory / "r.jsonl")

    lower = report(cli, "--idle-power=100", "r.jsonl")
    assert lower["above_idle_j"] == approx(whole["total_energy_j"] - 1000, abs=1)
    done = succeed(cli, "report", "--idle-power=5000", "r.jsonl")
    assert b"above the mean power" in done.stderr and b"above idle" not in done.stdout
    assert "--idle-power" in refusal(cli, "report", "--idle-power=-1", "r.jsonl", status=2)


def test_the_measuring_commands_take_the_idle_power(cli, simulate):
    simulate("datacenter").set_power(400)
    succeed(cli, "run", "--idle-power=90", "-o", "r.jsonl", "sleep", "0.2")
    assert "90.00 W, as given" in text(cli, "r.jsonl")


def test_slow_readings_say_what_they_may_miss(cli):
    scenario = start(cli, "geforce:buffer=0")
    stall(scenario, 0.1, 0.1)
    assert finish(cli, scenario)["shortest_stall_s"] == approx(0.2, abs=0.03)
    assert "stalls of under 0.2 s may be missing" in text(cli, "r.jsonl")


def test_an_older_record_has_no_idle_time_until_it_is_reanalysed(cli):
    scenario = start(cli)
    idle_s = stall(scenario, 0.1, 0.2)
    scenario.run()
    path = cli.directory / "r.jsonl"
    *rows, end = path.read_text().splitlines()
    end = json.loads(end)
    del end["devices"][0]["power_histogram"]
    path.write_text("\n".join([*rows, json.dumps(end), ""]))
    assert report(cli, path)["devices"][0]["idle_s"] is None
    assert report(cli, "--reanalyse", path)["devices"][0]["idle_s"] == approx(idle_s, rel=0.1)


def train(scenario, names=("data", "evaluation", "checkpoint"), inside_s=0):
    """3 s of start-up, 6 s of loading, 3 s of evaluation, 1.5 s of saving, and 1 s after."""
    data, evaluation, checkpoint = names
    scenario.hold(IDLE_W, 3)
    for step in range(1, 41):
        with scenario.window(data):
            scenario.hold(IDLE_W, 0.15)
        with scenario.window():
            scenario.hold(BUSY_W, 0.2)
            scenario.hold(IDLE_W, inside_s)
        if step % 20:
            continue
        with scenario.window(evaluation):
            scenario.hold(BUSY_W, 1.2)
            with scenario.window(data):
                scenario.hold(IDLE_W, 0.3)
        with scenario.window(checkpoint):
            scenario.hold(IDLE_W, 0.75)
    scenario.hold(IDLE_W, 1)


@pytest.mark.parametrize(
    "names", [("data", "evaluation", "checkpoint"), ("Data_Loading", "val", "save-ckpt")]
)
def test_nested_phases_share_no_joule(cli, names):
    scenario = start(cli)
    train(scenario, names)
    whole = finish(cli, scenario)
    truths = {
        "evaluation": (3, 2.4 * BUSY_W + 0.6 * IDLE_W),
        "data": (6, 6 * IDLE_W),
        "startup": (3, 3 * IDLE_W),
        "checkpoint": (1.5, 1.5 * IDLE_W),
    }
    assert list(found(whole)) == list(truths)
    for code, (time_s, energy_j) in truths.items():
        finding = found(whole)[code]
        assert finding["duration_s"] == approx(time_s, abs=0.02)
        assert abs(finding["energy_j"] - energy_j) <= min(finding["error_j"], 0.1 * energy_j)
    assert whole["unexplained_j"] < 0.01 * whole["total_energy_j"]
    shown = text(cli, "r.jsonl")
    assert shown.index("Evaluation:") < shown.index("data loader:") < shown.index("Devices")


def test_idle_time_inside_steps_is_apart_from_that_of_phases(cli):
    scenario = start(cli)
    train(scenario, inside_s=0.15)
    assert found(finish(cli, scenario))["idle"]["duration_s"] == approx(6, rel=0.1)


def test_unnamed_time_between_steps(cli):
    scenario = start(cli)
    for _ in range(41):
        with scenario.window():
            scenario.hold(BUSY_W, 0.2)
        scenario.hold(IDLE_W, 0.15)
    whole = finish(cli, scenario)
    (finding,) = whole["findings"]
    assert (finding["code"], finding["duration_s"]) == ("between_steps", approx(6, abs=0.02))
    assert finding["energy_j"] == whole["unexplained_j"] == approx(6 * IDLE_W, rel=0.1)


def test_the_callbacks_names_for_accumulated_batches(cli):
    scenario = start(cli)
    for name in [None, "partial_step"] * 15 + [None]:
        with scenario.window(name):
            scenario.hold(BUSY_W, 0.2)
            with scenario.window("data_in_step"):
                scenario.hold(IDLE_W, 0.15)
            scenario.hold(BUSY_W, 0.2)
    whole = finish(cli, scenario)
    (finding,) = whole["findings"]
    assert (finding["code"], finding["duration_s"]) == ("data", approx(31 * 0.15, abs=0.02))
    assert whole["unexplained_j"] < 0.01 * whole["total_energy_j"]


def test_loading_while_the_gpu_works_is_no_finding(cli):
    scenario = start(cli)
    scenario.hold(IDLE_W, 2)
    for _ in range(40):
        for name in ("data", None):
            with scenario.window(name):
                scenario.hold(BUSY_W, 0.15)
    assert list(found(finish(cli, scenario))) == ["startup"]


@pytest.mark.parametrize(
    ("step_w", "data_w", "codes"), [(600, 600, []), (600, 250, ["data"]), (130, 120, ["data"])]
)
def test_loading_on_a_gpu_that_was_never_seen_idle(cli, step_w, data_w, codes):
    scenario = Scenario(options={"output": cli.directory / "r.jsonl"})
    scenario.hold(step_w, 1)
    scenario.open()
    for _ in range(40):
        for name, power_w in (("data", data_w), (None, step_w)):
            with scenario.window(name):
                scenario.hold(power_w, 0.15)
    scenario.run(after_w=None)
    whole = report(cli, "r.jsonl")
    assert (whole["idle_power_w"], list(found(whole))) == (None, codes)


def test_loading_the_model_is_not_waiting_for_the_loader(cli):
    scenario = start(cli)
    with scenario.window("load"):
        scenario.hold(IDLE_W, 4)
    train(scenario)
    findings = found(finish(cli, scenario))
    assert [findings[code]["duration_s"] for code in ("startup", "data")] == approx([7, 6], abs=0.1)


def test_a_straggler_and_an_unused_gpu(cli):
    scenario = start(cli, "datacenter*4", idle_w=4 * IDLE_W)
    for _ in range(30):
        for index in range(3):
            scenario.hold(BUSY_W, 0, index)
        scenario.wait(0.2)
        for index in (0, 2):
            scenario.hold(IDLE_W, 0, index)
        scenario.wait(0.2)
    findings = found(finish(cli, scenario))
    assert set(findings) == {"straggler", "unused"}
    assert "(gpu1)" in findings["straggler"]["title"] and "(gpu3)" in findings["unused"]["title"]
    assert findings["straggler"]["energy_j"] == approx(2 * 6 * IDLE_W, rel=0.1)
    assert findings["unused"]["energy_j"] == approx(12 * IDLE_W, rel=0.02)


@pytest.mark.parametrize(("other_w", "codes"), [(IDLE_W, {"idle", "unused"}), (130, {"idle"})])
def test_a_gpu_beside_the_job_is_no_straggler(cli, other_w, codes):
    scenario = Scenario("datacenter*2", options={"output": cli.directory / "r.jsonl"})
    scenario.hold(other_w, 0, gpu=1)
    idle_s = stall(scenario.open(), 0.1, 0.2, gpu=0)
    findings = found(finish(cli, scenario))
    assert set(findings) == codes and findings["idle"]["duration_s"] == approx(idle_s, rel=0.1)


def test_a_slow_node(cli):
    for rank, end_s in enumerate((20, 20, 25)):
        session = Session([gpu(rank, 500)], 0, end_s, host=f"n{rank}", rank=rank)
        session.save(cli.directory / "job" / f"{rank}.jsonl")
    (finding,) = report(cli, "job")["findings"]
    assert finding["title"] == "A straggler (n2)"
    assert (finding["duration_s"], finding["energy_j"]) == approx((5, 2500))


@pytest.mark.parametrize(("reason", "count"), [("power_cap", 0), ("hardware_thermal", 1)])
def test_heat_is_a_finding_and_a_power_limit_is_not(cli, reason, count):
    path = Session([gpu(0, 500, telemetry=True, throttled=(2, 6))], 0, 10).save(cli.directory / "r")
    path.write_text(path.read_text().replace("power_cap", reason))
    figures = [
        (one["code"], one["duration_s"], one["energy_j"]) for one in report(cli, path)["findings"]
    ]
    assert figures == [("throttled", 4, 2000)] * count


def test_a_record_that_does_not_say_where_its_steps_began(cli):
    spans = [*even_steps(6, 0.5, 1), Span("eval", 4, 5)]
    Session([gpu(0, 100)], 0, 6, spans).save(cli.directory / "r")
    findings = found(report(cli, "r"))
    assert {code: one["energy_j"] for code, one in findings.items()} == approx(
        {"outside_steps": 200, "evaluation": 100}
    )
