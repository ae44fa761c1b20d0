"""How `wrap` turns the lines of a job into measured steps, on a virtual clock."""

import re

import pytest
from cli_harness import SUFFIX, rows
from scenario import mean

pytestmark = pytest.mark.computes

STEADY = "datacenter:idle_w=400"


def steps_of(job):
    job.wait(0.5)
    job.stop()
    return rows(job.record, "step")


def numbers_and_gaps(steps):
    return [(row["step"], row["step_gap"]) for row in steps]


@pytest.mark.parametrize("board", ["ideal", "datacenter"])
def test_each_step_gets_its_own_energy(virtual_job, board):
    job, ends_j = virtual_job(board).open(), []
    for step in range(1, 8):
        job.set_power(250 + 200 * (step % 3)).wait(0.35)
        job.print(f"step {step} loss 1.5\n")
        ends_j.append(job.true_j)
    steps = steps_of(job)
    assert numbers_and_gaps(steps) == [(step, 1) for step in range(2, 8)]
    truths_j = [end_j - start_j for start_j, end_j in zip(ends_j, ends_j[1:])]
    assert mean(abs(row["energy_j"] / true_j - 1) for row, true_j in zip(steps, truths_j)) <= 0.02
    shown_j = [float(energy_j) for energy_j, _, _ in SUFFIX.findall(job.shown)]
    assert shown_j == pytest.approx([row["energy_j"] for row in steps], abs=0.0501)


def test_an_epoch_that_repeats_its_number_keeps_its_own_energy(virtual_job):
    job = virtual_job(STEADY).open()
    for epoch, line_count in [(1, 8), (2, 6), (3, 18)]:
        for loss in range(line_count):
            job.wait(0.06)
            job.print(f"Epoch {epoch} loss={loss}.5\n")
    second, third = steps = steps_of(job)
    assert numbers_and_gaps(steps) == [(2, 1), (3, 1)]
    assert [row["energy_j"] for row in steps] == pytest.approx([144, 432], rel=0.02)
    assert third["duration_s"] > 1 and third["train_metrics"] == {"loss": 17.5}
    assert second["train_metrics"] == {"loss": 5.5}


@pytest.mark.parametrize(("apart_s", "expected"), [(0.002, [(4, 2)]), (0.01, [(3, 1), (4, 1)])])
def test_only_lines_that_come_together_share_an_interval(virtual_job, apart_s, expected):
    job = virtual_job(STEADY).open()
    for step, before_s in enumerate([0.3, 0.3, 0.3, apart_s], 1):
        job.wait(before_s)
        job.print(f"step {step} loss 1.5\n")
    assert numbers_and_gaps(steps_of(job)) == [(2, 1), *expected]


@pytest.mark.parametrize(("costly_step", "named"), [(6, [b"6"]), (None, [])])
def test_only_costly_steps_are_named(virtual_job, costly_step, named):
    job = virtual_job("datacenter:idle_w=20").open()
    for step in range(1, 9):
        if step == costly_step:
            job.set_power(690).wait(0.3)
        job.set_power(20).wait(0.06)
        job.print(f"step {step} loss 1.5\n")
    steps_of(job)
    assert re.findall(rb"costliest steps.*?: (\d+) \(\d+\.\dJ, \d+\.\dx\)", job.shown) == named


def test_a_line_has_its_figure_within_a_quarter_of_a_second(virtual_job):
    job = virtual_job(STEADY).open()
    for step in range(20):
        job.print(f"step {step} loss 1.5\n")
        job.wait(0.25)
        assert len(SUFFIX.findall(job.shown)) == step
        job.wait(0.007)  # So that the lines meet every phase of the sensor's updates.
