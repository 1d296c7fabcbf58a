"""Puts the ranks' records of each DTensor step together, and has the engine judge it with PyTorch's kernel."""

from __future__ import annotations

import functools
from collections.abc import Hashable

import torch

from .. import _engine
from ..torch.native import first_line, to_engine, to_torch
from ..torch.nests import replace_items
from .dtensor_steps import results_of
from .protocol import Finding
from .records import Held, Ranks, Slot, Step
from .tally import Tally
from .values import Broken, as_engine, sharded

#: For each rank, its steps with one key, each with its position among all of the rank's.
Taken = dict[int, list[tuple[int, Step]]]


def _run(step: Step, tensors: list[_engine.Tensor], in_float64: bool) -> list[_engine.Tensor | None] | str:
    """The call on whole tensors, or why it cannot run."""
    _, name, overload = step.op.split(".")
    op = getattr(getattr(torch.ops.aten, name), overload)
    args, kwargs = replace_items(Slot, lambda slot: to_torch(tensors[slot.index]), step.arguments)
    if in_float64:
        args, kwargs = replace_items(torch.dtype, lambda d: torch.float64 if d.is_floating_point else d, (args, kwargs))
    try:
        results = results_of(op, args, kwargs, op(*args, **kwargs))
    except Exception as error:
        return first_line(error)
    return [None if result is None else to_engine(result) for result in results]


class DTensorChecks:
    def __init__(self, ranks: int, tally: Tally) -> None:
        self._tally = tally
        self._waiting: dict[tuple[int, Ranks], dict[Hashable, Taken]] = {}
        self._counts = [0] * ranks
        #: For each rank, the epoch before which it has told all.
        self.epochs: list[float] = [0] * ranks

    def hear(self, rank: int, steps: list[Step]) -> None:
        for step in steps:
            taken = self._waiting.setdefault((step.epoch, step.key[1]), {}).setdefault(step.key, {})
            taken.setdefault(rank, []).append((self._counts[rank], step))
            self._counts[rank] += 1
            self.epochs[rank] = step.epoch

    def judge(self, before: float, to_the_end: bool = False) -> Finding | None:
        """Judges the epochs `before` that one which all ranks of a mesh have left.

        Ranks need not take the same steps: one may log a norm by itself. So steps are paired only where all ranks have
        come by the same lines equally often.
        """
        due = []
        for epoch, ranks in list(self._waiting):
            if not to_the_end and min(before, *(self.epochs[rank] for rank in ranks)) <= epoch:
                continue
            for taken in self._waiting.pop((epoch, ranks)).values():
                if taken.keys() == set(ranks) and len({len(steps) for steps in taken.values()}) == 1:
                    due += [(epoch, together[0][0], together) for together in zip(*(taken[rank] for rank in ranks))]
                else:
                    self._tally.skip(next(iter(taken.values()))[0][1].op, "not all ranks of its mesh ran it alike")
        for _, _, together in sorted(due, key=lambda entry: entry[:2]):
            if found := self._judge([step for _, step in together]):
                return found
        return None

    def _judge(self, steps: list[Step]) -> Finding | None:
        step = steps[0]
        what = f"an input of {step.op}"
        try:
            if len({(len(one.inputs), len(one.results)) for one in steps}) > 1:
                raise Broken("", (), "could not be read on every rank")
            inputs = [self._read([one.inputs[i] for one in steps], step) for i in range(len(step.inputs))]
            what = f"the result of {step.op}"
            if step.op == "from_local":
                what = "the gradient of a local tensor" if step.position[1] == "backward" else "a local tensor"
            results = [self._read([one.results[i] for one in steps], step) for i in range(len(step.results))]
        except Broken as broken:
            if not broken.kind:
                self._tally.skip(step.op, f"a tensor {broken.text}")
                return None
            return self._finding(step, broken.kind, broken.ranks, f"{what} {broken.text}")

        spread = [result if isinstance(result, _engine.Sharded) else None for result in results]
        if step.op == "from_local" or not step.binding or not any(spread):
            return None
        if any(isinstance(one, _engine.Sharded) and one.evened for one in [*inputs, *results]):
            self._tally.skip(step.op, "its replicas differ by rounding")
            return None
        failure, doubt = None, ""
        if step.op == "redistribute":
            assert isinstance(inputs[0], _engine.Sharded)
            failure = _engine.judge_move(inputs[0], next(filter(None, spread)))
        elif step.arguments is None:
            doubt = "it cannot be run again on whole tensors, so only its replicas were compared"
        elif None in inputs or len({repr(one.arguments) for one in steps}) > 1:
            doubt = "the ranks gave it different arguments, so only its replicas were compared"
        else:
            failure, doubt = _engine.judge_call([one for one in inputs if one], functools.partial(_run, step), spread)
        if failure and failure[0] == "refused":
            doubt = f"PyTorch does not run it on whole tensors: {failure[2]}"
            failure = None
        if failure:
            found = self._finding(step, failure[0], [step.key[1][i] for i in failure[1]], f"{step.op}: {failure[2]}")
            found.details.append(("inputs", "; ".join(str(held.spread or "plain") for held in step.inputs)))
            return found
        if doubt:
            self._tally.skip(step.op, doubt)
        else:
            self._tally.checked["dtensor_ops"] += 1
        return None

    @staticmethod
    def _read(held: list[Held | None], step: Step) -> _engine.Sharded | _engine.Tensor | None:
        """None for what is absent, or is a plain tensor that differs by rank."""
        present = [one for one in held if one]
        if len(present) < len(held):
            return None
        if present[0].spread is None:
            first = present[0].local
            return as_engine(first) if all(first.equal(one.local) for one in present[1:]) else None
        if present[0].spread.ranks != step.key[1]:
            raise Broken("", (), "lies on another mesh than the first")
        return sharded(present, step.key[1], may_differ=not step.binding)

    @staticmethod
    def _finding(step: Step, kind: str, ranks: list[int], message: str) -> Finding:
        number, phase, module = step.position
        found = Finding(kind, message, sorted(ranks), phase, number, module, *step.place)
        if step.op == "from_local" and kind == "replica-mismatch" and phase == "backward":
            found.details.append(("cause", "if each rank computes a term of it, declare it Partial in grad_placements"))
        elif step.op == "from_local" and kind == "divergence":
            found.details.append(
                ("cause", "from_local takes all shards to be of one size, unless it is given the shape")
            )
        return found
