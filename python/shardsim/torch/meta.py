"""Lets a model on the meta device run as it would with values."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from . import _private
from .calls import Call
from .nests import map_tensors, replace_items, tensors_in
from .steps import Location, Move, Step

if TYPE_CHECKING:
    from .tracing import Input

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    fuses = (
        query.ndim == key.ndim == 4
        and key.shape == value.shape
        and (query.size(0), query.size(3)) == (key.size(0), key.size(3))
        and (enable_gqa or query.size(1) == key.size(1))
        and dropout_p == 0
        and (attn_mask is None or (attn_mask.ndim in (2, 4) and not attn_mask.requires_grad))
        and torch.backends.cuda.flash_sdp_enabled()  # The CPU's kernel obeys this switch too.
    )
    if not fuses:
        return _ATTENTION.decompose(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, query.new_full((), -torch.inf))
    return _private.CPU_ATTENTION[0](query, key, value, 0.0, is_causal, attn_mask=attn_mask, scale=scale)[0]


def fused_attention() -> contextlib.AbstractContextManager[None]:
    """On the meta device PyTorch spells attention out, with scores that a real run never holds."""
    return _private.replaced_on_meta(_ATTENTION, _attention)


def needs_values(call: Call, error: RuntimeError) -> bool:
    """Whether the call failed only for want of them, as `item` and `nonzero` do."""
    says_so = isinstance(error, NotImplementedError) or re.search("meta tensor", str(error), re.IGNORECASE)
    return bool(says_so) and any(tensor.is_meta for tensor in call.tensors)


def _on_cpu(call: Call, tensors: Sequence[torch.Tensor]) -> Any:
    args, kwargs = replace_items(torch.device, lambda _: torch.device("cpu"), call.arguments(tensors))
    return call.op(*args, **kwargs)


def run_with_values(
    call: Call,
    reads: Sequence[str],
    steps: Sequence[Step],
    storages: Mapping[str, torch.UntypedStorage],
    inputs: Mapping[str, Input],
    location: Location,
) -> Any:
    """Works out the call's tensors on the CPU. That succeeds for positions and masks, which come from sizes alone."""
    wanted, made_by = set(reads), []
    memory = {storages[name] for name in wanted}
    for step in reversed(steps):
        written = [] if isinstance(step, Move) else [step.reads[slot] for slot in step.call.written]
        if wanted.intersection(step.results) or any(storages[name] in memory for name in written):
            made_by.append(step)
            wanted.update(step.reads)
            memory.update(storages[name] for name in step.reads)
    values = {name: given.values.clone() for name, given in inputs.items() if name in wanted}
    if lacking := [inputs[name].label for name, value in values.items() if value.is_meta]:
        raise ValueError(f"{location}: {call.op} needs the values of {lacking[0]}, which is on the meta device")
    for step in reversed(made_by):
        tensors = [values[name] for name in step.reads]
        result = tensors[0].clone() if isinstance(step, Move) else _on_cpu(step.call, tensors)
        values |= zip(step.results, tensors_in(result))
    device = call.kwargs.get("device") or "meta"
    return map_tensors(lambda tensor: tensor.to(device), _on_cpu(call, [values[name] for name in reads]))
