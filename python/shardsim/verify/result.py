"""The result of verifying a script."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .. import _engine
from ..results import Result, Unchecked
from .protocol import Finding

_LINES_SHOWN = 12
_INDENT = " " * 6
_COUNTED = {"dtensor_ops": "DTensor ops"}


@dataclass(frozen=True)
class LineTraffic:
    """The calls of one kind that one source line made. A collective counts once for its whole group."""

    call: str
    file: str
    line: int
    count: int
    #: Bytes.
    traffic: int


def _columns(rows: list[tuple[str, str]]) -> str:
    return textwrap.dedent(_engine.labelled_lines(rows)).rstrip()


def _ranks(count: int) -> str:
    return f"{count} rank{'' if count == 1 else 's'}"


@dataclass(frozen=True, repr=False)
class VerifyResult(Result):
    name: str
    status: str
    ranks: int
    #: 0 if there was no reference launch.
    reference_ranks: int
    #: Whether the updates, or with no optimizer the outputs, were held to the reference's.
    compared: bool
    failure: Finding | None
    seconds: float
    #: Why the launch is invalid.
    reason: str = ""
    #: How many of each kind of thing were checked.
    checked: dict[str, int] = field(default_factory=dict)
    unchecked: list[Unchecked] = field(default_factory=list)
    layouts: dict[str, str] = field(default_factory=dict)
    collectives: list[LineTraffic] = field(default_factory=list)
    #: The text of the failing line.
    source: str = ""
    #: Of a divergence, the ranks' last calls as HTML.
    figure: str = ""

    @property
    def traffic(self) -> int:
        """Bytes."""
        return sum(line.traffic for line in self.collectives)

    @property
    def headline(self) -> str:
        if self.failure is None:
            return self.reason.partition("\n")[0]
        failure = self.failure
        when = ", ".join(filter(None, [f"step {failure.step}" if failure.step else None, failure.phase]))
        return f"{when}: {failure.message}" if when and not failure.message.startswith(when) else failure.message

    @property
    def title(self) -> str:
        return f"{self.name} on {_ranks(self.ranks)}" + (
            f", beside {self.reference_ranks}" if self.reference_ranks else ""
        )

    @property
    def details(self) -> str:
        """The report below its first line, without what is unchecked."""
        if self.status == "invalid":
            return self.reason
        return "\n".join(self._failure_lines(self.failure) if self.failure else self._pass_lines())

    def _failure_lines(self, failure: Finding) -> Iterator[str]:
        yield self.headline
        if failure.file and failure.line:
            yield f"{failure.file}:{failure.line}   {self.source}"
        if failure.details:
            yield _columns(failure.details)

    def _pass_lines(self) -> Iterator[str]:
        counts = [
            f"{count} {_COUNTED.get(kind, kind.replace('_', ' '))}" for kind, count in self.checked.items() if count
        ]
        rows = [("checked", ", ".join(counts) or "nothing")]
        rows.append(("compared", "yes" if self.compared else "no"))
        if self.collectives:
            largest = sorted(self.collectives, key=lambda line: -line.traffic)[:_LINES_SHOWN]
            lines = [
                f"{line.file}:{line.line}  {line.count} x {line.call}, {_engine.format_bytes(line.traffic)}"
                for line in self.collectives
                if line in largest
            ]
            if more := len(self.collectives) - len(largest):
                lines.append(f"and {more} with less traffic")
            rows.append(("traffic", "\n".join([_engine.format_bytes(self.traffic), *lines])))
        yield _columns(rows)

    def data(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        failure = self.failure and dataclasses.asdict(self.failure)
        return {
            "name": self.name,
            "status": self.status,
            "compared": self.compared,
            "seconds": self.seconds,
            "failure": failure,
            **({"error": self.reason} if self.status == "invalid" else {}),
            "checked": self.checked,
            "unchecked": [{"subject": entry.subject, "reason": entry.reason} for entry in self.unchecked],
            "layouts": self.layouts,
            "traffic": self.traffic,
            "collectives": [dataclasses.asdict(line) for line in self.collectives],
        }

    def require(self) -> None:
        """Raises AssertionError, with the whole report, unless this is a pass."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))

    @property
    def text(self) -> str:
        """The report without what is unchecked."""
        return f"{self.status.upper()}  {self.title}\n{textwrap.indent(self.details, _INDENT)}"

    def __str__(self) -> str:
        return "\n".join([self.text, *(f"{_INDENT}unchecked: {one.subject}: {one.reason}" for one in self.unchecked)])
