"""Records what enters and leaves each module, forward and backward, and adds nothing to the autograd graph."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from ..torch._private import newest_autograd_node
from . import _private
from .deposits import deposit
from .places import is_user_file, user_place
from .progress import Progress, copy_of
from .protocol import Channel
from .records import Held, ModuleCall, Place, Port

#: Activations only serve to place a fault, so a rank stops copying them after this many bytes in one period.
MOST_BYTES = 1 << 28
MOST_CALLS = 1 << 15


def _tensors_in(nest: Any, depth: int = 0) -> Iterator[torch.Tensor]:
    if isinstance(nest, torch.Tensor):
        yield nest
    elif depth < 4 and isinstance(nest, (list, tuple, Mapping)):
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _tensors_in(item, depth + 1)
    elif depth < 4 and dataclasses.is_dataclass(nest):
        yield from _tensors_in(getattr(nest, "__dict__", None), depth + 1)


@functools.lru_cache(maxsize=1024)
def _end_of(forward: Any) -> Place:
    code = getattr(forward, "__code__", None)
    if code is None or not is_user_file(code.co_filename):
        return None, None
    return code.co_filename, max(line or 0 for _, _, line in code.co_lines())


class Recorder:
    def __init__(self, progress: Progress, channel: Channel) -> None:
        self._progress, self._channel = progress, channel
        self._open: list[int] = []
        self.clear()

    def clear(self) -> None:
        self._bytes = self._ticks = 0
        # One module's output is the next one's input, and is copied once.
        self._copies: dict[int, tuple[weakref.ref[torch.Tensor], tuple[int | None, int], Held]] = {}

    def _port(self, tensor: torch.Tensor, stays: bool) -> Port | None:
        state = _private.version_of(tensor), self._progress.collectives
        known, then, held = self._copies.get(id(tensor), (None, None, None))
        is_current = known is not None and known() is tensor and then == state and state[0] is not None
        if held is None or not is_current or (stays and held.deposit is not None):
            if (held := copy_of(tensor)) is None:
                return None
            self._bytes += held.local.nbytes
            if not stays:
                held = deposit(self._channel, held, key=self._bytes)  # No two copies leave the same count.
            self._copies[id(tensor)] = weakref.ref(tensor), state, held
            self._progress.note_dtype(tensor.dtype)
        return Port(held, is_data=not tensor.requires_grad)

    def _ports(self, tensors: Mapping[int | str, torch.Tensor], stay: bool = False) -> dict[int | str, Port]:
        return {key: port for key, tensor in tensors.items() if (port := self._port(tensor, stay))}

    def is_inside(self, model: int, name: str) -> bool:
        """Whether the innermost call is of this module, or of a wrapper of it."""
        calls = self._progress.period.calls
        return bool(self._open) and (calls[self._open[-1]].model, calls[self._open[-1]].name) == (model, name)

    def outermost_inputs(self) -> list[Held]:
        calls = self._progress.period.calls
        return [port.value for port in calls[self._open[0]].inputs.values()] if self._open else []

    def run(self, module: nn.Module, model: int, name: str, run: Callable[[], Any], args: Any, kwargs: Any) -> Any:
        period = self._progress.period
        if not self._open and (self._bytes > MOST_BYTES or len(period.calls) > MOST_CALLS):
            period.unchecked.add(("some passes' activations", "there are too many in one step to keep"))
            return run()
        inputs: dict[int | str, torch.Tensor] = dict(enumerate(_tensors_in(args)))
        inputs |= {f"{key}{i or ''}": t for key, value in kwargs.items() for i, t in enumerate(_tensors_in(value))}
        self._ticks += 1
        call = ModuleCall(
            model,
            name,
            parent=self._open[-1] if self._open else None,
            trains=period.calls[self._open[0]].trains if self._open else torch.is_grad_enabled(),
            called_at=user_place(),
            ends_at=_end_of(getattr(type(module), "forward", None)),
            ticks=(self._ticks, 0),
            reductions=(period.reductions, 0),
            uses_batch_statistics=_private.uses_batch_statistics(module),
            inputs=self._ports(inputs, stay=not self._open),  # For `outermost_inputs`.
        )
        entries = {
            (tensor.grad_fn, tensor.output_nr) if tensor.grad_fn else id(tensor): call.inputs[key]
            for key, tensor in inputs.items()
            if tensor.requires_grad and key in call.inputs
        }
        first_node = newest_autograd_node() + 1
        self._open.append(len(period.calls))
        period.calls.append(call)
        try:
            result = run()
        finally:
            self._open.pop()
        outputs: dict[int | str, torch.Tensor] = dict(enumerate(_tensors_in(result)))
        call.outputs = self._ports(outputs)
        self._ticks += 1
        call.ticks, call.reductions = (call.ticks[0], self._ticks), (call.reductions[0], period.reductions)
        for key, port in call.outputs.items():
            if node := outputs[key].grad_fn:
                node.register_prehook(functools.partial(self._reaches, port, outputs[key].output_nr))
        if entries:
            self._watch_exits(entries, [tensor.grad_fn for tensor in outputs.values()], first_node)
        return result

    def _add_term(self, port: Port, edge: Hashable, gradient: torch.Tensor | None) -> None:
        held = copy_of(gradient)
        port.terms[edge] = held and deposit(self._channel, held, key=(id(port), edge))
        port.reductions = self._progress.period.reductions

    def _reaches(self, port: Port, index: int, gradients: Any) -> None:
        self._add_term(port, index, gradients[index])

    def _watch_exits(self, entries: dict[Any, Port], nodes: list[Any], first_node: int) -> None:
        """An input's own gradient includes its other uses, so this takes the edges from the module's nodes to it."""
        seen = set()
        while nodes:
            node = nodes.pop()
            if node is None or node in seen or _private.number_of(node) < first_node:
                continue
            seen.add(node)
            exits = []
            for index, edge in enumerate(node.next_functions):
                if port := entries.get(edge) or entries.get(id(getattr(edge[0], "variable", None))):
                    exits.append((index, port))
                else:
                    nodes.append(edge[0])
            if exits:
                node.register_hook(functools.partial(self._leaves, _private.number_of(node), exits))

    def _leaves(self, node: int, exits: list[tuple[int, Port]], gradients: Any, _: Any) -> None:
        for index, port in exits:
            if gradients[index] is not None:
                self._add_term(port, (node, index), gradients[index])
