"""Ops whose kernels and rules are Python callables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from . import _engine
from ._engine import Refusal, Tensor


class Definition(Protocol):
    """Anything that `ops=` takes."""

    def register(self, registry: _engine.Registry) -> None: ...


class Arrays:
    """How a kernel sees tensors and dtypes: here, as NumPy does."""

    def to_array(self, tensor: Tensor) -> Any:
        if tensor.dtype == "bfloat16":
            raise TypeError("NumPy has no bfloat16; define the op with shardsim.torch.ARRAYS")
        # Before 1.25, NumPy's DLPack has no bool; before 2.2, what it takes in is read-only.
        return np.array(np.from_dlpack(tensor.to("uint8") if tensor.dtype == "bool" else tensor), dtype=tensor.dtype)

    def to_tensor(self, array: Any) -> Tensor:
        if isinstance(array, Tensor):
            return array
        copy = np.array(array)
        return Tensor.from_dlpack(copy.view(np.uint8)).to("bool") if copy.dtype == bool else Tensor.from_dlpack(copy)

    def constant(self, name: str) -> Any:
        """A dtype, or a constant such as `contiguous_format`."""
        return np.dtype(name) if name in np.sctypeDict else name

    def ones(self, tensor: Tensor) -> Any:
        """A stand-in for a tensor without values. Integers are zero, which is always a valid index."""
        return np.full(tensor.shape, "float" in tensor.dtype, tensor.dtype)


def _convert(value: Any, tensor: Callable[[Tensor], Any], constant: Callable[[str], Any]) -> Any:
    if isinstance(value, list):
        return [_convert(item, tensor, constant) for item in value]
    if isinstance(value, _engine.Symbol):
        return constant(value.name)
    return tensor(value) if isinstance(value, Tensor) else value


def _flatten(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flatten(item)] if isinstance(value, (list, tuple)) else [value]


@dataclass(eq=False)
class Op:
    """An op for `run`, `check`, `discover` and `explain`.

    The callables take the schema's arguments: by position, or by name where they are keyword-only.

    Attributes:
        schema: In ATen's notation: `my::swiglu(Tensor a, Tensor b) -> Tensor`. Or, to replace the rules
            of a built-in op, its name.
        kernel: Gets arrays, and returns one, or several in a tuple or list. It may write to those that the
            schema marks as written.
        rules: One-axis rules such as `"S(0), S(0) -> S(0)"`, or a callable that lists them. It gets each
            tensor as a `Tensor` without values. Without rules the op runs replicated.
        shapes: Gets the same, and returns a `Tensor(shape, dtype)` for each result. By default the kernel
            runs on ones to find them.
        examples: Calls for `check` and `discover`, each a dict of arguments. Tensors without values, and
            arrays of floats, get adversarial values; other arrays keep theirs.
        arrays: The array library.
    """

    schema: str
    kernel: Callable[..., Any] | None = None
    rules: Sequence[str] | Callable[..., Iterable[str]] | None = None
    shapes: Callable[..., Any] | None = None
    examples: Sequence[Mapping[str, Any]] = ()
    arrays: Arrays = Arrays()  # noqa: RUF009 - it has no state

    def __post_init__(self) -> None:
        if isinstance(self.rules, str):
            self.rules = [self.rules]
        if "(" in self.schema:
            if self.kernel is None:
                raise ValueError(f"{self.schema} needs a kernel")
            self.name, self._parameters = _engine.describe_schema(self.schema)
        else:
            if self.rules is None or self.kernel or self.shapes or self.examples:
                raise ValueError(f"{self.schema} is a name, so it takes rules alone; a new op needs a whole schema")
            self.name, self._parameters = _engine.describe_schema(_engine.built_in_schema(self.schema))
        #: What the kernel raised, by the message under which the engine reports it.
        self.raised: dict[str, Exception] = {}
        self.has_returned = False

    def _apply(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        args = [value for (_, keyword_only, _), value in zip(self._parameters, values) if not keyword_only]
        kwargs = {name: value for (name, keyword_only, _), value in zip(self._parameters, values) if keyword_only}
        return function(*args, **kwargs)

    def _describe(self, function: Callable[..., Any], arguments: list[Any]) -> Any:
        return self._apply(function, _convert(arguments, lambda tensor: tensor, self.arrays.constant))

    def _compute(self, arguments: list[Any], tensor: Callable[[Tensor], Any]) -> list[Tensor | None]:
        assert self.kernel is not None
        values = _convert(arguments, tensor, self.arrays.constant)
        try:
            # The checker's values are meant to overflow and divide by zero.
            with np.errstate(all="ignore"):
                result = self._apply(self.kernel, values)
        except Refusal:
            raise
        except Exception as error:
            # To the engine it is a refusal: that is how a wrong rule's ill-fitting pieces refute it.
            message = f"the kernel raised {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            self.raised[message] = error
            raise Refusal(message) from None
        self.has_returned = True
        results = [] if result is None else _flatten(result)
        written = _flatten([value for (_, _, is_written), value in zip(self._parameters, values) if is_written])
        results += [array for array in written if array is not None and not any(array is r for r in results)]
        return [None if array is None else self.arrays.to_tensor(array) for array in results]

    def _infer(self, arguments: list[Any], _key: int) -> list[Tensor | None]:
        if self.shapes:
            return _flatten(self._describe(self.shapes, arguments))
        return self._compute(arguments, self.arrays.ones)

    def _list_rules(self, arguments: list[Any]) -> list[str]:
        listed = self._describe(self.rules, arguments) if callable(self.rules) else self.rules
        return [listed] if isinstance(listed, str) else list(listed or ())

    def _sampled(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._sampled(item) for item in value]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, (bool, int, float, str, Tensor)):
            return value
        if not hasattr(value, "__dlpack__"):
            return _engine.Symbol(str(np.dtype(value) if isinstance(value, type) else value))
        tensor = self.arrays.to_tensor(value)
        return Tensor(tensor.shape, tensor.dtype) if "float" in tensor.dtype else tensor

    def _draw_example(self, bits: int) -> dict[str, Any]:
        return {name: self._sampled(value) for name, value in self.examples[bits % len(self.examples)].items()}

    def register(self, registry: _engine.Registry) -> None:
        self.raised, self.has_returned = {}, False
        if self.kernel is None:
            given = self._list_rules if callable(self.rules) else list(self.rules or ())
            registry.replace_strategy(self.name, rules=given)
            return
        registry.define(
            self.schema,
            shapes=self._infer,
            kernel=lambda arguments, _key: self._compute(arguments, self.arrays.to_array),
            rules=None if self.rules is None else self._list_rules,
            samples=self._draw_example if self.examples else None,
        )
