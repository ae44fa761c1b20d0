"""Real launchers, each test in network and process namespaces of its own."""

import json
import shlex
import shutil
import sys
import time
from datetime import datetime

import pytest
from cli_harness import WORKLOADS, rows, wait_until
from paths import ROOT

pytestmark = pytest.mark.cluster

PRIVATE = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
SLURM = [*PRIVATE, "sh", WORKLOADS / "slurm_cluster.sh"]
LOOPBACK = [*PRIVATE, "sh", "-c", 'ip link set lo up; hostname localhost; exec "$@"', "-"]
SRUN = "srun --nodes=2 --ntasks=4 --ntasks-per-node=2"
# Boards that idle at next to nothing make the truth the same over any span around the job.
BOARDS = "datacenter:idle_w=0.5*{}"


def task(cli, duration_s):
    load = [sys.executable, str(WORKLOADS / "rank_load.py"), str(duration_s)]
    return [cli.binary, "run", "--output", "job-%j/%h-%r.jsonl", *load]


@pytest.fixture
def nodes(cli, simulate):
    """Two nodes' boards. `sh on-node COMMAND` runs a command with those of its node."""
    sims = [simulate(BOARDS.format(2), noise_w=0, seed=seed) for seed in (1, 2)]
    cases = "".join(
        f"n{n}) export NVSIM_STATE={sim.env['NVSIM_STATE']} NVSIM_SEED={n};; "
        for n, sim in enumerate(sims, 1)
    )
    (cli.directory / "on-node").write_text(f'case $(hostname) in {cases}esac; exec "$@"\n')
    return sims


def launch(cli, command):
    process = cli.spawn(command, env={**cli.env, "TMPDIR": str(cli.directory)})
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    return stderr


def merged(cli):
    done = cli.run("report", "--json", *sorted(cli.directory.glob("job-*")))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def starts(cli):
    paths = sorted(cli.directory.glob("job-*/*.jsonl"))
    return sorted((rows(path)[0] for path in paths), key=lambda row: row["rank"])


def assert_whole_job(cli, sims, command, launcher, size):
    start_ns = time.monotonic_ns()
    stderr = launch(cli, command)
    true_j = sum(sim.true_energy_j(start_ns, time.monotonic_ns()) for sim in sims)
    report = merged(cli)
    print(f"{launcher}: {100 * (report['total_energy_j'] / true_j - 1):+.2f}%")
    assert report["total_energy_j"] == pytest.approx(true_j, rel=0.01)
    assert report["complete"]
    assert stderr.count(b"joules_energy") == 1
    places = [(row["launcher"], row["rank"], row["world_size"]) for row in starts(cli)]
    assert places == [(launcher, rank, size) for rank in range(size)]


@pytest.mark.parametrize("gpus", ["--gres=gpu:2", "--gpus-per-task=1", "--gres=gpu:2 --mpi=pmi2"])
def test_slurm(cli, nodes, gpus):
    command = [*SLURM, *f"{SRUN} {gpus} sh on-node".split(), *task(cli, 3)]
    assert_whole_job(cli, nodes, command, "slurm", 4)
    assert [row["hostname"] for row in starts(cli)] == ["n1", "n1", "n2", "n2"]
    assert {row["run_id"] for row in starts(cli)} == {"1.0"}


def test_the_prolog_and_epilog_record_a_job_that_knows_nothing_of_joules(cli, nodes):
    hooks = shutil.copytree(ROOT / "packaging" / "slurm", cli.directory / "hooks")
    # Slurm gives these scripts no environment.
    shared = {**nodes[0].env, "JOULES_SYSFS_ROOT": cli.env["JOULES_SYSFS_ROOT"]}
    with open(hooks / "joules-slurm.conf", "a") as settings:
        print(*(f"export {k}={shlex.quote(v)}" for k, v in shared.items()), sep="\n", file=settings)
        print(f"joules={cli.binary} records={cli.directory} interval=1s", file=settings)
        print(f"state={cli.directory}/state-$SLURMD_NODENAME", file=settings)
        print((cli.directory / "on-node").read_text().split("; exec")[0], file=settings)
    cli.env["SLURM_TEST_SETTINGS"] = (
        f"Prolog={hooks}/joules-prolog Epilog={hooks}/joules-epilog PrologFlags=Alloc"
    )
    srun = f"{SRUN} --gres=gpu:2 sh on-node {sys.executable} {WORKLOADS}/rank_load.py 3"
    start_ns = time.monotonic_ns()
    launch(cli, [*SLURM, "sh", "-c", f'{srun} && while [ "$(squeue -h)" ]; do sleep 0.1; done'])
    true_j = sum(sim.true_energy_j(start_ns, time.monotonic_ns()) for sim in nodes)
    report = merged(cli)
    assert report["complete"] and report["total_energy_j"] == pytest.approx(true_j, rel=0.01)


def test_a_cancelled_job_keeps_its_energy(cli, nodes):
    srun = f"{SRUN} --gres=gpu:2 sh on-node {shlex.join(task(cli, 100))}"
    start_ns = time.monotonic_ns()
    job = cli.spawn([*SLURM, "sh", "-c", f"{srun} & read go; scancel 1; wait"])
    paths = [cli.directory / "job-1" / name for name in ("n1-0.jsonl", "n2-2.jsonl")]
    wait_until(lambda: all(len(rows(path, "sample")) > 3 for path in paths))
    job.communicate(b"\n", timeout=60)

    # The load stays on after its process has died, so the truth is taken up to each node's end.
    offset_ns = time.monotonic_ns() - time.time_ns()
    true_j = 0
    for sim, path in zip(nodes, paths):
        (end,) = rows(path, "session_end")
        assert end["exit_code"] == 128 + 15
        end_s = datetime.strptime(end["ts"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
        true_j += sim.true_energy_j(start_ns, round(end_s * 1e9) + offset_ns)
    assert merged(cli)["total_energy_j"] == pytest.approx(true_j, rel=0.01)


@pytest.mark.parametrize(
    ("launcher", "command"),
    [
        (
            "openmpi",
            "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none "
            "--mca oob_tcp_if_include lo -n 4",
        ),
        ("mpich", "mpirun.mpich -launcher fork -hosts 127.0.0.1 -n 4"),
        (
            "torchrun",
            f"{sys.executable} -m torch.distributed.run --master-addr=127.0.0.1 "
            "--nproc-per-node=4 --no-python",
        ),
    ],
    ids=lambda value: value if " " not in value else "",
)
def test_launchers_on_one_node(cli, simulate, launcher, command):
    sim = simulate(BOARDS.format(4), noise_w=0)
    assert_whole_job(cli, [sim], [*LOOPBACK, *command.split(), *task(cli, 3)], launcher, 4)
