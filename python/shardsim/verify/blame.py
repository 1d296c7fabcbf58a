"""Once a step is certainly wrong, finds where the error entered, and says it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .activations import Module, Passes, Periods, Reading, Side, Status
from .protocol import Finding
from .records import ModuleCall, Place
from .updates import Outcome
from .values import Mismatch, describe_ranks

_REMEDIES = {"missing-sum": "an all-reduce is missing", "missing-average": "an averaging all-reduce is missing"}
_LISTED = 6


def listed(names: Iterable[str]) -> str:
    all_names = list(dict.fromkeys(names))
    more = f" and {len(all_names) - _LISTED} more" if len(all_names) > _LISTED else ""
    return ", ".join(all_names[:_LISTED]) + more


def finding(what: str, mismatch: Mismatch, phase: str, subject: str | None, place: Place) -> Finding:
    remedy = _REMEDIES.get(mismatch.cause or "")
    text = f"{mismatch.text}: {remedy}" if remedy else mismatch.text
    if mismatch.ranks and "rank" not in text:
        text += f" on {describe_ranks(mismatch.ranks)}"
    details = [("element", mismatch.example)] if mismatch.example else []
    return Finding(
        "wrong-result", f"{what} {text}", mismatch.ranks, phase, None, subject, *place, mismatch.cause, details
    )


def _called(module: Module) -> str:
    return f"`{module.name}`" if module.name else "the model" if module.key[0] >= 0 else module.key[1].strip("<>")


def _inside(module: Module) -> Place:
    call = module.ours[-1].call
    return call.ends_at if call.ends_at[0] else call.called_at


def _worst(readings: list[Reading]) -> Reading:
    return max(readings, key=lambda reading: reading.status, default=Reading())


def _unreduced(earlier: dict[int, int], later: dict[int, int]) -> bool:
    return any(later.get(rank) == count for rank, count in earlier.items())


def in_forward(passes: Passes) -> Finding | None:
    """The first module whose output is wrong and stays so."""
    modules = [module for module in passes.modules if passes.output(module).status]
    # A loss that is right says little: it may be a mean over too much to show the error.
    ends = (passes.output(module) for module in reversed(modules))
    if next((end for end in ends if end.status == Status.WRONG or not end.is_scalar), Reading()).status != Status.WRONG:
        return None
    for i, module in enumerate(modules):
        reading = passes.output(module, all_of_them=True)
        outer = (passes.output(ancestor).status for ancestor in passes.ancestors(module))
        if reading.status == Status.WRONG and not any(status in (Status.RIGHT, Status.PENDING) for status in outer):
            found = _never_summed(passes, modules[:i], module) or _at_module(passes, modules[:i], module, reading)
            found.spoils = [one.name for one in modules[i:] if one.name and passes.output(one).status == Status.WRONG]
            return found
    return None


def in_count_of_passes(periods: Periods, place: Place) -> Finding | None:
    """Ranks with the same model, of which some went on to the next batch where the others took a step."""
    counts: dict[int, list[int]] = {}
    for rank, period in sorted(periods.items()):
        passes = sum(call.parent is None and call.trains and call.model >= 0 for call in period.calls)
        counts.setdefault(passes, []).append(rank)
    models = {frozenset(weight.name for weight in period.weights) for period in periods.values()}
    if len(counts) != 2 or len(models) > 1 or any(period.sends for period in periods.values()):
        return None
    (few, early), (many, late) = sorted(counts.items())
    message = (
        f"the ranks disagree about the optimizer's step: it follows forward pass {few} on {describe_ranks(early)}, "
        f"but not before pass {many} on {describe_ranks(late)}"
    )
    return Finding("wrong-result", message, late, "update", None, None, *place, "stale")


def in_absent_step(ours: Periods, theirs: Periods, outcomes: list[Outcome]) -> Finding | None:
    """The launch ran on to its end where the reference took a step."""
    place = next((period.updated_at for period in theirs.values() if period.updated_at), None)
    changed = [outcome for outcome in outcomes if outcome.update and not outcome.is_buffer]
    is_stale = bool(changed) and all(outcome.update and outcome.update.cause == "stale" for outcome in changed)
    if place is None or not is_stale or any(period.updated_at for period in ours.values()):
        return None
    message = f"the reference takes a step here, but the launch ends without it on {describe_ranks(ours)}"
    return Finding("wrong-result", message, sorted(ours), "update", None, None, *place, "stale")


def in_loss_scaling(ours: Periods, theirs: Periods) -> Finding | None:
    """Ranks whose loss scaler never lets them step, where the reference's does."""
    stuck = {rank: one.never_finite_at for rank, one in ours.items() if one.never_finite_at and not one.updated_at}
    if not stuck or not all(period.updated_at for period in theirs.values()):
        return None
    message = f"the gradients on {describe_ranks(stuck)} are not finite at any loss scale, though the reference's are"
    return Finding("wrong-result", message, sorted(stuck), "backward", None, None, *stuck[min(stuck)])


def in_loss_inputs(training: Passes, evaluation: Passes) -> Finding | None:
    """The loss gives a wrong gradient. It may have read terms of a sum, or the wrong output of a frozen model."""
    model = training.model
    if model is None or model.gradients("outputs").status != Status.WRONG:
        return None
    output = training.output(model)
    is_unreduced = _unreduced(model.reductions("outputs"), model.reductions("outputs", backward=True))
    if output.status == Status.PENDING and output.mismatch and not output.is_scalar and is_unreduced:
        found = _never_summed(training, training.modules[: training.modules.index(model)], model)
        return found or finding("the model's output", output.mismatch, "forward", model.name, _inside(model))
    trained = {module.key[0] for module in training.modules}
    earlier = [m for m in evaluation.modules if m.key[0] not in trained or m.time("outputs") < model.time("outputs")]
    if found := in_forward(Passes(earlier)):
        found.details.append(("pass", "one without gradients, whose output the loss may use"))
    return found


def _hands_on(module: Module) -> bool:
    return not module.ours[-1].call.ends_at[0] and _worst(module.readings("inputs")).status == Status.PENDING


def _never_summed(passes: Passes, earlier: list[Module], wrong: Module) -> Finding | None:
    """The terms of a sum are a layout like any other, until something reads them as the sum."""
    guilty = None
    for module in reversed(earlier):
        side: Side = "outputs" if wrong in passes.ancestors(module) else "inputs"
        if passes.output(module).status != Status.PENDING or not _unreduced(
            module.reductions("outputs"), wrong.reductions(side)
        ):
            break
        # It goes inward, and back past PyTorch's own modules that only hand the terms on.
        if guilty and guilty not in passes.ancestors(module) and not _hands_on(guilty):
            break
        guilty = module
    mismatch = guilty and passes.output(guilty).mismatch
    if not guilty or not mismatch:
        return None
    return finding(f"the output of {_called(guilty)}", mismatch, "forward", guilty.name, _inside(guilty))


def _at_module(passes: Passes, earlier: list[Module], module: Module, output: Reading) -> Finding:
    first, *others = [one for one in module.readings("inputs") if not one.is_scalar] or [Reading()]
    if first.status < Status.PENDING or first.mismatch is None:
        assert output.mismatch is not None
        found = finding(f"the output of {_called(module)}", output.mismatch, "forward", module.name, _inside(module))
        if first.status == Status.RIGHT:
            is_all = _worst(others).status != Status.WRONG
            found.details.append(
                ("right", "its input" if is_all else "its first input; another has no layout, or is wrong")
            )
        return found
    found = finding(
        f"the input of {_called(module)}", first.mismatch, "forward", module.name, module.ours[-1].call.called_at
    )
    before = [one for one in earlier if one.time("outputs") < module.time("inputs")]
    if right := [one for one in before if passes.output(one).status < Status.WRONG]:
        found.details.append(("right", f"the output of {_called(right[-1])}, just before"))
    elif not passes.has_same_data:
        found.details.append(("data", "the ranks together are given other data than the reference"))
    return found


@dataclass
class _Crossing:
    """A gradient on its way into or out of a module."""

    module: Module
    side: Side
    reading: Reading

    def finding(self, mismatch: Mismatch | None = None) -> Finding:
        mismatch = mismatch or self.reading.mismatch
        assert mismatch is not None
        if self.side == "inputs":
            what, place = f"the gradient that leaves {_called(self.module)}", _inside(self.module)
        else:
            what, place = f"the gradient that reaches {_called(self.module)}", self.module.ours[-1].call.called_at
        return finding(what, mismatch, "backward", self.module.name, place)


def _owners(outcome: Outcome, passes: Passes) -> list[Module]:
    """For each of its names, the innermost module around it that was called."""
    record, owners = outcome.link.counterpart.record, []
    for name in record.names:
        around = [
            m for m in passes.modules if m.key[0] == record.model and (not m.name or name.startswith(f"{m.name}."))
        ]
        owners += sorted(around, key=lambda module: len(module.key[1]))[-1:]
    return sorted(owners, key=lambda module: module.time("inputs"))


def _is_near(a: float | None, b: float | None) -> bool:
    return a is not None and b is not None and math.isclose(a, b, rel_tol=0.03)


def _back_from(passes: Passes, owner: Module) -> Iterator[_Crossing]:
    """The gradient that reaches `owner`, then those that were computed before it, the latest first."""
    sides: tuple[Side, Side] = ("inputs", "outputs")
    for time, i, side in sorted((m.time(side), i, side) for i, m in enumerate(passes.modules) for side in sides):
        if time >= owner.time("outputs") and (reading := passes.modules[i].gradients(side)).status:
            yield _Crossing(passes.modules[i], side, reading)


def _entry_of_factor(passes: Passes, owner: Module, factor: float) -> Finding | None:
    for later, earlier in itertools.pairwise(_back_from(passes, owner)):
        ratio = later.reading.factor / earlier.reading.factor
        if Status.WRONG in (later.reading.status, earlier.reading.status):
            break
        if not _is_near(ratio, 1):
            if not _is_near(ratio, factor):
                break
            ranks = sorted({one.rank for one in later.module.ours})
            return later.finding(Mismatch("scaled", f"is {factor:.3g} times what it should be", ranks, factor))
    return None


def _entry_of_error(passes: Passes, owner: Module) -> Finding | None:
    wrong: _Crossing | None = None
    unsummed: _Crossing | None = None
    for crossing in _back_from(passes, owner):
        module, status = crossing.module, crossing.reading.status
        if status == Status.WRONG and not unsummed:
            wrong = crossing
            continue
        if not wrong or status != Status.PENDING or crossing.side != "inputs":
            break
        is_inward = not unsummed or unsummed.module in passes.ancestors(module)
        if not is_inward or not _unreduced(
            module.reductions("inputs", True), wrong.module.reductions(wrong.side, True)
        ):
            break
        unsummed = crossing
    else:
        if wrong and not unsummed:
            found = wrong.finding()
            found.details.append(
                ("loss", "the outputs are right, so look at the loss: its labels, weights and divisor")
            )
            found.subject = found.subject or owner.name
            return found
    guilty = unsummed or wrong
    return guilty.finding() if guilty else None


def in_backward(passes: Passes, outcomes: list[Outcome], place: Place) -> Finding | None:
    if not any(outcome.gradient_is_wrong for outcome in outcomes):
        return None
    owners = {outcome: _owners(outcome, passes)[:1] for outcome in outcomes if outcome.gradient or outcome.proportion}
    # A gradient is complete once the backward pass has come to the first use of its weight.
    ordered = sorted(owners, key=lambda outcome: [owner.time("inputs") for owner in owners[outcome]])[::-1]
    wrong = [outcome for outcome in ordered if outcome.gradient_is_suspect]
    # Clipping scales all gradients by the norm of a wrong one, so those scaled like the first are only victims.
    base = next((outcome.proportion for outcome in ordered if outcome.proportion), 1) if ordered[0] in wrong else 1
    odd = [outcome for outcome in wrong if not _is_near(outcome.proportion, base)]
    first = (odd or wrong)[0]
    if not odd and not any(outcome.gradient_is_final for outcome in wrong):
        return None  # The optimizer may take the factor out again.
    assert first.gradient is not None
    found = None
    if odd and owners[first] and first.gradient.cause == "scaled":
        found = _entry_of_factor(passes, owners[first][0], first.gradient.factor / base)
    elif odd and owners[first] and not first.gradient.is_pending:
        found = _entry_of_error(passes, owners[first][0])
    if found is None:
        is_rule = odd and all(_is_near(outcome.proportion, first.proportion) for outcome in odd)
        if is_rule and ordered[0] in wrong and len(odd) > len(ordered) - len(odd):
            first = ordered[0]
        assert first.gradient is not None
        causes = {outcome.gradient and outcome.gradient.cause for outcome in ordered}
        is_most = len(wrong) > max(1, len(ordered) // 2)
        is_general = is_most and len(causes) == 1 and (not odd or first.gradient.is_pending)
        what = "every gradient" if is_general else f"the gradient of `{first.name}`"
        where = _inside(owners[first][0]) if owners[first] and not is_general else place
        found = finding(what, first.gradient, "backward", first.name, where)
        wrong.remove(first)
        names = first.link.counterpart.record.names
        if len({holding.record.name for holding in first.link.holdings} & set(names)) > 1:
            found.details.append(("tied", f"{listed(names)} are one tensor in the reference, and separate ones here"))
    found.spoils = [outcome.name for outcome in wrong]
    found.details += [("spoils", listed(found.spoils))] if wrong else []
    return found


def in_update(outcomes: list[Outcome], place: Place) -> Finding:
    wrong = [outcome for outcome in outcomes if outcome.update]
    first = next((outcome for outcome in wrong if not outcome.is_buffer), wrong[0])
    mismatch = first.update
    assert mismatch is not None
    if mismatch.cause == "stale":
        mismatch = Mismatch("stale", "is missing", mismatch.ranks)
    elif mismatch.cause == "missing-sum" and not (first.gradient and first.gradient.cause == "missing-sum"):
        text = "is spread over the ranks, each with its own share: a gather is missing, or comes too early"
        mismatch = Mismatch("stale", text, mismatch.ranks)
    what = f"the change of the buffer `{first.name}`" if first.is_buffer else f"the update of `{first.name}`"
    found = finding(what, mismatch, "forward" if first.is_buffer else "update", first.name, place)
    theirs, ours = first.link.counterpart.record, [holding.record for holding in first.link.holdings]
    if theirs.optimizer and not any(record.optimizer for record in ours):
        found.details.append(("optimizer", "none holds it; was the optimizer built before the model was sharded?"))
    elif rates := sorted({record.rate for record in ours if record.rate not in (None, theirs.rate)}, key=str):
        found.details.append(("rate", f"its learning rate is {listed(map(str, rates))}, the reference's {theirs.rate}"))
    elif first.gradient_compared and first.gradient is None:
        found.details.append(("right", "its gradient"))
    found.spoils = [outcome.name for outcome in wrong if outcome is not first]
    found.details += [("also", listed(found.spoils))] if found.spoils else []
    return found


def comes_before(found: Finding, claim: Finding, calls: list[ModuleCall]) -> bool:
    """Whether the comparison has seen the error earlier than it broke a `Replicate`."""
    if found.phase != claim.phase:
        return found.phase in ("setup", "forward") and claim.phase != "setup"
    ticks = {call.name: call.ticks for call in reversed(calls)}
    if found.subject not in ticks or claim.subject not in ticks:
        return found.phase == "forward" and claim.subject is None
    ours, theirs = ticks[found.subject], ticks[claim.subject]
    return ours[1] < theirs[0] if found.phase == "forward" else ours[0] > theirs[1]
