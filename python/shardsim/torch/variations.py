"""Calls that differ from a working one in one respect: an argument, the dtype, or a size."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from .calls import Call, Parameter, parameters, trusts_sizes
from .guesses import STRINGS
from .nests import map_tensors

Named = dict[str, Any]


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


def tensor_variations(call: Call) -> Iterator[Named]:
    """Each has another dtype, a missing optional tensor, or another size."""
    named = call.named
    for dtype in (torch.int64, torch.bool):
        yield map_tensors(lambda t, to=dtype: (t * 4).to(to) if t.is_floating_point() else t, named)  # type: ignore[misc]
    for size in _sizes(call):
        if size <= 6:
            yield from _with_size(call, size, {1: 3, 2: 5, 3: 5}.get(size, size + 1))
    for name, value in named.items():
        parameter = parameters(call.op)[name]
        if not isinstance(value, torch.Tensor) or parameter.is_out:
            continue
        if parameter.optional:
            yield named | {name: None}
        if not trusts_sizes(call.op):
            for dim, size in enumerate(value.shape):
                yield from (
                    named | {name: _resized(value, dim, less)} for less in (1, size - 2, size - 3) if 0 < less < size
                )
