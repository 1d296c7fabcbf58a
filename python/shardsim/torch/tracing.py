"""Records the ATen calls of a running function as the lines of a program."""

from __future__ import annotations

import keyword
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from . import _private
from ._private import Overload
from .calls import DTYPES, Call
from .nests import tensors_in

_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, Path(__file__).parent))
_MODULE_CLASSES = f"{Path(torch.__file__).parent}/nn/modules/"
_RESERVED = {"aten", "torch", "inf", "nan", "rank", "redistribute", "R", "S", "P"}
#: These make no tensor, or only hand a constant to autograd.
_UNRECORDED = ("profiler.", "aten.lift_fresh.", "aten.sym_", "aten.is_", "prim.")


@dataclass(frozen=True)
class Location:
    """Where in Python a line of the program comes from."""

    file: str
    line: int
    #: The innermost `torch.nn` module that was running, such as `linear1`.
    module: str = ""
    backward: bool = False

    def __str__(self) -> str:
        inside = f" in {self.module}" if self.module else ""
        return f"{'backward of ' if self.backward else ''}{self.file}:{self.line}{inside}"


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


class Recorder:
    """Call `record` in the place of each op. A tensor that no recorded call made becomes an input."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.locations: list[Location] = []
        self.ops: dict[Overload, None] = {}
        #: Each input, and a copy of the values that it had when first used.
        self.inputs: dict[str, tuple[torch.Tensor, torch.Tensor]] = {}
        #: What the user calls a tensor or a module, by its id.
        self.labels: dict[int, str] = {}
        # The tensors are kept so that no id is used twice.
        self._names: dict[int, tuple[str, torch.Tensor]] = {}
        self._taken = set(_RESERVED)
        self._forward_locations: dict[int, Location] = {}

    def label_module(self, module: torch.nn.Module, prefix: str = "") -> None:
        for named in (
            module.named_modules(prefix=prefix),
            module.named_parameters(prefix),
            module.named_buffers(prefix),
        ):
            for name, part in named:
                self.labels.setdefault(id(part), name)

    def _bind(self, tensor: torch.Tensor, label: str) -> str:
        if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
            raise TypeError(f"{self._location()}: shardsim has no {tensor.dtype} tensors of layout {tensor.layout}")
        name = re.sub(r"^(?=\d)|\W", "_", label, flags=re.ASCII)
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        self._names[id(tensor)] = (name, tensor)
        return name

    def name_of(self, tensor: torch.Tensor) -> str:
        if id(tensor) not in self._names:
            name = self._bind(tensor, self.labels.get(id(tensor)) or f"constant{len(self.inputs)}")
            self.inputs[name] = (tensor, tensor.detach().clone())
        return self._names[id(tensor)][0]

    def _location(self) -> Location:
        node = _private.running_autograd_node()
        if node in self._forward_locations:
            forward = self._forward_locations[node]
            return Location(forward.file, forward.line, forward.module, backward=True)
        module = ""
        for frame in _stack():
            file = frame.f_code.co_filename
            if not file.startswith(_LIBRARIES):
                return Location(file, frame.f_lineno, module, backward=node is not None)
            if not module and file.startswith(_MODULE_CLASSES):
                module = self.labels.get(id(frame.f_locals.get("self")), "")
        return Location("?", 0, module)

    def _targets(self, result: Any, written: list[torch.Tensor]) -> str:
        """The left side of the line. A written tensor keeps its name."""
        results = list(result) if isinstance(result, (list, tuple)) else [result]
        if all(any(item is tensor for tensor in written) for item in tensors_in(results)):
            return ""
        stem = f"t{len(self.lines) + 1}"
        if isinstance(result, torch.Tensor):
            return f"{self._bind(result, stem)} = "
        names = [
            self._bind(item, f"{stem}_{index}") if isinstance(item, torch.Tensor) else f"{stem}_{index}"
            for index, item in enumerate(results)
        ]
        return f"{', '.join(names)}{',' if len(names) == 1 else ''} = "

    def record(self, op: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if str(op).startswith(_UNRECORDED):
            return op(*args, **kwargs)
        # The run is seeded as a whole, so the user's generators drop out.
        call = Call(op, args, {name: None if name == "generator" else value for name, value in kwargs.items()})
        text = call.text([self.name_of(tensor) for tensor in call.tensors])
        location = self._location()
        if not location.backward:
            self._forward_locations.setdefault(_private.newest_autograd_node(), location)
        result = op(*args, **kwargs)
        targets = self._targets(result, [call.tensors[slot] for slot in call.written])
        self.lines.append(f"{targets}{text}  # {' '.join(str(location).splitlines())}")
        self.locations.append(location)
        self.ops[op] = None
        return result
