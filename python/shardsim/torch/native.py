"""Carries tensors and arguments between PyTorch and the engine."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from .. import _engine
from ._private import Answer, Overload, Placements
from .calls import Call, parameters
from .nests import tensors_in

_GENERATED_CALLS = 24


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def to_engine(tensor: torch.Tensor) -> _engine.Tensor:
    return _engine.Tensor.from_dlpack(to_dlpack(tensor.resolve_conj().resolve_neg()))


def to_torch(tensor: _engine.Tensor) -> torch.Tensor:
    """A copy, so the kernel may write to it."""
    return from_dlpack(tensor.__dlpack__())


def metadata(tensor: torch.Tensor) -> _engine.Tensor:
    return _engine.Tensor(tuple(tensor.shape), dtype_name(tensor.dtype), tensor.stride())


def call_from(op: Overload, arguments: Sequence[Any], tensor: Callable[[_engine.Tensor], Any] = to_torch) -> Call:
    """The call with the engine's `arguments`, of which there is one for each of the schema's."""

    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [convert(item) for item in value]
        if isinstance(value, _engine.Symbol):
            return getattr(torch, value.name)
        return tensor(value) if isinstance(value, _engine.Tensor) else value

    pairs = list(zip(parameters(op).values(), map(convert, arguments), strict=True))
    kwargs = {parameter.name: value for parameter, value in pairs if parameter.keyword_only}
    return Call(op, tuple(value for parameter, value in pairs if not parameter.keyword_only), kwargs)


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


@contextlib.contextmanager
def as_refusals() -> Iterator[None]:
    """To the engine, whatever a kernel raises is a refusal."""
    try:
        yield
    except Exception as error:
        raise _engine.Refusal(first_line(error)) from None


def output_placements(call: Call, answer: Answer) -> tuple[Placements, ...]:
    """For each of `Call.run`'s outputs."""
    return answer.outputs + tuple(answer.inputs[slot] for slot in call.unreturned)


def run_locally(call: Call, answer: Answer, tensors: list[torch.Tensor]) -> list[_engine.Tensor | None]:
    """What DTensor does on the rank that gave `answer`, once the inputs lie as it wants."""
    with as_refusals():
        answer.mask_indices(tensors)
        outputs = call.evaluate(tensors, answer.rewritten)
        answer.mask_results(list(tensors_in(outputs)))
        return [None if output is None else to_engine(output) for output in outputs]


def generated_calls(op: Overload, seed: int) -> list[Call]:
    """Calls from shardsim's own generator for the op, if it is built in."""

    def tensor(values: _engine.Tensor) -> torch.Tensor:
        # Rounding in the half types would only hide faults.
        return to_torch(values.to("float32") if values.dtype.endswith("float16") else values)

    return [call_from(op, arguments, tensor) for arguments in _engine.sample_calls(str(op), _GENERATED_CALLS, seed)]
