"""One call on one mesh: the rules that DTensor applies to it, and the engine's verdicts on them."""

from __future__ import annotations

import enum
import functools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import _engine
from ._private import Answer, Placements
from .calls import Call, is_pytorchs_own
from .native import as_refusals, first_line, metadata, output_placements, run_locally, to_engine, to_torch
from .replay import Trial, cuts_missing_dim

#: A placement for each slot, on one mesh axis.
Probe = tuple[str, ...]

_MAX_PROBES = 64
_PENDING = ("P(sum)", "P(avg)", "P(max)", "P(min)")


class Focus(enum.Flag):
    """The inputs for which a call is worth trying: sizes matter to those that are cut, dtypes to pending ones."""

    CUT = enum.auto()
    PENDING = enum.auto()
    ALL = CUT | PENDING

    def admits(self, probe: Probe) -> bool:
        if self is Focus.ALL:
            return True
        wanted = "S" if self is Focus.CUT else "P"
        kinds = {placement[0] for placement in probe}
        return wanted in kinds and kinds <= {wanted, "R"}


@dataclass(frozen=True)
class Rule:
    inputs: Probe
    outputs: Probe

    def __str__(self) -> str:
        return f"{', '.join(self.inputs)} -> {', '.join(self.outputs)}"

    @property
    def is_trivial(self) -> bool:
        return set(self.inputs + self.outputs) == {"R"}

    @property
    def is_pending(self) -> bool:
        return any("P" in placement for placement in self.inputs + self.outputs)


def _fits(placement: str, tensor: torch.Tensor, ranks: int) -> bool:
    """Whether a user's tensor could lie so."""
    if found := re.fullmatch(r"S\((\d+)\)", placement):
        return int(found[1]) < tensor.ndim
    if found := re.fullmatch(r"_S\((\d+), (\d+)\)", placement):
        return int(found[1]) < tensor.ndim and tensor.size(int(found[1])) % (int(found[2]) * ranks) == 0
    if placement in ("P(band)", "P(bor)", "P(bxor)"):
        return not tensor.is_floating_point()
    if tensor.dtype == torch.bool:
        return placement in ("R", "P(max)", "P(min)")
    return placement in ("R", "P(product)", *_PENDING) and (placement != "P(avg)" or tensor.is_floating_point())


class Case:
    def __init__(self, call: Call, mesh: tuple[int, ...], focus: Focus = Focus.ALL) -> None:
        self.call = call
        self.mesh = mesh
        self.focus = focus
        #: What DTensor last raised when it was asked.
        self.error = ""
        self._answers: dict[tuple[tuple[Placements, ...], int], Answer | None] = {}

    @functools.cached_property
    def outputs(self) -> list[torch.Tensor]:
        return self.call.run_on_copies()

    def on_all_axes(self, probe: Probe) -> tuple[Placements, ...]:
        return tuple((placement,) * len(self.mesh) for placement in probe)

    def ask(self, placements: tuple[Placements, ...], rank: int = 0) -> Answer | None:
        """None where DTensor refuses the call."""
        if (placements, rank) not in self._answers:
            try:
                self._answers[placements, rank] = self.call.oracle.ask(self.mesh, placements, rank)
            except Exception as error:  # A rule may refuse in any way.
                self._answers[placements, rank], self.error = None, first_line(error)
        return self._answers[placements, rank]

    def _applied(self, placements: tuple[Placements, ...]) -> tuple[Placements, ...] | None:
        """Where the outputs lie, if DTensor runs the kernel on the inputs as they lie."""
        answer = self.ask(placements)
        if answer is None or answer.inputs != placements:
            return None
        outputs = output_placements(self.call, answer)
        if len(outputs) != len(self.outputs):
            self.error = "DTensor and the kernel disagree on the number of results"
            return None
        return outputs

    def seeds(self) -> Iterator[Probe]:
        """Each placement on all tensors that can take it, then shards of the first tensor alone."""
        tensors, ranks = self.call.tensors, self.mesh[0]
        dims = range(max(tensor.ndim for tensor in tensors))
        shards = [f"S({dim})" for dim in dims]
        for placement in ["R", *shards, *_PENDING, *(f"_S({dim}, 2)" for dim in dims)]:
            yield tuple(placement if _fits(placement, tensor, ranks) else "R" for tensor in tensors)
        for placement in shards[: tensors[0].ndim]:
            yield (placement, *["R"] * (len(tensors) - 1))

    def risky_moves(self) -> Iterator[Probe]:
        """Where DTensor first moves a tensor that the call writes, or divides integers to make them a pending sum."""
        tensors, written = self.call.tensors, self.call.written
        integers = [slot for slot, t in enumerate(tensors) if not t.is_floating_point() and t.dtype != torch.bool]
        if not is_pytorchs_own(self.call.op):  # That is DTensor's doing, whatever the user's rules say.
            integers = []
        probes = list(self.seeds()) if written else []
        for slots, placement in ((written, "S(0)"), (integers, "P(sum)")):
            for alone in slots[:1] + slots[-1:] if len(tensors) > 1 else ():
                if _fits(placement, tensors[alone], self.mesh[0]):
                    probes.append(tuple(placement if slot == alone else "R" for slot in range(len(tensors))))
        for probe in filter(self.focus.admits, dict.fromkeys(probes)):
            if answer := self.ask(self.on_all_axes(probe)):
                moved = {slot: axes[0] for slot, axes in enumerate(answer.inputs) if axes[0] != probe[slot]}
                if any(slot in written or (slot in integers and to == "P(sum)") for slot, to in moved.items()):
                    yield probe

    @functools.cached_property
    def rules(self) -> list[Rule]:
        """Found by asking DTensor about the seeds, and then about whatever it chose or weighed for those.

        So each is a rule that DTensor picks for inputs that lie so, with all of its conditions met.
        """
        tensors, rules = self.call.tensors, []
        waiting = deque(self.seeds())
        asked: set[Probe] = set()
        while waiting and len(asked) < _MAX_PROBES:
            probe = tuple("R" if placement == "MaskP" else placement for placement in waiting.popleft())
            if probe in asked or len(probe) != len(tensors) or not self.focus.admits(probe):
                continue
            if not all(_fits(placement, tensor, self.mesh[0]) for placement, tensor in zip(probe, tensors)):
                continue
            asked.add(probe)
            if answer := self.ask(self.on_all_axes(probe)):
                waiting += (tuple(axes[0] for axes in other) for other in [answer.inputs, *answer.alternatives])
            if outputs := self._applied(self.on_all_axes(probe)):
                rules.append(Rule(probe, tuple(axes[0] for axes in outputs)))
        return rules

    def applies(self, rule: Rule) -> bool:
        """Whether DTensor applies the rule on each axis of this mesh alone, and on all together."""
        axes = range(len(self.mesh))
        for used in [list(axes), *([axis] for axis in axes)]:
            inputs, outputs = (
                tuple(tuple(placement if axis in used else "R" for axis in axes) for placement in side)
                for side in (rule.inputs, rule.outputs)
            )
            if self._applied(inputs) != outputs:
                return False
        return True

    def runs(self, rule: Rule) -> bool:
        """Whether the kernel takes the first rank's pieces of the sample's own values."""
        try:
            self.call.run([held[0] for held in self.split(rule.inputs, 0).pieces])
        except Exception:  # Kernels refuse in many ways.
            return False
        return True

    def _domain(self, slot: int, keep_values: bool) -> _engine.Domain:
        parameter, tensor = self.call.slots[slot]
        if keep_values or tensor.numel() == 0 or parameter.must_be_sorted:
            return to_engine(tensor)
        if tensor.is_floating_point() or tensor.dtype == torch.bool or parameter.is_out:
            return None
        if parameter.holds_indices:
            return tensor.min().item(), tensor.max().item() + 1
        # Integers beside floats are sizes, offsets or pivots, which kernels trust.
        return None if tensor.dtype == self.call.tensors[0].dtype else to_engine(tensor)

    def _to_torch(self, tensors: Sequence[_engine.Tensor]) -> list[torch.Tensor]:
        return [self.call.laid_out(slot, to_torch(tensor)) for slot, tensor in enumerate(tensors)]

    @functools.cached_property
    def _registry(self) -> _engine.Registry:
        call, outputs = self.call, [metadata(output.contiguous()) for output in self.outputs]

        def kernel(arguments: list[Any], _key: int) -> list[_engine.Tensor]:
            with as_refusals():
                return [to_engine(output) for output in call.run(self._to_torch(arguments[0]))]

        def local_step(step: _engine.LocalStep) -> list[_engine.Tensor]:
            placements = tuple(map(tuple, step.inputs))
            answer = self.ask(placements)
            if answer is not None and answer.differs_by_rank:
                answer = self.ask(placements, step.rank)
            if answer is None:
                raise _engine.Refusal(self.error)
            return [output for output in run_locally(call, answer, self._to_torch(step.pieces)) if output is not None]

        # Only tensors cross to the engine, so no argument type is beyond it.
        registry = _engine.Registry()
        schema = "audit::call(Tensor[] tensors) -> Tensor[]"
        registry.define(schema, shapes=lambda *_: list(outputs), kernel=kernel, local_step=local_step)
        return registry

    def check(self, rule: Rule, trials: int, seed: int, shrink: bool = False) -> tuple[str, Trial | str]:
        """The engine's verdict; with it the inputs that refute the rule, or else why it is untested."""
        if any(cuts_missing_dim(placement, output) for placement, output in zip(rule.outputs, self.outputs)):
            return "refuted", self.split(rule.inputs, seed)
        tensors = [metadata(tensor.contiguous()) for tensor in self.call.tensors]
        # Some kernels take only well-formed inputs, such as the sample's own. The last resort is slower, but judges
        # a result that is only partly finite.
        for keep_values, by_element in ((False, False), (True, False), (False, True)):
            domains = [self._domain(slot, keep_values) for slot in range(len(tensors))]
            verdict, reason, inputs = _engine.check_rule(
                self._registry, "audit.call", tensors, domains, str(rule), self.mesh, trials, seed, shrink, by_element
            )
            if verdict != "untested":
                break
        return verdict, self._trial(inputs) if verdict == "refuted" else reason

    def _trial(self, inputs: Sequence[_engine.Held]) -> Trial:
        return Trial(
            self.call,
            self.mesh,
            placements=[tuple(placements) for placements, _, _ in inputs],
            wholes=self._to_torch([whole for _, whole, _ in inputs]),
            pieces=[[self.call.laid_out(slot, to_torch(p)) for p in held[2]] for slot, held in enumerate(inputs)],
        )

    def split(self, probe: Probe, seed: int, values: Sequence[torch.Tensor] | None = None) -> Trial:
        """The sample's own values, or others, split as `probe` says."""
        held = []
        for slot, (tensor, lying) in enumerate(zip(values or self.call.tensors, self.on_all_axes(probe))):
            whole = to_engine(tensor)
            held.append((list(lying), whole, _engine.split(whole, self.mesh, lying, seed + slot)))
        return self._trial(held)
