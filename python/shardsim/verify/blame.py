"""Once a step is certainly wrong, finds where the error entered, and says it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .activations import Module, Passes, Reading, Side, Status
from .protocol import Finding
from .records import Place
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
    known = [(module, passes.output(module)) for module in passes.modules if passes.output(module).status]
    wrong = [i for i, (_, reading) in enumerate(known) if reading.status == Status.WRONG]
    if not wrong or (known[-1][1].status != Status.WRONG and not known[-1][1].is_scalar):
        return None
    for i in wrong:
        module, reading = known[i]
        outer = (passes.output(ancestor) for ancestor in passes.ancestors(module))
        if any(one.status in (Status.RIGHT, Status.PENDING) for one in outer):
            continue
        assert reading.mismatch is not None
        entering = _worst([one for one in module.readings("inputs") if not one.is_scalar])
        if i > 0 and known[i - 1][1].status == Status.PENDING and known[i - 1][1].mismatch:
            before, pending = known[i - 1]
            side: Side = "outputs" if module in passes.ancestors(before) else "inputs"
            if pending.mismatch and _unreduced(before.reductions("outputs"), module.reductions(side)):
                return finding(
                    f"the output of {_called(before)}", pending.mismatch, "forward", before.name, _inside(before)
                )
        if entering.status < Status.PENDING or entering.mismatch is None:
            found = finding(
                f"the output of {_called(module)}", reading.mismatch, "forward", module.name, _inside(module)
            )
            found.details += [("right", "its input")] if entering.status == Status.RIGHT else []
            return found
        place = module.ours[-1].call.called_at
        found = finding(f"the input of {_called(module)}", entering.mismatch, "forward", module.name, place)
        started = module.time("inputs")
        right = [
            one for one, _ in known[:i] if one.time("outputs") < started and passes.output(one).status < Status.WRONG
        ]
        if right:
            found.details.append(("right", f"the output of {_called(right[-1])}, just before"))
        elif not passes.has_same_data:
            found.details.append(("data", "the ranks together are given other data than the reference"))
        return found
    return None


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


def _entry_of_error(passes: Passes, owner: Module, factor: float | None) -> Finding | None:
    """Follows a wrong gradient at `owner` back along the backward pass. `factor` is given if it is only scaled."""
    sides: tuple[Side, Side] = ("inputs", "outputs")
    times = sorted(((m.time(side), i, side) for i, m in enumerate(passes.modules) for side in sides))
    crossings = (
        _Crossing(passes.modules[i], side, passes.modules[i].gradients(side))
        for time, i, side in times
        if time >= owner.time("outputs")
    )
    last: _Crossing | None = None
    for crossing in (crossing for crossing in crossings if crossing.reading.status):
        status = crossing.reading.status
        if status == Status.WRONG:
            if factor is not None:
                return None
            last = crossing
        elif factor is not None:
            if last and _is_near(last.reading.factor / crossing.reading.factor, factor) and last.reading.mismatch:
                ranks = last.reading.mismatch.ranks
                return last.finding(Mismatch("scaled", f"is {factor:.4g} times what it should be", ranks, factor))
            if last and not _is_near(last.reading.factor, crossing.reading.factor):
                return None
            last = crossing
        elif last is None and status == Status.RIGHT:
            return None
        elif status == Status.PENDING:
            # Terms of a sum may pass through linear modules before they go wrong, so the earliest counts.
            if last and not _unreduced(
                crossing.module.reductions(crossing.side, True), last.module.reductions(last.side, True)
            ):
                break
            if last and crossing.side == "inputs":
                return crossing.finding()
            if last is None:
                return None
            break
        else:
            break
    else:
        if last and factor is None:
            found = last.finding()
            found.details.append(
                ("loss", "the outputs are right, so look at the loss: its labels, weights and divisor")
            )
            found.subject = owner.name
            return found
    return last.finding() if last and factor is None else None


def in_backward(passes: Passes, outcomes: list[Outcome], place: Place) -> Finding | None:
    wrong = [outcome for outcome in outcomes if outcome.gradient_is_wrong]
    if not wrong:
        return None
    owners = {outcome: _owners(outcome, passes)[:1] for outcome in outcomes if outcome.gradient or outcome.proportion}
    # A gradient is complete once the backward pass has come to the first use of its weight.
    ordered = sorted(owners, key=lambda outcome: [owner.time("inputs") for owner in owners[outcome]])[::-1]
    wrong = [outcome for outcome in ordered if outcome in wrong]
    # Clipping scales all gradients by the norm of a wrong one, so those that are only scaled like the first are victims.
    base = ordered[0].proportion if ordered[0] in wrong else 1
    if base is None:
        base = next((outcome.proportion for outcome in ordered if outcome.proportion), 1)
    odd = [outcome for outcome in wrong if not _is_near(outcome.proportion, base)]
    first = (odd or wrong)[0]
    assert first.gradient is not None
    found = None
    if odd and owners[first] and not first.gradient.is_pending:
        factor = first.proportion / base if first.gradient.cause == "scaled" and first.proportion and base else None
        found = _entry_of_error(passes, owners[first][0], factor)
    if found is None:
        is_rule = odd and all(_is_near(outcome.proportion, first.proportion) for outcome in odd)
        if is_rule and ordered[0] in wrong and len(odd) > len(ordered) - len(odd):
            first = ordered[0]
        assert first.gradient is not None
        alike = len(wrong) == len(ordered) > 1 and all(
            o.gradient and o.gradient.cause == first.gradient.cause for o in wrong
        )
        is_general = alike and (not odd or first.gradient.is_pending)
        what = "every gradient" if is_general else f"the gradient of `{first.name}`"
        where = _inside(owners[first][0]) if owners[first] and not is_general else place
        found = finding(what, first.gradient, "backward", first.name, where)
        if not odd and first.gradient.cause != "scaled":
            found.details.append(
                ("ranks", "each rank's gradients are scaled by a factor of its own, as by a local norm")
            )
        wrong.remove(first)
    if wrong:
        found.details.append(("spoils", listed(outcome.name for outcome in wrong)))
    return found


def in_update(outcomes: list[Outcome], place: Place) -> Finding:
    wrong = [outcome for outcome in outcomes if outcome.update]
    first = next((outcome for outcome in wrong if not outcome.is_buffer), wrong[0])
    mismatch = first.update
    assert mismatch is not None
    if mismatch.cause == "stale":
        mismatch = Mismatch("stale", "is missing: it keeps its old value", mismatch.ranks)
    what = f"the change of the buffer `{first.name}`" if first.is_buffer else f"the update of `{first.name}`"
    found = finding(what, mismatch, "forward" if first.is_buffer else "update", first.name, place)
    theirs, ours = first.link.counterpart.record, [holding.record for holding in first.link.holdings]
    if theirs.optimizer and not any(record.optimizer for record in ours):
        found.details.append(("optimizer", "none holds it; was the optimizer built before the model was sharded?"))
    elif rates := sorted({record.rate for record in ours if record.rate not in (None, theirs.rate)}, key=str):
        found.details.append(("rate", f"its learning rate is {listed(map(str, rates))}, the reference's {theirs.rate}"))
    elif first.gradient_compared and first.gradient is None:
        found.details.append(("right", "its gradient"))
    if len(wrong) > 1:
        found.details.append(("also", listed(outcome.name for outcome in wrong if outcome is not first)))
    return found
