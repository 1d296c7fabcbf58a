"""Holds each weight's gradient and update to the reference's. A weight's layout is known, so this is the verdict."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from .. import _engine
from .holdings import Holding, Records
from .linking import Link, Linker
from .progress import roundoff_of
from .values import (
    LEAST_NUDGE,
    Mismatch,
    Piece,
    Sites,
    Target,
    Tolerance,
    as_engine,
    as_torch,
    is_mostly_finite,
    largest,
    size_of,
    tile,
    widened,
)

_MOST_SHARES = 16
_LONG_SUM = 1 << 14
_MOST_CLIP_ROUNDING = 0.02
#: A gradient within this many times the floor of its tolerance is zero but for rounding.
_ZERO_FLOORS = 64


@dataclass(eq=False)
class Outcome:
    link: Link
    gradient_compared: bool = False
    update_compared: bool = False
    gradient: Mismatch | None = None
    update: Mismatch | None = None
    #: Both launches gave the gradient as it is to the same optimizer.
    gradient_is_final: bool = False
    #: If each rank's gradient is a multiple of the reference's, as after clipping, the first rank's factor.
    proportion: float | None = None
    #: The twin is so far from the reference that nearly any step would pass. None if the gradient is about zero.
    is_blurred: bool | None = None
    #: Most of the reference's gradient is, or of its update if it shows no gradient.
    is_finite: bool = True

    @property
    def name(self) -> str:
        return self.link.counterpart.name

    @property
    def is_buffer(self) -> bool:
        return self.link.counterpart.record.is_buffer

    @property
    def gradient_is_wrong(self) -> bool:
        """One that is not final may yet be reduced or scaled, and counts only if the update went wrong too."""
        if self.gradient is None:
            return False
        if self.gradient_is_final:
            return self.update is not None or not self.gradient.is_pending
        return self.update is not None and not self.gradient.is_pending

    @property
    def gradient_is_suspect(self) -> bool:
        """Adam's update does not show a factor."""
        return self.gradient_is_wrong or (self.gradient is not None and self.gradient.cause == "scaled")


def _change(holding: Holding) -> Piece | None:
    if holding.after is None:
        return None
    before, after = holding.before.tensor, holding.after.tensor
    return Piece(holding.ranks, widened(after) - widened(before) if after.is_floating_point() else after)


def _difference(before: torch.Tensor | None, after: torch.Tensor | None) -> torch.Tensor | None:
    if before is None or after is None:
        return None
    return widened(after) - widened(before) if after.is_floating_point() else after


def _is_steady(gradient: torch.Tensor, twin: torch.Tensor | None) -> bool:
    """Whether a tiny gradient is one in its own right, as behind a layer scale. Until the twin has run, it may be."""
    if twin is gradient:
        return True
    return twin is not None and 0 < size_of(widened(twin) - widened(gradient)) < size_of(gradient) / 16


def _factor_between(want: torch.Tensor | None, pieces: list[Piece | None], sites: Sites) -> float:
    if want is None or not want.is_floating_point() or not all(pieces) or not want.any():
        return 1
    got = as_torch(_engine.overlay(as_engine(want), [piece.engine for piece in pieces if piece], sites))
    return float((widened(got) * widened(want)).sum() / widened(want).square().sum())


def _rounding_of_clip(links: list[Link]) -> float:
    """The factor, less 1, by which the largest weight's step is off, if rounding in a norm explains it; else 0.

    PyTorch adds a norm's squares one by one. So the norm of a large tensor comes out too small, and those of its
    shards less so. The twin cannot show that, since it errs as the reference does.
    """
    trained = [link for link in links if link.counterpart.value("gradient") is not None]
    if sum(link.counterpart.before.numel() for link in trained) < _LONG_SUM:
        return 0
    link = max(trained, key=lambda link: link.counterpart.before.numel())
    gradients = [one.counterpart.value("gradient") for one in trained]
    factor = _factor_between(gradients[trained.index(link)], [one.gradient for one in link.holdings], link.sites)
    if not LEAST_NUDGE < abs(factor - 1) < _MOST_CLIP_ROUNDING:
        change = _difference(link.counterpart.before, link.counterpart.value("after"))
        factor = _factor_between(change, [_change(holding) for holding in link.holdings], link.sites)
    if not LEAST_NUDGE < abs(factor - 1) < _MOST_CLIP_ROUNDING:
        return 0
    parts = [widened(one).flatten() for one in gradients if one is not None]
    errors = (abs(float(part.norm() / part.square().sum().sqrt()) - 1) for part in [*parts, torch.cat(parts)])
    return abs(factor - 1) if any(abs(factor - 1) <= 2 * error for error in errors) else 0


class Updates:
    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        #: It stays, since momentum carries it on.
        self.clip_rounding = 0.0
        # By model and name: the count of steps, and the mean of the reference's squared gradients over them.
        self._squares: dict[tuple[int, str], tuple[int, torch.Tensor]] = {}

    def copy(self) -> Updates:
        other = Updates(self.linker.copy())
        other.clip_rounding, other._squares = self.clip_rounding, dict(self._squares)
        return other

    def compare(
        self, links: list[Link], twin: Records | None, roundoff: float, update_roundoff: float
    ) -> list[Outcome]:
        """Without the twin's weights, tolerances are their least."""
        gradients = (link.counterpart.value("gradient") for link in links)
        # A gradient that should be zero is all rounding, of terms as large as the other gradients.
        floor = LEAST_NUDGE / 16 * max((size_of(one) for one in gradients if one is not None), default=0)
        if twin is not None and (rounding := _rounding_of_clip(links)) > roundoff:
            self.clip_rounding = max(self.clip_rounding, rounding)
        roundoff = max(roundoff, self.clip_rounding)
        # The twin's nudge is too small to stir a coarser dtype that only the optimizer uses.
        update_roundoff = 4 * update_roundoff if update_roundoff > max(roundoff, LEAST_NUDGE) else roundoff
        settled: dict[tuple[str, int], _engine.Site] = {}
        outcomes = []
        for link in sorted(links, key=lambda link: not link.counterpart.is_random):
            outcomes.append(self._compare(link, twin, roundoff, update_roundoff, floor, settled))
            self.linker.remember(link)
            for holding, site in zip(link.holdings, link.sites):
                if site is not None and link.counterpart.is_random:
                    settled |= {(holding.record.name.rpartition(".")[0], rank): site for rank in holding.ranks}
        order = {link: i for i, link in enumerate(links)}
        return sorted(outcomes, key=lambda outcome: order[outcome.link])

    def _compare(
        self,
        link: Link,
        twin: Records | None,
        roundoff: float,
        update_roundoff: float,
        floor: float,
        settled: dict[tuple[str, int], _engine.Site],
    ) -> Outcome:
        counterpart, outcome = link.counterpart, Outcome(link)
        gradient, gradient_tolerance = counterpart.value("gradient"), None
        if gradient is not None:
            moved = gradient if twin is None else counterpart.value_in(twin, "gradient")
            size = size_of(gradient)
            floor = 0 if 0 < size < _ZERO_FLOORS * floor and _is_steady(gradient, moved) else floor
            gradient_tolerance = Tolerance.measured(gradient, moved, roundoff, floor)
            outcome.is_finite = is_mostly_finite(gradient)
            if gradient_tolerance.is_blind_to(max(size, _ZERO_FLOORS * floor)):
                outcome.is_blurred = True
            elif size > _ZERO_FLOORS * floor:
                outcome.is_blurred = False
        gradients = Target(gradient, gradient_tolerance) if gradient is not None and gradient_tolerance else None

        change = _difference(counterpart.before, counterpart.value("after"))
        changes = [_change(holding) for holding in link.holdings]
        if change is not None and all(changes):
            moved = change
            if twin is not None:
                moved = _difference(counterpart.value_in(twin, "before"), counterpart.value_in(twin, "after"))
            tolerance = Tolerance.measured(change, moved, update_roundoff)
            if gradient is None and counterpart.changes and not outcome.is_buffer:
                outcome.is_blurred, outcome.is_finite = tolerance.is_blind_to(size_of(change)), is_mostly_finite(change)
            if change.is_floating_point():
                tolerance = self._with_allowance(tolerance, link, change, gradient, gradient_tolerance)
            target, pieces = Target(change, tolerance), [piece for piece in changes if piece]
            if any(not holding.is_random and holding.before.tensor.shape != change.shape for holding in link.holdings):
                link.sites = self._settle(link, target, pieces, gradients, settled)
            outcome.update_compared = counterpart.changes or any(piece.tensor.any() for piece in pieces)
            outcome.update = target.compare(pieces, link.sites, [change.new_zeros(()).expand_as(change)])
        if gradients:
            _compare_gradient(outcome, gradients)
        return outcome

    def _with_allowance(
        self,
        tolerance: Tolerance,
        link: Link,
        change: torch.Tensor,
        gradient: torch.Tensor | None,
        noise: Tolerance | None,
    ) -> Tolerance:
        counterpart = link.counterpart
        rounding = max(roundoff_of(t.dtype) for t in [counterpart.before, *(piece.tensor for piece in link.pieces)])
        allowance = widened(counterpart.before).abs().add_(change.abs()).nan_to_num_(0, 0, 0).mul_(4 * rounding)
        if gradient is not None and noise and noise.absolute > 0 and counterpart.record.optimizer != "SGD":
            # Adam and its kin divide by the gradient's size, which turns the rounding of a tiny one into a full step.
            steps, squares = self._squares.get(counterpart.key, (0, None))
            now = widened(gradient).square()
            squares = squares.lerp(now, 1 / (steps + 1)) if squares is not None and squares.shape == now.shape else now
            self._squares[counterpart.key] = steps + 1, squares
            step = max(largest(change), counterpart.record.rate or 0) if counterpart.changes else 0
            allowance += step * (noise.absolute / squares.sqrt()).nan_to_num(2).clamp(max=2)

        earlier = self.linker.slack.get(counterpart.key, Tolerance())
        absolute = max(earlier.absolute, tolerance.absolute + tolerance.relative * largest(change))
        widest = allowance
        if earlier.allowance is not None and earlier.allowance.shape == allowance.shape:
            widest = allowance.maximum(earlier.allowance)
            if counterpart.record.optimizer is None:
                # The reference goes on from master weights of its own, which keep the rounding of earlier steps.
                allowance = widest = allowance + earlier.allowance
        self.linker.slack[counterpart.key] = Tolerance(0, absolute, widest)
        return dataclasses.replace(tolerance, allowance=allowance)

    def _settle(
        self,
        link: Link,
        target: Target,
        changes: list[Piece],
        gradients: Target | None,
        settled: dict[tuple[str, int], _engine.Site],
    ) -> Sites:
        """The pieces of a constant fit anywhere, so the step has to tell where they lie."""

        def candidates() -> Iterator[Sites]:
            yield [_like_sibling(holding, link, settled) for holding in link.holdings]
            yield link.sites
            pieces = [holding.gradient for holding in link.holdings if holding.gradient]
            if gradients and len(pieces) == len(changes):
                yield gradients.with_spare(pieces, gradients.locate(pieces))
            yield target.with_spare(changes, target.locate(changes))
            yield tile(target.whole.shape, changes)

        before = self.linker.target(link.counterpart, link.holdings)
        fallback = None
        for sites in candidates():
            if (
                not all(sites)
                or before.misfits(link.pieces, sites)
                or (link.covered and not target.is_covered_by(sites))
            ):
                continue
            if not target.misfits(changes, sites):
                return sites
            fallback = fallback or sites
        return fallback or link.sites


def _like_sibling(holding: Holding, link: Link, settled: dict[tuple[str, int], _engine.Site]) -> _engine.Site | None:
    """A bias is cut as the weight of its module is."""
    site = settled.get((holding.record.name.rpartition(".")[0], holding.ranks[0]))
    whole, shape = link.counterpart.before.shape, holding.before.tensor.shape
    if site is None or len(shape) != 1 or len(whole) != 1:
        return None
    cuts = (indices for size, indices in zip(site.view, site.indices) if (size, len(indices)) == (whole[0], shape[0]))
    return next((_engine.Site(whole, [indices]) for indices in cuts), None)


def _compare_gradient(outcome: Outcome, target: Target) -> None:
    link, record = outcome.link, outcome.link.counterpart.record
    held = [(holding, site) for holding, site in zip(link.holdings, link.sites) if holding.gradient]
    # Where each rank steps some of the weights, only the owner's gradient need be complete.
    final = [(holding, site) for holding, site in held if holding.record.gradient_is_final]
    held = final or held
    if not held or (not record.gradient_is_final and len(link.counterpart.variants[0].ranks) > 1):
        return
    pieces, sites = [holding.gradient for holding, _ in held if holding.gradient], [site for _, site in held]
    same_step = all((h.record.optimizer, h.record.rate) == (record.optimizer, record.rate) for h, _ in held)
    outcome.gradient_is_final = bool(final) and record.gradient_is_final and same_step
    outcome.gradient = target.compare(pieces, sites)
    outcome.gradient_compared = outcome.gradient_is_final or outcome.gradient is None or outcome.gradient.is_pending
    if (mismatch := outcome.gradient) is None:
        outcome.proportion = 1 if largest(target.whole) > target.tolerance.absolute else None
    elif mismatch.cause == "scaled":
        outcome.proportion = mismatch.factor
    elif target.whole.numel() == 1 and target.whole.any() and not mismatch.is_pending:
        outcome.proportion = float(pieces[0].tensor.sum() / target.whole.sum())
    elif not mismatch.is_pending or mismatch.factor != 1:
        alone = [one for piece, site in zip(pieces[:_MOST_SHARES], sites) for one in _by_rank(target, piece, site)]
        if len(alone) > 1 and all(one is None or one.cause == "scaled" for one in alone):
            outcome.proportion = alone[0].factor if alone[0] else 1
            text = "is a multiple of the reference that differs by rank, as after clipping by a local norm"
            outcome.gradient = Mismatch("scaled", text, mismatch.ranks, outcome.proportion, mismatch.example)


def _by_rank(target: Target, piece: Piece, site: _engine.Site | None) -> list[Mismatch | None]:
    """Compares each rank's share of a piece by itself."""
    spread = piece.spread
    if not spread or piece.tensor.shape != target.whole.shape or any("P" in one for one in spread.placements):
        return [target.compare([piece], [site])]
    cuts = (_engine.split(as_engine(t), spread.mesh, spread.placements, 0) for t in (target.whole, piece.tensor))
    shares = [(as_torch(want), as_torch(got)) for want, got in list(zip(*cuts))[:_MOST_SHARES]]
    return [
        Target(want, target.tolerance).compare([Piece(piece.ranks, got)], [_engine.Site.all_of(got.shape)])
        for want, got in shares
        if got.numel() > 1
    ]
