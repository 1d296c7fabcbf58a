"""Hands PyTorch's tensors to the engine, which assembles, locates and compares them."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from .. import _engine
from .records import Held, Ranks, Spread

Sites: TypeAlias = list[_engine.Site | None]

#: The least that the twin's weights are nudged by: 128 roundings of float32. A ReLU or a top-k that rounding flips in
#: the launch then nearly always has its like in the twin.
LEAST_NUDGE = 2.0**-17
_SAMPLE = 512


def as_engine(tensor: torch.Tensor) -> _engine.Tensor:
    """The same memory, since the judge never writes to a tensor."""
    return _engine.from_capsule(to_dlpack(tensor.contiguous()))


def as_torch(tensor: _engine.Tensor) -> torch.Tensor:
    return from_dlpack(_engine.to_capsule(tensor)).contiguous()


def digest(tensor: torch.Tensor) -> int:
    return _engine.digest(as_engine(tensor))


def is_constant(tensor: torch.Tensor) -> bool:
    flat = tensor.flatten()
    return all(bool((part == flat[:1]).all()) for part in (flat[:_SAMPLE], flat))


def looks_random(tensor: torch.Tensor) -> bool:
    """Whether its values are varied enough to tell where a piece of it lies. Ramps and identities are not."""
    flat = tensor.flatten()
    sample = flat[max(0, (len(flat) - _SAMPLE) // 2) :][:_SAMPLE].double()
    if len(sample) < 4:
        return len(sample) > 1 and not bool((sample == sample.round()).any()) and not is_constant(sample)
    turns = (sample.diff()[1:] * sample.diff()[:-1] < 0).sum()
    return bool(turns >= 0.3 * (len(sample) - 4) and len(sample.unique()) > len(sample) / 4 + 1)


def size_of(tensor: torch.Tensor) -> float:
    """The root mean square of the finite elements."""
    norm = float(torch.linalg.vector_norm(widened(tensor)))
    if not 1e-15 < norm < 1e15:  # Its squares may have left float32's range.
        norm = float(torch.linalg.vector_norm(tensor.double().nan_to_num(0, 0, 0)))
    return norm / math.sqrt(max(tensor.numel(), 1))


def largest(tensor: torch.Tensor) -> float:
    """The size of the largest finite element."""
    low, high = map(float, tensor.aminmax()) if tensor.numel() else (0.0, 0.0)
    return max(-low, high) if math.isfinite(high - low) else largest(tensor.nan_to_num(0, 0, 0))


def is_mostly_finite(tensor: torch.Tensor) -> bool:
    """Launches that both give NaN agree, whatever they did."""
    if not tensor.is_floating_point() or math.isfinite(float(tensor.sum())):
        return True
    return 2 * int(tensor.isfinite().sum()) >= tensor.numel()


def widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def nudged(tensor: torch.Tensor, nudge: float) -> torch.Tensor:
    """Each element moves by a share of `nudge` that follows from its value, so replicas stay replicas."""
    if not tensor.is_floating_point():
        return tensor
    bits = tensor.float().view(torch.int32)
    share = (((bits ^ (bits >> 15)) * 0x2C1B3C6D) >> 12 & 0xFFFF) / 0x8000 - 1
    return (widened(tensor) * (1 + nudge * share)).to(tensor.dtype)


def describe_ranks(ranks: Iterable[int]) -> str:
    return _engine.describe_ranks(sorted(set(ranks)))


class Broken(Exception):
    """The ranks' pieces of a DTensor do not make a tensor."""

    def __init__(self, kind: str, ranks: Iterable[int], text: str) -> None:
        super().__init__(text)
        #: `text` completes a sentence about the tensor. With no kind, it only says why the tensor cannot be read.
        self.kind, self.ranks, self.text = kind, sorted(ranks), text


def sharded(held: Sequence[Held], ranks: Ranks, may_differ: bool = False) -> _engine.Sharded:
    """From one piece for each of the mesh's ranks. Raises Broken, but with `may_differ` not for replicas that do."""
    versions: dict[tuple[Spread | None, torch.dtype], list[int]] = {}
    for one, rank in zip(held, ranks):
        versions.setdefault((one.spread, one.local.dtype), []).append(rank)
    if len(versions) > 1:
        told = (f"{str(dtype)[6:]}{spread} on {describe_ranks(those)}" for (spread, dtype), those in versions.items())
        raise Broken("divergence", ranks, f"is {', but '.join(told)}")
    spread = held[0].spread
    assert spread is not None
    try:
        pieces = [one.local for one in held]
        if any(piece.numel() == 0 for piece in pieces):  # PyTorch gives an empty piece any shape.
            shapes = _engine.local_shapes(spread.shape, spread.mesh, spread.placements)
            pieces = [p.reshape(shape) if p.numel() == 0 and 0 in shape else p for p, shape in zip(pieces, shapes)]
        result = _engine.Sharded(spread.shape, spread.mesh, spread.placements, [as_engine(piece) for piece in pieces])
    except _engine.Error as error:
        raise Broken("", (), f"has placements that shardsim cannot read: {error}") from None
    kind, positions, _ = result.check() or ("", [], "")
    blamed = [ranks[position] for position in positions]
    if kind == "replica-mismatch" and not may_differ:
        claim = f"[{', '.join(spread.placements)}]"
        raise Broken(kind, blamed, f"is declared {claim}, but its replicas differ on {describe_ranks(blamed)}")
    if kind and kind != "replica-mismatch":
        # PyTorch's own cuts of an uneven strided shard are not consistent.
        is_certain = bool(positions) and not any(placement.startswith("_S") for placement in spread.placements)
        shape = f"a piece of {list(pieces[positions[0]].shape)} on rank {blamed[0]}" if positions else "its pieces"
        raise Broken(kind if is_certain else "", blamed, f"is declared {spread}, which does not fit {shape}")
    return result


@dataclass(eq=False)
class Piece:
    """A plain tensor, or a DTensor put together."""

    ranks: Ranks
    tensor: torch.Tensor
    tag: Hashable = None
    spread: Spread | None = None

    @functools.cached_property
    def engine(self) -> _engine.Tensor:
        return as_engine(self.tensor)

    @functools.cached_property
    def digest(self) -> int:
        return digest(self.tensor)


def gather(entries: Iterable[tuple[int, Hashable, Held]]) -> list[Piece]:
    """From ranks, tags and what they hold. The pieces of one DTensor share a tag. Raises Broken."""
    pieces = []
    meshes: dict[tuple[Hashable, Ranks], dict[int, Held]] = {}
    for rank, tag, held in entries:
        if held.spread is None:
            pieces.append(Piece((rank,), held.local, tag))
        else:
            meshes.setdefault((tag, held.spread.ranks), {})[rank] = held
    for (tag, ranks), by_rank in meshes.items():
        if by_rank.keys() != set(ranks):
            raise Broken("", (), f"was used only by {describe_ranks(by_rank)} of its mesh")
        first = by_rank[ranks[0]]
        whole = first.local if len(ranks) == 1 else as_torch(sharded([by_rank[r] for r in ranks], ranks).whole())
        pieces.append(Piece(tuple(sorted(ranks)), whole, tag, first.spread))
    return pieces


def describe_layout(first: Piece, sites: Sites, whole: Sequence[int]) -> str:
    found = _engine.describe_sites(sites, whole)
    declared = ", ".join(first.spread.placements) if first.spread else found
    return declared if found == "R" or not first.spread else f"{declared} of {found}"


def stacked(tensors: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """One tensor in which each of these is a range, if their shapes allow."""
    if len(tensors) <= 1:
        return tensors[0] if tensors else None
    if len({(tensor.shape[1:], tensor.ndim) for tensor in tensors}) == 1:
        return torch.cat([torch.atleast_1d(tensor) for tensor in tensors])
    if all(tensor.ndim > 1 and tensor.shape[-1] == tensors[0].shape[-1] for tensor in tensors):
        return torch.cat([tensor.flatten(0, -2) for tensor in tensors])
    # Tokens, of a prompt and then one at a time.
    if len({(tensor.shape[:-1], tensor.ndim) for tensor in tensors}) == 1:
        return torch.cat([*tensors], -1)
    return None


@dataclass(frozen=True)
class Tolerance:
    """As the engine's `Closeness`."""

    relative: float = 0
    absolute: float = 0
    allowance: torch.Tensor | None = None
    root_mean_square: float = math.inf

    def is_blind_to(self, size: float) -> bool:
        """Whether zeros would pass for a tensor of that size."""
        return min(self.absolute, self.root_mean_square) > size

    @staticmethod
    def measured(want: torch.Tensor, twin: torch.Tensor | None, roundoff: float, floor: float = 0) -> Tolerance:
        """A few times what nudging the reference's weights did to `want`, and a few roundings of its size."""
        if not want.is_floating_point():
            return Tolerance()
        rounding = 4 * max(roundoff, LEAST_NUDGE)
        if twin is None or twin.shape != want.shape:
            return Tolerance(4 * rounding, 16 * (rounding * size_of(want) + floor))
        least = rounding * size_of(want) + floor
        # What follows would find no noise, in several passes over the tensor.
        if twin is want:
            return Tolerance(rounding, least, None, least)
        # The fewer the elements, the likelier it is that the twin moved little by chance. That matters less where it
        # was nudged by far more than a rounding.
        margin = 3 + max(1, 1000 ** (1 / max(want.numel(), 1)) / (1 if roundoff >= LEAST_NUDGE else 32))
        noise = widened(twin) - widened(want)
        return Tolerance(rounding, margin * largest(noise) + least, None, margin * size_of(noise) + least)


@dataclass
class Mismatch:
    """The engine's diagnosis."""

    cause: str | None
    #: Completes a sentence about the tensor.
    text: str
    ranks: list[int]
    factor: float = 1
    #: The element that is furthest off.
    example: str | None = None

    @property
    def is_pending(self) -> bool:
        """A reduction would make it right, but perhaps for a factor."""
        return self.cause in ("missing-sum", "missing-average")


class Target:
    """A whole tensor that pieces are held to."""

    def __init__(self, whole: torch.Tensor, tolerance: Tolerance) -> None:
        self.whole, self.tolerance = whole, tolerance
        allowance = None if tolerance.allowance is None else as_engine(tolerance.allowance)
        self._wanted = _engine.Wanted(
            as_engine(whole), tolerance.relative, tolerance.absolute, allowance, tolerance.root_mean_square
        )

    def locate(self, pieces: Sequence[Piece], any_order: bool = False) -> Sites:
        return self._wanted.locate([piece.engine for piece in pieces], any_order)

    def locate_sums(self, pieces: Sequence[Piece], groupings: list[list[list[int]]]) -> tuple[Sites, int, bool] | None:
        return self._wanted.locate_sums([piece.engine for piece in pieces], groupings)

    def is_covered_by(self, sites: Sites) -> bool:
        return _engine.covers(sites, self.whole.numel())

    def with_spare(self, pieces: Sequence[Piece], sites: Sites) -> Sites:
        """With many ranks, the last may hold nothing but padding: zeros that lie nowhere, where the rest is all."""
        if all(sites) or not self.is_covered_by(sites):
            return sites
        size = self.whole.numel()
        return [
            _engine.Site([size], [[-1] * piece.tensor.numel()])
            if site is None and piece.tensor.numel() < size and not piece.tensor.any()
            else site
            for piece, site in zip(pieces, sites)
        ]

    def misfits(self, pieces: Sequence[Piece], sites: Sites) -> list[int]:
        return self._wanted.misfits([piece.engine for piece in pieces], sites)[0]

    def compare(self, pieces: Sequence[Piece], sites: Sites, earlier: Sequence[torch.Tensor] = ()) -> Mismatch | None:
        tensors = [piece.engine for piece in pieces]
        wrong, position, got = self._wanted.misfits(tensors, sites)
        if not wrong:
            return None
        holders = [piece.ranks for piece in pieces]
        cause, text, ranks, factor = self._wanted.diagnose(tensors, sites, holders, [as_engine(t) for t in earlier])
        mismatch = Mismatch(cause or None, text, ranks, factor)
        if position >= 0:
            index = [
                position // stride % size for size, stride in zip(self.whole.shape, self.whole.contiguous().stride())
            ]
            mismatch.example = f"at {index} it is {got:.6g}, not {float(self.whole.flatten()[position]):.6g}"
        return mismatch


def tile(whole: Sequence[int], pieces: Sequence[Piece]) -> Sites:
    """A guess from shapes alone: pieces that are cut along one dim follow each other, and equal ones are replicas."""
    all_of = _engine.Site.all_of(whole)
    if all(piece.tensor.shape == tuple(whole) for piece in pieces):
        return [all_of] * len(pieces)
    dims = {dim for piece in pieces for dim, (a, b) in enumerate(zip(piece.tensor.shape, whole)) if a != b}
    if len(dims) != 1 or any(piece.tensor.ndim != len(whole) for piece in pieces):
        return [None] * len(pieces)
    (dim,) = dims
    for keys in ([piece.digest for piece in pieces], list(range(len(pieces)))):
        sites: dict[int, _engine.Site] = {}
        start = 0
        for key, piece in zip(keys, pieces):
            if key not in sites:
                indices = all_of.indices
                indices[dim] = [i if i < whole[dim] else -1 for i in range(start, start + piece.tensor.shape[dim])]
                sites[key], start = _engine.Site(whole, indices), start + piece.tensor.shape[dim]
        if whole[dim] <= start < whole[dim] + pieces[-1].tensor.shape[dim]:
            return [sites[key] for key in keys]
    return [None] * len(pieces)
