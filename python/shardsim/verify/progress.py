"""Where a rank is in its script, and copies of its tensors. All that watches the rank shares this."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from ..torch._private import newest_autograd_node, running_autograd_node
from . import _private
from .places import user_place
from .protocol import Position
from .records import Held, Period, Place

#: What the engine compares. Others are widened, or read as pairs of reals.
ENGINE_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
}


def roundoff_of(dtype: torch.dtype | None) -> float:
    return float(torch.finfo(dtype).eps / 2) if dtype is not None and dtype.is_floating_point else 0.0


def copy_of(tensor: torch.Tensor | None, sent_at_once: bool = False) -> Held | None:
    """None if it has no values to read. It runs no op on a DTensor, since even `detach` can change one."""
    local = None if tensor is None else _private.local_of(tensor)
    if local is None:
        return None
    with _private.unseen():
        copy = local.detach()
        is_pending = isinstance(tensor, DTensor) and any(placement.is_partial() for placement in tensor.placements)
        if copy.layout != torch.strided:
            copy = copy.to_dense()
        elif is_pending or not sent_at_once:
            copy = copy.clone(memory_format=torch.contiguous_format)
        if isinstance(tensor, DTensor) and (copy.is_complex() or not _private.apply_pending_masks(tensor, copy)):
            return None
        if copy.is_complex():
            copy = torch.view_as_real(copy)
        elif copy.dtype not in ENGINE_DTYPES:
            copy = copy.double()
    return Held(copy, _private.spread_of(tensor) if isinstance(tensor, DTensor) else None)


@functools.cache
def make_wrappable(owner: Any, name: str) -> SimpleNamespace:
    """Puts a wrapper in the place of `owner.name`, which does nothing until `wrap` gives it an `around`."""
    original, slot = getattr(owner, name), SimpleNamespace(around=None)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return slot.around(original, *args, **kwargs) if slot.around else original(*args, **kwargs)

    is_static = isinstance(vars(owner).get(name), staticmethod)
    setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)
    return slot


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """From now on, `around(original, *args, **kwargs)` runs in the place of `owner.name`."""
    make_wrappable(owner, name).around = around


class Progress:
    def __init__(self) -> None:
        self.period = Period()
        #: Of the period, from 1.
        self.step = 1
        #: Counts every update, also several in one period.
        self.epoch = 0
        #: The names of the modules that are running, outermost first. None for one that is no part of a model.
        self.modules: list[str | None] = []
        #: A pass with gradients has begun in this period.
        self.trains = False
        self.optimizers_running = 0
        #: Inside a dry run, whose values mean nothing.
        self.paused = 0
        self.collectives = 0
        # From which autograd node on the forward pass was in which module and at which line.
        self._nodes: list[int] = []
        self._origins: list[tuple[str | None, Place]] = []

    def next_period(self) -> None:
        self.period, self.step, self.trains = Period(), self.step + 1, False
        self._nodes, self._origins = [], []

    @property
    def module(self) -> str | None:
        return next((name for name in reversed(self.modules) if name), None)

    def mark_origin(self, place: Place) -> None:
        """The backward pass of what is computed from here on is to be blamed on this module and place."""
        node = newest_autograd_node() + 1
        if self._nodes and self._nodes[-1] == node:
            del self._nodes[-1], self._origins[-1]
        self._nodes.append(node)
        self._origins.append((self.module, place))

    def _origin(self) -> tuple[str | None, Place]:
        node = running_autograd_node()
        known = 0 if node is None or node > newest_autograd_node() else bisect.bisect_right(self._nodes, node)
        return self._origins[known - 1] if known else (None, (None, None))

    def position(self) -> Position:
        if _private.in_backward():
            return self.step, "backward", self._origin()[0]
        if self.modules:
            return self.step, "forward", self.module
        if self.optimizers_running or self.period.went_backward:
            return self.step, "update", None
        return (self.step, "forward", None) if self.trains else (None, "setup", None)

    def place(self) -> Place:
        origin = self._origin()[1] if _private.in_backward() else (None, None)
        return origin if origin[0] else user_place()

    def note_dtype(self, dtype: torch.dtype | None) -> None:
        if (roundoff := roundoff_of(dtype)) <= self.period.roundoff:
            return
        if self.modules and self.period.updated_at:
            self.period.later_roundoff = max(self.period.later_roundoff, roundoff)
        elif not self.modules and (self.optimizers_running or self.period.updated_at):
            self.period.update_roundoff = max(self.period.update_roundoff, roundoff)
        else:
            self.period.roundoff = roundoff
