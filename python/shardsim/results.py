"""What the commands return. Each result is true if it passed, and its `repr` says what went wrong."""

from __future__ import annotations

import json
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar, overload


def plain_json(value: Any) -> Any:
    """`value` with NaN and the infinities as the strings that shardsim's JSON has for them."""
    if isinstance(value, dict):
        return {key: plain_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Unchecked:
    """Something that you asked about and nothing judged."""

    subject: str
    reason: str

    def __str__(self) -> str:
        return escape_controls(f"{self.subject}: {self.reason}")


def escape_controls(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)


class Result:
    """The outcome for one scenario, rule file or op. `str` gives the whole report."""

    name: str
    #: `pass`, `fail`, `invalid` or `untested`.
    status: str
    #: Whether it fails only in ways that the baseline lists.
    known: bool = False

    @property
    def headline(self) -> str:
        """What is wrong, in one line."""
        return ""

    def __bool__(self) -> bool:
        return self.status == "pass"

    def require(self) -> None:
        """Raises AssertionError, with the whole report, unless it passed or the baseline lists its failure."""
        __tracebackhide__ = True
        if not (self or self.known):
            raise AssertionError(str(self))

    def __repr__(self) -> str:
        return escape_controls(f"<{self.status.upper()} {self.name}{': ' if self.headline else ''}{self.headline}>")


@dataclass(frozen=True)
class Failure:
    kind: str
    #: Counted from 1 in the program; 0 for an input.
    line: int
    ranks: list[int]
    message: str
    #: The text of that line. In an exported scenario it ends in the Python source location.
    text: str = ""
    #: That line's place in its file, as `file:line`.
    location: str = ""


@dataclass(frozen=True, repr=False)
class RunResult(Result):
    name: str
    status: str
    #: The first failure found; on a pass, the one that the scenario expects, if any.
    failure: Failure | None
    #: Bytes.
    traffic: int
    collectives: int
    seconds: float
    #: Why the scenario is invalid, or fails for what was not checked.
    reason: str = ""
    #: With `drift=True`, how far the results are from a wholly unsharded run's.
    drift: float | None = None
    report: str = ""
    unchecked: list[Unchecked] = field(default_factory=list)
    known: bool = False
    #: For each name that equals the scenario's reference, the placements under which it does.
    layouts: dict[str, str] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        if self or self.reason or self.failure is None:
            return self.reason
        quoted = f" ({self.failure.text})" if self.failure.text else ""
        return f"{self.failure.kind} at line {self.failure.line}{quoted}: {self.failure.message}"

    def __str__(self) -> str:
        return "\n".join([self.report, *(f"  unchecked: {entry}" for entry in self.unchecked)])


@dataclass(frozen=True)
class RuleResult:
    rule: str
    #: `holds`, `refuted` or `untested`.
    verdict: str
    counterexample: dict[str, Any] | None = field(default=None, repr=False)
    #: The counterexample, for a person.
    details: str = field(default="", repr=False)
    #: From an audit, a stand-alone script that shows the fault on real DTensor.
    script: str = field(default="", repr=False)


@dataclass(frozen=True, repr=False)
class CheckResult(Result):
    name: str
    status: str
    rules: list[RuleResult]
    seconds: float
    #: Why it is invalid or untested, or why it fails with no rule refuted.
    reason: str = ""
    #: From an audit: where DTensor's strategy comes from, and oddities that are no accusation.
    source: str = ""
    notes: list[str] = field(default_factory=list)
    report: str = ""
    unchecked: list[Unchecked] = field(default_factory=list)
    known: bool = False

    @property
    def refuted(self) -> list[str]:
        return [rule.rule for rule in self.rules if rule.verdict == "refuted"]

    @property
    def headline(self) -> str:
        return self.reason or (f"refuted {'; '.join(self.refuted)}" if self.status == "fail" else "")

    def to_json(self) -> str:
        """The row that `--json` prints."""
        rules = [{"rule": r.rule, "verdict": r.verdict, "counterexample": r.counterexample} for r in self.rules]
        row = {"name": self.name, "status": self.status, "rules": rules, "seconds": round(self.seconds, 6)}
        row["unchecked"] = [asdict(entry) for entry in self.unchecked]
        extras = {"reason": self.reason, "source": self.source, "notes": self.notes}
        return json.dumps(plain_json(row | {key: value for key, value in extras.items() if value}))

    def __str__(self) -> str:
        if self.report:
            return self.report
        held = f"{len(self.rules) - len(self.refuted)} of {len(self.rules)} rules hold ({self.source})"
        lines = [f"{self.status.upper()} {self.name}: {self.reason or held}"]
        for rule in self.rules:
            if rule.verdict == "refuted":
                lines += [f"  refuted: {rule.rule}", textwrap.indent(rule.details, "    ")]
        lines += [f"  unchecked: {entry}" for entry in self.unchecked]
        return "\n".join(lines + [f"  note: {note}" for note in self.notes])


@dataclass(frozen=True, repr=False)
class Discovery(Result):
    name: str
    status: str
    #: The rules that hold, and those of them that the op's strategy lacks.
    rules: list[str]
    missing: list[str]
    reason: str = ""

    @property
    def headline(self) -> str:
        return self.reason or "; ".join(self.rules)

    def __str__(self) -> str:
        listed = (f"  {rule}{'  (missing)' if rule in self.missing else ''}" for rule in self.rules)
        return "\n".join([f"{self.name}: {self.reason}" if self.reason else self.name, *listed])


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    name: str
    status: str
    #: The object that `shardsim explain --json` prints.
    data: dict[str, Any]
    report: str
    reason: str = ""

    @property
    def headline(self) -> str:
        return self.reason

    def __str__(self) -> str:
        return self.report


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """True if it is planned. `run` and `explain` take it as they take a scenario."""

    name: str
    status: str
    #: The object that `shardsim plan --json` prints.
    data: dict[str, Any]
    #: The planned scenario; empty if there is none.
    scenario: dict[str, Any]
    #: By the name of each input. For an export, by the model's names, as PyTorch's `Placement` objects.
    placements: dict[str, tuple[Any, ...]]
    traffic: int | None
    estimated_seconds: float | None
    #: If nothing fits, that of the smallest plan found.
    peak_memory: int | None
    lower_bound: float | None
    report: str
    reason: str = ""
    #: The ops that the scenario needs.
    ops: Sequence[Any] = ()
    known: bool = False

    @property
    def headline(self) -> str:
        return self.reason

    def __str__(self) -> str:
        return self.report


R = TypeVar("R", bound=Result)


class Results(Sequence[R]):
    """One result for each record. True if one passed and none failed or was invalid, as the command's exit status."""

    def __init__(self, results: Iterable[R]) -> None:
        self._results = list(results)

    @overload
    def __getitem__(self, key: int | str) -> R: ...
    @overload
    def __getitem__(self, key: slice) -> list[R]: ...
    def __getitem__(self, key: int | str | slice) -> R | list[R]:
        """By position, or by name."""
        return {result.name: result for result in self._results}[key] if isinstance(key, str) else self._results[key]

    def __iter__(self) -> Iterator[R]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def failed(self) -> list[R]:
        """Those that are invalid, or failed in a way that the baseline does not list."""
        return [result for result in self._results if result.status in ("fail", "invalid") and not result.known]

    def __bool__(self) -> bool:
        return any(result or result.known for result in self._results) and not self.failed

    def require(self) -> None:
        """Raises AssertionError, with the whole report of each failure, unless these results are true."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError("\n".join([self._counts(), *map(str, self.failed or self._results)]))

    def _counts(self) -> str:
        counts = Counter("known" if result.known else result.status for result in self._results)
        return ", ".join(f"{count} {status}" for status, count in counts.items()) or "no results"

    def __repr__(self) -> str:
        # pytest cuts a long repr short, so the first failure has to say it all.
        if len(self._results) == 1:
            return repr(self._results[0])
        return f"<{self._counts()}{f'; first {self.failed[0]!r}' if self.failed else ''}>"

    def __str__(self) -> str:
        return "\n".join([*map(str, self._results), self._counts()])
