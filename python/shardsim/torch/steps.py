"""The steps of a recorded program, and their lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch

from .calls import Call
from .memory import Footprint
from .nests import replace_items


@dataclass(frozen=True, repr=False)
class Location:
    """Where in Python a line of the program comes from."""

    file: str
    line: int
    #: The innermost `torch.nn` module that was running, such as `linear1`.
    module: str = ""
    backward: bool = False

    def __repr__(self) -> str:
        inside = f" in {self.module}" if self.module else ""
        return f"{'backward of ' if self.backward else ''}{self.file}:{self.line}{inside}"


@dataclass(frozen=True)
class Line:
    statement: str
    location: Location
    remark: str = ""

    def __str__(self) -> str:
        comment = f"{self.remark} at {self.location}" if self.remark else str(self.location)
        return f"{self.statement}  # {' '.join(comment.splitlines())}"


def redistribution(target: str, source: str, placements: Sequence[str]) -> str:
    return f"{target} = redistribute({source}, [{', '.join(placements)}])"


@dataclass(frozen=True)
class Operation:
    location: Location
    #: A name for each slot of the call, and for each tensor that it returns.
    reads: list[str]
    results: list[str]
    #: On tensors without values.
    call: Call
    statement: str

    @staticmethod
    def of(
        call: Call, footprints: Sequence[Footprint], reads: list[str], targets: str, results: list[str], at: Location
    ) -> Operation:
        arguments = call.arguments([footprint.without_values() for footprint in footprints])
        # The run is seeded as a whole, so the user's generators drop out.
        kept = Call(call.op, *replace_items(torch.Generator, lambda _: None, arguments))
        return Operation(at, reads, results, kept, targets + kept.text(reads))

    @property
    def line(self) -> Line:
        return Line(self.statement, self.location)


@dataclass(frozen=True)
class Move:
    """The redistribution of an activation, or of its gradient."""

    location: Location
    reads: list[str]
    results: list[str]
    placements: tuple[str, ...]
    #: For a gradient, which has no placements of its own: the activation as it was before it moved.
    back_to: str = ""

    @property
    def line(self) -> Line:
        return Line(redistribution(self.results[0], self.reads[0], self.placements), self.location)


Step: TypeAlias = Operation | Move
