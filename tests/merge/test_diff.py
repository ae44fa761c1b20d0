"""`joules diff`: its figures, its idea of noise, and its exit status."""

import json
import random
import re
import statistics

import pytest
from made_records import Session, Span, even_steps, gpu, zone
from report_harness import near, refusal, succeed


def training(watts, step_s=1.0, count=40, noise=0.01, seed=0, start_s=0, more=(), **settings):
    chance = random.Random(seed)
    levels = [(start_s + n * step_s, chance.gauss(watts, noise * watts)) for n in range(count)]
    spans = even_steps(count, step_s, start_s, **dict(more))
    spans += [Span("forward", s.start_s, s.start_s + step_s / 4) for s in spans]
    board = gpu(0, levels, **settings.pop("board", {}))
    return Session([board], start_s, start_s + count * step_s, spans, **settings)


def diff(cli, *arguments):
    return json.loads(succeed(cli, "diff", "--json", *arguments).stdout)


def status(cli, baseline, candidate, limit="5%"):
    for name, session in ("a.jsonl", baseline), ("b.jsonl", candidate):
        (cli.directory / name).unlink(missing_ok=True)
        session.save(cli.directory / name)
    return cli.run("diff", "--fail-above", limit, "a.jsonl", "b.jsonl").returncode


def test_differences_match_an_independent_computation(cli, tmp_path):
    runs = [training(400), training(300, step_s=1.5, seed=1), training(400, seed=2)]
    paths = [run.save(tmp_path / f"{n}.jsonl") for n, run in enumerate(runs)]
    a_j, b_j = (run.total_j(0, run.end_s) for run in runs[:2])

    slower, same = diff(cli, *paths)["candidates"]

    assert slower["total_energy_j"]["difference"] == pytest.approx(b_j - a_j, abs=0.01)
    assert slower["total_energy_j"]["change_pct"] == near(100 * (b_j / a_j - 1))
    assert slower["mean_step_energy_j"]["value"] == near(b_j / 40)
    assert slower["duration_s"]["change_pct"] == slower["mean_step_duration_s"]["change_pct"] == 50
    assert slower["avg_power_w"]["value"] == pytest.approx(b_j / 60, abs=0.05)
    (phase,) = slower["phases"]
    assert (phase["name"], phase["mean_energy_j"]["value"]) == ("forward", near(b_j / 160))
    for key in "total_energy_j", "duration_s", "avg_power_w", "mean_step_energy_j":
        assert (slower[key]["exceeds_noise"], same[key]["exceeds_noise"]) == (True, False)
    assert phase["avg_power_w"]["exceeds_noise"]
    assert not same["phases"][0]["avg_power_w"]["exceeds_noise"]


def test_equal_runs_exceed_the_noise_about_once_in_twenty(cli, tmp_path):
    exceeding = 0
    for n in range(100):
        pair = [training(400, noise=0.1, seed=2 * n + side, interval_s=40) for side in (0, 1)]
        paths = [run.save(tmp_path / f"{n}-{side}.jsonl") for side, run in enumerate(pair)]
        exceeding += diff(cli, *paths)["candidates"][0]["mean_step_energy_j"]["exceeds_noise"]
    assert 1 <= exceeding <= 11


def test_repeats_give_the_noise_between_runs(cli, tmp_path):
    sides = {"a.jsonl": [400, 440, 360], "b.jsonl": [430, 470, 390]}
    for name, powers in sides.items():
        for n, watts in enumerate(powers):
            training(watts, noise=0, start_s=100 * n, run_id=f"r{n}").save(tmp_path / name)
    training(400, count=3, start_s=900, run_id="cut", killed=True).save(tmp_path / "b.jsonl")
    result = diff(cli, *sides, "--fail-above", "5%")
    change = result["candidates"][0]["total_energy_j"]
    assert (change["baseline"], change["value"], change["exceeds_noise"]) == (16000, 17200, False)
    # Student's t for 4 degrees of freedom.
    margin_j = 2.7764 * 40 * statistics.stdev(sides["a.jsonl"]) * (2 / 3) ** 0.5
    assert change["noise"] == pytest.approx(margin_j, rel=1e-4)
    assert "run cut of b.jsonl is incomplete, and is left out" in result["notes"]


def test_a_run_whose_command_failed_cannot_hide_a_regression(cli, tmp_path):
    def save(name, watts, start_s, exit_code):
        session = training(
            watts, start_s=start_s, run_id=f"r{start_s}", end={"exit_code": exit_code}
        )
        session.save(tmp_path / name)

    save("a.jsonl", 1, 0, 127)
    save("a.jsonl", 400, 100, 0)
    save("b.jsonl", 600, 0, 0)
    save("crashed.jsonl", 1, 0, 3)
    assert diff(cli, "a.jsonl", "b.jsonl")["notes"] == ["run r0 of a.jsonl failed, and is left out"]
    assert cli.run("diff", "--fail-above", "5%", "a.jsonl", "b.jsonl").returncode == 1
    done = cli.run("diff", "--fail-above", "5%", "a.jsonl", "crashed.jsonl")
    assert done.returncode == 2 and b"failed with status 3" in done.stdout


def test_without_steps_only_the_bounds_say_what_is_noise(cli, tmp_path):
    Session([gpu(0, 100)], 0, 10, error_j=30).save(tmp_path / "a.jsonl")
    Session([gpu(0, 100)], 0, 10.4, error_j=40).save(tmp_path / "b.jsonl")
    (result,) = diff(cli, "a.jsonl", "b.jsonl")["candidates"]
    assert (result["total_energy_j"]["noise"], result["total_energy_j"]["exceeds_noise"]) == (
        50,
        False,
    )
    assert result["duration_s"]["exceeds_noise"] is None


def test_fail_above(cli):
    baseline = training(400)
    assert status(cli, baseline, training(440)) == 1
    assert status(cli, baseline, training(440), "12 %") == 0
    assert status(cli, baseline, training(410)) == 0
    assert status(cli, baseline, training(300)) == 0
    assert status(cli, baseline, baseline, "0") == 0
    assert status(cli, baseline, training(440, error_j=5000)) == 0
    assert status(cli, baseline, training(200, killed=True)) == 2


def test_runs_of_different_lengths_are_judged_by_the_unit_or_not_at_all(cli):
    assert status(cli, training(400), training(400, count=80)) == 2
    assert status(cli, training(400), training(480, count=20)) == 2
    tokens = training(400, more={"units": 100})
    assert status(cli, tokens, training(480, more={"units": 200})) == 0
    assert status(cli, tokens, training(300, more={"units": 50})) == 1


def test_only_kinds_that_all_measured_are_compared(cli, tmp_path):
    devices = [gpu(0, 100), zone("package-0", 60), zone("package-0/dram", 9, "dram")]
    steps = even_steps(10, 1)
    Session(devices, 0, 10, steps, scope="gpu,cpu,dram").save(tmp_path / "root.jsonl")
    Session(devices[:1], 0, 10, steps).save(tmp_path / "user.jsonl")
    Session(devices[1:2], 0, 10, steps, scope="cpu").save(tmp_path / "cpu.jsonl")

    for other, scope, energy_j in ("user.jsonl", "gpu", 1000), ("cpu.jsonl", "cpu", 600):
        result = diff(cli, other, "root.jsonl", "--fail-above", "1%")
        (candidate,) = result["candidates"]
        assert (result["scope"], candidate["total_energy_j"]["value"]) == (scope, energy_j)
        assert candidate["mean_step_energy_j"]["value"] == energy_j / 10
        assert "dram_energy_j" not in candidate
        assert "root.jsonl measured gpu,cpu,dram" in result["notes"][0]
    assert diff(cli, "root.jsonl", "root.jsonl")["candidates"][0]["dram_energy_j"]["value"] == 90
    cause = refusal(cli, "diff", "user.jsonl", "cpu.jsonl", status=2)
    assert "user.jsonl measured gpu; cpu.jsonl measured cpu" in cause


def test_other_hardware_is_pointed_out(cli, tmp_path):
    training(400).save(tmp_path / "a.jsonl")
    training(400, board={"name": "NVIDIA A100", "limit_w": 400}).save(tmp_path / "b.jsonl")
    shown = succeed(cli, "diff", "a.jsonl", "b.jsonl").stdout.decode()
    assert "GPUs differ: 1x NVIDIA H100 in a.jsonl, but 1x NVIDIA A100 in b.jsonl" in shown
    assert "power limits differ: 700 W in a.jsonl, but 400 W in b.jsonl" in shown
    assert "differ" not in succeed(cli, "diff", "a.jsonl", "a.jsonl").stdout.decode()


def test_a_directory_is_merged(cli, tmp_path):
    for job, watts in ("a", 100), ("b", 120):
        for rank in range(4):
            run = Session([gpu(rank // 2, watts)], 0, 10, host=f"n{rank // 2}", rank=rank)
            run.save(tmp_path / job / f"{rank}.jsonl")
    change = diff(cli, "a", "b")["candidates"][0]["total_energy_j"]
    assert (change["baseline"], change["value"]) == (2000, 2400)


@pytest.mark.parametrize(
    ("operand", "second_id", "energy_j"),
    [
        ("b", "123.1", 1500),
        ("b/n.jsonl", "123.0-r1", 1500),
        ("b/n.jsonl", "123.1", 750),
        ("b/n.jsonl", "try-r1", 750),
    ],
)
def test_a_jobs_stages_and_attempts_add_up_but_repeats_do_not(
    cli, tmp_path, operand, second_id, energy_j
):
    Session([gpu(0, 100)], 0, 15).save(tmp_path / "a.jsonl")
    for run_id, start_s, end_s in ("123.0", 0, 5), (second_id, 100, 110):
        run = Session([gpu(0, 100)], start_s, end_s, run_id=run_id, start={"job": "123"})
        run.save(tmp_path / "b" / "n.jsonl")
    assert diff(cli, "a.jsonl", operand)["candidates"][0]["total_energy_j"]["value"] == energy_j


def test_markdown_keeps_names_as_text(cli, tmp_path):
    spans = [Span("a|b <img src=x> [c](d)\n", 0, 1)]
    Session([gpu(0, 100)], 0, 2, spans).save(tmp_path / "*a*.jsonl")
    shown = succeed(cli, "diff", "--markdown", "*a*.jsonl", "*a*.jsonl").stdout.decode()
    lines = shown.split("\n\n")[0].splitlines()
    assert lines[0] == r"| gpu | \*a\*.jsonl | \*a\*.jsonl | change |  |"
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {6}
    assert lines[-1].startswith(r"| a\|b \<img src=x\> \[c\](d)\\x0a: power | 100.0 W |")


def test_every_error_exits_with_2(cli, tmp_path):
    training(400).save(tmp_path / "a.jsonl")
    (tmp_path / "empty.jsonl").touch()
    for arguments, cause in [
        (["a.jsonl"], "two records"),
        (["a.jsonl", "no.jsonl"], "cannot read no.jsonl"),
        (["a.jsonl", "empty.jsonl"], "is empty"),
        (["--scope", "dram", "a.jsonl", "a.jsonl"], "no kind of device in the scope"),
        *(
            (["--fail-above", limit, "a.jsonl", "a.jsonl"], "not a percentage")
            for limit in ("five", "0.05", "-1%", "2,5%", "nan%", "")
        ),
    ]:
        assert cause in refusal(cli, "diff", *arguments, status=2)
    with open("/dev/full", "w") as full:
        assert cli.run("diff", "a.jsonl", "a.jsonl", stdout=full).returncode == 2
