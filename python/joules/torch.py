"""The energy of each layer of a PyTorch model.

with joules.torch.layers(meter, model) as layers:
    train()
print(layers)

At any moment the work belongs to one place in the tree of modules, and to one direction. A window
is open for that place, for each module above it and for each of their types. The meter's fit does
the rest, so a parent or a type has a figure of its own, which is not a sum of its layers'.

Module hooks follow the forward pass. PyTorch's backward hooks would forbid in-place operations, so
each node of the autograd graph is instead marked with the place that made it.
"""

from __future__ import annotations

import functools
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from ._hooks import Guarded, ModuleHook, guarded
from ._layer_tables import BACKWARD, FORWARD, layer_table, layers_text

if TYPE_CHECKING:
    from ._meter import Meter
    from ._table import Table
    from ._window import Window

__all__ = ["Layers", "layers"]

_NAME_LIMIT = 1000  # Past 1,024 names, a meter puts a name's first window in the phase "(other)".
_CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict)


@dataclass(frozen=True, eq=False)
class _Place:
    """A module under one of its names. One that is shared has a place for each."""

    path: tuple[str, ...]
    module: weakref.ref[Any]  # The figures must not keep a deleted model on the GPU.
    kind: str
    parents: tuple[str, ...]  # The modules that it is in, and itself if it holds any.
    types: tuple[str, ...]  # Those of the same modules, and its own.
    layer: str  # The name of the work that it does itself.


def _places(
    module: Any, path: tuple[str, ...], depth: int, above: _Place | None = None
) -> Iterator[_Place]:
    # named_children() would give a shared module once. TorchScript's modules take no hooks.
    children = [
        (name, child)
        for name, child in module._modules.items()
        if child is not None and not isinstance(child, torch.jit.ScriptModule)
    ]
    name, kind = ".".join(path), type(module).__name__
    parents, types = (above.parents, above.types) if above else ((), ())
    if above and type(module) not in _CONTAINERS:
        types = (*types, f"{path[0]}:{kind}")
    if not children or len(path) > depth:
        yield _Place(path, weakref.ref(module), kind, parents, types, name)
        return
    place = _Place(path, weakref.ref(module), kind, (*parents, name), types, f"{name} (own)")
    yield place
    for child_name, child in children:
        yield from _places(child, (*path, child_name), depth, place)


def _names(place: _Place) -> tuple[str, ...]:
    return (*place.parents, *place.types, place.layer)


def _name_count(places: list[_Place]) -> int:
    return 2 * len({name for place in places for name in _names(place)})


def _deepest_places(model: Any, name: str) -> list[_Place]:
    """Goes as far down the tree as the meter has names for."""
    places = list(_places(model, (name,), 0))
    while True:
        deeper = list(_places(model, (name,), max(len(place.path) for place in places)))
        if len(deeper) == len(places) or _name_count(deeper) > _NAME_LIMIT:
            return places
        places = deeper


def _shared_length(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second)) if one != other)
    return next(differing, min(len(first), len(second)))


def _graph_nodes(value: Any) -> Iterator[Any]:
    """The nodes that made the tensors in a module's arguments or result."""
    if isinstance(value, torch.Tensor):
        yield value.grad_fn
    elif isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _graph_nodes(item)
    elif hasattr(type(value), "__dataclass_fields__"):
        yield from _graph_nodes([getattr(value, name, None) for name in value.__dataclass_fields__])


def _in_backward_pass() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


_Position = tuple[_Place, str]  # With a direction.


class Layers(Guarded):
    """Hooks on a model, until `remove()` or the end of a `with` block. From `layers()`."""

    def __init__(self, meter: Meter, model: Any, depth: int | None, name: str) -> None:
        if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
            raise TypeError(f"give a torch.nn.Module that is not scripted, not {type(model)!r}")
        if depth is not None and (not isinstance(depth, int) or depth < 0):
            raise ValueError(f"depth must be None, or 0 or more, not {depth!r}")
        meter.window(name)  # Checks the name now, and not in a hook.
        self._meter = meter
        self._places = (
            _deepest_places(model, name) if depth is None else list(_places(model, (name,), depth))
        )
        self._places_of: dict[int, list[_Place]] = {}
        for place in self._places:
            self._places_of.setdefault(id(place.module()), []).append(place)
        self._thread = threading.get_ident()
        self._lock = threading.Lock()  # Autograd has a thread for each GPU.
        self._mark = object()  # The key of our mark on a node.
        self._position: _Position | None = None
        self._calls: list[tuple[_Place, _Position | None]] = []  # Each with where it returns to.
        self._windows: dict[str, Window] = {}
        self.hook_s = 0.0
        """The time spent in the hooks, apart from waiting. The GPU has nothing to do in it."""
        self.waits = 0
        """How often the hooks have waited for the GPU."""
        self._handles: list[Any] = []
        enter, leave = ModuleHook(self._enter), ModuleHook(self._leave)
        for places in self._places_of.values():
            module: Any = places[0].module()
            self._handles += [
                module.register_forward_pre_hook(enter, prepend=True, with_kwargs=True),
                module.register_forward_hook(leave, always_call=True),
            ]

    # ---- Windows ----

    def _move(self, position: _Position | None, *, wait: bool = True) -> None:
        """Makes the open windows those of `position`, once the GPU has done what came before."""
        run = self._meter._run
        if position == self._position or not self._handles or run.stopped() or run.inherited():
            return
        if wait:
            start_s = time.perf_counter()
            run.drain("auto")
            self.hook_s -= time.perf_counter() - start_s
            self.waits += 1
        names = [f"{name} {position[1]}" for name in _names(position[0])] if position else []
        with self._lock:
            self._position = position
            for name in reversed([name for name in self._windows if name not in names]):
                self._windows.pop(name).end()
            for name in names:
                if name not in self._windows:
                    self._windows[name] = self._meter.begin(name, sync=None)

    def _forget(self) -> None:
        """Drops what an exception left open, since nothing says when that ended."""
        with self._lock:
            self._position, self._calls = None, []
            while self._windows:
                self._windows.popitem()[1].cancel()

    # ---- Hooks ----

    def _is_ours(self, module: Any) -> bool:
        """DataParallel's replicas share the hooks. Checkpointing calls modules from autograd."""
        on_our_thread = threading.get_ident() == self._thread or _in_backward_pass()
        return id(module) in self._places_of and on_our_thread

    @guarded
    def _enter(self, module: Any, args: Any, kwargs: Any) -> None:
        if not self._is_ours(module):
            return
        start_s = time.perf_counter()
        starts_afresh = not self._calls or module is self._places[0].module()
        if starts_afresh and not _in_backward_pass():
            self._forget()
        caller = self._position[0] if self._position else None
        self._mark_nodes((args, kwargs), caller)
        place = max(
            self._places_of[id(module)],
            key=lambda place: _shared_length(place.path, caller.path if caller else ()),
        )
        self._calls.append((place, self._position))
        self._move((place, FORWARD))
        self.hook_s += time.perf_counter() - start_s

    @guarded
    def _leave(self, module: Any, args: Any, output: Any) -> None:
        if (
            not self._is_ours(module)
            or not self._calls
            or self._calls[-1][0].module() is not module
        ):
            return
        start_s = time.perf_counter()
        place, caller = self._calls.pop()
        # After an exception the GPU may be broken or stuck, and a wait would hide the cause.
        self._move(caller, wait=output is not None or sys.exc_info()[1] is None)
        self._mark_nodes(output, place)
        self.hook_s += time.perf_counter() - start_s

    def _mark_nodes(self, tensors: Any, place: _Place | None) -> None:
        """Gives `place` the nodes behind `tensors` that no place has yet."""
        hook = functools.partial(self._enter_node, place)
        nodes = list(_graph_nodes(tensors))
        while nodes:
            node = nodes.pop()
            # A node that accumulates a parameter's gradient can outlive the graph.
            if node is None or hasattr(node, "variable") or self._mark in node.metadata:
                continue
            node.metadata[self._mark] = True
            node.register_prehook(hook)
            nodes += [earlier for earlier, _ in node.next_functions]

    def _enter_node(self, place: _Place | None, gradients: Any) -> None:
        position = (place, BACKWARD) if place else None
        if position != self._position and self._handles:
            self._move_backward(position)

    @guarded
    def _move_backward(self, position: _Position | None) -> None:
        start_s = time.perf_counter()
        self._move(position)
        torch.autograd.Variable._execution_engine.queue_callback(self._end_backward)
        self.hook_s += time.perf_counter() - start_s

    @guarded
    def _end_backward(self) -> None:
        """A module may take gradients in its forward pass, which then goes on."""
        start_s = time.perf_counter()
        self._move((self._calls[-1][0], FORWARD) if self._calls else None)
        self.hook_s += time.perf_counter() - start_s

    def remove(self) -> None:
        """Takes the hooks off the model. The figures stay readable."""
        while self._handles:
            self._handles.pop().remove()
        self._forget()

    def end_run(self) -> None:
        self.remove()

    def __enter__(self) -> Layers:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    # ---- Figures ----

    def by_layer(self) -> Table:
        """Each layer, and each parent's own work, with the most energy first. None overlap."""
        return layer_table(
            self._meter.phases(), {place.layer: place.kind for place in self._places}
        )

    def by_parent(self) -> Table:
        """Each module that holds others, with all that they did."""
        kinds = {".".join(place.path): place.kind for place in self._places}
        parents = {name: kinds[name] for place in self._places for name in place.parents}
        return layer_table(self._meter.phases(), parents)

    def by_type(self) -> Table:
        """All the modules of each class, with all that those inside them did."""
        types = {name: name.rpartition(":")[2] for place in self._places for name in place.types}
        return layer_table(self._meter.phases(), types)

    def __str__(self) -> str:
        tables = {"layer": self.by_layer(), "parent": self.by_parent(), "type": self.by_type()}
        return layers_text(tables, self.hook_s, self.waits)


def layers(meter: Meter, model: Any, *, depth: int | None = None, name: str = "model") -> Layers:
    """Measures the forward and backward passes of each of a model's modules, from now on.

    Args:
        depth: How far below the model to go. Default: as far as keeps to 1,000 names of phases.
        name: Stands for the model in those names. Each model on one meter needs its own.
    """
    return Layers(meter, model, depth, name)
