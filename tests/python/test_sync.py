"""`sync` on GPUs, with small stand-ins for the calls that it makes on each framework."""

import os
import sys
import time
from types import ModuleType, SimpleNamespace

import joules
from sdk_child import in_child, python_calls, raises

FOUR = "datacenter*4"


def module(name, **attributes):
    sys.modules[name] = made = ModuleType(name)
    vars(made).update(attributes)
    return made


def fake_torch():
    state = SimpleNamespace(contexts=set(), waits=[], capturing=False, compiling=False)

    def synchronize(gpu):
        assert cuda._initialized and gpu in state.contexts, "this would create a context"
        assert not state.capturing, "this would ruin the capture"
        state.waits.append(gpu)

    def use(*gpus):
        cuda._initialized = True
        state.contexts.update(gpus)

    cuda = module(
        "torch.cuda",
        _initialized=False,
        is_initialized=lambda: cuda._initialized,
        device_count=lambda: 4,
        is_current_stream_capturing=lambda: state.capturing,
        synchronize=synchronize,
    )
    module(
        "torch",
        cuda=cuda,
        compiler=SimpleNamespace(is_compiling=lambda: state.compiling),
        _C=SimpleNamespace(_cuda_hasPrimaryContext=lambda gpu: gpu in state.contexts),
    )
    state.use, state.cuda = use, cuda
    return state


def fake_cupy():
    state = SimpleNamespace(context=None, gpu=0, waits=[], capturing=False)

    class CUDADriverError(RuntimeError):
        pass

    def current_context():
        if state.context is None:
            raise CUDADriverError("CUDA_ERROR_NOT_INITIALIZED")
        return state.context

    def synchronize():
        assert state.context, "this would create a context"
        state.waits.append(state.gpu)

    runtime = SimpleNamespace(
        is_hip=False, getDevice=lambda: state.gpu, deviceSynchronize=synchronize
    )
    cuda = SimpleNamespace(
        driver=SimpleNamespace(ctxGetCurrent=current_context, CUDADriverError=CUDADriverError),
        runtime=runtime,
        get_current_stream=lambda: SimpleNamespace(is_capturing=lambda: state.capturing),
    )
    module("cupy", cuda=cuda)
    return state


def waits_of(window, state):
    state.waits.clear()
    with window:
        pass
    return state.waits[:]


@in_child(FOUR)
def test_auto_follows_torch_from_import_to_each_gpu():
    meter = joules.Meter()
    meter.begin("x").end()
    assert python_calls(meter.window("x")) == []
    assert not {"torch", "jax", "cupy"} & set(sys.modules)

    torch = fake_torch()
    assert waits_of(meter.window("x"), torch) == []
    assert python_calls(meter.window("x")) == []
    with meter.window("x"):
        torch.use(2)
    assert torch.waits == [2]
    torch.use(3)
    assert waits_of(meter.step(), torch) == [2, 3, 2, 3]
    assert waits_of(joules.Meter(gpus=[0, 3]).step(), torch) == [3, 3]

    del sys.modules["torch"]._C._cuda_hasPrimaryContext
    torch.cuda.memory_reserved = lambda gpu: 2**21 * (gpu in torch.contexts)
    assert waits_of(meter.step(), torch) == [2, 3, 2, 3]

    torch.waits.clear()
    meter.close()
    meter.close()
    assert torch.waits == [2, 3]


@in_child(FOUR)
def test_the_drivers_numbers_are_not_taken_for_the_frameworks():
    os.environ["CUDA_VISIBLE_DEVICES"] = "3"
    torch = fake_torch()
    torch.use(0)
    assert waits_of(joules.Meter(numbering="physical", gpus=[3]).step(), torch) == [0, 0]


@in_child("datacenter,pascal")
def test_every_gpu_in_use_is_waited_for_if_cuda_may_order_them_otherwise():
    torch = fake_torch()
    torch.use(0)
    assert waits_of(joules.Meter(gpus=[1]).step(), torch) == [0, 0]


@in_child(None)
def test_torch_is_waited_for_on_an_intel_gpu():
    torch, meter = fake_torch(), joules.Meter()
    xpu = sys.modules["torch"].xpu = module(
        "torch.xpu",
        _initialized=False,
        is_initialized=lambda: xpu._initialized,
        device_count=lambda: 2,
        memory_reserved=lambda gpu: 2**21 * gpu,
        synchronize=torch.waits.append,
    )
    assert waits_of(meter.window("x"), torch) == python_calls(meter.window("x")) == []
    xpu._initialized = True
    for sync in ("auto", "torch"):
        assert waits_of(meter.window("x", sync=sync), torch) == [1, 1]


def fake_mps(torch, available):
    def allocated():
        assert available, "this raises where there is no such device"
        return torch.mps_bytes

    torch.mps_bytes = 0
    module(
        "torch.mps", current_allocated_memory=allocated, synchronize=lambda: torch.waits.append(0)
    )
    mps = SimpleNamespace(is_available=lambda: available)
    sys.modules["torch"].backends = SimpleNamespace(mps=mps)


@in_child(None)
def test_torch_is_waited_for_on_an_apple_gpu_once_it_holds_memory():
    torch, meter = fake_torch(), joules.Meter()
    fake_mps(torch, True)
    assert waits_of(meter.window("x"), torch) == []
    torch.mps_bytes = 4096
    for sync in ("auto", "torch"):
        assert waits_of(meter.window("x", sync=sync), torch) == [0, 0]


@in_child()
def test_a_torch_without_an_apple_gpu_is_asked_only_once():
    torch, meter = fake_torch(), joules.Meter()
    fake_mps(torch, False)
    assert waits_of(meter.window("x"), torch) == python_calls(meter.window("x")) == []


@in_child(None)
def test_mlx_is_waited_for_on_a_gpu():
    meter, mlx, device = joules.Meter(), SimpleNamespace(waits=[]), SimpleNamespace(type="cpu")
    calls = {"default_device": lambda: device, "synchronize": lambda: mlx.waits.append(0)}
    module("mlx", core=module("mlx.core", gpu="gpu", **calls))
    assert waits_of(meter.window("x"), mlx) == []
    device.type = "gpu"
    for sync in ("auto", "mlx"):
        assert waits_of(meter.window("x", sync=sync), mlx) == [0, 0]


@in_child()
def test_the_wait_at_the_start_is_outside_the_window_and_the_one_at_the_end_inside():
    torch, meter, times = fake_torch(), joules.Meter(), []
    torch.use(0)
    torch.cuda.synchronize = lambda gpu: times.append(time.sleep(0.02) or time.monotonic())
    with meter.window("x") as window:
        pass
    result = window.result()
    assert times[0] <= result.start_s < times[1] <= result.start_s + result.duration_s


@in_child()
def test_overrides_and_the_edges_that_never_wait():
    torch = fake_torch()
    torch.use(0)
    auto, never = joules.Meter(), joules.Meter(sync=None)
    assert waits_of(never.window("x"), torch) == []
    assert waits_of(never.window("x", sync="torch"), torch) == [0, 0]
    assert waits_of(never.step(sync="auto"), torch) == [0, 0]
    assert waits_of(auto.window("x", sync=None), torch) == []

    for reason in ("capturing", "compiling"):
        setattr(torch, reason, True)
        assert waits_of(auto.window("x"), torch) == []
        assert waits_of(auto.window("x", sync="torch"), torch) == []
        setattr(torch, reason, False)

    now = time.monotonic()
    auto.begin("x", at=now).end(at=now)
    assert torch.waits == []
    with raises(KeyError), auto.window("x"):
        raise KeyError
    assert torch.waits == [0]

    if os.fork() == 0:
        os._exit(len(waits_of(auto.window("x"), torch)))
    assert os.wait()[1] == 0


@in_child()
def test_a_failing_wait_is_raised_but_still_ends_the_window_and_the_run():
    def fail(gpu):
        raise RuntimeError("device-side assert")

    torch, meter = fake_torch(), joules.Meter(output="run.jsonl")
    torch.use(0)
    with raises(RuntimeError, "device-side"), meter.window("x") as window:
        torch.cuda.synchronize = fail
    assert window.result().settled
    with raises(RuntimeError, "device-side"):
        meter.begin("never begun")
    with raises(RuntimeError, "device-side"):
        meter.close()
    assert list(meter.phases()) == ["x"]
    assert joules.load("run.jsonl")[-1]["type"] == "session_end"


@in_child(FOUR)
def test_cupy_is_waited_for_once_it_has_a_context():
    meter = joules.Meter(gpus=[0, 1])
    meter.begin("x").end()
    cupy = fake_cupy()
    for cupy.context in (None, 0):
        assert waits_of(meter.window("x"), cupy) == []
        assert waits_of(meter.window("x", sync="cupy"), cupy) == []
    cupy.context, cupy.gpu = 0xC0DE, 1
    assert waits_of(meter.window("x"), cupy) == [1, 1]
    cupy.gpu = 2
    assert waits_of(meter.window("x"), cupy) == []

    cupy.gpu, torch = 0, fake_torch()
    torch.use(0)
    for capturer in (cupy, torch):
        capturer.capturing = True
        assert waits_of(meter.window("x"), cupy) == waits_of(meter.window("x"), torch) == []
        capturer.capturing = False
    assert waits_of(meter.window("x", sync="cupy"), torch) == []
    assert cupy.waits == [0, 0]


@in_child()
def test_auto_waits_for_jax_only_on_a_gpu():
    def donated():
        raise RuntimeError("Array has been deleted")

    def start(platform):
        bridge._backends[platform] = SimpleNamespace(platform=platform, live_arrays=lambda: arrays)
        bridge._default_backend = bridge._backends[platform]

    meter, jax = joules.Meter(), SimpleNamespace(waits=[])
    arrays = [
        SimpleNamespace(block_until_ready=donated, is_deleted=lambda: True),
        SimpleNamespace(block_until_ready=lambda: jax.waits.append("array")),
    ]
    bridge = module("jax._src.xla_bridge", _backends={}, _default_backend=None)
    assert waits_of(meter.window("x"), jax) == []
    start("cpu")
    assert waits_of(meter.window("x"), jax) == []
    assert python_calls(meter.window("x")) == []
    bridge._backends.clear()
    for platform in ("gpu", "METAL", "sycl"):
        start(platform)
        assert waits_of(meter.window("x"), jax) == ["array", "array"]
        bridge._backends.clear()


@in_child()
def test_a_named_framework_that_is_missing_is_a_clear_error():
    meter = joules.Meter()
    for name in ("torch", "jax", "cupy", "mlx"):
        sys.modules[name] = None
        with raises(ImportError, f'sync="{name}" needs {name}'):
            joules.Meter(sync=name, output="run.jsonl")
        with raises(ImportError, "Install it"):
            meter.window("x", sync=name)
    assert not os.path.exists("run.jsonl")
    assert meter.begin("x").end().result().settled
