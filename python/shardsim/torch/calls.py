"""A call of one PyTorch overload, with its tensors in the order in which rules name them."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import EllipsisType, NoneType
from typing import Any

import torch

from . import _private
from ._private import Arguments, Overload, Rewritten
from .nests import items_of, replace_items, tensors_in

#: The dtypes on which rules are checked, and all that the engine has.
AUDITED_DTYPES = frozenset(
    {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
    | {torch.float16, torch.bfloat16, torch.float32, torch.float64}
)
DTYPES = AUDITED_DTYPES | {torch.complex64, torch.complex128, torch.float8_e4m3fn, torch.float8_e5m2}


@dataclass(frozen=True)
class Parameter:
    name: str
    #: `Tensor`, `number`, `int`, `float`, `bool`, `str`, `ScalarType`, ...; for a list, the type of its items.
    kind: str
    is_list: bool
    #: The 2 of `int[2]`.
    length: int | None
    optional: bool
    keyword_only: bool
    written: bool
    #: Whether a result hands it back.
    returned: bool
    is_out: bool
    has_default: bool
    default: Any

    @property
    def holds_indices(self) -> bool:
        """Judged by its name, for a tensor of integers."""
        return not self.is_out and re.search("index|indices|target|ids", self.name) is not None

    @property
    def must_be_sorted(self) -> bool:
        """Kernels do not check it, and their results on other values mean nothing."""
        return self.name in ("boundaries", "sorted_sequence")


def unmarked_writes(op: Overload) -> tuple[str, ...]:
    """The arguments that the kernel writes although its schema does not say so."""
    return ("running_mean", "running_var") if str(op).startswith("aten.native_batch_norm.") else ()


def schema_text(op: Overload) -> str:
    """The op's schema, with every write marked."""
    text = str(_private.schema_of(op))
    for alias, name in zip("xy", unmarked_writes(op)):
        text = text.replace(f"Tensor? {name}", f"Tensor({alias}!)? {name}")
    return text


@functools.cache
def parameters(op: Overload) -> dict[str, Parameter]:
    schema, found = _private.schema_of(op), {}
    result_aliases = {alias for result in schema.returns if result.alias_info for alias in result.alias_info.before_set}
    for argument in schema.arguments:
        text = str(argument.real_type)
        kind = text.replace("Optional[", "").replace("List[", "").rstrip("]")
        found[argument.name] = Parameter(
            name=argument.name,
            kind={"SymInt": "int", "SymBool": "bool"}.get(kind, kind),
            is_list="List[" in text,
            length=argument.N,
            optional=text.startswith("Optional["),
            keyword_only=argument.kwarg_only,
            written=argument.name in unmarked_writes(op) or bool(argument.alias_info and argument.alias_info.is_write),
            returned=argument.alias_info is not None and bool(argument.alias_info.before_set & result_aliases),
            is_out=argument.is_out,
            has_default=argument.has_default_value(),
            default=argument.default_value,
        )
    return found


@functools.cache
def short_name(op: Overload) -> str:
    """The `add_` of `aten.add_.Tensor`."""
    return str(op).split(".")[1]


def returns_number(op: Overload) -> bool:
    return any("Tensor" not in str(result.type) for result in _private.schema_of(op).returns[:1])


def trusts_sizes(op: Overload) -> bool:
    """Whether the kernel takes ill-fitting tensors without a word, and reads past their ends."""
    return is_pytorchs_own(op) and re.search("backward|batch_norm|^_fused_", short_name(op)) is not None


def is_pytorchs_own(op: Overload) -> bool:
    return op.namespace in ("aten", "prims")


def column_major(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, with the first dim innermost in memory."""
    backwards = list(reversed(range(tensor.ndim)))
    return tensor.permute(backwards).contiguous().permute(backwards)


def literal(value: Any) -> str:
    """An argument as a scenario's program spells it. A tensor is given as a `Name`."""
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, torch.device):
        return '"cpu"'
    if isinstance(value, (Name, torch.dtype, torch.layout, torch.memory_format)):
        return str(value)
    return repr(value)


class Name(str):
    """Stands for a tensor in the text of a call."""


class _Seen(Exception):
    """Carries a call out of the dispatcher before its kernel runs."""


@dataclass(frozen=True, eq=False)
class Call:
    op: Overload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: Calls that are given the same dict, and differ only in their tensors' values, share what DTensor has answered.
    oracles: dict[str, _private.Oracle] = field(default_factory=dict, repr=False)

    @staticmethod
    def dispatched(op: Overload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """The call in the form in which it reaches DTensor: by position where possible, defaults left out."""

        def stop(*seen: Any) -> None:
            raise _Seen(*seen)

        try:
            with torch.inference_mode(), _private.Intercept(stop):
                op(*args, **kwargs)
        except _Seen as seen:
            if seen.args[0] is op:
                return Call(*seen.args)
        return Call(op, tuple(args), dict(kwargs))

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        """The arguments that were passed, by name."""
        return dict(zip(parameters(self.op), self.args)) | self.kwargs

    @functools.cached_property
    def slots(self) -> list[tuple[Parameter, torch.Tensor]]:
        return [(parameters(self.op)[name], t) for name, value in self.named.items() for t in tensors_in(value)]

    @functools.cached_property
    def tensors(self) -> list[torch.Tensor]:
        return [tensor for _, tensor in self.slots]

    @functools.cached_property
    def names(self) -> list[str]:
        """A variable name for each slot."""
        names = []
        for name, value in self.named.items():
            count = len(list(tensors_in(value)))
            names += [name] if isinstance(value, torch.Tensor) else [f"{name}{index}" for index in range(count)]
        return names

    @functools.cached_property
    def written(self) -> list[int]:
        return [slot for slot, (parameter, _) in enumerate(self.slots) if parameter.written]

    @functools.cached_property
    def unreturned(self) -> list[int]:
        """The written slots that are not among the results."""
        return [slot for slot in self.written if not self.slots[slot][0].returned]

    @functools.cached_property
    def oracle(self) -> _private.Oracle:
        key = f"{self} {[tensor.stride() for tensor in self.tensors]}"
        return self.oracles.setdefault(key, _private.Oracle(self.op, (self.args, self.kwargs)))

    @functools.cached_property
    def not_contiguous(self) -> list[int]:
        """In an audit's samples, these slots are column-major."""
        return [slot for slot, tensor in enumerate(self.tensors) if not tensor.is_contiguous()]

    def laid_out(self, slot: int, tensor: torch.Tensor) -> torch.Tensor:
        """Other values for a slot, or a piece of them, ordered in memory as the slot's own are."""
        return column_major(tensor) if slot in self.not_contiguous else tensor

    def arguments(self, tensors: Sequence[Any], args: Sequence[Any] | None = None) -> Arguments:
        """The arguments with other tensors in the slots, and optionally other positional arguments around them."""
        remaining = iter(tensors)
        nest = (self.args if args is None else args, self.kwargs)
        positional, keywords = replace_items((torch.Tensor, EllipsisType), lambda _: next(remaining), nest)
        return tuple(positional), keywords

    def outputs(self, result: Any, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor | None]:
        """As the engine lists them: the results, a number as a 0-d tensor, then the unreturned written tensors."""
        if isinstance(result, (bool, int, float)):
            result = torch.tensor(result, dtype=torch.float64 if isinstance(result, float) else None)
        results = [] if result is None else list(items_of((torch.Tensor, NoneType), result))
        return results + [tensors[slot] for slot in self.unreturned]

    def evaluate(
        self, tensors: Sequence[torch.Tensor], rewritten: Rewritten | None = None
    ) -> list[torch.Tensor | None]:
        """Runs PyTorch's kernel, which may write to `tensors`."""
        op, positional = rewritten or (self.op, None)
        args, kwargs = self.arguments(tensors, positional)
        result = op(*args, **kwargs)
        return self.outputs(torch.zeros_like(result) if self.is_uninitialised else result, tensors)

    def run(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The outputs that are not `None`."""
        return list(tensors_in(self.evaluate(tensors)))

    def run_on_copies(self, tensors: Sequence[torch.Tensor] | None = None) -> list[torch.Tensor]:
        return self.run([tensor.clone() for tensor in (self.tensors if tensors is None else tensors)])

    @functools.cached_property
    def is_uninitialised(self) -> bool:
        return is_pytorchs_own(self.op) and "empty" in short_name(self.op)

    def text(self, names: Sequence[str] | None = None) -> str:
        args, kwargs = self.arguments([Name(name) for name in (self.names if names is None else names)])
        listed = [*map(literal, args), *(f"{name}={literal(value)}" for name, value in kwargs.items())]
        return f"{self.op}({', '.join(listed)})"

    def __str__(self) -> str:
        types = [f"{str(t.dtype).removeprefix('torch.')}{list(t.shape)}" for t in self.tensors]
        return self.text([text + " not contiguous" * (slot in self.not_contiguous) for slot, text in enumerate(types)])

    @property
    def elements(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.tensors)


def find_overloads(name: str) -> list[Overload]:
    """Reads `aten.add.Tensor`, `aten::add.Tensor` or `add.Tensor`. A bare `aten.add` means all its overloads."""
    parts = name.removeprefix("torch.ops.").replace("::", ".").split(".")
    for path in (parts, ["aten", *parts]):
        try:
            found: Any = functools.reduce(getattr, path, torch.ops) if len(path) in (2, 3) else None
        except (AttributeError, RuntimeError):
            continue
        if _private.is_overload(found):
            return [found]
        if hasattr(found, "overloads"):
            return [getattr(found, overload) for overload in found.overloads()]
    return []


def overloads_of(op: Any) -> list[Overload]:
    """Takes a name, one of `torch.ops`, or a function made by `torch.library.custom_op`."""
    op = _private.overload_behind(op)
    return [op] if _private.is_overload(op) else find_overloads(str(op))


def one_overload(op: Any) -> Overload:
    overloads = overloads_of(op)
    if len(overloads) != 1:
        raise ValueError(f"{op} does not name one overload; pass one such as torch.ops.aten.add.Tensor")
    return overloads[0]
