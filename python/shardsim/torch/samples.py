"""A few well-chosen calls of an overload, from every source."""

from __future__ import annotations

import itertools
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

from . import _private, database
from ._private import Overload
from .calls import DTYPES, Call, find_overloads, parameters, short_name
from .case import Case
from .guesses import guess_arguments
from .native import first_line, generated_calls
from .nests import map_tensors, tensors_in
from .variations import Named, argument_variations, tensor_variations

_GUESSES = 150
_NO_CALL = "no call that PyTorch's kernel accepts was found; give one with shardsim.torch.example"
_OUT_DTYPES = (torch.float32, torch.int64, torch.bool, torch.int32, torch.uint8)

_examples: dict[Overload, list[Call]] = defaultdict(list)


def example(op: Any, /, *args: Any, **kwargs: Any) -> None:
    """Gives the audit a call of `op` to start from. Floats are redrawn; integer tensors keep their values."""
    overloads = [op] if _private.is_overload(op) else find_overloads(op if isinstance(op, str) else str(op))
    if len(overloads) != 1:
        raise ValueError(f"{op} does not name one overload; pass one such as torch.ops.aten.add.Tensor")
    args, kwargs = map_tensors(lambda t: t.detach().cpu().contiguous().clone(), (args, kwargs))
    call = Call.dispatched(overloads[0], args, kwargs)
    call.run_on_copies()  # A bad example fails here, at the user's own line.
    _examples[call.op].append(call)


def ops_with_examples() -> list[Overload]:
    return list(_examples)


def _relation(size: int, other: int) -> str:
    if min(size, other) >= 3 and all(math.ceil(size / ranks) != math.ceil(other / ranks) for ranks in (2, 3)):
        return "cut elsewhere"
    return "broadcast" if (size == 1) != (other == 1) else "alike"


def _features(call: Call) -> set[object]:
    """What sets a call apart, as far as a sharding rule could care."""
    found: set[object] = set()
    first = call.tensors[0]
    found |= {("cuts", dim, size % 6 == 0) for dim, size in enumerate(first.shape[:3]) if size >= 3}
    for name, parameter in parameters(call.op).items():
        value = call.named.get(name, parameter.default)
        if tensors := list(tensors_in(value)):
            tensor = tensors[0]
            found |= {(name, "count", len(tensors)), (name, "ndim", min(tensor.ndim, 3))}
            kind = (tensor.is_floating_point(), tensor.dtype == torch.bool)
            found.add((name if tensor.dtype != first.dtype else "", "dtype", kind))
            if tensor.ndim == first.ndim:
                for dim, sizes in enumerate(zip(tensor.shape, first.shape)):
                    found.add((name, _relation(*sizes), call.named.get("dim") in (dim, dim - first.ndim)))
        elif isinstance(value, (list, tuple)):
            found.add((name, tuple(value) if parameter.kind == "bool" else min(len(value), 2)))
            found.add((name, "negative", any(isinstance(item, (int, float)) and item < 0 for item in value)))
        elif isinstance(value, (int, float)) and not (value in (0, 1, 2) or math.isinf(value)):
            found.add((name, "negative", value < 0))
        else:
            found.add((name, str(value)))
    return found


def _shardability(call: Call) -> float:
    """Higher for small calls whose dims can be cut, evenly and unevenly."""
    sizes = [size for tensor in call.tensors for size in tensor.shape]
    if not sizes or 0 in sizes:
        return 0.1
    cuttable = sum(size >= 3 for size in sizes) / len(sizes)
    uneven = any(size >= 3 and size % 6 for size in sizes)
    first = call.tensors[0]
    typical = 0.2 * (first.ndim >= 2) + 0.5 * first.is_floating_point()
    return 0.3 + cuttable + 0.5 * uneven + typical - 0.6 * min(1, call.elements / 500)


def _cuts(call: Call) -> int:
    """In how many ways DTensor keeps the call's tensors cut; more than three count as three."""
    return min(3, sum(any(text.startswith("S") for text in rule.inputs) for rule in Case(call, (2,)).rules))


def _promise(call: Call) -> tuple[float, ...]:
    """Most faults need a tensor that is cut, and floats."""
    cuts = _cuts(call)
    return cuts > 0, call.tensors[0].is_floating_point(), cuts, _shardability(call)


class Sampler:
    """Finds calls of one op that run, give the same result each time, and use the engine's dtypes."""

    def __init__(self, op: Overload, seed: int) -> None:
        self.op = op
        self.seed = seed
        self.draw = random.Random(f"{op} {seed}")
        #: Why calls were passed over.
        self.obstacle = _NO_CALL
        self._inputs = {name for name, parameter in parameters(op).items() if not parameter.is_out}
        self._out_dtypes: list[tuple[torch.dtype, ...]] = []

    def _with_outs(self, named: Named) -> Named:
        """Adds `out=` tensors of the shapes and dtypes that the kernel wants."""
        outs = [parameter for parameter in parameters(self.op).values() if parameter.is_out]
        named = {name: value for name, value in named.items() if not parameters(self.op)[name].is_out}
        if not outs:
            return named
        if "output_mask" in named:  # An `out=` kernel crashes on a result that is turned off.
            named["output_mask"] = [True] * len(named["output_mask"])
        first = next(tensors_in(named), torch.empty(0))
        natural = (named.get("dtype") or first.dtype,) * len(outs)
        choices: Iterable[tuple[torch.dtype, ...]] = self._out_dtypes or itertools.islice(
            sorted(itertools.product(_OUT_DTYPES, repeat=len(outs)), key=lambda dtypes: len(set(dtypes))), 45
        )
        for dtypes in (natural, *choices):
            empty = {out.name: torch.empty(0, dtype=dtype) for out, dtype in zip(outs, dtypes)}
            try:
                self.op(**map_tensors(torch.clone, named), **empty)
            except Exception as error:
                if not re.search("type|cast|long|bool|int", str(error), re.IGNORECASE):
                    break
            else:
                self._out_dtypes = self._out_dtypes or [dtypes]
                return named | {name: torch.zeros(out.shape, dtype=out.dtype) for name, out in empty.items()}
        raise ValueError("no out= tensors fit")

    def _obstacle(self, call: Call) -> str | None:
        if not call.tensors:
            return "it takes no tensor, so DTensor never sees it"
        first = call.run_on_copies()
        if not first:
            return "it has no result to compare"
        if any(t.dtype not in DTYPES or t.layout != torch.strided for t in (*call.tensors, *first)):
            return "it needs a dtype or a layout that shardsim lacks"
        if torch.Tag.nondeterministic_seeded in self.op.tags:
            for _ in range(3):
                if not all(a.nan_to_num().equal(b.nan_to_num()) for a, b in zip(first, call.run_on_copies())):
                    return "its results are random"
        if not _private.has_handler(self.op):
            try:
                call.oracle.ask((2,), [("R",)] * len(call.tensors))
            except Exception as error:
                return f"even on replicas, DTensor raises {first_line(error)}"
        return None

    def _shapes_misfit(self, named: Named) -> bool:
        """Some CPU kernels read past the end of a tensor that is too small. Meta kernels check more."""
        if len({tensor.shape for tensor in tensors_in(named)}) < 2 or self.op.namespace != "aten":
            return False
        relatives = [self.op, *find_overloads(str(self.op).rpartition(".")[0])]
        base = next((op for op in relatives if set(parameters(op)) == self._inputs), None)
        try:
            if base is not None:
                base(**map_tensors(lambda t: t.to("meta"), {k: v for k, v in named.items() if k in self._inputs}))
        except (NotImplementedError, TypeError):
            return False
        except Exception as error:
            return "meta" not in str(error).lower()
        return False

    def accept(self, named: Named) -> Call | None:
        """The call with these arguments, if it is of use."""
        if self._shapes_misfit(named):
            return None
        try:
            named = map_tensors(lambda t: t.clone(memory_format=torch.contiguous_format), named)
            named |= {n: v.sort().values for n, v in named.items() if parameters(self.op)[n].must_be_sorted}
            call = Call.dispatched(self.op, (), self._with_outs(named))
            obstacle = self._obstacle(call)
        except Exception:  # Kernels refuse in many ways.
            return None
        self.obstacle = obstacle or self.obstacle
        return None if obstacle else call

    def _borrowed(self, relative: Call) -> Named:
        """Arguments for this op from a call of one of its relatives."""
        named = relative.named
        if short_name(self.op).startswith("_foreach_") and relative.op is not self.op:
            pairs = zip(parameters(self.op).values(), named.values())
            named = {ours.name: [value] if ours.is_list else value for ours, value in pairs}
        return guess_arguments(self.op, self.draw, known=named)

    def _most_varied(self, candidates: Iterable[Named], count: int, covered: set[object]) -> list[Call]:
        """Greedily takes the candidates that show the most new features. Only those are run."""
        ranked = []
        for named in candidates:
            call = Call(self.op, (), named)
            if call.tensors and call.elements <= database.MAX_ELEMENTS:
                ranked.append((named, _features(call), _shardability(call)))
        chosen: list[Call] = []
        while ranked and len(chosen) < count:
            ranked.sort(key=lambda entry: (len(entry[1] - covered) + 0.2) * entry[2])
            while ranked:
                named, features, _ = ranked.pop()
                if accepted := self.accept(named):
                    chosen.append(accepted)
                    covered |= features
                    break
        return chosen

    def _starting_points(self, count: int) -> list[Call]:
        known = generated_calls(self.op, self.seed)
        if self.op.namespace == "aten":
            known += database.recorded_calls(self.op)
        found = self._most_varied(map(self._borrowed, known), count, set())
        guesses = (guess_arguments(self.op, self.draw) for _ in range(_GUESSES))
        if not any(_shardability(call) >= 1.5 and _cuts(call) >= 2 for call in found):
            guessed = filter(
                None, map(self.accept, itertools.islice(guesses, 12 if found or self.obstacle != _NO_CALL else None))
            )
            found += itertools.islice(guessed, 2 if found else 3)
        if not found and self.obstacle == _NO_CALL and self.op.namespace == "aten":
            recorded = database.recorded_calls(self.op, sweep=True)
            found = self._most_varied(map(self._borrowed, recorded), count, set())
        return found

    def samples(self, count: int, vary: bool = True) -> list[Call]:
        """The user's examples or the best calls found; each other choice for the first one's arguments; then
        more variations, up to about `count` calls in all."""
        starts = [call for given in _examples.get(self.op, []) if (call := self.accept(given.named))]
        if not starts:
            starts = sorted(self._starting_points(max(1, count // 4)), key=_promise, reverse=True)
        if not starts or not vary:
            return starts
        choices = filter(None, map(self.accept, argument_variations(starts[0], only_choices=True)))
        calls = starts + list(itertools.islice(choices, count))
        covered = set().union(*map(_features, calls))
        more = [named for call in starts[:2] for named in (*argument_variations(call), *tensor_variations(call))]
        return calls + self._most_varied(more, max(count - len(calls), count // 3), covered)
