"""Finds a buffer of an asynchronous call that the script reads or overwrites before it has waited for the call."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _private
from .backend import Hooks, Work
from .link import Call, Group, Link
from .places import is_machinery, user_place

_GROUP_METHODS = """allreduce allreduce_coalesced broadcast reduce allgather allgather_coalesced all_gather_single
    all_gather_single_coalesced gather gather_single scatter reduce_scatter reduce_scatter_single
    reduce_scatter_single_coalesced all_to_all_single alltoall alltoall_base send recv recv_anysource barrier
    _allgather_base _reduce_scatter_base allgather_into_tensor_coalesced reduce_scatter_tensor_coalesced"""
#: Functions of `torch.distributed` that wait for their own sends and receives.
_BLOCKING = {"send", "recv"}
#: Modules whose decorators stand around such functions.
_DECORATORS = {"warnings", "_py_warnings", "contextlib"}


def _span(tensor: Tensor) -> tuple[int, int]:
    if tensor.layout != torch.strided or tensor.numel() == 0 or tensor.is_meta:
        return 0, 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


def _share_bytes(a: Tensor, b: Tensor) -> bool:
    """For tensors whose spans overlap, as two columns of one matrix do without sharing anything."""
    if _private.is_dense(a) and _private.is_dense(b):
        return True
    start, end = min(a.data_ptr(), b.data_ptr()), max(_span(a)[1], _span(b)[1])
    marks = torch.zeros(end - start, dtype=torch.bool, device="cpu")

    def marks_of(tensor: Tensor) -> Tensor:
        size = tensor.element_size()
        strides = [stride * size for stride in tensor.stride()]
        return marks.as_strided([*tensor.shape, size], [*strides, 1], tensor.data_ptr() - start)

    marks_of(a).fill_(True)
    return bool(marks_of(b).any())


@dataclass(eq=False)
class _Flight:
    """An operation that the script has started and not yet waited for."""

    calls: list[Call]
    #: Each with its span, and whether the operation writes it.
    buffers: list[tuple[Tensor, int, int, bool]]
    handle: weakref.ref[Work]
    place: tuple[str, int]

    @property
    def is_point_to_point(self) -> bool:
        return self.calls[0].kind in ("send", "recv")

    @property
    def is_over(self) -> bool:
        if all(call.settled for call in self.calls):
            return True
        # A send whose handle was dropped ends when it is received.
        return self.handle() is None and all(call.kind == "send" and call.matched for call in self.calls)


class Guard(Hooks):
    """Sees PyTorch's ops only while something is in flight, so that other scripts pay nothing."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._flights: list[_Flight] = []
        self._latest: Work | None = None
        self._observer = _private.OpObserver(self._check_op, lambda: bool(self._flights))
        self._noticed = self._watches_conversions = False

    def install(self) -> None:
        for name in _GROUP_METHODS.split():
            if hasattr(dist.ProcessGroup, name):
                setattr(dist.ProcessGroup, name, self._noticing(getattr(dist.ProcessGroup, name)))
        self._observer.install()

    def synchronize(self) -> None:
        """As a wait for the whole device does."""
        for call in [call for flight in self._flights for call in flight.calls]:
            self._link.settle(call)
        self.settled([])

    def using(self, group: Group, reads: Sequence[Tensor], writes: Sequence[Tensor], point_to_point: bool) -> None:
        for tensors, overwrites in ((reads, False), (writes, True)):
            for flight in [flight for tensor in tensors for flight in self._clashes(tensor, overwrites)]:
                # One group's collectives run in order, so one may take up what the last leaves.
                if point_to_point or flight.is_point_to_point or flight.calls[0].group is not group:
                    self._report(flight, overwrites)
                for call in flight.calls:
                    self._link.settle(call)

    def posted(self, work: Work) -> None:
        self._latest = work if self._noticed else None

    def hands_over(self, work: Work) -> bool:
        return work is self._latest

    def settled(self, calls: Sequence[Call]) -> None:
        if not self._flights:
            return
        if calls and calls[-1].kind not in ("send", "recv"):
            # For the same reason, a wait for a collective is one for the group's earlier ones.
            for earlier in [call for flight in self._flights if not flight.is_point_to_point for call in flight.calls]:
                if earlier.group is calls[-1].group and earlier.ticket < calls[-1].ticket:
                    self._link.settle(earlier)
        self._flights = [flight for flight in self._flights if not flight.is_over]
        self._observer.update()

    def _noticing(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(group: Any, *arguments: Any, **options: Any) -> Any:
            self._noticed = True
            try:
                handle = method(group, *arguments, **options)
            finally:
                work, self._latest, self._noticed = self._latest, None, False
            if work is None:
                return handle
            is_async = all(getattr(given, "asyncOp", True) for given in (*arguments[-1:], options.get("opts")))
            if is_async and work.calls and _script_gets_handle():
                self._take_off(work)
            # PyTorch's own handle passes on only some of the methods.
            return work

        return call

    def _take_off(self, work: Work) -> None:
        with _private.unseen():
            buffers = [(t, *_span(t), writes) for ts, writes in ((work.reads, False), (work.writes, True)) for t in ts]
        self._flights.append(_Flight(work.calls, buffers, weakref.ref(work), user_place()))
        self._observer.update()
        if not self._watches_conversions:
            self._watches_conversions = True
            for name in ("tolist", "numpy"):  # These read without an op.
                setattr(Tensor, name, self._reading(getattr(Tensor, name)))

    def _reading(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def read(tensor: Tensor, *arguments: Any, **options: Any) -> Any:
            if self._flights and not is_machinery(sys._getframe(1).f_code.co_filename):
                self._check_op([(tensor, False)])
            return method(tensor, *arguments, **options)

        return read

    def _check_op(self, operands: Sequence[tuple[Tensor, bool]]) -> None:
        with _private.unseen():
            for tensor, overwrites in operands:
                for flight in self._clashes(tensor, overwrites):
                    self._report(flight, overwrites)

    def _clashes(self, tensor: Tensor, overwrites: bool) -> Iterator[_Flight]:
        if not self._flights or (plain := _private.plain_tensor(tensor)) is None:
            return
        start, end = _span(plain)
        for flight in self._flights:
            for buffer, first, last, written in flight.buffers:
                if (
                    first < end
                    and start < last
                    and (written or overwrites)
                    and not flight.is_over
                    and _share_bytes(buffer, plain)
                ):
                    yield flight

    def _report(self, flight: _Flight, overwrites: bool) -> None:
        if not self._link.is_own:
            return
        (file, line), here = flight.place, user_place()
        where = f"line {line}" if file == here[0] else f"{os.path.basename(file)}:{line}"
        use = "overwrote" if overwrites else "read"
        message = f"{use} a buffer of the {flight.calls[0].kind} started at {where}, before its wait()"
        self._link.end("misused", message, place=here)


def _script_gets_handle() -> bool:
    """Whether the caller is outside PyTorch, whose own code is trusted to wait."""
    frame = sys._getframe(2)
    while frame.f_back and (
        _private.is_call_plumbing(frame.f_code.co_filename) or frame.f_globals.get("__name__") in _DECORATORS
    ):
        if frame.f_code.co_name in _BLOCKING:
            return False
        frame = frame.f_back
    return not is_machinery(frame.f_code.co_filename)
