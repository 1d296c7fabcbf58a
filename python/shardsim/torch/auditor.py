"""Audits one overload: every rule that DTensor applies to its samples, and its cache key."""

from __future__ import annotations

import dataclasses
import itertools
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..results import CheckResult, RuleResult
from . import _private
from ._private import Answer, Overload
from .calls import Call, parameters, returns_number
from .case import Case, Rule
from .native import dtype_name
from .replay import Fault, Trial, replay
from .samples import Sampler
from .script import gloo_script
from .variations import argument_variations, smaller_variations

_LINES = ((2,), (3,))
_GRID = (2, 2)
#: Cutting alone goes wrong on nearly any values, so it needs a fraction of the trials that pending values need.
_CUT_TRIALS_DIVISOR = 4
#: A few decompositions with many tensors would otherwise take minutes each.
_MAX_TRACES = 4000


@dataclass(frozen=True)
class AuditOptions:
    seed: int = 0
    #: Calls for each overload, and sets of inputs for each rule on each call.
    samples: int = 16
    trials: int = 12
    #: What an emitted script must import to know the user's ops.
    modules: Sequence[str] = ()
    #: Uses calls only as they were found. Varied ones and empty shards may crash a trusting kernel.
    cautious: bool = False


def strategy_source(op: Overload) -> str:
    registered = _private.registration(op)
    return registered[0] if registered else "decomposition"


def _types(call: Call) -> list[object]:
    return [(tensor.shape, tensor.dtype) for tensor in call.tensors]


def _observable(answer: Answer | None) -> object:
    return answer and (answer.inputs, answer.outputs, answer.output_types, str(answer.rewritten))


class _Auditor:
    def __init__(self, op: Overload, options: AuditOptions) -> None:
        self.op = op
        self.options = options
        self.sampler = Sampler(op, options.seed)
        self.results: dict[str, RuleResult] = {}
        self.notes: dict[str, str] = {}
        self.obstacle = ""

    def is_refuted(self, rule: object) -> bool:
        return str(rule) in self.results and self.results[str(rule)].verdict == "refuted"

    def clear(self, rule: object) -> None:
        self.results.setdefault(str(rule), RuleResult(str(rule), "holds"))

    def accuse(self, rule: object, trial: Trial, fault: Fault) -> None:
        inputs = zip(trial.call.names, trial.placements, trial.wholes, trial.pieces)
        counterexample = {
            "kind": fault.kind,
            "message": fault.message,
            "call": str(trial.call),
            "mesh": list(trial.mesh),
            "inputs": [
                {
                    "name": name,
                    "placements": list(lying),
                    "shape": list(whole.shape),
                    "dtype": dtype_name(whole.dtype),
                    "values": whole.flatten().tolist(),
                    "locals": [p.flatten().tolist() for p in pieces],
                }
                for name, lying, whole, pieces in inputs
            ],
        }
        if trial.earlier:
            counterexample["after"] = str(trial.earlier)
        details = f"{trial.call} on a mesh of {'x'.join(map(str, trial.mesh))}"
        details += f", after {trial.earlier}" if trial.earlier else ""
        script = gloo_script(trial, fault, str(rule), self.options.modules)
        self.results[str(rule)] = RuleResult(
            str(rule), "refuted", counterexample, f"{fault.message}\n{details}", script
        )

    def is_rules_doing(self, rule: object, trial: Trial, fault: Fault) -> bool:
        """Not if the call goes wrong on replicas too, nor if a kernel only refuses an empty piece."""
        if fault.kind == "error" and trial.has_empty_shard:
            self.notes[str(rule)] = f"where a shard is empty, {fault.message}"
            return False
        if replay(trial.replicated()).fault:
            self.notes[str(rule)] = f"even on replicas, {fault.message}"
            return False
        return True

    def confirm(self, case: Case, rule: Rule, shrink: bool = False) -> tuple[Trial, Fault] | None:
        """Inputs on which the engine refutes the rule, and real DTensor then goes wrong."""
        trials = self.options.trials if rule.is_pending else max(1, self.options.trials // _CUT_TRIALS_DIVISOR)
        verdict, evidence = case.check(rule, trials, self.options.seed, shrink)
        if isinstance(evidence, str):
            if verdict == "holds":
                self.clear(rule)
            else:
                self.obstacle = evidence
            return None
        fault = replay(evidence).fault
        if fault is None:
            self.notes[str(rule)] = f"a counterexample on {case.call} did not show on DTensor"
        return (evidence, fault) if fault and self.is_rules_doing(rule, evidence, fault) else None

    def smallest(self, case: Case, rule: Rule, found: tuple[Trial, Fault]) -> tuple[Trial, Fault]:
        """Shrinks the sizes here, since DTensor must be asked about each; the engine shrinks the values."""
        for named in smaller_variations(case.call) if not self.options.cautious else ():
            call = self.sampler.accept(named)
            if call is None or call.elements >= case.call.elements:
                continue
            smaller = Case(call, case.mesh)
            again = self.confirm(smaller, rule) if smaller.applies(rule) else None
            if again and again[1].kind == found[1].kind:
                return self.smallest(smaller, rule, again)
        return self.confirm(case, rule, shrink=True) or found

    def check_rules(self, case: Case, rules: Sequence[Rule]) -> None:
        self.obstacle = self.obstacle or case.error
        for rule in rules:
            if self.is_refuted(rule) or (rule.is_trivial and self.results):
                continue
            if self.options.cautious and case.split(rule.inputs, self.options.seed).has_empty_shard:
                continue
            if found := self.confirm(case, rule):
                self.accuse(rule, *self.smallest(case, rule, found))

    def check_whole_dispatch(self, case: Case, only_moved: bool) -> None:
        """For what no rule describes: a handler's own collectives, or a write to a tensor that had to move."""
        for probe in dict.fromkeys(case.seeds()):
            placements = case.on_all_axes(probe)
            if only_moved:
                answer = case.ask(placements)
                if not answer or all(answer.inputs[slot] == placements[slot] for slot in case.call.written):
                    continue
            trial = case.split(probe, self.options.seed)
            seen = replay(trial)
            rule = Rule(probe, tuple(axes[0] for axes in seen.output_placements))
            if seen.fault is None:
                self.clear(rule)
            elif seen.fault.kind == "error":  # Here that is how DTensor refuses.
                self.obstacle = seen.fault.message
            elif not self.is_refuted(rule) and self.is_rules_doing(rule, trial, seen.fault):
                self.accuse(rule, trial, seen.fault)

    def check_cache_key(self, case: Case) -> None:
        """Looks for two calls that share a cached answer, but would get different ones."""
        call = case.call
        for named in argument_variations(call):
            name = next(
                name for name, value in named.items() if name not in call.named or value is not call.named[name]
            )
            finding = f"cache key omits {name}"
            if self.is_refuted(finding) or _private.in_cache_key(self.op, list(parameters(self.op)).index(name)):
                continue
            varied = self.sampler.accept(named)
            if varied is None or _types(varied) != _types(call):
                continue
            other = Case(varied, case.mesh)
            for probe in dict.fromkeys([rule.inputs for rule in case.rules] + list(case.seeds())):
                ours, theirs = (each.ask(case.on_all_axes(probe)) for each in (case, other))
                if (
                    not ours
                    or not theirs
                    or ours.cache_key != theirs.cache_key
                    or _observable(ours) == _observable(theirs)
                ):
                    continue
                if self.shows_stale_answer(finding, case, other, probe) or self.shows_stale_answer(
                    finding, other, case, probe
                ):
                    break

    def shows_stale_answer(self, finding: str, first: Case, second: Case, probe: tuple[str, ...]) -> bool:
        alone = second.split(probe, self.options.seed)
        trial = dataclasses.replace(alone, earlier=first.call)
        fault = replay(trial).fault
        if fault is None or replay(alone).fault or replay(first.split(probe, self.options.seed)).fault:
            return False
        self.accuse(finding, trial, fault)
        return True

    def check_samples(self, calls: Sequence[Call]) -> None:
        by_handler = _private.has_handler(self.op)
        for index, call in enumerate(calls):
            if sum(earlier.oracle.traces for earlier in calls[:index]) > _MAX_TRACES:
                self.notes["samples"] = f"DTensor's search is long, so only {index} of {len(calls)} calls were tried"
                return
            # The first calls meet every mesh; the others take turns.
            for mesh in _LINES if index < 2 else [_LINES[index % 2]]:
                case = Case(call, mesh)
                if by_handler:
                    self.check_whole_dispatch(case, only_moved=False)
                    continue
                self.check_rules(case, sorted(case.rules, key=lambda rule: rule.is_trivial))
                if index < 2 and mesh == _LINES[0]:
                    self.check_whole_dispatch(case, only_moved=True)
                    if not self.options.cautious:
                        self.check_cache_key(case)
                if index == 0 and mesh == _LINES[0]:
                    grid = Case(call, _GRID)
                    cuts = (rule for rule in case.rules if "S" in str(rule) and not re.search("_S|MaskP", str(rule)))
                    self.check_rules(grid, list(itertools.islice(filter(grid.applies, cuts), 4)))


def audit_overload(op: Overload, options: AuditOptions) -> CheckResult:
    """Replaces the default process group, so it belongs in a process of its own."""
    start = time.perf_counter()
    auditor = _Auditor(op, options)
    if not _private.may_run_on_cpu(op):
        auditor.obstacle = "it has no CPU kernel"
    elif returns_number(op):
        auditor.obstacle = "its result is a number, which simulated ranks do not keep apart"
    elif calls := auditor.sampler.samples(options.samples, vary=not options.cautious):
        auditor.check_samples(calls)
    else:
        auditor.obstacle = auditor.sampler.obstacle
    rules = list(auditor.results.values())
    notes = [f"{rule}: {note}" for rule, note in auditor.notes.items() if not auditor.is_refuted(rule)]
    return CheckResult(
        name=str(op),
        status="fail" if any(rule.verdict == "refuted" for rule in rules) else "pass" if rules else "untested",
        rules=rules,
        seconds=time.perf_counter() - start,
        reason=""
        if rules
        else auditor.obstacle or "; ".join(notes) or "DTensor moves the inputs under every placement",
        source=strategy_source(op),
        notes=notes,
    )
