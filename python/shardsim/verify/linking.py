"""Finds, from their values before a step, which of the reference's weights the ranks hold, and which part of each."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field

import torch

from .. import _engine
from .holdings import Counterpart, Holding, without_stale
from .progress import roundoff_of
from .values import Piece, Sites, Target, Tolerance, is_constant, size_of

#: Initial weights may be scaled before they are cut, or after.
_INITIAL_ROUNDING = 1e-6


@dataclass(eq=False)
class Link:
    counterpart: Counterpart
    holdings: list[Holding]
    sites: Sites = field(default_factory=list)
    covered: bool = False

    @property
    def pieces(self) -> list[Piece]:
        return [holding.before for holding in self.holdings]

    @property
    def located(self) -> bool:
        return all(site is not None for site in self.sites)


@dataclass
class Links:
    links: list[Link]
    #: What has no counterpart, in the launch and in the reference.
    strays: list[Holding]
    missing: list[Counterpart]

    @property
    def are_cut_from_same_draws(self) -> bool:
        """Ranks that draw only a shard from one seed all get the reference's first, but they draw fewer numbers."""
        weights = [link for link in self.links if not link.counterpart.record.is_buffer]
        states = {link.counterpart.record.random_state for link in weights}
        states |= {holding.record.random_state for link in weights for holding in link.holdings}
        return len(states - {None}) == 1 and all(link.located for link in weights)


def _key(holding: Holding, rank: int) -> tuple[int, int, str]:
    return rank, holding.record.model, holding.record.name


def _owner(name: str) -> str:
    return name.rpartition(".")[0]


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _fits_inside(holding: Holding, counterpart: Counterpart) -> bool:
    shape, whole = holding.before.tensor.shape, counterpart.before.shape
    if len(shape) != len(whole):
        return len(shape) < len(whole) and shape.numel() <= 2 * whole.numel()
    return all(size <= 2 * most for size, most in zip(shape, whole))


class Linker:
    def __init__(self) -> None:
        #: By the reference's model and name, how far rounding in an update may have set the launches apart.
        self.slack: dict[tuple[int, str], Tolerance] = {}
        # Where each of the ranks' weights was last found.
        self._known: dict[tuple[int, int, str], tuple[str, _engine.Site]] = {}

    def copy(self) -> Linker:
        other = Linker()
        other.slack, other._known = dict(self.slack), dict(self._known)
        return other

    def remember(self, link: Link) -> None:
        for holding, site in zip(link.holdings, link.sites):
            if site is not None:
                self._known |= {_key(holding, rank): (link.counterpart.name, site) for rank in holding.ranks}

    def _slack(self, counterpart: Counterpart) -> Tolerance | None:
        """A copy of a model, such as an average of its weights, has that of its namesake."""
        namesakes = (slack for (_, name), slack in self.slack.items() if name == counterpart.name)
        return self.slack.get(counterpart.key) or next(namesakes, None)

    def target(self, counterpart: Counterpart, holdings: list[Holding]) -> Target:
        whole = counterpart.before
        if not whole.is_floating_point():
            return Target(whole, Tolerance())
        dtypes = {whole.dtype, *(holding.before.tensor.dtype for holding in holdings)}
        rounding = max(_INITIAL_ROUNDING, 2 * max(map(roundoff_of, dtypes)) if len(dtypes) > 1 else 0)
        slack = self._slack(counterpart) or Tolerance()
        if slack.allowance is not None and slack.allowance.shape != whole.shape:
            slack = Tolerance(slack.relative, slack.absolute + float(slack.allowance.max()))
        absolute = slack.absolute + _INITIAL_ROUNDING * size_of(whole)
        return Target(whole, dataclasses.replace(slack, relative=rounding, absolute=absolute))

    def _place(self, counterpart: Counterpart, holdings: list[Holding]) -> Link:
        link, whole = Link(counterpart, holdings), counterpart.before
        if all(piece.tensor.dtype == whole.dtype and piece.tensor.equal(whole) for piece in link.pieces):
            return Link(counterpart, holdings, [_engine.Site.all_of(whole.shape)] * len(holdings), covered=True)
        target = self.target(counterpart, holdings)
        for holding in holdings:
            name, site = self._known.get(_key(holding, holding.ranks[0]), (None, None))
            is_current = (
                site is not None and name == counterpart.name and site.is_for(holding.before.engine, target.whole.shape)
            )
            link.sites.append(site if is_current else None)
        if not link.located or target.misfits(link.pieces, link.sites):
            # Single coarse values are found anywhere, so they must at least keep their order.
            any_order = counterpart.before.ndim > 1 or roundoff_of(counterpart.before.dtype) < _INITIAL_ROUNDING
            link.sites = target.locate(link.pieces, any_order and counterpart.is_random)
            for i, (piece, site) in enumerate(zip(link.pieces, link.sites)):
                if site and piece.tensor.shape == target.whole.shape and not target.is_covered_by([site]):
                    link.sites[i] = None
        link.covered = target.is_covered_by(link.sites)
        link.sites = target.with_spare(link.pieces, link.sites)
        return link

    def _place_all(self, choices: dict[Holding, Counterpart], counterparts: list[Counterpart]) -> list[Link]:
        chosen: dict[Counterpart, list[Holding]] = {counterpart: [] for counterpart in counterparts}
        for holding, counterpart in choices.items():
            chosen[counterpart].append(holding)
        return [self._place(counterpart, holdings) for counterpart, holdings in chosen.items() if holdings]

    def link(self, holdings: list[Holding], counterparts: list[Counterpart]) -> Links:
        holdings = without_stale(holdings)
        by_name: dict[str, list[Counterpart]] = {}
        for counterpart in counterparts:
            for name in counterpart.record.names:
                by_name.setdefault(name, []).append(counterpart)
        choices = {}
        for holding in holdings:
            known = self._known.get(_key(holding, holding.ranks[0]))
            named = [one for name in [*(known or ())[:1], *holding.record.names] for one in by_name.get(name, ())]
            if named:
                same = (one for one in named if (one.name, one.record.model) == (named[0].name, holding.record.model))
                choices[holding] = next(same, named[0])
        links = self._place_all(choices, counterparts)

        found = {holding for link in links for holding, site in zip(link.holdings, link.sites) if site}
        lost = [holding for holding in holdings if holding not in found and not is_constant(holding.before.tensor)]
        if moved := self._by_value(lost, counterparts, choices):
            choices = _by_neighbours(holdings, counterparts, choices | moved, set(moved))
            links = self._place_all(choices, counterparts)
        held = {link.counterpart for link in links}
        # A plan may move a bias to another attribute of its module, to add it after the sum.
        spare = {_owner(one.name): one for one in counterparts if one not in held and not one.record.is_buffer}
        unplaced = [
            h for h in holdings if h not in choices and _owner(h.record.name) in spare and not h.record.is_buffer
        ]
        for owner in dict.fromkeys(_owner(holding.record.name) for holding in unplaced):
            moving = [holding for holding in unplaced if _owner(holding.record.name) == owner]
            if len({h.record.name for h in moving}) == 1 and (link := self._place(spare[owner], moving)).located:
                links.append(link)
                held.add(link.counterpart)
                choices |= dict.fromkeys(moving, link.counterpart)
        strays = [holding for holding in holdings if holding not in choices]
        return Links(links, strays, [counterpart for counterpart in counterparts if counterpart not in held])

    def link_one_model(self, holdings: list[Holding], counterparts: list[Counterpart]) -> Links:
        """For one of the reference's models. The ranks may have others, whose weights have the same names."""
        links = self.link(holdings, counterparts)
        models = {(rank, holding.record.model) for holding in holdings for rank in holding.ranks}
        if len(models) == len({rank for rank, _ in models}):
            return links
        placed = (pair for link in links.links for pair in zip(link.holdings, link.sites))
        found = {(rank, h.record.model) for h, site in placed if site and h.is_random for rank in h.ranks}
        found = found or {(rank, counterpart.record.model) for rank, _ in models for counterpart in counterparts}
        return self.link([h for h in holdings if (h.ranks[0], h.record.model) in found], counterparts)

    def _by_value(
        self, lost: list[Holding], counterparts: list[Counterpart], choices: dict[Holding, Counterpart]
    ) -> dict[Holding, Counterpart]:
        """Stages and experts are often numbered from 0 on each rank, and a second model may have the first's names."""
        moved: dict[Holding, Counterpart] = {}
        if not lost:
            return moved
        firsts = torch.tensor([float(holding.before.tensor.flatten()[0]) for holding in lost], dtype=torch.float64)
        for counterpart in counterparts:
            is_exact = self._slack(counterpart) is None
            present = torch.isin(firsts, counterpart.before.double()).tolist() if is_exact else [True] * len(lost)
            for holding, is_present in zip(lost, present):
                if not is_present or holding in moved or choices.get(holding) is counterpart:
                    continue
                # Trained weights are no longer equal to the bit, so only those with a like name are tried.
                alike = re.sub(r"\d+", "", holding.record.name) == re.sub(r"\d+", "", counterpart.name)
                if (alike or is_exact) and _fits_inside(holding, counterpart):
                    link = self._place(counterpart, [holding])
                    moved |= {holding: counterpart} if link.located and any(link.sites) else {}
        # A stage that builds only its own layers draws the numbers that the reference draws for others.
        kept = {moved.get(holding, counterpart) for holding, counterpart in choices.items()} | set(moved.values())
        return {holding: to for holding, to in moved.items() if choices.get(holding, to) in kept}


def _by_neighbours(
    holdings: list[Holding], counterparts: list[Counterpart], choices: dict[Holding, Counterpart], moved: set[Holding]
) -> dict[Holding, Counterpart]:
    """Where names mislead, a constant is renamed as a random weight near it was, or else keeps its distance to one."""
    renamed = {(rank, holding.record.model) for holding in moved for rank in holding.ranks}
    order = {counterpart: i for i, counterpart in enumerate(counterparts)}
    by_key = {counterpart.key: counterpart for counterpart in counterparts}
    constants = [h for h in holdings if (h.ranks[0], h.record.model) in renamed and is_constant(h.before.tensor)]
    found = {holding: counterpart for holding, counterpart in choices.items() if holding not in constants}
    anchors = list(found.items())
    taken = {(rank, counterpart) for holding, counterpart in anchors for rank in holding.ranks}
    for holding in constants:
        rank, path = holding.ranks[0], holding.record.name.split(".")
        near = []
        for other, theirs in anchors:
            if rank in other.where and other.record.model == holding.record.model:
                others = other.record.name.split(".")
                shared = next((i for i, (a, b) in enumerate(zip(path, others)) if a != b), 0)
                near.append((shared, holding.where[rank] - other.where[rank], others[shared:], theirs))
        for shared, distance, rest, theirs in sorted(near, key=lambda one: (-one[0], abs(one[1])))[:4]:
            names = theirs.name.split(".")
            by_name = by_key.get((theirs.key[0], ".".join([*names[: -len(rest)], *path[shared:]])))
            index = order[theirs] + distance
            by_order = counterparts[index] if 0 <= index < len(counterparts) else None
            candidate = (by_name if names[-len(rest) :] == rest else None) or by_order
            is_alike = candidate and _leaf(candidate.name) == path[-1] and is_constant(candidate.before)
            if candidate and is_alike and _fits_inside(holding, candidate) and (rank, candidate) not in taken:
                found[holding] = candidate
                taken.add((rank, candidate))
                break
    return found
