"""The SDK beside the real PyTorch, JAX and CuPy, as far as a CPU allows."""

import runpy
import sys
from ctypes.util import find_library
from importlib.util import find_spec

import joules
import pytest
from paths import ROOT
from sdk_child import in_child, python_calls, rows_of

pytestmark = pytest.mark.frameworks
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
needs_jax = pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
needs_cupy = pytest.mark.skipif(not find_spec("cupy"), reason="CuPy is not installed")


def check_data_loader_workers_use_the_meter_and_leave_its_record_alone():
    import torch

    meter = joules.Meter(output="run.jsonl", sync="torch")

    class Squares(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        @meter.window("in a worker")
        def __getitem__(self, item):
            meter.step().begin()
            if item == 7:
                meter.close()
            return item * item

    loader = torch.utils.data.DataLoader(
        Squares(), batch_size=2, num_workers=2, multiprocessing_context="fork"
    )
    total = 0
    with meter:
        for epoch in range(2):
            with meter.window("epoch"):
                for batch in loader:
                    with meter.step(units=torch.tensor(len(batch))) as step:
                        step.set_metric("mean", batch.float().mean())
                        total += int(batch.sum())
            assert meter.summary().steps == 4 * (epoch + 1)

    assert total == 2 * sum(item * item for item in range(8))
    assert list(meter.phases()) == ["epoch"]
    assert [row["step"] for row in rows_of("run.jsonl", "step")] == list(range(8))
    assert len(rows_of("run.jsonl", "session_end")) == 1
    assert not torch.cuda.is_initialized()


def check_the_example():
    sys.argv = ["torch_training.py"]
    runpy.run_path(str(ROOT / "examples" / sys.argv[0]), run_name="__main__")
    assert {row["name"] for row in rows_of("training.jsonl", "phase")} >= {"forward", "backward"}


def check_windows_survive_torch_compile_and_tracing():
    meter = joules.Meter()
    meter.begin("before the import").end()
    import torch

    torch.set_num_threads(1)

    def function(x, name, sync):
        x = x + 1
        with meter.window(name, sync=sync):
            x = x * 2
        return x - 1

    compiled = torch.compile(function, backend="eager")
    decorated = torch.compile(meter.window("decorated")(lambda x: x * 3), backend="eager")
    for sync in ("auto", "torch"):
        assert compiled(torch.ones(2), "compiled", sync).tolist() == [3, 3]
        assert decorated(torch.ones(2)).tolist() == [3, 3]
    traced = torch.jit.trace(lambda x: function(x, "traced", "torch"), torch.ones(2))
    assert traced(torch.zeros(2)).tolist() == [1, 1]

    phases = meter.phases()
    assert phases["compiled"].count == phases["decorated"].count == 2
    assert "traced" in phases

    # What `sync` uses on a GPU, where a CPU build has it too.
    assert vars(torch.cuda)["_initialized"] is False
    assert torch.compiler.is_compiling() is False
    assert callable(torch.cuda.is_current_stream_capturing)


@needs_torch
@in_child()
def test_torch():
    """One interpreter for all three, since importing PyTorch is most of their time."""
    check_windows_survive_torch_compile_and_tracing()
    check_data_loader_workers_use_the_meter_and_leave_its_record_alone()
    check_the_example()


@needs_jax
@in_child()
def test_jax_is_waited_for_but_never_started():
    import os

    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from jax._src import xla_bridge

    meter = joules.Meter(sync="jax")
    meter.begin("x").end()
    meter.begin("x", sync="auto").end()
    assert not xla_bridge.backends_are_initialized()
    assert vars(xla_bridge)["_default_backend"] is None

    @jax.jit
    def slow(x):
        return jax.lax.fori_loop(0, 20, lambda _, y: jax.numpy.tanh(y @ y), x)

    x = slow(jax.numpy.ones((400, 400))).block_until_ready()
    assert vars(xla_bridge)["_default_backend"] is not None

    def ready_after(sync):
        with meter.window("x", sync=sync):
            y = slow(x)
        ready = y.is_ready()
        y.block_until_ready()
        return ready

    assert all(ready_after("jax") for _ in range(3))
    for sync in (None, "auto"):
        assert not all(ready_after(sync) for _ in range(20))

    @jax.jit
    def traced(x):
        with meter.window("traced"):
            x = slow(x)
        jax.debug.callback(lambda _: meter.begin("callback").end(), x[0, 0])
        return x.sum()

    assert traced(x) == traced(x)
    jax.effects_barrier()
    phases = meter.phases()
    assert (phases["traced"].count, phases["callback"].count) == (1, 2)


@needs_cupy
@pytest.mark.skipif(bool(find_library("cuda")), reason="this machine has a CUDA driver")
@in_child()
def test_cupy_without_a_driver_costs_a_window_nothing():
    meter = joules.Meter(sync="cupy")
    for sync in ("cupy", "auto", "auto"):
        assert meter.begin("x", sync=sync).end().result().settled
    assert python_calls(meter.window("x", sync="auto")) == []

    # What `sync` uses on a GPU.
    cuda = sys.modules["cupy"].cuda
    assert cuda.runtime.is_hip is False
    assert callable(cuda.runtime.getDevice) and callable(cuda.runtime.deviceSynchronize)
    assert callable(cuda.get_current_stream) and callable(cuda.Stream.is_capturing)
