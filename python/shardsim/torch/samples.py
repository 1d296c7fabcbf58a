"""A few well-chosen calls of an overload, from every source."""

from __future__ import annotations

import functools
import itertools
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from . import _private, database, variations
from ._private import Overload
from .calls import AUDITED_DTYPES, Call, find_overloads, is_pytorchs_own, one_overload, parameters, short_name
from .case import Case, Focus
from .guesses import guess_arguments
from .native import first_line, generated_calls
from .nests import map_tensors, tensors_in
from .variations import Named, Variation

_GUESSES = 150
#: Guesses are all that a user's op has, so more are made, and the best are picked from those that run.
_GUESSES_FOR_A_USERS_OP = 1000
_GUESSES_COMPARED = 30
GIVE_AN_EXAMPLE = "give a call with shardsim.torch.example"
_NO_CALL = f"no call that PyTorch's kernel accepts was found; {GIVE_AN_EXAMPLE}"
_OUT_DTYPES = (torch.float32, torch.int64, torch.bool, torch.int32, torch.uint8)

_examples: dict[Overload, list[Call]] = defaultdict(list)


@dataclass(frozen=True)
class Sample:
    call: Call
    focus: Focus = Focus.ALL
    #: Whether the shapes are our guess for a user's op, whose rules may be meant for others.
    guessed: bool = False


def example(op: Any, /, *args: Any, **kwargs: Any) -> None:
    """Gives the audit a call of `op` to start from. Floats are redrawn; integer tensors keep their values."""
    args, kwargs = map_tensors(lambda t: t.detach().cpu().contiguous().clone(), (args, kwargs))
    call = Call.dispatched(one_overload(op), args, kwargs)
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


@functools.lru_cache(maxsize=16)
def _cuts(call: Call) -> int:
    """In how many ways DTensor keeps the call's tensors cut; more than three count as three."""
    return min(3, sum(any(text.startswith("S") for text in rule.inputs) for rule in Case(call, (2,), Focus.CUT).rules))


def _promise(call: Call) -> tuple[float, ...]:
    """Most faults need a tensor that is cut, and floats."""
    cuts = _cuts(call)
    return cuts > 0, call.tensors[0].is_floating_point(), cuts, _shardability(call)


def _fit(call: Call) -> tuple[int, float]:
    """Higher where the op's rules seem meant for such shapes: for more of them the pieces fit together."""
    case = Case(call, (2,), Focus.CUT)
    return sum(1 if case.runs(rule) else -1 for rule in case.rules), len(call.tensors[0].shape[:2]) + _shardability(
        call
    )


def _fake_types(call: Call) -> tuple[tuple[tuple[int, ...], torch.dtype], ...]:
    """Empty if the op has no fake kernel. Raises if that refuses the call."""
    try:
        return tuple((tuple(t.shape), t.dtype) for t in call.run([tensor.to("meta") for tensor in call.tensors]))
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or "register_fake" in str(error):
            return ()
        raise


def _has_finite_result(call: Call) -> bool:
    return any(output.isfinite().any() for output in call.run_on_copies())


def _same_results(ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]) -> bool:
    return all(a.shape == b.shape and a.allclose(b, 1e-3, 1e-4, equal_nan=True) for a, b in zip(ours, theirs))


class Sampler:
    """Finds calls of one op that run, give the same result each time, and use the engine's dtypes."""

    def __init__(self, op: Overload, seed: int, needs_strategy: bool = True) -> None:
        self.op = op
        #: Whether a call is of use only if DTensor takes it.
        self.needs_strategy = needs_strategy
        self.seed = seed
        self.draw = random.Random(f"{op} {seed}")
        #: Why calls were passed over.
        self.obstacle = _NO_CALL
        #: Whether it is a user's op, and the calls start from its schema alone.
        self.is_guessing = False
        self._inputs = {name for name, parameter in parameters(op).items() if not parameter.is_out}
        self._out_dtypes: list[tuple[torch.dtype, ...]] = []
        self._oracles: dict[str, _private.Oracle] = {}

    def _with_outs(self, named: Named, out_dtype: torch.dtype | None) -> Named:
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
        for dtypes in [(out_dtype,) * len(outs)] if out_dtype else (natural, *choices):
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

    def _obstacle(self, call: Call, exacting: bool) -> str | None:
        if not call.tensors:
            return "it takes no tensor, so DTensor never sees it"
        first = call.run_on_copies()
        if not first:
            return "it has no result to compare"
        if any(t.dtype not in AUDITED_DTYPES or t.layout != torch.strided for t in (*call.tensors, *first)):
            return "it needs a dtype or a layout that the audit does not draw"
        if torch.Tag.nondeterministic_seeded in self.op.tags:
            for _ in range(3):
                if not all(a.nan_to_num().equal(b.nan_to_num()) for a, b in zip(first, call.run_on_copies())):
                    return "its results are random"
        if call.not_contiguous and not _same_results(first, call.run_on_copies([t.contiguous() for t in call.tensors])):
            return "its results depend on strides"
        if _private.has_handler(self.op):
            return None
        try:
            promised = call.oracle.ask((2,), [("R",)] * len(call.tensors)).output_types
        except Exception as error:
            if self.needs_strategy:
                return f"even on replicas, DTensor raises {first_line(error)}"
            promised = _fake_types(call)
        if exacting and any(types != (got.shape, got.dtype) for types, got in zip(promised, first)):
            return f"the fake kernel's results differ from the real one's in shape or dtype for {call}"
        return None

    def _shapes_misfit(self, named: Named) -> bool:
        """Some CPU kernels read past the end of a tensor that is too small. Meta kernels check more."""
        if len({tensor.shape for tensor in tensors_in(named)}) < 2 or self.op.namespace != "aten":
            return False
        if torch.Tag.pointwise in self.op.tags:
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

    def accept(self, named: Named, out_dtype: torch.dtype | None = None, is_varied: bool = False) -> Call | None:
        """The call with these arguments, if it is of use. One that `is_varied` in an operand keeps its strides,
        and must give what the fake kernel promises."""
        if self._shapes_misfit(named):
            return None
        try:
            layout = torch.preserve_format if is_varied else torch.contiguous_format
            named = map_tensors(lambda t: t.clone(memory_format=layout), named)
            named |= {n: v.sort().values for n, v in named.items() if parameters(self.op)[n].must_be_sorted}
            call = replace(Call.dispatched(self.op, (), self._with_outs(named, out_dtype)), oracles=self._oracles)
            obstacle = self._obstacle(call, exacting=is_varied or not is_pytorchs_own(self.op))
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

    def _most_varied(self, candidates: Iterable[Variation], count: int, covered: set[object]) -> list[Sample]:
        """Greedily takes the candidates that show the most new features. Only those are run."""
        ranked = []
        for candidate in candidates:
            call = Call(self.op, (), candidate.named)
            if call.tensors and call.elements <= database.MAX_ELEMENTS:
                ranked.append((candidate, _features(call), _shardability(call)))
        chosen: list[Sample] = []
        while ranked and len(chosen) < count:
            ranked.sort(key=lambda entry: (len(entry[1] - covered) + 0.2) * entry[2])
            while ranked:
                candidate, features, _ = ranked.pop()
                if accepted := self.accept(candidate.named):
                    chosen.append(Sample(accepted, candidate.focus, self.is_guessing))
                    covered |= features
                    break
        return chosen

    def _best_of(self, known: Iterable[Call], count: int) -> list[Call]:
        borrowed = (Variation(self._borrowed(call)) for call in known)
        return [sample.call for sample in self._most_varied(borrowed, count, set())]

    def examples(self) -> list[Call]:
        return [call for given in _examples.get(self.op, []) if (call := self.accept(given.named))]

    def guesses(self) -> list[Call]:
        """For a user's op: calls made from its schema alone, which its kernel takes."""
        return list(itertools.islice(self._guessed(_GUESSES_FOR_A_USERS_OP), _GUESSES_COMPARED))

    def _guessed(self, tries: int) -> Iterator[Call]:
        seen = set()
        for named in (guess_arguments(self.op, self.draw) for _ in range(tries)):
            if (text := str(Call(self.op, (), named))) not in seen and (call := self.accept(named)):
                yield call
            seen.add(text)

    def _starting_points(self, count: int) -> list[Call]:
        if self.is_guessing:
            return sorted(self.guesses(), key=_fit, reverse=True)[:count]
        known = generated_calls(self.op, self.seed)
        if self.op.namespace == "aten":
            known += database.recorded_calls(self.op)
        found = self._best_of(known, count)
        if not any(_shardability(call) >= 1.5 and _cuts(call) >= 2 for call in found):
            tries = 12 if found or self.obstacle != _NO_CALL else _GUESSES
            found += itertools.islice(self._guessed(tries), 2 if found else 3)
        if not found and self.obstacle == _NO_CALL and self.op.namespace == "aten":
            found = self._best_of(database.recorded_calls(self.op, sweep=True), count)
        return found

    def _accepted(self, varied: Iterable[Variation], guessed: bool, is_varied: bool = True) -> Iterator[Sample]:
        for one in varied:
            if call := self.accept(one.named, one.out_dtype, is_varied):
                yield Sample(call, one.focus, guessed)

    def _varied_operands(self, starts: Sequence[Call], count: int) -> Iterator[Sample]:
        """Each tensor on its own, up to `count` calls for each way to vary one."""
        first, own = starts[0], is_pytorchs_own(self.op)
        integers = [Variation(variations.with_floats_as(first, torch.int64), Focus.PENDING)]
        dtypes = [*integers * first.tensors[0].is_floating_point(), *variations.operand_dtypes(first)]
        sizes = (one for call in starts[:2] for one in variations.operand_sizes(call))
        for samples in (
            self._accepted(dtypes, self.is_guessing),
            self._accepted(sizes, not own),
            self._accepted(variations.operand_broadcasts(first), not own),
            self._accepted(variations.operand_layouts(first), self.is_guessing),
        ):
            yield from itertools.islice(samples, count)

    def samples(self, count: int, vary: bool = True) -> list[Sample]:
        """The user's examples or the best calls found; each other choice for the first one's arguments; its
        operands varied; then more variations, the fewer the nearer all these come to `count`."""
        starts = self.examples()
        if not starts:
            self.is_guessing = not is_pytorchs_own(self.op)
            starts = sorted(self._starting_points(max(1, count // 4)), key=_promise, reverse=True)
        found = [Sample(call, guessed=self.is_guessing) for call in starts]
        if not starts or not vary:
            return found
        choices = map(Variation, variations.argument_variations(starts[0], only_choices=True))
        found += itertools.islice(self._accepted(choices, self.is_guessing, is_varied=False), count)
        covered = set().union(*(_features(sample.call) for sample in found))
        found += self._varied_operands(starts, count)
        more = [Variation(named) for call in starts[:2] for named in variations.argument_variations(call)]
        more += [one for call in starts[:2] for one in variations.tensor_variations(call)]
        found += self._most_varied(more, max(count * 3 // 4 - len(found), count // 4), covered)
        # Nothing can be judged on a variation that divides by zero.
        return [sample for sample in found if _has_finite_result(sample.call)] or found
