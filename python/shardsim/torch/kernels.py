"""Engine ops that run through PyTorch, under DTensor's strategies or none."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _engine
from ..ops import Arrays
from . import _private
from ._private import Answer, Overload, Placements
from .calls import Call, parameters, returns_number, schema_text
from .native import as_refusals, call_from, first_line, metadata, output_placements, run_locally, to_engine, to_torch


class TorchArrays(Arrays):
    def to_array(self, tensor: _engine.Tensor) -> Any:
        return to_torch(tensor)

    def to_tensor(self, array: Any) -> _engine.Tensor:
        return to_engine(array.detach()) if isinstance(array, torch.Tensor) else super().to_tensor(array)

    def constant(self, name: str) -> Any:
        return getattr(torch, name)

    def ones(self, tensor: _engine.Tensor) -> Any:
        return torch.full(
            tensor.shape, "int" not in tensor.dtype and tensor.dtype != "bool", dtype=getattr(torch, tensor.dtype)
        )


#: For `shardsim.Op(..., arrays=ARRAYS)`: the kernel gets PyTorch tensors.
ARRAYS = TorchArrays()


def _without_values(tensor: _engine.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.strides, dtype=getattr(torch, tensor.dtype), device="meta")


def _key(call: Call, inputs: Sequence[Sequence[str]], outputs: Sequence[Sequence[str]]) -> str:
    return f"{call} {[*map(list, inputs)]} {[list(output) for output in outputs if output]}"


class Choices:
    """DTensor's answers on one mesh. A model repeats its calls, and each rank asks."""

    def __init__(self, mesh: tuple[int, ...]) -> None:
        self.mesh = mesh
        self._answers: dict[object, Answer] = {}

    def answer(self, call: Call, placements: tuple[Placements, ...], rank: int = 0) -> Answer:
        """Raises `Refusal` where DTensor raises."""
        key = str(call), tuple(tensor.stride() for tensor in call.tensors), placements, rank
        if key not in self._answers:
            try:
                self._answers[key] = call.oracle.ask(self.mesh, placements, rank)
            except Exception as error:
                raise _engine.Refusal(f"DTensor raises {first_line(error)}") from None
        return self._answers[key]


def _has_dynamic_shape(op: Overload) -> bool:
    return torch.Tag.dynamic_output_shape in op.tags and op is not torch.ops.aten.index.Tensor


def why_not_by_dtensor(op: Overload) -> str:
    """Empty if the engine can run the op under DTensor's strategies."""
    if _private.has_handler(op):
        return "DTensor serves it with a handler, which no strategy describes"
    if op in _private.CPU_ATTENTION:
        return "DTensor has strategies only for the fused attention of GPUs"
    if returns_number(op):
        return "it gives a number, which DTensor may take from one rank's piece"
    if _has_dynamic_shape(op):
        return "the shape of its result depends on values"
    if torch.Tag.nondeterministic_seeded in op.tags and _engine.built_in_traits(str(op)) is None:
        return "shardsim cannot split its random values"
    return "" if any(parameter.kind == "Tensor" for parameter in parameters(op).values()) else "it takes no tensor"


def _define_faults(registry: _engine.Registry) -> None:
    """The two ops with which a program shows what DTensor does wrong between its strategies."""

    def refuse(arguments: list[Any], _key: int) -> list[_engine.Tensor]:
        raise _engine.Refusal(arguments[0])

    def like_before(_arguments: list[Any], lying: list[list[str]]) -> tuple[list[list[str]], list[list[str]]]:
        return [lying[1]] * 2, [lying[1]]

    registry.define("dtensor::raises(str message) -> Tensor", shapes=refuse, kernel=refuse)
    registry.define(
        "dtensor::misses_write(Tensor after, Tensor before) -> Tensor",
        shapes=lambda arguments, _: [_engine.Tensor(arguments[0].shape, arguments[0].dtype)],
        kernel=lambda arguments, _: arguments[:1],
        strategy=like_before,
        local_step=lambda step: step.pieces[1:],
    )


@dataclass(eq=False)
class TorchOp:
    """Defines one overload for a run. With a `mesh`, DTensor chooses its strategy; without, it runs replicated."""

    op: Overload
    mesh: tuple[int, ...] | None = None
    #: Shared by the ops of one program.
    choices: Choices | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._choices = self.choices or Choices(self.mesh or ())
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
        ask = functools.partial(self._choices.answer, call, placements)
        answer = ask(0)
        outputs = output_placements(call, answer)
        self._answers[_key(call, answer.inputs, outputs)] = ask if answer.differs_by_rank else lambda _: answer
        return answer.inputs, outputs

    def _local_step(self, step: _engine.LocalStep) -> list[_engine.Tensor | None]:
        call = self._global_call(step.arguments)
        if answer_on := self._answers.get(_key(call, step.inputs, step.outputs)):
            return run_locally(call, answer_on(step.rank), [to_torch(piece) for piece in step.pieces])
        with as_refusals():
            outputs = call.evaluate([to_torch(piece) for piece in step.pieces])
        return [None if output is None else to_engine(output) for output in outputs]

    def register(self, registry: _engine.Registry) -> None:
        if self.mesh is not None:
            _define_faults(registry)
        traits = _engine.built_in_traits(str(self.op))
        by_dtensor = self.mesh is not None and not why_not_by_dtensor(self.op)
        if traits is not None and not by_dtensor:
            return
        if traits is not None and (traits["is_view"] or traits["random"]):
            # The engine's own kernels know what a view aliases, and which random values a rank draws.
            registry.replace_strategy(str(self.op), strategy=self._strategy)
            return
        registry.define(
            schema_text(self.op),
            shapes=self._shapes,
            kernel=self._kernel,
            strategy=self._strategy if by_dtensor else None,
            local_step=self._local_step if by_dtensor else None,
            random=self._is_random,
            data_dependent_shape=_has_dynamic_shape(self.op),
            numbers_as_tensors=True,
        )
