"""joules.torch.layers(), on a real PyTorch."""

import copy
import pickle
import sys
import time
import types
import weakref

import joules
from paths import WORKLOADS
from sdk_child import close_to, in_child, marks, raises

pytestmark = marks("frameworks")


def counts(meter, table):
    """How many windows each row has had in each direction."""
    found = {name: phase.count for name, phase in meter.phases().items()}
    return {n: (found.get(f"{n} forward", 0), found.get(f"{n} backward", 0)) for n in table["name"]}


def rows_in(table):
    return [types.SimpleNamespace(**row) for row in table.rows()]


def hooks_of(model):
    return [hook for m in model.modules() for hook in (*m._forward_hooks, *m._forward_pre_hooks)]


def check_known_powers_behind_a_queue():
    sys.path.append(str(WORKLOADS))
    import layered_model

    gpu = layered_model.Gpu()
    model = layered_model.network(gpu)
    with joules.Meter(sync=None) as meter, joules.torch.layers(meter, model) as layers:
        layered_model.train(model, gpu, 30)
    del sys.modules["mlx.core"]
    true_j, rows = gpu.true_j(), rows_in(layers.by_layer())
    assert {row.type for row in rows[:4]} == {"MLP", "Attention"}
    assert [row.energy_j for row in rows] == sorted((row.energy_j for row in rows), reverse=True)

    def check(row, belongs):
        for direction in ("forward", "backward"):
            truth_j = sum(j for (name, d), j in true_j.items() if d == direction and belongs(name))
            phase = meter.phases()[f"{row.name} {direction}"]
            assert phase.energy_j == getattr(row, f"{direction}_j")
            # The truth leaves out the idle time in which a wait returns.
            assert abs(phase.energy_j - truth_j) < phase.error_j + 0.1 * truth_j, (row, truth_j)

    for row in rows[:4]:
        check(row, row.name.__eq__)
    kinds = {row.type: row for row in rows_in(layers.by_type())}
    for kind in ("MLP", "Attention"):
        check(kinds[kind], lambda name, kind=kind: name.endswith(kind.lower()))
        assert kinds[kind].basis == "separated"
    # By time alone, attention would have more.
    assert kinds["MLP"].energy_j > kinds["Attention"].energy_j
    whole, *blocks = rows_in(layers.by_parent())
    assert whole.name == "model" and {row.name for row in blocks} == {"model.0", "model.1"}
    for row in blocks:
        check(row, lambda name, row=row: name.startswith(row.name))
    assert close_to(sum(row.energy_j for row in rows), whole.energy_j, 0.05)

    text = str(layers)
    assert "separated" in text and f"waited for the GPU {layers.waits} times" in text
    assert 0 < layers.hook_s < 0.5 * whole.duration_s and not hooks_of(model)


def check_shared_modules_in_place_operations_and_checkpointing():
    import torch
    from torch.utils.checkpoint import checkpoint

    class Block(torch.nn.Module):
        def __init__(self, activation, reentrant):
            super().__init__()
            self.linear, self.activation = torch.nn.Linear(2, 2), activation
            self.unused, self.reentrant = torch.nn.Tanh(), reentrant

        def inner(self, x):
            return self.activation(self.linear(self.linear(x)))

        def forward(self, *, x):
            if self.reentrant is None:
                return {"y": [self.inner(x)]}
            return {"y": [checkpoint(self.inner, x, use_reentrant=self.reentrant)]}

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            shared = torch.nn.ReLU(inplace=True)
            self.blocks = torch.nn.ModuleList(Block(shared, r) for r in (None, True, False))

        def forward(self, x):
            for block in self.blocks:
                x = x + block(x=x)["y"][0]
            return x

    model = Model()
    plain = copy.deepcopy(model)
    plain(torch.ones(2)).sum().backward()
    with joules.Meter() as meter, joules.torch.layers(meter, model) as layers:
        model(torch.ones(2)).sum().backward()
        assert not meter._run.begun and not layers.disabled
    for ours, theirs in zip(model.parameters(), plain.parameters()):
        assert torch.equal(ours.grad, theirs.grad)
    found = counts(meter, layers.by_layer())
    for block, passes in enumerate((1, 2, 2)):  # Checkpointing runs the forward pass again.
        assert found[f"model.blocks.{block}.linear"][0] == 2 * passes, found
        assert found[f"model.blocks.{block}.activation"][0] == passes, found
        assert found[f"model.blocks.{block}.activation"][1] >= 1, found
    assert found["model.blocks.0.linear"] == (2, 1)
    assert not any("unused" in name for name in found)
    assert "model.blocks" in counts(meter, layers.by_parent())
    assert counts(meter, layers.by_type())["model:ReLU"][0] == 5
    assert set(layers.by_layer()["basis"]) >= {"apportioned"} and "apportioned by time" in str(
        layers
    )


def check_exceptions_and_removal():
    import torch

    class Failing(torch.nn.Module):
        error = None

        def forward(self, x):
            if self.error:
                raise self.error
            return x * 2

    model, one = torch.nn.Sequential(torch.nn.Linear(1, 1), Failing()), torch.ones(1)
    with joules.Meter() as meter:
        layers = joules.torch.layers(meter, model)
        assert str(layers) == "The model has not been called."
        for model[1].error in (ValueError, KeyboardInterrupt):
            with raises(model[1].error):
                model(one)
            time.sleep(1)
        model[1].error = None
        y = model(one)
        y.grad_fn.register_hook(lambda *_: 1 / 0)
        with raises(ZeroDivisionError):
            y.backward()
        time.sleep(1)
        y = model(one)
        assert not meter._run.begun

        saved = pickle.dumps(model[0])
        assert b"joules.torch" not in saved and 2 * pickle.loads(saved)(one) == y
        layers.remove()
        y.backward()
        assert not hooks_of(model) and not meter._run.begun and not layers.disabled
    assert layers.by_parent()["duration_s"][0] < 1
    assert counts(meter, layers.by_layer())["model.1"] == (3, 0)


def check_depth_and_bad_arguments():
    import torch

    def stack(count, make):
        return torch.nn.Sequential(*(make() for _ in range(count)))

    model = stack(30, lambda: stack(30, torch.nn.Tanh))
    with joules.Meter() as meter:
        for name, depth, count in (("auto", None, 31), ("whole", 0, 1)):
            with joules.torch.layers(meter, model, depth=depth, name=name) as layers:
                model(torch.ones(1))
            assert len(layers.by_layer()["name"]) == count
        small = stack(2, torch.nn.Tanh)
        with joules.torch.layers(meter, small) as layers:
            compiled = torch.compile(small, backend="eager")
            assert compiled(torch.ones(1)) == torch.ones(1).tanh().tanh()
        assert counts(meter, layers.by_type()) == {"model:Tanh": (2, 0)}
        with raises(TypeError, "torch.nn.Module"):
            joules.torch.layers(meter, len)
        with raises(ValueError, "depth"):
            joules.torch.layers(meter, model, depth=-1)
        layers, reference = joules.torch.layers(meter, model), weakref.ref(model)
        del model
        assert reference() is None


@in_child()
def test_layers():
    """One interpreter for all, since importing PyTorch is much of their time."""
    check_known_powers_behind_a_queue()
    check_shared_modules_in_place_operations_and_checkpointing()
    check_exceptions_and_removal()
    check_depth_and_bad_arguments()
