"""Guesses calls from a schema alone. Most are wrong for any one op; the kernel tells which are not."""

from __future__ import annotations

import math
import random
import re
from typing import Any

import torch

from ._private import Overload
from .calls import Parameter, parameters, short_name, trusts_sizes

#: Each has a dim that two or three ranks share unevenly; most have one that they share evenly.
_SHAPES = [(6, 5), (5, 6), (7,), (3, 4, 5), (6, 6), (5, 5), (5, 3, 3), (3, 6, 2, 5)]
_NUMBERS = [2, 0.5, -1.5, 3, 1]
#: The values of string arguments, which a schema does not list.
STRINGS = {
    "approximate": ["none", "tanh"],
    "rounding_mode": ["floor", "trunc"],
    "reduce": ["sum", "prod", "mean", "amax", "amin", "add", "multiply"],
    "reduction": ["sum", "mean", "none"],
    "mode": ["reduced", "complete", "r"],
    "UPLO": ["L", "U"],
    "side": ["left", "right"],
}


def random_tensor(shape: tuple[int, ...], dtype: torch.dtype, draw: random.Random) -> torch.Tensor:
    values = [draw.randint(1, 7) for _ in range(math.prod(shape))]
    tensor = torch.tensor(values, dtype=torch.int64).reshape(shape)
    if dtype == torch.bool:
        return tensor > 4
    return (tensor / 8 if dtype.is_floating_point else tensor).to(dtype)


class _Guess:
    """One attempt. A `plain` one gives all tensors one shape, and leaves defaults alone."""

    def __init__(self, op: Overload, draw: random.Random, plain: bool) -> None:
        self.draw = draw
        self.plain = plain
        self.one_shape = plain or trusts_sizes(op)
        self.has_channels = "batch_norm" in short_name(op)
        self.dtype = draw.choice([torch.float32] * 3 + [torch.int64])
        self.shape = draw.choice(_SHAPES)
        if spatial := re.search(r"(\d)d", short_name(op)):
            self.shape = (*draw.choice([(3, 4), (5, 3)]), *(3, 2, 2)[: int(spatial[1])])
        self.items = draw.choice([1, 2])
        self.last_shape = self.shape

    def related_shape(self) -> tuple[int, ...]:
        shape, inner = self.shape, self.last_shape[-1:]
        options = [shape, shape, shape[-1:], shape[1:2], shape[:1], (), (*shape[:-1], 1), shape[::-1]]
        return self.draw.choice([*options, (*shape[:-2], *inner, 4), (4, *inner)])

    def tensor(self, parameter: Parameter, first: bool) -> torch.Tensor:
        name = parameter.name
        shape = self.last_shape = self.shape if self.one_shape or first else self.related_shape()
        if name in ("state_steps", "lr", "found_inf", "inv_scale", "grad_scale"):
            return torch.ones(())
        if self.has_channels and name not in ("input", "grad_out"):
            return random_tensor(self.shape[1:2], self.dtype, self.draw)
        if name == "scalars":
            return random_tensor((self.items,), torch.float32, self.draw)
        if name in ("mask", "condition", "pred"):
            return random_tensor(shape, torch.bool, self.draw)
        if parameter.holds_indices and (name != "target" or self.draw.random() < 0.5):
            return random_tensor(shape, torch.int64, self.draw) % max(1, min(self.shape))
        return random_tensor(shape, self.dtype, self.draw)

    def integers(self, parameter: Parameter) -> list[int]:
        name, shape = parameter.name, list(self.shape)
        if name == "output_size":
            return shape[2:]
        if name == "input_size":
            return shape[:2] + [size + 1 for size in shape[2:]]
        if name == "normalized_shape":
            return shape[-1:]
        if name.startswith("dim"):
            return self.draw.sample(range(len(shape)), self.draw.randint(1, len(shape)))
        if parameter.length:
            return [0 if name == "padding" else self.draw.choice([1, 2])] * parameter.length
        return self.draw.choice([shape, shape, shape[::-1], [math.prod(shape)], [1] * len(shape), [2, *shape]])

    def item(self, parameter: Parameter, first: bool) -> Any:
        choose = self.draw.choice
        match parameter.kind:
            case "Tensor":
                return self.tensor(parameter, first)
            case "int":
                return self.draw.randrange(len(self.shape)) if "dim" in parameter.name else choose([1, 2, 3, 0])
            case "number":
                return choose(_NUMBERS)
            case "float":
                return choose([0.5, 0.25, 1.0, 0.0])
            case "bool":
                return choose([False, True])
            case "str":
                return choose(STRINGS.get(parameter.name, [""]))
            case "ScalarType":
                return choose([torch.float64, torch.int32])
        return None

    def value(self, parameter: Parameter, first: bool) -> Any:
        if parameter.optional and (parameter.kind == "Generator" or self.draw.random() < 0.3):
            return None
        if not parameter.is_list:
            return self.item(parameter, first)
        if parameter.kind == "int":
            return self.integers(parameter)
        return [self.item(parameter, first) for _ in range(parameter.length or self.items)]


def guess_arguments(op: Overload, draw: random.Random, known: dict[str, Any] | None = None) -> dict[str, Any]:
    """Values for the op's arguments, `out=` ones aside. Those in `known` are kept, and then defaults too."""
    guess = _Guess(op, draw, plain=draw.random() < 0.5)
    named: dict[str, Any] = {}
    for name, parameter in parameters(op).items():
        keeps_default = parameter.has_default and (known is not None or guess.plain or draw.random() < 0.5)
        if known and name in known and not parameter.is_out:
            named[name] = known[name]
        elif not parameter.is_out and not keeps_default:
            named[name] = guess.value(parameter, first=not named)
    return named
