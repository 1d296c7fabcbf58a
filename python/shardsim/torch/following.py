"""Follows a recorded program as DTensor would run it, for what no single op's strategy tells."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from .. import _engine
from ..results import Unchecked
from . import _private
from ._private import Answer, Placements
from .calls import returns_number
from .kernels import Choices, why_not_by_dtensor
from .steps import Line, Location, Move, Operation, redistribution
from .tracing import Recorder


@dataclass(frozen=True)
class _State:
    """A tensor under DTensor."""

    placements: Placements
    #: Whether it comes from a tensor that was given placements. Others may well be plain, and never meet DTensor.
    is_dtensor: bool = False
    #: The module whose placed parameter went into it last.
    origin: str | None = None
    #: Aliases share one, until a view has to move the data and so shows a copy.
    copy: str = ""
    #: Whether it comes from factories alone, such as `torch.zeros`, and so is surely no DTensor.
    is_plain: bool = False

    @property
    def is_replicated(self) -> bool:
        return set(self.placements) == {"R"}


def _same_answer(first: Answer, second: Answer) -> bool:
    return (first.inputs, first.outputs, first.output_types) == (second.inputs, second.outputs, second.output_types)


class Follower:
    """`lines` are the recorded ones, and more where DTensor would raise or lose a write."""

    def __init__(
        self, recorder: Recorder, placed: Mapping[str, Placements], kept: Collection[str], choices: Choices
    ) -> None:
        """`kept` names the tensors that outlive the program."""
        self.lines: list[Line] = []
        self._unchecked: dict[tuple[str, str], Location] = {}
        self._recorder = recorder
        self._choices = choices
        self._replicated = ("R",) * len(choices.mesh)
        self._states = {
            name: _State(placed.get(name, self._replicated), name in placed, copy=name) for name in recorder.inputs
        }
        self._parameters = {name for name in placed if isinstance(recorder.inputs[name].tensor, torch.nn.Parameter)}
        self._aliases: dict[torch.UntypedStorage, list[str]] = defaultdict(list)
        for name in recorder.inputs:
            self._aliases[recorder.storages[name]].append(name)
        self._last_read = {name: index for index, step in enumerate(recorder.steps) for name in step.reads}
        self._last_read |= dict.fromkeys(kept, len(recorder.steps))
        self._cached: dict[object, Answer] = {}
        self._has_raised = False
        for index, step in enumerate(recorder.steps):
            if isinstance(step, Move):
                self._move(step)
            elif self._has_raised:
                self.lines.append(step.line)
            else:
                self._follow(index, step)

    @property
    def unchecked(self) -> list[Unchecked]:
        return [Unchecked(op, f"{reason} (first at {where})") for (op, reason), where in self._unchecked.items()]

    def _leave_unchecked(self, step: Operation, reason: str) -> None:
        self._unchecked.setdefault((str(step.call.op), reason), step.location)

    def _move(self, step: Move) -> None:
        source = self._states.get(step.reads[0], _State(self._replicated))
        if step.back_to:
            before = self._states.get(step.back_to, source).placements
            step = replace(step, placements=tuple("R" if "P" in placement else placement for placement in before))
        self._set(step.results[0], _State(step.placements, True, source.origin, step.results[0]))
        self.lines.append(step.line)

    def _set(self, name: str, state: _State) -> None:
        if name not in self._states:
            self._aliases[self._recorder.storages[name]].append(name)
        self._states[name] = state

    def _origins(self, step: Operation) -> list[str]:
        own = [step.location.module] if self._parameters.intersection(step.reads) else []
        return own + [origin for name in step.reads if (origin := self._states[name].origin) is not None]

    def _may_be_local(self, step: Operation) -> bool:
        """Whether its tensors have left the modules that sharded them. Then it matters how the user applies DTensor:
        `parallelize_module` completes a pending output, and hands it on as a plain tensor."""
        origins = self._origins(step)
        return bool(origins) and step.location.module not in origins

    def _ask(self, step: Operation) -> Answer | str:
        """DTensor's answer, or what it raises."""
        returned = set(step.call.written) - set(step.call.unreturned)
        if any(self._states[step.reads[slot]].is_plain for slot in returned):
            return "DTensor raises AssertionError: it cannot write to a plain tensor; make that with `new_zeros`"
        try:
            return self._choices.answer(step.call, tuple(self._states[name].placements for name in step.reads))
        except _engine.Refusal as refusal:
            return str(refusal)

    def _complete_written(self, step: Operation) -> bool:
        """Reduces the pending tensors that the step writes. False if there are none."""
        names = [step.reads[slot] for slot in step.call.written]
        pending = [name for name in names if "P" in "".join(self._states[name].placements)]
        for name in pending:
            placements = tuple("R" if "P" in one else one for one in self._states[name].placements)
            self._states[name] = replace(self._states[name], placements=placements)
            self.lines.append(Line(redistribution(name, name, placements), step.location))
        return bool(pending)

    def _follow(self, index: int, step: Operation) -> None:
        states = [self._states[name] for name in step.reads]
        all_replicated = all(state.is_replicated for state in states)
        if not any(state.is_dtensor for state in states):
            return self._run(index, step, None)
        if step.call.op in _private.CPU_ATTENTION:
            self._leave_unchecked(step, f"{why_not_by_dtensor(step.call.op)}; shardsim's strategy was used")
            query = states[step.call.names.index("query")].placements
            return self._stand_in(step, [tuple(one if one in ("S(0)", "S(1)") else "R" for one in query)] * 3)
        answer = self._ask(step)
        if isinstance(answer, str) and self._may_be_local(step):
            if all_replicated or any(states[slot].is_plain for slot in step.call.written):
                self._leave_unchecked(step, f"it was taken to run on plain tensors; if not, {answer}")
                return self._run_on_replicas(index, step)
            if self._complete_written(step):
                self._leave_unchecked(step, f"a module's pending output was first reduced; if it is not, {answer}")
                answer = self._ask(step)
        if isinstance(answer, str) and not _private.has_handler(step.call.op):
            message = json.dumps(answer, ensure_ascii=False)
            self.lines += [Line(f"dtensor.raises({message})", step.location, step.statement), step.line]
            self._has_raised = True
        elif reason := why_not_by_dtensor(step.call.op):
            if not all_replicated or isinstance(answer, str):
                self._leave_unchecked(step, f"{reason}; shardsim's strategy was used")
            self._stand_in(step, () if all_replicated or isinstance(answer, str) else answer.outputs)
        else:
            assert isinstance(answer, Answer)
            self._note_doubts(step, answer)
            self._run(index, step, None if all_replicated else answer)

    def _note_doubts(self, step: Operation, answer: Answer) -> None:
        """Faults of DTensor's that the run cannot show."""
        if not _same_answer(self._cached.setdefault(answer.cache_key, answer), answer):
            self._leave_unchecked(step, "DTensor's cache would give it the answer to an earlier, different call")
        if torch.Tag.inplace_view in step.call.op.tags and answer.output_types[0][0] != step.call.tensors[0].shape:
            self._leave_unchecked(step, "DTensor changes the shape of the pieces, and keeps the tensor's old one")
        for name, tensor, wanted in zip(step.reads, step.call.tensors, answer.inputs):
            divided = ("R", "P(sum)") in zip(self._states[name].placements, wanted)
            if divided and not (tensor.is_floating_point() or tensor.is_complex()):
                self._leave_unchecked(step, "DTensor divides integers to make them a pending sum; shardsim does not")

    def _record_results(self, step: Operation, outputs: Sequence[Placements], moved: bool) -> None:
        origins, storages = self._origins(step), self._recorder.storages
        origin = step.location.module if step.location.module in origins else next(iter(origins), None)
        is_dtensor = any(self._states[name].is_dtensor for name in step.reads)
        is_plain = all(self._states[name].is_plain for name in step.reads)
        written = {step.reads[slot] for slot in step.call.written}
        for index, name in enumerate(step.results):
            placements = outputs[index] if index < len(outputs) else self._replicated
            if name not in written:
                is_view = bool(step.reads) and storages[name] is storages[step.reads[0]]
                copy = self._states[step.reads[0]].copy if is_view and not moved else name
                self._set(name, _State(placements, is_dtensor, origin, copy, is_plain))
            elif torch.Tag.inplace_view in step.call.op.tags:
                self._states[name] = replace(self._states[name], placements=placements)
        for name in written:
            self._states[name] = replace(self._states[name], is_dtensor=is_dtensor, is_plain=is_plain)

    def _stand_in(self, step: Operation, outputs: Sequence[Placements]) -> None:
        """Runs it by shardsim's strategy, and leaves its results where DTensor would."""
        self.lines.append(step.line)
        self._record_results(step, outputs, moved=False)
        for name in () if returns_number(step.call.op) else step.results:
            if self._states[name].copy == name and name not in step.reads:
                self.lines.append(Line(redistribution(name, name, self._states[name].placements), step.location))

    def _missing_the_write(self, index: int, step: Operation, moved: Sequence[bool]) -> list[str]:
        """The tensors, still in use, in which the step's writes should show and do not."""
        missing = []
        for slot in () if torch.Tag.inplace_view in step.call.op.tags else step.call.written:
            copy = None if moved[slot] else self._states[step.reads[slot]].copy
            aliases = self._aliases[self._recorder.storages[step.reads[slot]]]
            aliases[:] = [name for name in aliases if self._last_read.get(name, -1) > index]
            missing += [name for name in aliases if self._states[name].copy != copy]
        return list(dict.fromkeys(missing))

    def _run_on_replicas(self, index: int, step: Operation) -> None:
        for name in dict.fromkeys(name for name in step.reads if not self._states[name].is_replicated):
            self._states[name] = replace(self._states[name], placements=self._replicated)
            self.lines.append(Line(redistribution(name, name, self._replicated), step.location))
        self._run(index, step, None)

    def _run(self, index: int, step: Operation, answer: Answer | None) -> None:
        """Without an answer, all tensors are replicated."""
        lying = [self._states[name].placements for name in step.reads]
        moved = [now != wanted for now, wanted in zip(lying, answer.inputs if answer else lying)]
        missing = {
            name: self._recorder.new_name(f"{name}_before") for name in self._missing_the_write(index, step, moved)
        }
        self.lines += [
            Line(redistribution(old, name, self._replicated), step.location) for name, old in missing.items()
        ]
        self.lines.append(step.line)
        remark = f"DTensor writes to a redistributed copy in {step.statement}"
        self.lines += [
            Line(f"dtensor.misses_write({name}, {old})", step.location, remark) for name, old in missing.items()
        ]
        self._record_results(step, answer.outputs if answer else (), moved=any(moved[:1]))
