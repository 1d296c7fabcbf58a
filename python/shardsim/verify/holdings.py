"""The weights of a launch, with the ranks' records of one tensor put together."""

from __future__ import annotations

import collections
import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from .records import NOTHING, Ranks, Weight
from .values import Broken, Piece, gather, looks_random, stacked

Field = Literal["before", "after", "gradient"]
Records = Mapping[int, Sequence[Weight]]


def _read(records: Records, where: Mapping[int, int], field: Field) -> Piece | None:
    """Raises Broken."""
    entries = []
    for rank, position in where.items():
        held = getattr(records[rank][position], field) if position < len(records.get(rank, ())) else None
        if held is None:
            return None
        if held.spread is None:
            return Piece(tuple(sorted(where)), held.local)
        entries.append((rank, None, held))
    pieces = gather(entries)
    return pieces[0] if len(pieces) == 1 else None


@dataclass(eq=False)
class Holding:
    """A DTensor, or a plain tensor that is the same on all of `ranks`."""

    record: Weight
    #: For each rank, the position in its list of weights.
    where: dict[int, int]
    before: Piece
    after: Piece | None
    gradient: Piece | None
    used: bool

    @property
    def ranks(self) -> Ranks:
        return self.before.ranks

    @functools.cached_property
    def is_random(self) -> bool:
        return looks_random(self.before.tensor)


@dataclass
class Unreadable:
    record: Weight
    field: Field
    error: Broken


def holdings_of(records: Records, by_gradient: bool = True) -> tuple[list[Holding], list[Unreadable]]:
    places: dict[Hashable, dict[int, int]] = {}
    for rank, weights in sorted(records.items()):
        repeats: collections.Counter[Hashable] = collections.Counter()
        for position, weight in enumerate(weights):
            key = weight.name, weight.before.spread.ranks if weight.before.spread else rank
            repeats[key] += 1
            places.setdefault((key, repeats[key]), {})[rank] = position

    distinct: dict[Hashable, Holding] = {}
    unreadable = []
    for where in places.values():
        members = [records[rank][position] for rank, position in where.items()]
        pieces: list[Piece | None] = []
        for field in ("before", "after", "gradient"):
            try:
                pieces.append(_read(records, where, field))
            except Broken as error:
                unreadable.append(Unreadable(members[0], field, error))
                pieces.append(None)
        before, after, gradient = pieces
        if before is None:
            continue
        # A weight that has another shape after the step, as one that is freed until it is gathered, is not followed.
        after, gradient = (p if p and p.tensor.shape == before.tensor.shape else None for p in (after, gradient))
        holding = Holding(members[0], where, before, after, gradient, any(member.used for member in members))
        values = (before, after, gradient if by_gradient else None) if len(records) > 1 else ()
        first = members[0]
        kind = first.model, first.name, first.classes.get(first.name), holding.used, first.gradient_is_final, first.rate
        twin = distinct.setdefault((kind, *(piece and piece.digest for piece in values)), holding)
        if twin is not holding:
            twin.where = twin.where | where
            for piece in filter(None, (twin.before, twin.after, twin.gradient)):
                piece.ranks = tuple(sorted(twin.where))
    return list(distinct.values()), unreadable


def free_pieces(records: Records) -> None:
    """Of DTensors, once `holdings_of` has put them together."""
    for weight in (weight for weights in records.values() for weight in weights):
        for held in (weight.before, weight.after, weight.gradient):
            if held and held.spread:
                held.local = NOTHING


class Counterpart:
    """A weight of the reference. If its ranks hold different tensors by that name, they are stacked into one."""

    def __init__(self, variants: list[Holding], before: torch.Tensor) -> None:
        self.variants, self.before = variants, before
        self.record = variants[0].record
        self.name = self.record.name
        self.key = self.record.model, self.name

    @functools.cached_property
    def is_random(self) -> bool:
        return looks_random(self.before)

    def value(self, field: Field) -> torch.Tensor | None:
        return self._stacked([getattr(variant, field) for variant in self.variants])

    def value_in(self, records: Records, field: Field) -> torch.Tensor | None:
        """In the twin, whose records stand where the reference's do."""
        try:
            return self._stacked([_read(records, variant.where, field) for variant in self.variants])
        except Broken:
            return None

    def _stacked(self, pieces: list[Piece | None]) -> torch.Tensor | None:
        whole = stacked([piece.tensor for piece in pieces if piece]) if all(pieces) else None
        return whole if whole is not None and whole.shape == self.before.shape else None

    @functools.cached_property
    def changes(self) -> bool:
        after = self.value("after")
        return after is not None and not after.equal(self.before)


def without_stale(holdings: list[Holding]) -> list[Holding]:
    used = {holding.record.name for holding in holdings if holding.used}
    return [holding for holding in holdings if holding.used or holding.record.name not in used]


def counterparts_of(records: Records) -> list[Counterpart]:
    variants: dict[tuple[int, str], list[Holding]] = {}
    for holding in without_stale(holdings_of(records, by_gradient=False)[0]):
        variants.setdefault((holding.record.model, holding.record.name), []).append(holding)
    wholes = ((found, stacked([holding.before.tensor for holding in found])) for found in variants.values())
    return [Counterpart(found, whole) for found, whole in wholes if whole is not None]
