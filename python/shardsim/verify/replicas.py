"""Checks of replicas that need no reference: weights that drift apart, and dropout masks that differ."""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable
from dataclasses import dataclass

from .. import _engine
from .activations import Periods
from .blame import listed
from .holdings import Holding, Unreadable
from .progress import roundoff_of
from .protocol import Finding
from .records import Period
from .values import LEAST_NUDGE, Piece, Target, Tolerance, describe_ranks, largest, size_of, widened

Key = tuple[int, str]


def false_replicas(unreadable: list[Unreadable], periods: Periods) -> Finding | None:
    """Of the DTensor parameters that could not be put together, the first that is at fault."""
    place = next((period.updated_at for period in periods.values() if period.updated_at), None) or (None, None)
    for field, what, phase in (
        ("before", "", "setup"),
        ("gradient", "the gradient of ", "backward"),
        ("after", "", "update"),
    ):
        for one in unreadable:
            is_binding = not one.record.is_buffer and (field != "gradient" or one.record.gradient_is_final)
            if one.field == field and one.error.kind and is_binding and one.record.used:
                message = f"{what}`{one.record.name}` {one.error.text}"
                return Finding(one.error.kind, message, one.error.ranks, phase, None, one.record.name, *place)
    return None


def differing_masks(periods: Periods) -> Finding | None:
    draws: dict[Hashable, dict[int, list[int]]] = {}
    for rank, period in sorted(periods.items()):
        # Data parallelism wants other masks on each rank, even if a toy script gives them all the same batch.
        apart = next((weight.replicated_over for weight in period.weights if weight.replicated_over), (rank,))
        turns: collections.Counter[Hashable] = collections.Counter()
        for mask in period.masks:
            key = mask.module, mask.inputs, apart.index(rank) if rank in apart else 0
            turns[key] += 1
            masks = draws.setdefault((key, turns[key]), {})
            masks.setdefault(mask.output, []).append(rank)
            if len(masks) > 1:
                ranks = sorted(rank for those in masks.values() for rank in those)
                message = f"{describe_ranks(ranks)} hold the same input of a dropout, but draw different masks for it"
                details = [("cause", "their generators were seeded differently, or only some have drawn other numbers")]
                return Finding(
                    "replica-mismatch", message, ranks, "forward", None, mask.module, *mask.place, None, details
                )
    return None


def _are_distinct(ours: Piece | None, theirs: Piece | None) -> bool:
    return ours is not None and theirs is not None and ours.digest != theirs.digest


def _differ(ours: Piece | None, theirs: Piece | None, slack: float = 0) -> bool:
    """By more than a few roundings, and `slack`."""
    if ours is None or theirs is None or ours.digest == theirs.digest:
        return False
    target = Target(ours.tensor, Tolerance(4 * roundoff_of(ours.tensor.dtype), slack))
    return bool(target.misfits([theirs], [_engine.Site.all_of(ours.tensor.shape)]))


def _share_gradient(a: Holding, b: Holding) -> bool:
    """Shards may do so by chance only if they are biases, or if the loss is a plain sum and so all rows are equal."""
    if not a.gradient or not b.gradient or a.gradient.digest != b.gradient.digest or a.gradient.tensor.ndim < 2:
        return False
    gradient = a.gradient.tensor
    return bool(gradient.isfinite().all() and (gradient != gradient[:1]).any() and (gradient != gradient[:, :1]).any())


def _drift(first: Holding, other: Holding, rounding: float) -> bool:
    """A reduction by hand may add in another order on each rank, so gradients may differ by `rounding`."""
    is_reordered = _are_distinct(first.gradient, other.gradient) and not _differ(
        first.gradient, other.gradient, rounding
    )
    if is_reordered and not _differ(first.before, other.before):
        return False
    step = largest(widened(first.after.tensor) - widened(first.before.tensor)) if first.after else 0
    return _differ(first.after, other.after, 16 * LEAST_NUDGE * step)


@dataclass
class Drift:
    finding: Finding
    key: Key
    ranks: frozenset[int]


class Replicas:
    """Nothing declares that plain tensors on several ranks are replicas, so it takes evidence to call them that."""

    def __init__(self) -> None:
        #: The names and shapes of the weights of a reference with one rank, even of one that is fed other data.
        self.wholes: dict[Key, tuple[int, ...]] = {}
        #: It stands unless the replicas meet again, as they do in local SGD.
        self.drift: Drift | None = None
        self.meet_again = False
        # Ranks on which a weight has changed alike.
        self._proven: dict[Key, list[set[int]]] = {}
        self._latest: dict[int, Piece] = {}
        self._rounding = 0.0
        self._by_gradient: dict[int, list[Holding]] = {}

    def watch(self, periods: Periods, holdings: list[Holding], step: int) -> None:
        by_name: dict[Key, list[Holding]] = {}
        for holding in holdings:
            if not (holding.record.is_buffer or holding.record.may_be_data) and holding.after:
                by_name.setdefault((holding.record.model, holding.record.name), []).append(holding)
        if self.drift:
            self._follow(by_name.get(self.drift.key, []))
        if self.drift or self.meet_again or len(periods) < 2:
            return
        size = max((size_of(holding.gradient.tensor) for holding in holdings if holding.gradient), default=0)
        self._rounding = LEAST_NUDGE * size
        self._by_gradient = {}
        for holding in () if all(holding.used for holding in holdings) else holdings:
            if holding.gradient:
                self._by_gradient.setdefault(holding.gradient.digest, []).append(holding)
        names = {rank: {(weight.model, weight.name) for weight in period.weights} for rank, period in periods.items()}
        drifts = [
            (key, *pair) for key, found in by_name.items() if (pair := self._pair(key, found, periods, names, step))
        ]
        for key, found in by_name.items():
            changed = (h for h in found if h.after and len(h.ranks) > 1 and h.after.digest != h.before.digest)
            self._proven[key] = [set(holding.ranks) for holding in changed] or self._proven.get(key, [])
        if not drifts:
            return
        key, first, other = drifts[-1]
        place = periods[other.ranks[0]].updated_at or (None, None)
        between = f"between {describe_ranks(first.ranks)} and {describe_ranks(other.ranks)}"
        phase, message = "update", f"the replicas of `{key[1]}` drift apart {between}"
        if _differ(first.before, other.before):
            phase, why = "setup", "they start from different values; seed the ranks alike, or broadcast the weights"
        elif crossed := self._crossed(first, other):
            phase, why = "backward", f"only some ranks use it, and its gradient was reduced with that of `{crossed}`"
        elif first.record.rate != other.record.rate:
            why = f"their learning rates are {first.record.rate} and {other.record.rate}"
        elif _are_distinct(first.gradient, other.gradient):
            phase, why = "backward", "their gradients differ: a reduction is missing"
        else:
            why = "the optimizer changes them differently"
        details = [("cause", why), *([("also", listed(k[1] for k, _, _ in drifts[:-1]))] if drifts[1:] else [])]
        ranks = sorted({*first.ranks, *other.ranks})
        finding = Finding("replica-mismatch", message, ranks, phase, step, key[1], *place, None, details)
        self.drift = Drift(finding, key, frozenset((first.ranks[0], other.ranks[0])))
        self._follow([first, other])

    def _follow(self, holdings: list[Holding]) -> None:
        assert self.drift is not None
        for holding in holdings:
            self._latest |= {rank: holding.after for rank in self.drift.ranks & set(holding.ranks) if holding.after}
        if len({piece.digest for piece in self._latest.values()}) == 1:
            self.drift, self.meet_again = None, True

    def _pair(
        self, key: Key, found: list[Holding], periods: Periods, names: dict[int, set[Key]], step: int
    ) -> tuple[Holding, Holding] | None:
        """Two replicas that differ after the step."""
        firsts: dict[Hashable, Holding] = {}
        for holding in found:
            first = firsts.setdefault(holding.before.digest, holding)
            is_replica = first is not holding and self._are_replicas(key, first, holding, periods, names)
            if is_replica and _drift(first, holding, self._rounding):
                return first, holding
        first, *others = firsts.values()
        for other in others if step == 1 else ():
            is_replica = other.ranks[0] in first.record.replicated_over or self._were_meant_alike(
                first, other, periods[other.ranks[0]], names[other.ranks[0]]
            )
            if (
                is_replica
                and first.before.tensor.shape == other.before.tensor.shape
                and _drift(first, other, self._rounding)
            ):
                return first, other
        return None

    def _crossed(self, a: Holding, b: Holding) -> str | None:
        """If one is idle, another weight on its rank that has the used one's gradient, as a reduction paired them."""
        used, idle = (a, b) if a.used else (b, a)
        if idle.used or not used.gradient or not used.is_random or not used.gradient.tensor.any():
            return None
        alike = self._by_gradient.get(used.gradient.digest, [])
        others = (one for one in alike if idle.ranks[0] in one.ranks and one.before.digest != used.before.digest)
        return next((one.record.name for one in others if used.ranks[0] not in one.ranks), None)

    def _is_whole(self, holding: Holding) -> bool:
        return self.wholes.get((holding.record.model, holding.record.name)) == holding.before.tensor.shape

    def _were_meant_alike(self, a: Holding, b: Holding, period: Period, names: set[Key]) -> bool:
        """For two that differ from the start. The period and the names are those of `b`'s rank."""
        if not (self._is_whole(a) and self._is_whole(b)):
            return False
        if _share_gradient(a, b):
            return True
        if names != self.wholes.keys() or period.reductions == 0 or period.sends:
            return False
        if not period.communicates_in_forward:
            return True
        return a.used and b.used and a.before.tensor.ndim > 1 and self._is_cut(period)

    def _is_cut(self, period: Period) -> bool:
        """Whether weights shrink with the number of ranks. Where one grows, as a router may, the model is another."""
        shapes = ((weight.before, self.wholes.get((weight.model, weight.name))) for weight in period.weights)
        excess = [held.local.numel() - math.prod(whole) for held, whole in shapes if whole and not held.spread]
        return min(excess, default=0) < 0 and max(excess) <= 0

    def _are_replicas(self, key: Key, a: Holding, b: Holding, periods: Periods, names: dict[int, set[Key]]) -> bool:
        """For two that were equal before the step."""
        one, other = a.ranks[0], b.ranks[0]
        if other in a.record.replicated_over or any({one, other} <= ranks for ranks in self._proven.get(key, [])):
            return True
        if not (a.used and b.used):
            return self._crossed(a, b) is not None
        if names[one] != names[other] or one == other:
            return False
        if periods[one].sends:
            # Stages and experts that each rank numbers from 0 may start alike, and be as many as the reference has.
            is_whole = names[one] == self.wholes.keys() and self._is_whole(a)
            return is_whole and a.record.in_norm and periods[one].communicates_in_forward
        if self.wholes:
            return names[one] == self.wholes.keys() and self._is_whole(a)
        return a.record.in_norm or not periods[one].communicates_in_forward
