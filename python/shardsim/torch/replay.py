"""Runs given pieces through real DTensor, with all ranks in this process. Nothing is accused without this."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch.distributed.tensor import DTensor

from .. import _engine
from . import _private
from ._private import Placements
from .calls import Call
from .native import first_line

#: Far above rounding, so that a fault which shows here is none of its making.
TOLERANCES = {torch.float64: 1e-5, torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}


@dataclass(frozen=True)
class Trial:
    call: Call
    mesh: tuple[int, ...]
    # One entry for each slot of the call.
    placements: Sequence[Placements]
    wholes: Sequence[torch.Tensor]
    pieces: Sequence[Sequence[torch.Tensor]]
    #: A call on the same tensors that runs first, and leaves its answer in the cache.
    earlier: Call | None = None

    def replicated(self) -> Trial:
        placements = [("R",) * len(self.mesh)] * len(self.wholes)
        pieces = [[whole] * math.prod(self.mesh) for whole in self.wholes]
        return Trial(self.call, self.mesh, placements, self.wholes, pieces)

    @property
    def has_empty_shard(self) -> bool:
        return any(
            whole.numel() and not piece.numel() for whole, held in zip(self.wholes, self.pieces) for piece in held
        )


@dataclass(frozen=True)
class Fault:
    #: `values`, `shape` or `error`.
    kind: str
    message: str
    #: Which of `Call.outputs` is wrong.
    output: int = 0
    dtype: torch.dtype = torch.float32
    #: Where a rank's piece has the wrong shape, the right one for each rank.
    local_shapes: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True)
class Replay:
    fault: Fault | None
    #: Empty if DTensor raised.
    output_placements: Sequence[Placements] = ()


def cuts_missing_dim(placement: str, tensor: torch.Tensor) -> bool:
    found = re.match(r"_?S\((-?\d+)", placement)
    return found is not None and not -tensor.ndim <= int(found[1]) < tensor.ndim


def _placements_of(output: torch.Tensor, mesh: tuple[int, ...]) -> Placements:
    return tuple(map(_private.spell, output.placements)) if isinstance(output, DTensor) else ("R",) * len(mesh)


def _shape_fault(index: int, got: torch.Tensor, want: torch.Tensor, mesh: tuple[int, ...]) -> Fault | None:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return Fault(
            "shape", f"DTensor gives {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}.", index
        )
    if not isinstance(got, DTensor) or any(cuts_missing_dim(text, want) for text in _placements_of(got, mesh)):
        return None  # Gathering it will tell.
    shapes = [list(piece.shape) for piece in _private.per_rank(got.to_local(), math.prod(mesh))]
    expected = _engine.local_shapes(tuple(want.shape), mesh, _placements_of(got, mesh))
    if shapes == expected:
        return None
    return Fault("shape", f"DTensor's pieces have shapes {shapes}, not {expected}.", index, local_shapes=expected)


def _value_fault(index: int, copies: Sequence[torch.Tensor], want: torch.Tensor) -> Fault | None:
    tolerance = TOLERANCES.get(want.dtype, 0)
    for got in copies:
        close = torch.isclose(got.to(want.dtype), want, tolerance, tolerance) if tolerance else got == want
        if wrong := (~close & want.isfinite()).nonzero().tolist():
            at = tuple(wrong[0])
            message = f"DTensor gives {got[at].item():g}, not {want[at].item():g}{f', at {wrong[0]}' if at else ''}."
            return Fault("values", message, index, want.dtype)
    return None


def replay(trial: Trial) -> Replay:
    """Raises what the unsharded call raises."""
    call, ranks = trial.call, math.prod(trial.mesh)
    wanted = call.run_on_copies(trial.wholes)
    copies = [[piece.clone() for piece in held] for held in trial.pieces]
    mode = torch.inference_mode() if _private.is_composite(call.op) else contextlib.nullcontext()
    quicker = contextlib.nullcontext() if trial.earlier else call.oracle.reusing_traces()
    gathered: list[list[torch.Tensor]] = []
    try:
        with _private.simulated_ranks(trial.mesh) as mesh, mode, quicker:
            inputs = [
                DTensor.from_local(
                    _private.on_ranks(held).clone(),
                    mesh,
                    [_private.placement_from(text) for text in placements],
                    shape=whole.shape,
                    stride=whole.stride(),
                )
                for whole, placements, held in zip(trial.wholes, trial.placements, copies)
            ]
            if trial.earlier:
                trial.earlier.run_on_copies(inputs)
            outputs = call.run(inputs)
            placed = [_placements_of(output, trial.mesh) for output in outputs]
            for index, (got, want) in enumerate(zip(outputs, wanted, strict=True)):
                if fault := _shape_fault(index, got, want, trial.mesh):
                    return Replay(fault, placed)
            for got in outputs:
                gathered.append(_private.per_rank(got.full_tensor() if isinstance(got, DTensor) else got, ranks))
        faults = [_value_fault(index, got, want) for index, (got, want) in enumerate(zip(gathered, wanted))]
    except Exception as error:  # Whatever DTensor raises is the finding, as is a result that cannot be read.
        return Replay(Fault("error", f"DTensor raises {first_line(error)}", output=len(gathered) % len(wanted)))
    return Replay(next(filter(None, faults), None), placed)
