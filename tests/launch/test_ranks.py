"""What launchers' variables do to a record, a summary and the driver's load."""

import signal

import pytest
from cli_harness import fields, python, rows, wait_until, warnings
from serve_harness import Page

SRUN = {
    "SLURM_JOB_ID": 77,
    "SLURM_STEP_ID": 2,
    "SLURM_PROCID": 5,
    "SLURM_NTASKS": 8,
    "SLURM_LOCALID": 1,
    "SLURM_NODEID": 1,
    "SLURM_NNODES": 2,
}
# What the ranks of an MPI launcher inherit inside an allocation.
ALLOCATION = {**SRUN, "SLURM_PROCID": 1, "SLURM_NTASKS": 2, "SLURM_LOCALID": 0}
OPENMPI = {
    "OMPI_COMM_WORLD_RANK": 6,
    "OMPI_COMM_WORLD_SIZE": 8,
    "OMPI_COMM_WORLD_LOCAL_RANK": 2,
    "PMIX_RANK": 6,
}
MPICH = {"PMI_RANK": 6, "PMI_SIZE": 8, "MPI_LOCALRANKID": 2, "MPI_LOCALNRANKS": 4}
TORCH = {"RANK": 6, "WORLD_SIZE": 8, "LOCAL_RANK": 2}
TORCHRUN = dict(TORCH, GROUP_RANK=1, GROUP_WORLD_SIZE=2, TORCHELASTIC_RUN_ID="none")
BATCH = {k: v for k, v in {**ALLOCATION, "SLURM_PROCID": 0}.items() if k != "SLURM_STEP_ID"}
KEYS = ("launcher", "job", "rank", "world_size", "local_rank", "node_rank", "node_count")
WAIT_FOR_STDIN = python("import sys; sys.stdin.read()")


def with_variables(cli, variables):
    extra = {name: str(value) for name, value in variables.items()}
    return {**cli.env, "TMPDIR": str(cli.directory), **extra}


@pytest.mark.parametrize(
    ("variables", "expected", "run_id"),
    [
        (SRUN, ("slurm", "77", 5, 8, 1, 1, 2), "77.2"),
        ({**SRUN, "SLURM_RESTART_COUNT": 1}, ("slurm", "77", 5, 8, 1, 1, 2), "77.2-r1"),
        ({**SRUN, "PMI_RANK": 5, "PMI_SIZE": 8}, ("slurm", "77", 5, 8, 1, 1, 2), "77.2"),
        ({**SRUN, "PMIX_RANK": 5}, ("slurm", "77", 5, 8, 1, 1, 2), "77.2"),
        (BATCH, ("slurm", "77", 0, None, None, None, None), None),
        ({**BATCH, "SLURM_STEP_ID": 0xFFFFFFFA}, ("slurm", "77", 0, None, None, None, None), None),
        ({**OPENMPI, "PMIX_NAMESPACE": "4242"}, ("openmpi", "4242", 6, 8, 2, None, None), "4242"),
        ({**ALLOCATION, **OPENMPI}, ("openmpi", "77", 6, 8, 2, None, None), "77"),
        (MPICH, ("mpich", None, 6, 8, 2, None, None), None),
        ({**ALLOCATION, **MPICH}, ("mpich", "77", 6, 8, 2, None, None), "77"),
        (TORCHRUN, ("torchrun", None, 6, 8, 2, 1, 2), None),
        ({**TORCHRUN, "TORCHELASTIC_RUN_ID": "a"}, ("torchrun", "a", 6, 8, 2, 1, 2), "a"),
        ({**ALLOCATION, **TORCHRUN}, ("torchrun", "77", 6, 8, 2, 1, 2), "77.2"),
        (dict(TORCH, CROSS_RANK=1, CROSS_SIZE=2), ("deepspeed", None, 6, 8, 2, 1, 2), None),
        ({**SRUN, "RANK": "high"}, ("slurm", "77", 5, 8, 1, 1, 2), "77.2"),
        # What a batch script exported before srun or mpirun, and then what a task did.
        ({**SRUN, "RANK": 0, "WORLD_SIZE": 8}, ("slurm", "77", 5, 8, 1, 1, 2), "77.2"),
        ({**OPENMPI, "RANK": 0}, ("openmpi", None, 6, 8, 2, None, None), None),
        ({**SRUN, "RANK": 5, "WORLD_SIZE": 8}, ("slurm", "77", 5, 8, 1, 1, 2), "77.2"),
        ({**ALLOCATION, **TORCH, "RANK": 0}, ("environment", "77", 0, 8, 2, None, None), "77.2"),
        ({**BATCH, "RANK": 0, "WORLD_SIZE": 2}, ("environment", "77", 0, 2, *[None] * 3), "77"),
        ({}, (None,) * 7, None),
    ],
)
def test_the_innermost_launcher_names_the_rank(cli, variables, expected, run_id):
    done = cli.run("run", "-o", "run.jsonl", "true", env=with_variables(cli, variables))
    assert done.returncode == 0
    start, *others = rows(cli.directory / "run.jsonl")
    assert tuple(start[key] for key in KEYS) == expected
    assert start["run_id"] == run_id if run_id else len(start["run_id"]) == 12
    assert {row.get("rank") for row in others} == {start["rank"]}


def start_rank(cli, rank, size, *options, command="run", **variables):
    place = {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "SLURM_NTASKS": size, "SLURM_NNODES": 1}
    env = with_variables(cli, {**SRUN, "SLURM_NODEID": 0, **place, **variables})
    process = cli.start(command, "-o", "job/%r.jsonl", *options, *WAIT_FOR_STDIN, env=env)
    wait_until(lambda: record(cli, rank))
    return process


def record(cli, rank, kind=None):
    return rows(cli.directory / "job" / f"{rank}.jsonl", kind)


def gpus_of(session):
    return [device["id"] for device in session["devices"] if device["kind"] == "gpu"]


def finish(process):
    _, stderr = process.communicate(b"", 30)
    assert process.returncode == 0
    return stderr


def test_eight_ranks_read_the_driver_once_and_print_one_summary(cli, simulate):
    first_sim = simulate("datacenter*4")
    ranks = [start_rank(cli, 0, 8, "--require", "gpu")]
    others_sim = simulate("datacenter*4")  # The same boards, whose calls are counted apart.
    ranks += [start_rank(cli, rank, 8, "--require", "gpu") for rank in range(1, 8)]
    wait_until(lambda: len(record(cli, 0, "sample")) > 2)
    outputs = [finish(process) for process in reversed(ranks)]

    assert outputs[:7] == [b""] * 7
    assert b"rank 0 of 8" in outputs[7] and fields(outputs[7])["scope"] == "gpu"
    starts = [record(cli, rank)[0] for rank in range(8)]
    assert [len(gpus_of(start)) for start in starts] == [4] + [0] * 7
    assert [start.get("left_to_other_ranks") for start in starts] == [None] + [["gpu"]] * 7
    ends = [record(cli, rank, "session_end")[0] for rank in range(8)]
    assert [(end["warnings"], end["estimated_energy_j"]) for end in ends] == [([], None)] * 8
    for kind in ("counter", "buffer"):
        assert first_sim.calls(0, kind) > 0 and others_sim.calls(0, kind) == 0


def test_every_rank_measures_and_reports_when_asked(cli, simulate):
    simulate("datacenter*2")
    ranks = [start_rank(cli, rank, 2, "--every-rank") for rank in range(2)]
    assert [fields(finish(process))["scope"] for process in ranks] == ["gpu", "gpu"]


def test_a_rank_measures_the_gpus_that_no_other_sees(cli, simulate):
    sim = simulate("datacenter*3")
    ranks = [
        start_rank(cli, rank, 3, CUDA_VISIBLE_DEVICES=visible)
        for rank, visible in enumerate(["0", "0,1", "2"])
    ]
    assert [gpus_of(record(cli, rank)[0]) for rank in range(3)] == [[sim.uuid(n)] for n in range(3)]
    for process in reversed(ranks):
        finish(process)


def test_a_nodes_first_rank_has_its_metrics_even_if_it_starts_late(cli, simulate):
    simulate("datacenter*2")
    options = ("--textfile", "node.prom")
    ranks = [start_rank(cli, rank, 4, *options, SLURM_LOCALID=rank - 2) for rank in (3, 2)]
    for process in ranks:
        finish(process)
    page = Page((cli.directory / "node.prom").read_bytes())
    assert len(page.values("joules_energy_joules_total")) == 2


def test_another_job_is_not_relied_on(cli, simulate):
    simulate("datacenter")
    ranks = [start_rank(cli, 0, 2), start_rank(cli, 1, 2, SLURM_JOB_ID=78)]
    assert len(gpus_of(record(cli, 1)[0])) == 1
    for process in ranks:
        finish(process)


def test_under_wrap_the_last_rank_has_figures_for_its_log(cli, simulate):
    simulate("datacenter")
    ranks = [start_rank(cli, rank, 3, command="wrap") for rank in range(3)]
    assert [len(gpus_of(record(cli, rank)[0])) for rank in range(3)] == [1, 0, 1]
    for process in reversed(ranks):
        finish(process)


@pytest.mark.parametrize("killed", [False, True])
def test_a_rank_that_goes_on_takes_over_from_one_that_ends(cli, simulate, killed):
    simulate("datacenter*2")
    first, second = (start_rank(cli, rank, 2) for rank in range(2))
    if killed:
        first.send_signal(signal.SIGKILL)
    else:
        finish(first)
    wait_until(lambda: len(record(cli, 1, "session_start")) == 2)
    assert finish(second) == b""

    own, takeover = record(cli, 1, "session_start")
    assert gpus_of(takeover) == gpus_of(record(cli, 0)[0])
    assert takeover["part"] == 1 and takeover["run_id"] == own["run_id"]
    (end,) = [row for row in record(cli, 1, "session_end") if row.get("part")]
    assert end["total_energy_j"] > 0 and end["complete"]


def test_ranks_do_not_take_each_other_for_another_job(cli, simulate):
    sim = simulate("datacenter")
    sim.add_process(0, cli.spawn(WAIT_FOR_STDIN).pid, b"python")
    sim.throttle(0, 0x4)
    process = start_rank(cli, 0, 2)
    wait_until(lambda: len(record(cli, 0, "sample")) > 1)
    summary = fields(finish(process))
    assert "shared" not in summary and summary["throttled"] == "gpu0"


def test_without_a_place_for_locks_each_rank_measures(cli, simulate):
    simulate("datacenter")
    ranks = [start_rank(cli, rank, 2, TMPDIR=cli.directory / "missing") for rank in range(2)]
    assert [len(gpus_of(record(cli, rank)[0])) for rank in range(2)] == [1, 1]
    for process in ranks:
        finish(process)


ONE_NODE = dict(BATCH, SLURM_JOB_NUM_NODES=1, SLURMD_NODENAME="n1")


@pytest.mark.parametrize(
    ("command", "variables", "warns"),
    [
        ("srun -N2 python train.py", {}, True),
        ("srun python train.py", dict(ONE_NODE, SLURM_JOB_NUM_NODES=2), True),
        ("srun python train.py", ONE_NODE, False),
        ("sbatch job.sh", {}, True),
        ("mpirun -n 4 a.out", {}, False),
        ("mpirun -n 4 a.out", dict(ONE_NODE, SLURM_JOB_NUM_NODES=2), True),
        ("mpirun -H localhost:4 a.out", {}, False),
        ("mpirun.mpich -hosts localhost,far a.out", {}, True),
        ("env A=/b timeout 5 mpiexec --hostfile=nodes a.out", {}, True),
        ("torchrun --nnodes=1 --nproc-per-node 8 train.py", {}, False),
        ("python3 -m torch.distributed.run --nnodes 1:4 train.py", {}, True),
        ("deepspeed --num_nodes 2 train.py", {}, True),
        ("accelerate launch --num_machines=2 train.py", {}, True),
        (["sh", "-c", "cd /; srun a.out"], {}, True),
        (["sh", "-c", "cd /&&srun a.out"], {}, True),
        (["sh", "-c", "mpirun -n 2 a.out\nmpirun -n 2 \\\n -H far b.out"], {}, True),
        ("mpirun --mca btl tcp -x A=b --oversubscribe -H far a.out", {}, True),
        ("mpirun -n 4 python serve.py --host 0.0.0.0", {}, False),
        ("torchrun --nproc-per-node=8 train.py --nnodes 2", {}, False),
        ("echo srun", {}, False),
        ("python train.py --launcher srun", {}, False),
    ],
)
def test_a_launcher_that_leaves_the_node_gets_a_warning(cli, command, variables, warns):
    # With nothing on the PATH no launcher can start, and the warning comes before that.
    env = {**with_variables(cli, variables), "PATH": str(cli.directory)}
    done = cli.run("run", *(command.split() if isinstance(command, str) else command), env=env)
    assert done.returncode == 127
    assert [b"sees only this one" in line for line in warnings(done.stderr)] == [True] * warns
