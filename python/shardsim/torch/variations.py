"""Calls that differ from a working one in one respect: an argument, a dtype, a size or a layout."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .calls import Call, Parameter, column_major, parameters, trusts_sizes
from .case import Focus
from .guesses import STRINGS
from .nests import map_tensors

Named = dict[str, Any]

#: Of a call's tensors, how many are varied on their own.
_MAX_OPERANDS = 5


@dataclass(frozen=True)
class Variation:
    named: Named
    focus: Focus = Focus.ALL
    #: For the `out=` tensors; by default the first that the kernel takes.
    out_dtype: torch.dtype | None = None


def _other_values(parameter: Parameter, value: Any, ndim: int) -> list[Any]:
    names_dims = parameter.kind == "int" and parameter.name.startswith("dim")
    if parameter.is_list:
        if names_dims:
            return [[0], [-1], list(range(ndim)), []]
        if parameter.kind == "bool" and value:
            return [[not flag if index == at else flag for index, flag in enumerate(value)] for at in range(len(value))]
        if parameter.kind == "number" and value:
            return [[number] * len(value) for number in (-1.5, 2)]
        return []
    if names_dims:
        return [0, 1, -1]
    match parameter.kind:
        case "bool":
            return [False, True]
        case "int":
            return [0, 1, 2] if parameter.name == "reduction" else [(value or 0) + 1, (value or 0) - 1]
        case "number":
            return [-1.5, 0, 1, 2] + ([math.inf, -math.inf] if parameter.name in ("ord", "p") else [])
        case "float":
            return [0.0, 1.0, 0.5]
        case "str":
            return STRINGS.get(parameter.name, [])
        case "ScalarType":
            return [torch.int64, torch.float64, torch.bool]
    return []


def argument_variations(call: Call, only_choices: bool = False) -> Iterator[Named]:
    """Each differs in one argument that is no tensor. `only_choices` leaves sizes, dims and floats alone."""
    ndim = call.tensors[0].ndim
    for name, parameter in parameters(call.op).items():
        value = call.named.get(name, parameter.default)
        is_choice = parameter.kind in ("bool", "str", "ScalarType", "number") or name == "reduction"
        if parameter.kind != "Tensor" and (is_choice or not only_choices):
            others = _other_values(parameter, value, ndim) + ([None] if parameter.optional else [])
            yield from (call.named | {name: other} for other in others if other != value)


def _resized(tensor: torch.Tensor, dim: int, size: int) -> torch.Tensor:
    return tensor.index_select(dim, torch.arange(size) % tensor.size(dim))


def _with_size(call: Call, old: int, new: int) -> Iterator[Named]:
    """Every dim of size `old` gets size `new`; then, as a second try, every integer argument too."""

    def change(parameter: Parameter, value: Any, integers: bool) -> Any:
        if isinstance(value, torch.Tensor):
            for dim in range(value.ndim):
                value = _resized(value, dim, new) if value.size(dim) == old else value
            is_index = parameter.holds_indices and value.dtype in (torch.int32, torch.int64)
            return value.clamp(max=new - 1) if is_index and new < old else value
        if isinstance(value, (list, tuple)):
            return [change(parameter, item, integers) for item in value]
        return new if integers and type(value) is int and value == old and "dim" not in parameter.name else value

    for integers in (False, True):
        yield {name: change(parameters(call.op)[name], value, integers) for name, value in call.named.items()}


def _sizes(call: Call) -> list[int]:
    return sorted({size for tensor in call.tensors for size in tensor.shape} - {0}, reverse=True)


def smaller_variations(call: Call) -> Iterator[Named]:
    for size in _sizes(call):
        for smaller in range(1, min(size, 4)):
            yield from _with_size(call, size, smaller)


def _cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return (tensor * 4 if tensor.is_floating_point() else tensor).to(dtype)


def with_floats_as(call: Call, dtype: torch.dtype) -> Named:
    return map_tensors(lambda tensor: _cast(tensor, dtype) if tensor.is_floating_point() else tensor, call.named)


def tensor_variations(call: Call) -> Iterator[Variation]:
    """Each has bools for floats, a missing optional tensor, or another size wherever one occurs."""
    yield Variation(with_floats_as(call, torch.bool))
    for size in _sizes(call):
        if size <= 6:
            for named in _with_size(call, size, {1: 3, 2: 5, 3: 5}.get(size, size + 1)):
                yield Variation(named, Focus.CUT)
    for name, value in call.named.items():
        if isinstance(value, torch.Tensor) and parameters(call.op)[name].optional:
            yield Variation(call.named | {name: None})


def _operands(call: Call) -> list[int]:
    """The slot of each tensor argument that is read; of a list, the last item's."""
    last = {parameter.name: slot for slot, (parameter, _) in enumerate(call.slots) if not parameter.is_out}
    return list(last.values())[:_MAX_OPERANDS]


def _with_operand(call: Call, slot: int, tensor: torch.Tensor) -> Named:
    return Call(call.op, *call.arguments([*call.tensors[:slot], tensor, *call.tensors[slot + 1 :]])).named


def _has_fellows(call: Call) -> bool:
    return sum(not parameter.is_out for parameter, _ in call.slots) > 1


def operand_dtypes(call: Call) -> Iterator[Variation]:
    """In each, one tensor has another kind of dtype than its fellows."""
    for slot in _operands(call) if _has_fellows(call) else ():
        parameter, tensor = call.slots[slot]
        if tensor.is_floating_point() or not parameter.holds_indices:
            other = torch.int64 if tensor.is_floating_point() else torch.float32
            yield Variation(_with_operand(call, slot, _cast(tensor, other)), Focus.PENDING)
    if outs := [tensor for parameter, tensor in call.slots if parameter.is_out]:
        yield Variation(call.named, Focus.PENDING, torch.int64 if outs[0].is_floating_point() else torch.float32)


def operand_sizes(call: Call) -> Iterator[Variation]:
    """In each, one dim of one tensor is so much longer or shorter that it is cut elsewhere."""
    if not _has_fellows(call) or trusts_sizes(call.op) or torch.Tag.pointwise in call.op.tags:
        return
    for slot in _operands(call):
        tensor = call.tensors[slot]
        for dim, size in enumerate(tensor.shape):
            for other in (size + 3, max(2, size - 3)) if size > 2 else (size + 3,) if size else ():
                yield Variation(_with_operand(call, slot, _resized(tensor, dim, other)), Focus.CUT)


def operand_broadcasts(call: Call) -> Iterator[Variation]:
    """In each, one tensor has a first or last dim of size 1, or lacks its first dim."""
    if not _has_fellows(call) or (trusts_sizes(call.op) and torch.Tag.pointwise not in call.op.tags):
        return
    for slot in _operands(call):
        tensor = call.tensors[slot]
        if tensor.ndim and tensor.numel():
            narrowed = [tensor.narrow(dim, 0, 1) for dim in sorted({0, tensor.ndim - 1}) if tensor.size(dim) > 1]
            yield from (
                Variation(_with_operand(call, slot, less.contiguous()), Focus.CUT) for less in (*narrowed, tensor[0])
            )


def operand_layouts(call: Call) -> Iterator[Variation]:
    """In each, one tensor is not contiguous."""
    for slot in _operands(call):
        if not (tensor := column_major(call.tensors[slot])).is_contiguous():
            yield Variation(_with_operand(call, slot, tensor), Focus.CUT)
