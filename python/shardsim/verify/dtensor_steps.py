"""Records each DTensor op, redistribution and claim of a rank, for the judge to put together with the other ranks'."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.distributed.tensor import DTensor
from torch.multiprocessing.reductions import StorageWeakRef

from ..torch.nests import items_of, map_tensors, tensors_in
from . import _private
from .places import user_frames, user_place
from .progress import ENGINE_DTYPES, Progress, copy_of, wrap
from .records import Held, Slot, Step

#: After this many elements between two updates, only calls unlike all earlier ones are recorded.
MOST_ELEMENTS = 1 << 22
#: They compute nothing.
_TRIVIAL = {"detach", "detach_", "alias", "is_same_size", "is_pinned", "set_", "resize_", "record_stream"}
_UNINITIALISED = {"empty_like", "new_empty", "new_empty_strided"}
#: They use only the shape of their first argument.
_OVERWRITING = {"copy_", "fill_", "zero_", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}


def results_of(op: Any, args: Any, kwargs: Any, returned: Any) -> list[torch.Tensor | None]:
    """What an op returns, then what it writes to without returning it."""
    results = list(items_of((torch.Tensor, type(None)), returned)) if returned is not None else []
    for position, name in _written_arguments(op):
        written = tensors_in(args[position] if position < len(args) else kwargs.get(name))
        results += [tensor for tensor in written if not any(tensor is result for result in results)]
    return results


_written_arguments = functools.cache(_private.written_arguments)


def _user_stack() -> int:
    return hash(tuple(frame.f_lineno for frame in user_frames()))


def _storages(tensors: Iterable[torch.Tensor | None]) -> set[StorageWeakRef]:
    """An address would not do: the allocator hands it out again, and to other tensors on each rank."""
    found = (_private.local_of(tensor) for tensor in tensors if tensor is not None)
    return {StorageWeakRef(one.untyped_storage()) for one in found if one is not None and one.layout == torch.strided}


class StepRecorder:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.steps: list[Step] = []
        self._busy = False
        self._epoch = self._elements = 0
        self._seen: set[tuple[Any, ...]] = set()
        # The storages of weights that are being set up, whose replicas need not agree yet.
        self._unsettled: set[StorageWeakRef] = set()
        wrap(DTensor, "from_local", self._from_local)
        wrap(DTensor, "redistribute", self._redistribute)
        wrap(DTensor, "to_local", self._to_local)

    def _is_off(self) -> bool:
        return self._busy or self._progress.paused > 0 or _private.is_traced()

    def _in_pass(self) -> bool:
        return bool(self._progress.modules) or _private.in_backward()

    def _affords(self, op: str, tensors: list[DTensor]) -> bool:
        """It goes by what all ranks of the mesh know, so that they record the same steps."""
        if self._epoch != self._progress.epoch:
            self._epoch, self._elements = self._progress.epoch, 0
            self._unsettled.clear()
        self._elements += sum(math.prod(tensor.shape) for tensor in tensors)
        kind = (op, *((tensor.shape, tensor.dtype, str(tensor.placements)) for tensor in tensors))
        if self._elements > MOST_ELEMENTS and kind in self._seen:
            self._progress.period.unchecked.add(
                ("repeated DTensor ops", "in large steps, one call is judged for each op, shape and placement")
            )
            return False
        self._seen.add(kind)
        return True

    def _add(self, op: str, mesh: Any, inputs: list[Held], results: list[Held | None], **more: Any) -> None:
        progress = self._progress
        key = op, _private.ranks_of(mesh), _user_stack()
        self.steps.append(Step(op, key, progress.epoch, progress.position(), progress.place(), inputs, results, **more))

    def _from_local(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        tensor = original(*args, **kwargs)
        if not self._is_off() and self._affords("from_local", [tensor]) and (held := copy_of(tensor)):
            # Outside a pass it may be an empty tensor for a checkpoint to fill. The first op to read it checks it.
            binding = self._in_pass() or tensor.grad_fn is not None
            self._add("from_local", tensor.device_mesh, [], [held], binding=binding)
        return tensor

    def _to_local(self, original: Any, tensor: DTensor, **kwargs: Any) -> Any:
        # Its backward pass claims placements for the gradient.
        if tensor.requires_grad and torch.is_grad_enabled() and not _private.in_backward():
            self._progress.mark_origin(user_place())
        return original(tensor, **kwargs)

    def _redistribute(self, original: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
        source = None if self._is_off() or not self._affords("redistribute", [tensor]) else copy_of(tensor)
        result = original(tensor, *args, **kwargs)
        if source is not None and result.dtype == tensor.dtype and (moved := copy_of(result)):
            binding = self._in_pass() or self._unsettled.isdisjoint(_storages([tensor]))
            self._add("redistribute", tensor.device_mesh, [source], [moved], binding=binding)
        return result

    def run(self, op: Any, args: Any, kwargs: Any, run: Callable[[], tuple[Any, bool]]) -> Any:
        """`run` gives the op's result, and whether it drew random numbers."""
        tensors = list(tensors_in((args, kwargs)))
        spread = [tensor for tensor in tensors if isinstance(tensor, DTensor)]
        name = getattr(getattr(op, "overloadpacket", None), "__name__", None)
        if not spread or name is None or name in _TRIVIAL or self._is_off() or not self._affords(str(op), spread):
            return run()[0]
        copies = [copy_of(tensor) for tensor in tensors]
        if name in _OVERWRITING and copies[0] is not None:
            with _private.unseen():
                copies[0].local.zero_()
        self._busy = True
        try:
            returned, drew = run()
        finally:
            self._busy = False

        results = results_of(op, args, kwargs, returned)
        read = tensors[1:] if name in _OVERWRITING else tensors
        is_settled = self._in_pass() or (not drew and self._unsettled.isdisjoint(_storages(read)))
        if name in _UNINITIALISED or not is_settled:
            self._unsettled |= _storages(results)
            return returned
        inputs = [copy for copy in copies if copy is not None]
        # Loss parallelism fuses two backward ops, and context parallelism attends to a sequence that it has reordered.
        means_other = _private.has_lent_handler(op) and ("backward" in name or "attention" in name)
        repeats = not drew and len(inputs) == len(tensors) and not means_other and "as_strided" not in name
        repeats = repeats and all(t.dtype in ENGINE_DTYPES for t in [*tensors, *results] if t is not None)
        slots = itertools.count()
        self._add(
            str(op),
            spread[0].device_mesh,
            inputs,
            [copy_of(result) if isinstance(result, DTensor) else None for result in results],
            arguments=map_tensors(lambda _: Slot(next(slots)), (args, kwargs))
            if repeats and op.namespace == "aten"
            else None,
        )
        return returned
