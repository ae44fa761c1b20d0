"""`run` and `wrap`, when they are told how much work is done."""

import pytest
from cli_harness import PATIENCE_S, fields, logging, number, rows
from report_harness import refusal, report, succeed

LOOP = logging(*(f"step {n}" for n in range(0, 12, 2)), pause_s=0.1)


def measure(cli, *arguments):
    summary = fields(succeed(cli, *arguments, "-o", "r.jsonl", *LOOP).stderr)
    (end,) = rows(cli.directory / "r.jsonl", "session_end")
    return summary, end, report(cli, "r.jsonl")


def test_the_units_of_a_step_count_skipped_steps_too(cli, simulate):
    simulate()
    summary, end, result = measure(cli, "wrap", "--units-per-step", "64", "--unit", "video frame")
    assert (summary["units"], summary["unit"]) == ("640", "video_frame")
    assert (result["units"], result["unit"], result["units_of"]) == (640, "video frame", "steps")
    unit_j = pytest.approx(end["step_energy_j"] / 640, rel=1e-3)
    assert number(summary["energy_per_unit"]) == unit_j == result["energy_per_unit_j"]
    for shown, key in ("unit_error", "error_per_unit_j"), ("step_error", "mean_step_error_j"):
        assert 0.99 * end[key] <= number(summary[shown]) <= 1.11 * end[key]


@pytest.mark.parametrize("command", ["run", "wrap"])
def test_the_units_of_a_run_divide_its_total(cli, simulate, command):
    simulate()
    summary, end, result = measure(cli, command, "--units-per-run", "5e6")
    assert (summary["units"], result["units_of"], "unit" in summary) == ("5000000", "run", False)
    unit_j = pytest.approx(end["total_energy_j"] / 5e6, rel=1e-3)
    assert number(summary["energy_per_unit"]) == unit_j == result["energy_per_unit_j"]


@pytest.mark.parametrize("option", ["--units-per-step=10", "--units-per-run=100"])
def test_ranks_that_share_a_gpu_add_their_units(cli, simulate, option):
    simulate()
    ranks = []
    for rank in range(3):
        cli.env |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "3"}
        ranks.append(cli.start("wrap", option, "-o", "job/%r.jsonl", *LOOP))
    for rank in ranks:
        rank.communicate(timeout=PATIENCE_S)
    result = report(cli, "job")
    paid_j = result["step_energy_j" if "step" in option else "total_energy_j"]
    assert result["units"] == 300
    assert result["energy_per_unit_j"] == pytest.approx(paid_j / 300, rel=1e-3)


@pytest.mark.parametrize("option", ["--units-per-step", "--units-per-run"])
@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf", "many", "1,000"])
def test_bad_units_are_refused(cli, option, value):
    assert option in refusal(cli, "wrap", option, value, "echo", "ran", status=2)


def test_units_are_of_a_step_or_of_the_run(cli):
    both = "--units-per-step", "8", "--units-per-run", "80"
    assert "not both" in refusal(cli, "wrap", *both, "echo", "ran", status=2)
