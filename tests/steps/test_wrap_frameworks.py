"""Real training programs on the CPU, loading the simulated GPU for 350 ms a step."""

import importlib.util
import socket
import sys

import pytest
from cli_harness import SUFFIX, WORKLOADS, check_steps, fields, rows

pytestmark = pytest.mark.frameworks

STEPS = 10
TORCH_LOOP = [str(WORKLOADS / "torch_loop.py"), str(STEPS)]
ACCELERATE = ["-m", "accelerate.commands.launch", "--cpu", "--num_processes=1"]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
DEEPSPEED = [
    *("-m", "deepspeed.launcher.runner", "--num_accelerators=1", "--master_addr=127.0.0.1"),
    *("--master_port={port}", str(WORKLOADS / "deepspeed_loop.py")),
]

# The packages needed, Python's arguments, and whether the steps are on plain lines.
RUNS = {
    "pytorch": (["torch"], [*TORCH_LOOP, "plain"], True),
    "tqdm": (["torch", "tqdm"], [*TORCH_LOOP, "tqdm"], False),
    "trainer": (["transformers", "accelerate"], [WORKLOADS / "hf_trainer.py", str(STEPS)], False),
    "jax": (["jax"], [WORKLOADS / "jax_loop.py", str(STEPS)], True),
    "accelerate": (["accelerate"], [*ACCELERATE, *TORCH_LOOP, "accelerate"], True),
    "torchrun": (["torch"], [*TORCHRUN, *TORCH_LOOP, "ddp"], True),
    "deepspeed": (["deepspeed"], [*DEEPSPEED, str(STEPS)], True),
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("name", RUNS)
def test_steps_of_a_real_run(cli, simulate, tmp_path, record_property, name):
    packages, arguments, plain_lines = RUNS[name]
    for package in packages:
        if not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    sim = simulate("ideal")
    port = str(free_port())
    arguments = [str(word).replace("{port}", port) for word in arguments]
    cli.env.update(
        STEP_ENDS=str(tmp_path / "ends"),
        HF_HUB_OFFLINE="1",
        JAX_PLATFORMS="cpu",
        GLOO_SOCKET_IFNAME="lo",
        PET_MASTER_PORT=port,
        DS_ACCELERATOR="cpu",
        TORCH_EXTENSIONS_DIR=str(tmp_path),
    )
    result = cli.run("wrap", "-o", "r.jsonl", sys.executable, *arguments, timeout=300)
    assert result.returncode == 0, result.stderr.decode()

    steps = rows(tmp_path / "r.jsonl", "step")
    assert fields(result.stderr)["steps"] == str(len(steps))
    if name == "deepspeed":  # It marks a step 0 as it starts.
        assert steps.pop(0)["step"] == 1
    assert [(row["step"], row["step_gap"]) for row in steps] == [
        (n, 1) for n in range(2, STEPS + 1)
    ]
    record_property("mean_step_error", check_steps(sim, tmp_path / "r.jsonl", tmp_path / "ends"))
    assert bool(SUFFIX.search(result.stdout + result.stderr)) == plain_lines
