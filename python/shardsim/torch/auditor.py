"""Audits one overload: every rule that DTensor applies to its samples, and its cache key."""

from __future__ import annotations

import dataclasses
import itertools
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch

from ..results import CheckResult, RuleResult, Unchecked
from . import _private
from ._private import Answer, Overload
from .calls import Call, parameters, returns_number
from .case import Case, Focus, Probe, Rule
from .native import dtype_name
from .replay import Fault, Trial, replay
from .samples import GIVE_AN_EXAMPLE, Sample, Sampler
from .script import gloo_script
from .variations import argument_variations, smaller_variations

_LINES = ((2,), (3,))
_GRID = (2, 2)
#: Cutting alone goes wrong on nearly any values, so it needs a fraction of the trials that pending values need.
_CUT_TRIALS_DIVISOR = 4
#: A rule that has held on this many calls gets half the trials on further ones.
_CALLS_AT_FULL_STRENGTH = 2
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


def _with_ties(call: Call) -> Iterator[list[torch.Tensor]]:
    """The call's tensors, with the largest or the smallest value in two corners that ranks order otherwise than
    indices do."""
    first = call.tensors[0]
    if first.is_floating_point() and first.ndim > 1 and first.numel():
        for extreme in (first.max() + 1, first.min() - 1):
            tied = first.clone()
            tied[0, ..., -1] = tied[-1, ..., 0] = extreme
            yield [tied, *call.tensors[1:]]


class _Auditor:
    def __init__(self, op: Overload, options: AuditOptions) -> None:
        self.op = op
        self.options = options
        self.sampler = Sampler(op, options.seed)
        self.results: dict[str, RuleResult] = {}
        self.notes: dict[str, str] = {}
        #: Why a rule that DTensor applies could not be judged on some call.
        self.unjudged: dict[str, str] = {}
        self.times_held: Counter[str] = Counter()
        #: These have met only replays, each of which starts with an empty cache.
        self.fresh_oracles: dict[frozenset[str], dict[str, _private.Oracle]] = defaultdict(dict)
        self.obstacle = ""
        #: Whether the shapes of the call at hand are a guess.
        self.guessed = False

    def is_refuted(self, rule: object) -> bool:
        return str(rule) in self.results and self.results[str(rule)].verdict == "refuted"

    def clear(self, rule: object) -> None:
        self.results.setdefault(str(rule), RuleResult(str(rule), "holds"))
        self.times_held[str(rule)] += 1

    def excuse(self, rule: object, why: str) -> None:
        self.notes[str(rule)] = self.unjudged[str(rule)] = why

    def shows_afresh(self, trial: Trial) -> bool:
        """What DTensor makes of a decomposition may depend on what its cache held, which no script would show."""
        if trial.earlier or not trial.call.oracle.traces:
            return True
        # Inputs with the same kinds of placement make it run the same traces.
        kinds = frozenset(re.sub(r"\(\d+", "", placement) for axes in trial.placements for placement in axes)
        call = dataclasses.replace(trial.call, oracles=self.fresh_oracles[kinds - {"R"}])
        return replay(dataclasses.replace(trial, call=call)).fault is not None

    def accuse(self, rule: object, trial: Trial, fault: Fault) -> None:
        if not self.shows_afresh(trial):
            return self.excuse(rule, f"it goes wrong on {trial.call}, but DTensor applies it only after other calls")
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

    def cannot_take(self, trial: Trial, fault: Fault) -> bool:
        """Whether the rule seems meant for other shapes: the pieces do not fit together, on this mesh or another."""
        if fault.kind == "error" or len({whole.shape for whole in trial.wholes}) == 1:
            return fault.kind == "error"
        if fault.kind == "shape":
            return True
        probe = tuple(axes[0] for axes in trial.placements)
        others = (Case(trial.call, mesh).split(probe, self.options.seed) for mesh in _LINES if mesh != trial.mesh)
        faults = (replay(other).fault for other in others if not other.has_empty_shard and "_S" not in str(probe))
        return any(other and other.kind != "values" for other in faults)

    def is_rules_doing(self, rule: object, trial: Trial, fault: Fault) -> bool:
        """Not if a kernel only refuses an empty piece, if our guess is at fault, or if replicas go wrong too."""
        if fault.kind == "error" and trial.has_empty_shard:
            self.excuse(rule, f"where a shard is empty, {fault.message}")
        elif self.guessed and self.cannot_take(trial, fault):
            self.excuse(rule, f"it cannot take the guessed call {trial.call}: {fault.message}")
        elif replay(trial.replicated()).fault:
            self.excuse(rule, f"even on replicas, {fault.message}")
        else:
            return True
        return False

    def confirm(self, case: Case, rule: Rule, shrink: bool = False) -> tuple[Trial, Fault] | None:
        """Inputs on which the engine refutes the rule, and real DTensor then goes wrong."""
        trials = self.options.trials if rule.is_pending else self.options.trials // _CUT_TRIALS_DIVISOR
        if self.times_held[str(rule)] >= _CALLS_AT_FULL_STRENGTH:
            trials = (trials + 1) // 2
        verdict, evidence = case.check(rule, max(1, trials), self.options.seed, shrink)
        if isinstance(evidence, str):
            if verdict == "holds":
                self.clear(rule)
            else:
                self.unjudged[str(rule)] = evidence
            return None
        fault = replay(evidence).fault
        if fault is None:
            self.excuse(rule, f"a counterexample on {case.call} did not show on DTensor")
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
                self.unjudged[str(rule)] = "an empty shard may crash the kernel"
                continue
            if found := self.confirm(case, rule):
                self.accuse(rule, *self.smallest(case, rule, found))

    def check_whole_dispatch(
        self, case: Case, probes: Iterable[Probe], values: Sequence[torch.Tensor] | None = None
    ) -> None:
        """For what no rule describes: a handler's own collectives, or DTensor's moves before the kernel."""
        # Replays are slow, so a probe that has gone wrong is not tried again.
        wrong = {rule.partition(" -> ")[0] for rule in self.results if self.is_refuted(rule)}
        for probe in (probe for probe in probes if ", ".join(probe) not in wrong):
            trial = case.split(probe, self.options.seed, values)
            seen = replay(trial)
            rule = Rule(probe, tuple(axes[0] for axes in seen.output_placements))
            if seen.fault is None:
                self.clear(rule)
            elif seen.fault.kind == "error":  # Here that is how DTensor refuses.
                self.obstacle = seen.fault.message
            elif not self.is_refuted(rule) and self.is_rules_doing(rule, trial, seen.fault):
                self.accuse(rule, trial, seen.fault)

    def check_handler(self, case: Case) -> None:
        probes = list(filter(case.focus.admits, dict.fromkeys(case.seeds())))
        self.check_whole_dispatch(case, probes)
        gives_positions = case.outputs[0].dtype == torch.int64
        for values in _with_ties(case.call) if gives_positions else ():
            self.check_whole_dispatch(case, filter(Focus.CUT.admits, probes), values)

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

    def check_sample(self, sample: Sample, index: int, mesh: tuple[int, ...]) -> None:
        case = Case(sample.call, mesh, sample.focus)
        if _private.has_handler(self.op):
            return self.check_handler(case)
        self.check_rules(case, sorted(case.rules, key=lambda rule: rule.is_trivial))
        is_first_mesh = mesh == _LINES[0] or index >= 2
        if is_first_mesh and sample.focus is not Focus.CUT:
            self.check_whole_dispatch(case, case.risky_moves())
        if is_first_mesh and index < 2 and not self.options.cautious:
            self.check_cache_key(case)
        if is_first_mesh and index == 0:
            grid = Case(sample.call, _GRID)
            cuts = (rule for rule in case.rules if "S" in str(rule) and not re.search("_S|MaskP", str(rule)))
            self.check_rules(grid, list(itertools.islice(filter(grid.applies, cuts), 4)))

    def check_samples(self, samples: Sequence[Sample]) -> None:
        for index, sample in enumerate(samples):
            if sum(oracle.traces for oracle in {earlier.call.oracle for earlier in samples[:index]}) > _MAX_TRACES:
                self.notes["samples"] = f"DTensor's search is long, so only {index} of {len(samples)} calls were tried"
                return
            self.guessed = sample.guessed
            # The first calls meet every mesh; the others take turns, but for those that only vary a dtype.
            turn = _LINES[0] if sample.focus is Focus.PENDING else _LINES[index % 2]
            for mesh in _LINES if index < 2 else [turn]:
                self.check_sample(sample, index, mesh)

    def unchecked(self) -> list[Unchecked]:
        """The rules that DTensor applies and that no call judged; or the op, if there was nothing to judge."""
        hint = f"; {GIVE_AN_EXAMPLE}" if self.sampler.is_guessing else ""
        found = [(rule, why) for rule, why in self.unjudged.items() if rule not in self.results]
        if self.results:  # The all-R rule is then no longer tried.
            found = [(rule, why) for rule, why in found if re.search("[SP]", rule)]
        if not found and not self.results:
            found = [(str(self.op), self.obstacle or "DTensor moves the inputs under every placement")]
        elif not found and hint and not re.search("[SP]", "".join(self.results)):
            found = [(str(self.op), "DTensor only replicates the guessed calls")]
        return [Unchecked(subject, why if hint in why else why.rstrip(".") + hint) for subject, why in found]


def audit_overload(op: Overload, options: AuditOptions) -> CheckResult:
    """Replaces the default process group, so it belongs in a process of its own."""
    start = time.perf_counter()
    auditor = _Auditor(op, options)
    if not _private.may_run_on_cpu(op):
        auditor.obstacle = "it has no CPU kernel"
    elif returns_number(op):
        auditor.obstacle = "its result is a number, which simulated ranks do not keep apart"
    elif samples := auditor.sampler.samples(options.samples, vary=not options.cautious):
        auditor.check_samples(samples)
    else:
        auditor.obstacle = auditor.sampler.obstacle
    rules, unchecked = list(auditor.results.values()), auditor.unchecked()
    status = "fail" if any(rule.verdict == "refuted" for rule in rules) else "untested" if unchecked else "pass"
    reason = ""
    if status == "untested":
        first = unchecked[0]
        reason = first.reason if first.subject == str(op) else f"{first.subject} was not judged: {first.reason}"
    # A rule that was never judged is among the unchecked, and needs no note.
    noted = (rule for rule in auditor.notes if rule not in auditor.unjudged or rule in auditor.results)
    return CheckResult(
        name=str(op),
        status=status,
        rules=rules,
        seconds=time.perf_counter() - start,
        reason=reason,
        source=strategy_source(op),
        notes=[f"{rule}: {auditor.notes[rule]}" for rule in noted if not auditor.is_refuted(rule)],
        unchecked=unchecked,
    )
