"""Where the running of ranks meets the checks of values. Nothing here needs PyTorch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

#: The launch that is verified, the one that it is compared with, and a twin of that one which measures tolerances.
SUBJECT, REFERENCE, NUDGED = 0, 1, 2
#: A step, a phase and the name of a module.
Position = tuple[int | None, str | None, str | None]


@dataclass(frozen=True)
class Setup:
    """What is being verified."""

    ranks: int
    #: 0 if there is no reference launch.
    reference_ranks: int
    #: A `--reference-*` flag was given, so the user vouches that the launches are alike.
    vouched: bool
    #: 0 for no limit.
    steps: int
    seed: int


@dataclass
class Finding:
    """The `failure` of a result."""

    kind: str
    message: str
    ranks: list[int] = field(default_factory=list)
    phase: str | None = None
    step: int | None = None
    subject: str | None = None
    file: str | None = None
    line: int | None = None
    cause: str | None = None
    #: Labelled lines for a person, such as `("spoils", "stem.weight")`.
    details: list[tuple[str, str]] = field(default_factory=list)
    #: The modules and parameters that the fault goes on to make wrong, in order.
    spoils: list[str] = field(default_factory=list)


@dataclass
class Verdict:
    """What the checks of values have to say at the end."""

    finding: Finding | None = None
    compared: bool = False
    checked: dict[str, int] = field(default_factory=dict)
    #: Subjects and reasons.
    unchecked: list[tuple[str, str]] = field(default_factory=list)
    layouts: dict[str, str] = field(default_factory=dict)
    #: Why nothing could be compared, where the user can mend that in the script.
    obstacle: str = ""


class Channel(Protocol):
    """A rank's line to the judge, outside signatures and traffic.

    A message is anything that pickles. Plain tensors in it are copied at once, and arrive dense and detached.
    The judge must not write to them.
    """

    launch: int
    rank: int
    ranks: int

    def tell(self, message: Any) -> None:
        """Does not wait. The judge hears a rank's messages in order, also those just before a crash or a mismatch."""

    def ask(self, message: Any) -> Any:
        """Waits for the judge's answer."""

    def stop(self) -> None:
        """Ends this rank at once and without fault, as `--steps` does. It does not return."""


class Watcher(Protocol):
    """Is made in each rank of every launch, just before the script runs."""

    def position(self) -> Position:
        """Where the rank is, for a crash."""

    def communicates(self, ranks: tuple[int, ...], call: str, tensor: Any) -> Position:
        """The rank is about to make a call with these global ranks. `tensor` is None for a barrier."""

    def flush(self) -> None:
        """The rank is about to wait, or has raised."""

    def finish(self, stopped: bool = False) -> None:
        """The script has ended without fault, or is `stopped` at the limit on steps. It may still `tell` and `ask`."""


class Judge(Protocol):
    """Lives in the one process that reports. The ranks run in rounds, each until it waits; then it hears them."""

    def hear(self, launch: int, rank: int, message: Any, asks: bool) -> None: ...

    def ended(self, launch: int, rank: int) -> None:
        """The rank has finished or stopped, or its launch has been given up. It asks nothing any more."""

    def reference_failed(self, reason: str) -> None:
        """The reference crashed or diverged. Its ranks are then `ended`."""

    def answers(self, stalled: bool) -> list[tuple[int, int, Any]]:
        """Launch, rank and answer for those that asked and may go on. Called after each round.

        `stalled` says that no rank can move until one is answered, as when a pipeline stage that has not reached its
        step waits for one that has. Then it must answer at least one.
        """

    def failed(self) -> bool:
        """Whether the finding is final, so that the launches may be ended."""

    def awaits_reference(self) -> bool:
        """Whether a step has yet to be compared. The reference then runs on, even if the launch has crashed since."""

    def verdict(self) -> Verdict:
        """Called once, also after a disagreement or a crash."""
