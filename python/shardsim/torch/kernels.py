"""Engine ops that run through PyTorch, under DTensor's strategies or none."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import _engine
from ..ops import Arrays
from . import _private
from ._private import Answer, Overload, Placements
from .calls import Call, parameters, returns_number
from .native import as_refusals, call_from, first_line, metadata, output_placements, run_locally, to_engine, to_torch


class TorchArrays(Arrays):
    def to_array(self, tensor: _engine.Tensor) -> Any:
        return to_torch(tensor)

    def to_tensor(self, array: Any) -> _engine.Tensor:
        return to_engine(array.detach()) if isinstance(array, torch.Tensor) else super().to_tensor(array)

    def constant(self, name: str) -> Any:
        return getattr(torch, name)

    def ones(self, tensor: _engine.Tensor) -> Any:
        return torch.full(tensor.shape, "float" in tensor.dtype, dtype=getattr(torch, tensor.dtype))


#: For `shardsim.Op(..., arrays=ARRAYS)`: the kernel gets PyTorch tensors.
ARRAYS = TorchArrays()


def _without_values(tensor: _engine.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.strides, dtype=getattr(torch, tensor.dtype), device="meta")


def _key(call: Call, inputs: Sequence[Sequence[str]], outputs: Sequence[Sequence[str]]) -> str:
    return f"{call} {[*map(list, inputs)]} {[list(output) for output in outputs if output]}"


@dataclass(eq=False)
class TorchOp:
    """Defines one overload for a run. With a `mesh`, DTensor chooses its strategy; without, it runs replicated."""

    op: Overload
    mesh: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        self._is_random = torch.Tag.nondeterministic_seeded in self.op.tags
        # For a call under a chosen strategy, how to get each rank's answer.
        self._answers: dict[str, Callable[[int], Answer]] = {}

    def _run(self, call: Call, key: int) -> list[torch.Tensor | None]:
        with as_refusals(), torch.random.fork_rng([], enabled=self._is_random):
            if self._is_random:
                torch.manual_seed(key)
            return call.evaluate(call.tensors)

    def _kernel(self, arguments: list[Any], key: int) -> list[_engine.Tensor | None]:
        return [None if t is None else to_engine(t) for t in self._run(call_from(self.op, arguments), key)]

    def _shapes(self, arguments: list[Any], key: int) -> list[_engine.Tensor | None]:
        try:
            outputs = self._run(call_from(self.op, arguments, _without_values), key)
        except _engine.Refusal:  # Not every op has a meta kernel.
            outputs = self._run(call_from(self.op, arguments, ARRAYS.ones), key)
        return [None if output is None else metadata(output) for output in outputs]

    def _global_call(self, arguments: list[Any]) -> Call:
        call = call_from(self.op, arguments, _without_values)
        return Call.dispatched(self.op, call.args, call.kwargs)

    def _strategy(
        self, arguments: list[Any], lying: list[list[str]]
    ) -> tuple[Sequence[Placements], Sequence[Placements]]:
        assert self.mesh is not None
        call, placements = self._global_call(arguments), tuple(map(tuple, lying))
        if all(placement == "R" for axes in placements for placement in axes):
            # Such tensors may well be plain ones in the user's model, which DTensor never sees.
            results = [output for output in self._shapes(arguments, 0) if output is not None]
            return placements, [("R",) * len(self.mesh)] * len(results)
        ask = functools.cache(functools.partial(call.oracle.ask, self.mesh, placements))
        try:
            answer = ask(0)
        except Exception as error:
            raise _engine.Refusal(f"DTensor raises {first_line(error)}") from None
        outputs = output_placements(call, answer)
        self._answers[_key(call, answer.inputs, outputs)] = ask if answer.differs_by_rank else lambda _: answer
        return answer.inputs, outputs

    def _local_step(self, step: _engine.LocalStep) -> list[_engine.Tensor | None]:
        call = self._global_call(step.arguments)
        if answer_on := self._answers.get(_key(call, step.inputs, step.outputs)):
            return run_locally(call, answer_on(step.rank), step.pieces)
        with as_refusals():
            outputs = call.evaluate([to_torch(piece) for piece in step.pieces])
        return [None if output is None else to_engine(output) for output in outputs]

    def register(self, registry: _engine.Registry) -> None:
        traits = _engine.built_in_traits(str(self.op))
        has_dynamic_shape = (
            torch.Tag.dynamic_output_shape in self.op.tags and self.op is not torch.ops.aten.index.Tensor
        )
        takes_tensors = any(parameter.kind == "Tensor" for parameter in parameters(self.op).values())
        # A handler runs collectives of its own, which no strategy describes.
        by_dtensor = self.mesh is not None and takes_tensors and not _private.has_handler(self.op)
        by_dtensor = by_dtensor and not has_dynamic_shape and not returns_number(self.op)
        if traits is not None and not by_dtensor:
            return
        if traits is not None and (traits["is_view"] or traits["random"]):
            # The engine's own kernels know what a view aliases, and which random values a rank draws.
            registry.replace_strategy(str(self.op), strategy=self._strategy)
            return
        by_dtensor = by_dtensor and not self._is_random
        registry.define(
            str(_private.schema_of(self.op)),
            shapes=self._shapes,
            kernel=self._kernel,
            strategy=self._strategy if by_dtensor else None,
            local_step=self._local_step if by_dtensor else None,
            random=self._is_random,
            data_dependent_shape=has_dynamic_shape,
            numbers_as_tensors=True,
        )
