"""Holds what enters and leaves each module to the reference's.

An activation may rightly have no layout, as tokens that are sorted by expert, so a mismatch here proves little by
itself. It tells where a fault that is certain has entered.
"""

from __future__ import annotations

import collections
import enum
import functools
import itertools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from .. import _engine
from .linking import Link
from .records import ModuleCall, Period, Port, Ranks, Weight
from .values import (
    Broken,
    Mismatch,
    Piece,
    Sites,
    Target,
    Tolerance,
    describe_layout,
    describe_ranks,
    gather,
    is_mostly_finite,
    size_of,
    stacked,
    tile,
)

Side = Literal["inputs", "outputs"]
Periods = Mapping[int, Period]
#: The reference's number for the model, the module's name there, whether the pass trains, and the turn or 0.
Key = tuple[int, str, bool, int]
#: From a rank, a model and a module's name there, to the reference's model and name.
Renamings = dict[tuple[int, int, str], tuple[int, str]]


class Status(enum.IntEnum):
    """Of several tensors, the highest counts."""

    UNKNOWN = 0
    RIGHT = 1
    #: Right once it is reduced.
    PENDING = 2
    WRONG = 3


@dataclass
class Reading:
    status: Status = Status.UNKNOWN
    mismatch: Mismatch | None = None
    #: For a gradient, which is rightly a multiple of the reference's under data parallelism.
    factor: float = 1
    #: No piece is the whole.
    is_split: bool = False
    is_scalar: bool = False
    is_data: bool = False
    #: It is wrong, though some rank holds just what the reference does.
    is_whole_somewhere: bool = False
    #: It fits, but anything would: within so wide a tolerance, or since most of the reference's is not finite.
    is_blurred: bool = False
    is_finite: bool = True
    layout: str | None = None
    sites: dict[Hashable, _engine.Site | None] = field(default_factory=dict)
    #: The ranks and tags of the reference's distinct pieces.
    parts: list[Hashable] = field(default_factory=list)


@dataclass(eq=False)
class Seen:
    """One call of a module on one rank."""

    rank: int
    #: Counts the rank's calls of this module.
    turn: int
    call: ModuleCall
    parent: Key | None
    #: The first and the last module that ran inside it.
    first: Key | None = None
    last: Key | None = None


def _namesake(name: str, ours: Weight, theirs: Weight) -> str:
    """Of a tied weight's names. A last stage that counts from 0 may call its head what the embedding is called."""
    return max(theirs.names, key=lambda other: (theirs.classes.get(other) == ours.classes.get(name), other == name))


def _renamings(links: list[Link]) -> Renamings:
    """A module goes where its weights do."""
    names: Renamings = {}
    for link in sorted(links, key=lambda link: not link.counterpart.is_random):
        theirs = link.counterpart.record
        for holding in link.holdings:
            for name in holding.record.names:
                mine, other = name.split(".")[:-1], _namesake(name, holding.record, theirs).split(".")[:-1]
                # The modules that hold the weight are each other's, even if one's name begins as the other's does.
                shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(mine[:-1], other[:-1]))))
                paths = [(mine[:depth], mine[:depth]) for depth in range(shared + 1)]
                paths += [
                    (mine[: len(mine) - cut], other[: len(other) - cut])
                    for cut in range(min(len(mine), len(other)) - shared + 1)
                ]
                for (ours, to), rank in itertools.product(paths, holding.ranks):
                    names.setdefault((rank, holding.record.model, ".".join(ours)), (theirs.model, ".".join(to)))
    return names


def _renamed(names: Renamings, rank: int, call: ModuleCall) -> tuple[int, str]:
    """A module without weights goes with the one around it, and in a list with the last one before it that has some."""
    path = call.name.split(".") if call.name else []
    for depth in range(len(path), -1, -1):
        if known := names.get((rank, call.model, ".".join(path[:depth]))):
            rest = path[depth:]
            for index in range(int(rest[0]), -1, -1) if rest and rest[0].isdecimal() else ():
                sibling = names.get((rank, call.model, ".".join([*path[:depth], str(index)])))
                if sibling and (theirs := sibling[1].rpartition(".")[2]).isdecimal():
                    rest[0] = str(int(theirs) + int(rest[0]) - index)
                    break
            return known[0], ".".join(filter(None, [known[1], *rest]))
    return call.model, call.name


def _by_module(periods: Periods, names: Renamings, apart: set[Key]) -> dict[Key, list[Seen]]:
    found: dict[Key, list[Seen]] = {}
    for rank, period in sorted(periods.items()):
        turns: collections.Counter[Key] = collections.Counter()
        seen: list[tuple[Key, Seen]] = []
        for call in period.calls:
            key = *_renamed(names, rank, call), call.trains, 0
            one = Seen(rank, turns[key], call, None if call.parent is None else seen[call.parent][0])
            turns[key] += 1
            key = (*key[:3], one.turn) if key in apart else key
            if call.parent is not None:
                parent = seen[call.parent][1]
                parent.first, parent.last = parent.first or key, key
            seen.append((key, one))
            found.setdefault(key, []).append(one)
    return found


def _ports(calls: list[Seen], side: Side, slot: int | str) -> Iterator[tuple[Seen, Port]]:
    return ((one, getattr(one.call, side)[slot]) for one in calls if slot in getattr(one.call, side))


def _pieces(calls: list[Seen], side: Side, slot: int | str, gradient: bool = False) -> list[Piece]:
    """In the order of the turns, then of the ranks; none if any is lacking."""
    held = [(one, port.gradient if gradient else port.value) for one, port in _ports(calls, side, slot)]
    try:
        pieces = gather((one.rank, one.turn, value) for one, value in held if value)
    except Broken:
        return []
    return sorted(pieces, key=lambda piece: (piece.tag, piece.ranks)) if all(value for _, value in held) else []


def _part(piece: Piece) -> Hashable:
    return piece.ranks, piece.tag


class Module:
    """All calls of one module in a period, in the three launches."""

    def __init__(self, key: Key, calls: list[list[Seen]], roundoff: float, groups: list[set[Ranks]]) -> None:
        self.key, self.roundoff, self._groups = key, roundoff, groups
        self.ours, self.theirs, self._twins = calls
        #: The reference's last call. A module that is used at several places is right only once all of them are.
        self.latest = max(self.theirs, key=lambda one: (one.rank, one.call.ticks))
        self._readings: dict[tuple[Side, int | str], Reading] = {}

    @property
    def name(self) -> str | None:
        return self.key[1] if self.key[0] >= 0 and self.key[1] else None

    def time(self, side: Side) -> tuple[int, int]:
        return self.latest.rank, self.latest.call.ticks[side == "outputs"]

    @property
    def output_size(self) -> int:
        return sum(port.value.local.numel() for one in self.ours for port in one.call.outputs.values())

    @property
    def takes_a_batch(self) -> bool:
        """An input has more than two values, unlike a mask or the number of a step."""
        return any(port.value.local.unique().numel() > 2 for port in self.latest.call.inputs.values())

    def readings(self, side: Side) -> list[Reading]:
        return [self._reading(side, slot) for slot in getattr(self.latest.call, side)]

    def gradients(self, side: Side) -> Reading:
        readings = [self._read_gradient(side, slot) for slot in getattr(self.latest.call, side)]
        return max(readings, key=lambda reading: reading.status, default=Reading())

    def _reading(self, side: Side, slot: int | str) -> Reading:
        if (side, slot) not in self._readings:
            self._readings[side, slot] = self._read(side, slot)
        return self._readings[side, slot]

    def _target(self, side: Side, slot: int | str, parts: list[Hashable], gradient: bool) -> Target | None:
        wholes = []
        for calls in (self.theirs, self._twins):
            pieces = {_part(piece): piece.tensor for piece in _pieces(calls, side, slot, gradient)}
            wholes.append(stacked([pieces[part] for part in parts]) if all(part in pieces for part in parts) else None)
        if wholes[0] is None or wholes[0].numel() == 0:
            return None
        return Target(wholes[0], Tolerance.measured(wholes[0], wholes[1], self.roundoff))

    def _read(self, side: Side, slot: int | str) -> Reading:
        theirs, pieces = _pieces(self.theirs, side, slot), _pieces(self.ours, side, slot)
        distinct = {(piece.tag, piece.digest if len(theirs) > 1 else 0): _part(piece) for piece in reversed(theirs)}
        reading = Reading(parts=list(reversed(distinct.values())))
        if not pieces or not (target := self._target(side, slot, reading.parts, gradient=False)):
            return reading
        reading.is_scalar = theirs[0].tensor.numel() == 1
        reading.is_data = all(port.is_data for _, port in _ports(self.theirs, side, slot))
        reading.is_split = all(piece.tensor.numel() < theirs[0].tensor.numel() for piece in pieces)

        sites = target.locate(pieces)
        if not self._suffice(target, side, pieces, sites) and target.whole.ndim > 1 and not reading.is_scalar:
            reordered = target.locate(pieces, any_order=True)
            if self._suffice(target, side, pieces, reordered):
                sites = reordered
                if all(piece.tensor.shape == target.whole.shape for piece in pieces):
                    reading.status = Status.WRONG
                    reading.mismatch = target.compare(pieces, tile(target.whole.shape, pieces))
                    return reading
        if self._suffice(target, side, pieces, sites):
            reading.status, reading.layout = Status.RIGHT, describe_layout(pieces[0], sites, target.whole.shape)
        elif summed := target.locate_sums(pieces, groupings := self._groupings(pieces)):
            sites, grouping, averaged = summed
            ranks = describe_ranks(rank for member in groupings[grouping][0] for rank in pieces[member].ranks)
            cause, verb = ("missing-average", "averaged") if averaged else ("missing-sum", "summed")
            reading.status, reading.layout = Status.PENDING, "P(avg)" if averaged else "P(sum)"
            everyone = sorted({rank for piece in pieces for rank in piece.ranks})
            reading.mismatch = Mismatch(cause, f"becomes right when {verb} over {ranks}", everyone)
        else:
            reading.status, reading.mismatch = Status.WRONG, _explain(target, pieces, sites)
            reading.is_whole_somewhere = any(target.is_covered_by([site]) for site in sites)
            return reading
        # A mask of attention is rightly infinite.
        if not is_mostly_finite(target.whole) and target.whole.isnan().any():
            return Reading(is_scalar=reading.is_scalar, is_finite=False)
        if target.tolerance.is_blind_to(size_of(target.whole)):
            return Reading(is_scalar=reading.is_scalar, is_blurred=True)
        reading.sites = {_part(piece): site for piece, site in zip(pieces, sites)}
        return reading

    def _suffice(self, target: Target, side: Side, pieces: list[Piece], sites: Sites) -> bool:
        """A pipeline stage runs only some of a container, and what it then takes or gives has no counterpart."""
        edge = "first" if side == "inputs" else "last"
        edges = {getattr(one, edge) for one in self.theirs}
        partial = {(one.rank, one.turn) for one in self.ours if getattr(one, edge) not in edges}
        lost = (piece for piece, site in zip(pieces, sites) if site is None)
        return all((piece.ranks[0], piece.tag) in partial for piece in lost) and target.is_covered_by(sites)

    def _groupings(self, pieces: list[Piece]) -> list[list[list[int]]]:
        """By the groups that the script reduces over, then by all ranks, and last by all ranks and turns."""
        groupings = []
        for groups in self._groups:
            group_of = {rank: group for group in groups for rank in group}
            members: dict[Hashable, list[int]] = {}
            for i, piece in enumerate(pieces):
                members.setdefault((piece.tag, group_of.get(piece.ranks[0], piece.ranks)), []).append(i)
            groupings.append(list(members.values()))
        groupings.append([list(range(len(pieces)))])
        return [one for i, one in enumerate(groupings) if len(one) < len(pieces) and one not in groupings[:i]]

    def misplaced(self) -> Reading | None:
        """An output whose rows are all in the reference's, but are not those that the rank's input had."""
        ends = [next(iter(getattr(self.latest.call, side)), None) for side in ("inputs", "outputs")]
        if ends[0] is None or ends[1] is None:
            return None
        entering, leaving = self._reading("inputs", ends[0]), self._reading("outputs", ends[1])
        if entering.is_data or not entering.status == leaving.status == Status.RIGHT:
            return None
        target = self._target("outputs", ends[1], leaving.parts, gradient=False)
        pieces, sites = _pieces(self.ours, "outputs", ends[1]), []
        for piece in pieces:
            rows, columns = entering.sites.get(_part(piece)), leaving.sites[_part(piece)]
            if not target or not rows or not columns or len(rows.view) < 2 or columns.view[-1] != target.whole.size(-1):
                return None
            site = _engine.Site([*rows.view[:-1], columns.view[-1]], [*rows.indices[:-1], columns.indices[-1]])
            if (*site.view,) != target.whole.shape or tuple(map(len, site.indices)) != piece.tensor.shape:
                return None
            sites.append(site)
        mismatch = target.compare(pieces, [*sites]) if target else None
        return Reading(Status.WRONG, mismatch) if mismatch else None

    def _read_gradient(self, side: Side, slot: int | str) -> Reading:
        forward = self._reading(side, slot)
        pieces = [piece for piece in _pieces(self.ours, side, slot, True) if forward.sites.get(_part(piece))]
        sites = [forward.sites[_part(piece)] for piece in pieces]
        target = self._target(side, slot, forward.parts, gradient=True) if pieces and not forward.is_scalar else None
        if not target or not all(s and s.is_for(p.engine, target.whole.shape) for p, s in zip(pieces, sites)):
            return Reading()
        mismatch = target.compare(pieces, sites)
        if mismatch is None or mismatch.cause == "scaled":
            return Reading(Status.RIGHT, mismatch, mismatch.factor if mismatch else 1)
        return Reading(Status.PENDING if mismatch.is_pending else Status.WRONG, mismatch, mismatch.factor)

    def reductions(self, side: Side, backward: bool = False) -> dict[int, int]:
        """For each rank, how many reductions it had made when its last call passed that side."""
        if not backward:
            return {one.rank: one.call.reductions[side == "outputs"] for one in self.ours}
        ports = ((one.rank, port) for one in self.ours for port in getattr(one.call, side).values())
        return {rank: port.reductions for rank, port in ports if port.gradient}


def _explain(target: Target, pieces: list[Piece], sites: Sites) -> Mismatch:
    guess = tile(target.whole.shape, pieces)
    mismatch = target.compare(pieces, guess) if all(guess) else None
    if mismatch and (mismatch.cause or not any(sites)):
        return mismatch
    lost = sorted({rank for piece, site in zip(pieces, sites) if site is None for rank in piece.ranks})
    if lost:
        return Mismatch(
            "one-rank" if len(lost) == 1 and any(sites) else None, "is not the reference under any layout", lost
        )
    everyone = sorted({rank for piece in pieces for rank in piece.ranks})
    return Mismatch(None, "repeats a part of the reference, and no rank has the rest", everyone)


def _partitions(periods: Periods) -> list[set[Ranks]]:
    """Sets of groups that do not overlap."""
    partitions: list[set[Ranks]] = []
    for group in sorted({group for period in periods.values() for group in period.groups if len(group) > 1}):
        steps = [rank - group[0] for rank in group]
        for partition in partitions:
            other = next(iter(partition))
            if steps == [rank - other[0] for rank in other] and not any(set(group) & set(g) for g in partition):
                partition.add(group)
                break
        else:
            partitions.append({group})
    # A reduction that is missing altogether leaves no trace of its group.
    ranks = sorted(periods)
    for size in (size for size in (2, 4, 8) if len(ranks) % size == 0 and size < len(ranks)):
        partitions.append({tuple(ranks[i : i + size]) for i in range(0, len(ranks), size)})
        partitions.append({tuple(ranks[i :: len(ranks) // size]) for i in range(len(ranks) // size)})
    return [*partitions, {tuple(ranks)}]


class Passes:
    """The modules of one period's passes that train, or of those that do not, in the order in which they end."""

    def __init__(self, modules: list[Module]) -> None:
        self.modules = sorted(modules, key=lambda module: module.time("outputs"))
        self._by_key = {module.key: module for module in modules}

    def ancestors(self, module: Module) -> Iterator[Module]:
        for _ in self.modules:  # A module may call itself.
            if module.latest.parent not in self._by_key:
                return
            module = self._by_key[module.latest.parent]
            yield module

    @functools.cached_property
    def _entrances(self) -> list[Module]:
        """The first module inside the model, and the model."""
        by_start = sorted(self.modules, key=lambda module: (module.theirs[0].rank, module.theirs[0].call.ticks))
        leaves = (module for module in by_start if module.latest.first is None and module.latest.call.inputs)
        first = next(leaves, None)
        return [first, *list(self.ancestors(first))[-1:]] if first else []

    @functools.cached_property
    def data(self) -> list[Reading]:
        return [reading for module in self._entrances for reading in module.readings("inputs") if reading.status]

    @property
    def has_same_data(self) -> bool:
        """Where the model is given the same batch, it may yet hand its first module positions, or masked tokens.

        But a rank that hands on just what the reference does may have picked its own batch out of many.
        """
        data = self.data
        if data and self._entrances[-1].takes_a_batch and not any(reading.is_whole_somewhere for reading in data):
            data = [reading for reading in self._entrances[-1].readings("inputs") if reading.status]
        # A rank's count of its tokens is a term of the reference's.
        data = [reading for reading in data if not (reading.is_scalar and reading.status == Status.PENDING)]
        return bool(data) and all(reading.status == Status.RIGHT for reading in data)

    def output(self, module: Module, all_of_them: bool = False) -> Reading:
        """Its first output that is no scalar, since caches and statistics may follow; or the worst of all.

        A loss or a count over a share of the batch is rightly not the whole batch's.
        """
        readings = module.readings("outputs")
        if any(reading.is_scalar for reading in readings):
            is_share = not self.data or any(reading.is_split for reading in self.data)
            is_share = is_share or len({one.turn for one in module.ours}) != len({one.turn for one in module.theirs})
            readings = [one for one in readings if not (one.is_scalar and is_share and one.status == Status.WRONG)]
        if all_of_them:
            readings += filter(None, [module.misplaced()])
        else:
            main = [one for one in readings if one.status and not one.is_scalar][:1]
            readings = main + [one for one in readings if one.is_scalar and one.status == Status.WRONG] or readings
        return max(readings, key=lambda reading: reading.status, default=Reading())

    @property
    def model(self) -> Module | None:
        """The last outermost call of a part of a model."""
        return next((m for m in reversed(self.modules) if m.latest.parent is None and m.key[0] >= 0), None)


def passes_of(
    launches: list[Periods], links: list[Link], roundoffs: tuple[float, float], by_turn: bool = False
) -> tuple[Passes, Passes]:
    """Those that train, and the others.

    With `by_turn`, each call of a module stands alone, where all ranks call it as often as the reference does.
    """
    names = [_renamings(links), {}, {}]
    ours, theirs, twins = (_by_module(periods, renamings, set()) for periods, renamings in zip(launches, names))
    if by_turn:
        counts = {key: collections.Counter(one.rank for one in ours.get(key, ())) for key in theirs}
        apart = {key for key, calls in theirs.items() if set(counts[key].values()) == {calls[-1].turn + 1}}
        ours, theirs, twins = (_by_module(periods, renamings, apart) for periods, renamings in zip(launches, names))
    groups = _partitions(launches[0])
    modules = [
        Module(key, [ours[key], calls, twins.get(key, [])], roundoffs[not key[2]], groups)
        for key, calls in theirs.items()
        if key in ours
    ]
    return Passes([m for m in modules if m.key[2]]), Passes([m for m in modules if not m.key[2]])
