"""Records the ATen calls of a running function as the steps of a program."""

from __future__ import annotations

import contextlib
import keyword
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from . import _private
from ._private import Overload
from .calls import DTYPES, Call, parameters
from .memory import Footprint, meeting
from .meta import needs_values, run_with_values
from .nests import tensors_in
from .steps import Location, Move, Operation, Step

_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, Path(__file__).parent))
_MODULE_CLASSES = f"{Path(torch.__file__).parent}/nn/modules/"
_RESERVED = {"aten", "torch", "inf", "nan", "rank", "redistribute", "dtensor", "R", "S", "P"}
#: These make no tensor, only hand a constant to autograd, or do what `.data =` does.
_UNRECORDED = ("profiler.", "aten.lift_fresh.", "aten.sym_", "aten.is_", "prim.", "aten.set_.")
_ONLY_UNSHARDED = (
    "export takes the unsharded model, and shards it as `placements` says; for code that is already distributed, "
    "use `shardsim verify`"
)


@dataclass(frozen=True)
class Input:
    tensor: torch.Tensor
    #: A copy of the values that it had when first used.
    values: torch.Tensor
    footprint: Footprint
    #: What the user calls it.
    label: str


@dataclass
class _Known:
    #: Kept so that no id is used twice.
    tensor: torch.Tensor
    name: str
    footprint: Footprint = field(init=False)

    def __post_init__(self) -> None:
        self.footprint = Footprint.of(self.tensor)


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_fractional(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


class Recorder:
    """Call `record` in the place of each op. A tensor that no recorded call made becomes an input."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.inputs: dict[str, Input] = {}
        #: What the user calls a tensor or a module, by its id.
        self.labels: dict[int, str] = {}
        #: For each name, the storage that it shows; and those that were written, with where that first happened.
        self.storages: dict[str, torch.UntypedStorage] = {}
        self.written: dict[torch.UntypedStorage, Location] = {}
        #: Labelled tensors that were given another's elements before they were used.
        self.replaced: list[torch.Tensor] = []
        #: By the id of an optimizer's tensor, the parameter that it belongs to.
        self.state_of: dict[int, torch.Tensor] = {}
        self._known: dict[int, _Known] = {}
        self._names: dict[Footprint, str] = {}
        self._made: set[torch.UntypedStorage] = set()
        self._labelled: dict[int, Footprint] = {}
        self._first_labelled: dict[Footprint, torch.Tensor] = {}
        self._taken = set(_RESERVED)
        self._forward_locations: dict[int, Location] = {}
        self._paused = False

    def label(self, tensor: torch.Tensor, label: str) -> None:
        self.labels.setdefault(id(tensor), label)
        if (
            not isinstance(tensor, DTensor)
            and not torch.nn.parameter.is_lazy(tensor)
            and tensor.layout == torch.strided
        ):
            footprint = self._labelled.setdefault(id(tensor), Footprint.of(tensor))
            self._first_labelled.setdefault(footprint, tensor)

    def label_module(self, module: torch.nn.Module, prefix: str = "") -> None:
        for name, inner in module.named_modules(prefix=prefix):
            self.labels.setdefault(id(inner), name)
            if isinstance(inner, torch.nn.parallel.DistributedDataParallel) or _private.is_fsdp(inner):
                raise ValueError(f"{name or 'the model'} is a {type(inner).__name__}; {_ONLY_UNSHARDED}")
        for name, tensor in (*module.named_parameters(prefix), *module.named_buffers(prefix)):
            self.label(tensor, name)

    def label_state(self, optimizer: torch.optim.Optimizer) -> None:
        """Names what the optimizer keeps from earlier steps after the parameters."""
        for parameter, state in optimizer.state.items():
            for key, value in state.items() if id(parameter) in self.labels else ():
                if isinstance(value, torch.Tensor) and id(value) not in self.labels:
                    self.label(value, f"{self.labels[id(parameter)]}.{key}")
                    self.state_of[id(value)] = parameter

    def new_name(self, label: str) -> str:
        name = re.sub(r"^(?=\d)|\W", "_", label, flags=re.ASCII)
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        return name

    def _check_kind(self, tensor: torch.Tensor) -> None:
        if isinstance(tensor, DTensor):
            raise ValueError(
                f"{self.location()}: {self.labels.get(id(tensor), 'a tensor')} is a DTensor; {_ONLY_UNSHARDED}"
            )
        if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
            raise TypeError(f"{self.location()}: shardsim has no {tensor.dtype} tensors of layout {tensor.layout}")

    def _bind(self, tensor: torch.Tensor, name: str) -> str:
        self._check_kind(tensor)
        known = self._known[id(tensor)] = _Known(tensor, name)
        self._names[known.footprint] = name
        self.storages[name] = known.footprint.storage
        return name

    def _add_input(self, tensor: torch.Tensor, footprint: Footprint) -> str:
        if footprint.storage in self._made:
            raise ValueError(f"{self.location()}: a tensor shares memory with an earlier result, but no op made it so")
        label = self.labels.get(id(tensor))
        name = self._bind(tensor, self.new_name(label or f"constant{len(self.inputs)}"))
        self.inputs[name] = Input(tensor, tensor.detach().clone(), footprint, label or name)
        return name

    def name_of(self, tensor: torch.Tensor) -> str:
        """Follows the tensor to the elements that it shows now, which `.data =` may have changed."""
        self._check_kind(tensor)
        known, footprint = self._known.get(id(tensor)), Footprint.of(tensor)
        if known and known.footprint == footprint:
            return known.name
        was_replaced = known is not None or self._labelled.get(id(tensor), footprint) != footprint
        name, owner = self._names.get(footprint), self._first_labelled.get(footprint)
        if was_replaced and name is None and owner is not None and Footprint.of(owner) == footprint:
            name = self._add_input(owner, footprint)
        # Two inputs on the same elements stay two, since each has placements of its own.
        if name is None or (name in self.inputs and not was_replaced):
            return self._add_input(tensor, footprint)
        if known is None and id(tensor) in self._labelled:
            self.replaced.append(tensor)
        return self._bind(tensor, name)

    def names_if_known(self, tensors: Sequence[torch.Tensor]) -> set[str]:
        return {self._known[id(tensor)].name for tensor in tensors if id(tensor) in self._known}

    def location(self) -> Location:
        node = _private.running_autograd_node()
        if node in self._forward_locations:
            forward = self._forward_locations[node]
            return Location(forward.file, forward.line, forward.module, backward=True)
        module = ""
        for frame in _stack():
            file = frame.f_code.co_filename
            if not file.startswith(_LIBRARIES):
                return Location(file, frame.f_lineno, module or self._enclosing_module(frame), node is not None)
            if not module and file.startswith(_MODULE_CLASSES):
                module = self.labels.get(id(frame.f_locals.get("self")), "")
        return Location("?", 0, module)

    def _enclosing_module(self, frame: FrameType | None) -> str:
        """For an op in the `forward` of a module of the user's own."""
        while frame is not None:
            if frame.f_code.co_filename.startswith(_MODULE_CLASSES):
                return self.labels.get(id(frame.f_locals.get("self")), "")
            frame = frame.f_back
        return ""

    def _locate_step(self) -> Location:
        location = self.location()
        if not location.backward:
            self._forward_locations.setdefault(_private.newest_autograd_node(), location)
        return location

    def _name_results(self, result: Any, written: list[torch.Tensor]) -> tuple[str, list[str]]:
        """The left side of the line, and the name of each tensor in the result. A written tensor keeps its name."""
        results = list(result) if isinstance(result, (list, tuple)) else [result]
        if all(any(item is tensor for tensor in written) for item in tensors_in(results)):
            return "", [self._known[id(item)].name for item in tensors_in(results)]
        stem = f"t{len(self.steps) + 1}"
        labels = [stem] if isinstance(result, torch.Tensor) else [f"{stem}_{index}" for index in range(len(results))]
        targets = [self.new_name(label) for label in labels]
        names = [self._bind(item, name) for item, name in zip(results, targets) if isinstance(item, torch.Tensor)]
        return f"{', '.join(targets)}{',' if len(targets) == 1 and results[0] is not result else ''} = ", names

    def _with_dtype_spelled(self, call: Call, result: Any) -> Call:
        """The engine's default dtype is float32, so a call that took another from PyTorch's default has to name it."""
        default, made = torch.get_default_dtype(), next(tensors_in(result), None)
        if default == torch.float32 or made is None or made.dtype != default or call.written:
            return call
        if any(map(_is_fractional, call.tensors)) or any(isinstance(one, torch.dtype) for one in call.named.values()):
            return call
        if "dtype" in parameters(call.op):
            return Call(call.op, call.args, call.kwargs | {"dtype": default})
        cast = [self.record(_private.TO_COPY, (tensor,), {"dtype": default}) for tensor in call.tensors]
        return Call(call.op, *call.arguments(cast))

    def _run(self, call: Call, reads: Sequence[str], location: Location) -> Any:
        try:
            return call.op(*call.args, **call.kwargs)
        except RuntimeError as error:
            if not needs_values(call, error):
                raise
        return run_with_values(call, reads, self.steps, self.storages, self.inputs, location)

    def record(self, op: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._paused or str(op).startswith(_UNRECORDED):
            return op(*args, **kwargs)
        location = self._locate_step()
        if "c10d" in op.namespace or op.namespace == "_dtensor":
            raise ValueError(f"{location}: {op} is a collective; {_ONLY_UNSHARDED}")
        call = Call(op, args, kwargs)
        reads = [self.name_of(tensor) for tensor in call.tensors]
        before = [self._known[id(tensor)].footprint for tensor in call.tensors]
        result = self._run(call, reads, location)
        if (spelled := self._with_dtype_spelled(call, result)) is not call:
            call, reads = spelled, [self.name_of(tensor) for tensor in spelled.tensors]
            before = [Footprint.of(tensor) for tensor in call.tensors]
        for slot in call.written:
            if torch.Tag.inplace_view not in op.tags:
                self.written.setdefault(before[slot].storage, location)
            if Footprint.of(call.tensors[slot]) != before[slot]:
                self._names.pop(before[slot], None)
                self._bind(call.tensors[slot], reads[slot])
        targets, results = self._name_results(result, [call.tensors[slot] for slot in call.written])
        self._made |= {self.storages[name] for name in results} - {footprint.storage for footprint in before}
        self.steps.append(Operation.of(call, before, reads, targets, results, location))
        return result

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._paused = True
        try:
            yield
        finally:
            self._paused = False

    def move(self, tensor: torch.Tensor, placements: Sequence[str] = (), back_to: str = "") -> torch.Tensor:
        """Records a redistribution, and gives the copy that stands for its result."""
        with self.paused():
            source, moved = self.name_of(tensor), tensor.clone()
            name = self._bind(moved, self.new_name(f"t{len(self.steps) + 1}"))
        self._made.add(self.storages[name])
        self.steps.append(Move(self._locate_step(), [source], [name], tuple(placements), back_to))
        return moved

    def check_shared_inputs(self) -> None:
        """A scenario's inputs are apart, so a write to one would not show in another."""
        for pair in meeting({name: given.footprint for name, given in self.inputs.items()}):
            first, second = (self.inputs[name] for name in pair)
            where = self.written.get(first.footprint.storage) or self.written.get(second.footprint.storage)
            if where and not first.footprint.interleaves(second.footprint):
                raise ValueError(
                    f"{first.label} and {second.label} share memory, which is written at {where}; "
                    "pass one tensor, and take the views of it inside the function"
                )
