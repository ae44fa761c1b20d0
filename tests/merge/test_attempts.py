"""Jobs that fail, are tried again, or reach past one node, as `report` and `diff` see them."""

import json

import pytest
from cli_harness import fields, rows, warnings
from made_records import Session, gpu
from report_harness import near, report, succeed

BATCH = {"SLURM_JOB_ID": "77", "SLURM_PROCID": "0", "SLURMD_NODENAME": "n1"}
TASK = {**BATCH, "SLURM_STEP_ID": "0", "SLURM_NTASKS": "1"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "RANK": "0", "WORLD_SIZE": "1"}


def run(cli, variables, *command):
    return cli.run("run", "-o", "r.jsonl", *command, env={**cli.env, **variables})


def energy_j(cli, operand):
    compared = json.loads(succeed(cli, "diff", "--json", operand, operand).stdout)
    return compared["candidates"][0]["total_energy_j"]["value"]


def gate(cli, operand):
    return cli.run("diff", "--fail-above", "5%", operand, operand).returncode


@pytest.mark.parametrize(
    ("variables", "counter"),
    [
        (BATCH, "SLURM_RESTART_COUNT"),
        (TASK, "SLURM_RESTART_COUNT"),
        (TORCHRUN, "TORCHELASTIC_RESTART_COUNT"),
        ({**TASK, **TORCHRUN}, "TORCHELASTIC_RESTART_COUNT"),
    ],
)
def test_attempts_add_up_and_the_last_one_decides(cli, simulate, variables, counter):
    simulate("datacenter")
    for attempt, status in enumerate([143, 1, 0]):
        run(cli, {**variables, counter: str(attempt)}, "sh", "-c", f"sleep 0.1; exit {status}")
        assert gate(cli, "r.jsonl") == (2 if status else 0)
    ends = rows(cli.directory / "r.jsonl", "session_end")
    assert energy_j(cli, "r.jsonl") == near(sum(end["total_energy_j"] for end in ends))
    assert report(cli, "r.jsonl")["exit_code"] == 0


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(("counter", "jobs"), [("requeues", "1223"), ("restarts", "7777")])
def test_a_repeat_that_was_tried_again_is_still_one_repeat(cli, counter, jobs, ranks):
    attempts = [(10, 0, 0), (4, 0, 143), (9, 1, 0), (10, 0, 0)]
    for n, (job, (length_s, count, status)) in enumerate(zip(jobs, attempts)):
        for rank in range(ranks):
            more = {"start": {"job": job, counter: count}, "end": {"exit_code": status}}
            times = 100 * n, 100 * n + length_s
            session = Session([gpu(rank, 100)], *times, run_id=f"{n}/{rank}", rank=rank, **more)
            session.save(cli.directory / "r.jsonl")
    assert (energy_j(cli, "r.jsonl"), gate(cli, "r.jsonl")) == (near(1100 * ranks), 0)


@pytest.mark.parametrize("second_start_s", [0.1, 100])
def test_a_failed_rank_or_stage_is_not_hidden_by_a_later_one(cli, second_start_s):
    Session([gpu(0, 100)], 0, 10, run_id="a", end={"exit_code": 1}).save(cli.directory / "job/a")
    later = Session([gpu(1, 100)], second_start_s, second_start_s + 10, run_id="b")
    later.save(cli.directory / "job/b")
    assert gate(cli, "job") == 2


@pytest.mark.parametrize(
    ("variables", "command", "nodes"),
    [
        ({**BATCH, "SLURM_JOB_NUM_NODES": "4"}, "./job.sh", 4),
        ({**BATCH, "SLURM_JOB_NUM_NODES": "1"}, "./job.sh", None),
        ({**TASK, "SLURM_JOB_NUM_NODES": "4"}, "./job.sh", None),
        ({}, "./torchrun --nnodes 3 train.py", 3),
        ({}, "./torchrun --nnodes 1:3 train.py", None),
        ({}, "./mpirun -H far a.out", 2),
        ({}, "./mpirun --hostfile job.sh a.out", None),
        ({}, "./srun a.out", 2),
        ({"PBS_NODEFILE": "two"}, "./job.sh", 2),
        ({"PBS_NODEFILE": "one"}, "./job.sh", None),
        ({"LSB_MCPU_HOSTS": "n1 8 n2 8"}, "./job.sh", 2),
        ({"LSB_MCPU_HOSTS": "n1 8"}, "./job.sh", None),
    ],
)
def test_one_node_of_several_is_not_the_whole_job(cli, simulate, variables, command, nodes):
    simulate("datacenter")
    (cli.directory / "one").write_text("n1\nn1\n")
    (cli.directory / "two").write_text("n1\nn1\nn2\n")
    for name in {"job.sh", command.split()[0]}:
        (cli.directory / name).write_text("#!/bin/sh\nsleep 0.1\n")
        (cli.directory / name).chmod(0o755)
    done = run(cli, variables, *command.split())
    (start,) = rows(cli.directory / "r.jsonl", "session_start")
    assert start.get("command_nodes") == nodes
    assert fields(done.stderr).get("complete") == (nodes and "false")
    assert not nodes or b"sees only this one" in warnings(done.stderr)[0]
    assert report(cli, "r.jsonl")["complete"] == (not nodes)
    assert gate(cli, "r.jsonl") == (2 if nodes else 0)


@pytest.mark.parametrize("nodes", [1, 4])
def test_bench_says_that_it_sees_one_node_of_several(cli, simulate, nodes):
    simulate("datacenter")
    cli.env.update(BATCH, SLURM_JOB_NUM_NODES=str(nodes))
    done = cli.run("bench", "-r", "2", "-c", "0", "-o", "r.jsonl", "--export-json", "-", "true")
    assert [b"other nodes" in text for text in (done.stdout, done.stderr)] == [nodes > 1] * 2
    assert report(cli, "r.jsonl")["complete"] == (nodes == 1)


def test_a_failed_run_has_no_energy_per_unit(cli, simulate):
    simulate("datacenter")
    done = cli.run("run", "--units-per-run", "500", "-o", "r.jsonl", "sh", "-c", "exit 3")
    assert "energy_per_unit" not in fields(done.stderr)
    assert report(cli, "r.jsonl")["energy_per_unit_j"] is None


@pytest.mark.parametrize(("statuses", "unit_j"), [((0, 0), 4), ((143, 0), 4), ((0, 1), None)])
def test_the_attempts_of_a_job_do_its_units_once(cli, statuses, unit_j):
    for n, status in enumerate(statuses):
        start = {"job": "7", "requeues": n}
        end = {"exit_code": status, "units": 500, "units_of": "run"}
        attempt = Session([gpu(0, 100)], 20 * n, 20 * n + 10, run_id=f"a{n}", start=start, end=end)
        attempt.save(cli.directory / "r.jsonl")
    assert report(cli, "r.jsonl")["energy_per_unit_j"] == unit_j


def test_records_of_every_node_make_it_whole(cli):
    for node in range(3):
        session = Session([gpu(node, 100)], 0, 10, host=f"n{node}", start={"command_nodes": 3})
        session.save(cli.directory / f"job/{node}.jsonl")
        assert report(cli, "job")["complete"] == (node == 2)
