"""Presents a PyTorch op to `discover` and `check`, with the calls that an audit would start from."""

from __future__ import annotations

import warnings
from typing import Any

import torch

from .. import _engine
from ..ops import Op
from . import _private
from .calls import Call, one_overload, schema_text
from .case import Case
from .kernels import ARRAYS
from .nests import replace_items
from .samples import Sampler

_GUESSED_CALLS = 2


def _likelihood(call: Call) -> tuple[int, ...]:
    """Higher for the call that the op was probably written for: matrices of floats, with the least broadcasting."""
    first, sizes = call.tensors[0], [size for tensor in call.tensors for size in tensor.shape]
    # In a square, a dim of another tensor fits either way by chance.
    has_distinct_dims = len(set(first.shape)) == first.ndim
    return first.is_floating_point(), min(first.ndim, 2), has_distinct_dims, -first.ndim, len(sizes) - sizes.count(1)


def _pattern(call: Call) -> list[object]:
    """Equal for calls in whose tensors the same dims have the same sizes."""
    sizes = [size for tensor in call.tensors for size in tensor.shape]
    return [(tensor.dtype, [size > 1 and 1 + sizes.index(size) for size in tensor.shape]) for tensor in call.tensors]


def _calls(sampler: Sampler) -> list[Call]:
    if examples := sampler.examples():
        return examples
    guesses = sorted(sampler.guesses(), key=_likelihood, reverse=True)
    if not guesses:
        raise _engine.InvalidInput(f"{sampler.op}: {sampler.obstacle}")
    return [call for call in guesses if _pattern(call) == _pattern(guesses[0])][:_GUESSED_CALLS]


def _zeros(tensor: _engine.Tensor) -> torch.Tensor:
    return torch.zeros(tensor.shape, dtype=getattr(torch, tensor.dtype))


def definition(op: Any) -> Op:
    """Its rules are those that DTensor applies, if any."""
    _private.require_version()
    overload = one_overload(op)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        calls = _calls(Sampler(overload, seed=0, needs_strategy=False))
    known: dict[str, list[str]] = {}

    def rules(*args: Any, **kwargs: Any) -> list[str]:
        call = Call.dispatched(overload, *replace_items(_engine.Tensor, _zeros, (args, kwargs)))
        if str(call) not in known:
            known[str(call)] = [str(rule) for rule in Case(call, (2,)).rules if not rule.is_trivial]
        return known[str(call)]

    return Op(schema_text(overload), overload, rules, examples=[call.named for call in calls], arrays=ARRAYS)
