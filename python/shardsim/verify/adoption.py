"""Hands the launch's weights to the reference before each step, so that rounding never adds up."""

from __future__ import annotations

from dataclasses import dataclass, field

import torch

from .. import _engine
from .holdings import Counterpart, Records
from .linking import Link, Links
from .values import Piece, Sites, as_engine, as_torch, is_constant, tile


@dataclass
class Handover:
    #: For each of the reference's ranks, new local tensors by their position in its list.
    values: dict[int, dict[int, torch.Tensor]] = field(default_factory=dict)
    #: Weights that the launches drew differently.
    redrawn: list[str] = field(default_factory=list)
    #: Those of them whose layout is only a guess.
    guessed: list[str] = field(default_factory=list)


def hand_over(links: Links, records: Records, fresh: set[Counterpart], insists: bool) -> Handover:
    """Weights that differ are taken over if they are `fresh`; if the user `insists`, only if all random ones do."""
    handover = Handover()
    drawn = [link for link in links.links if not link.counterpart.record.is_buffer and link.counterpart in fresh]
    # The first numbers of one generator may well be the same, where little else is.
    alike = [link for link in drawn if link.located and link.covered and link.counterpart.is_random]
    takes_over = not ((insists or links.are_cut_from_same_draws) and alike)
    for link in links.links:
        sites, held = link.sites, link.pieces
        differs = not link.located or (not link.covered and link.counterpart.is_random)
        if differs and link in drawn and takes_over and not link.holdings[0].record.is_loose:
            sites = tile(link.counterpart.before.shape, link.pieces)
            if not all(sites) and not alike:  # Ranks with one seed draw equal shards.
                held = [piece for piece in link.pieces for _ in piece.ranks]
                sites = tile(link.counterpart.before.shape, held)
            is_cut = any(piece.tensor.shape != link.counterpart.before.shape for piece in link.pieces)
            conflicts = not is_cut and len({piece.digest for piece in link.pieces}) > 1
            if conflicts or not all(sites) or _never_set(link):
                continue
            handover.redrawn.append(link.counterpart.name)
            handover.guessed += [link.counterpart.name] if is_cut else []
        elif not link.located:
            continue
        whole = _overlaid(link.counterpart.before, held, sites)
        if not whole.equal(link.counterpart.before):
            _deal(whole, link.counterpart, records, handover)
    return handover


def _overlaid(whole: torch.Tensor, pieces: list[Piece], sites: Sites) -> torch.Tensor:
    only, site, all_of = pieces[0].tensor, sites[0], _engine.Site.all_of(whole.shape)
    is_alike = len(pieces) == 1 and (only.shape, only.dtype) == (whole.shape, whole.dtype)
    if is_alike and site and (site.view, site.indices) == (all_of.view, all_of.indices):
        return only
    return as_torch(_engine.overlay(as_engine(whole), [piece.engine for piece in pieces], sites))


def _never_set(link: Link) -> bool:
    """A constant on one side alone was not drawn."""
    return is_constant(link.counterpart.before) or all(is_constant(piece.tensor) for piece in link.pieces)


def _deal(whole: torch.Tensor, counterpart: Counterpart, records: Records, handover: Handover) -> None:
    parts = whole.flatten().split([variant.before.tensor.numel() for variant in counterpart.variants])
    for variant, part in zip(counterpart.variants, parts):
        value = part.reshape(variant.before.tensor.shape)
        cuts: dict[int, _engine.Tensor] = {}
        for rank, position in variant.where.items():
            spread = records[rank][position].before.spread
            if spread and len(spread.ranks) > 1 and rank not in cuts:
                cuts |= zip(spread.ranks, _engine.split(as_engine(value), spread.mesh, spread.placements, 0))
            handover.values.setdefault(rank, {})[position] = as_torch(cuts[rank]) if rank in cuts else value
