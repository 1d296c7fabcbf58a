"""`run`, `check`, `discover` and `explain`."""

from __future__ import annotations

import atexit
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from . import _engine
from .ops import Definition, Op
from .results import CheckResult, Discovery, Explanation, Failure, Result, Results, RuleResult, RunResult, plain_json

R = TypeVar("R", bound=Result)
_COLOR = re.compile(r"\x1b\[[0-9;]*m")


@runtime_checkable
class Bundle(Protocol):
    """A scenario with the ops that it needs, as `shardsim.torch.export` gives."""

    @property
    def scenario(self) -> Mapping[str, Any]: ...
    @property
    def ops(self) -> Sequence[Definition]: ...


#: A path, YAML or JSON text, or a dict in the same format.
Source: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Bundle"


def _plain(value: Any) -> Any:
    """Arrays become lists; dtypes and PyTorch's placements, their names."""
    return plain_json(value.tolist()) if hasattr(value, "tolist") else str(value)


class _Job:
    """The records and the ops of one command."""

    def __init__(self, sources: Source | Iterable[Source], ops: Iterable[Definition]) -> None:
        self.ops = list(ops)
        listed: Any = [sources] if isinstance(sources, (str, os.PathLike, Mapping, Bundle)) else sources
        self.sources = [self._read(source) for source in listed]
        self.registry = _engine.Registry()
        for op in dict.fromkeys(self.ops):
            op.register(self.registry)

    def _read(self, source: Source) -> _engine.Source:
        if isinstance(source, Bundle):
            self.ops[:0] = source.ops
            source = source.scenario
        if isinstance(source, Mapping):
            return "<dict>.json", json.dumps(plain_json(dict(source)), default=_plain)
        if isinstance(source, str) and ("\n" in source or source.lstrip().startswith("{")):
            return "<text>.yaml", source
        return os.fspath(source), None

    def results(self, results: Iterable[R]) -> Results[R]:
        """Raises a kernel's exception if a record failed of it, or if the kernel never once returned."""
        listed = Results(results)
        expected = all(isinstance(result, RunResult) and result for result in listed)
        for op in (op for op in self.ops if isinstance(op, Op) and not expected):
            for message, error in op.raised.items():
                if not op.has_returned or any(message in result.headline for result in listed.failed):
                    raise error
        return listed


def _rows(printed: Iterable[Sequence[str]]) -> Iterator[tuple[dict[str, Any], str, str]]:
    for row, report, cause in printed:
        yield json.loads(row), _COLOR.sub("", report).rstrip("\n"), cause


@atexit.register
def _end_job() -> None:
    # Ending MPI waits for all processes. One that dies of an exception must not, so that mpirun ends the others.
    if not hasattr(sys, "last_value"):
        _engine.end_job()


def _sizes(mesh: int | Sequence[int] | None) -> list[int]:
    return [] if mesh is None else [mesh] if isinstance(mesh, int) else list(mesh)


def _named_ops(what: Any, op: str | Op | None, ops: Iterable[Definition]) -> tuple[_Job, list[str]]:
    if isinstance(what, Op) and op is None:
        what, op = None, what
    if (what is None) == (op is None):
        raise TypeError("pass either rule files or op=")
    if isinstance(op, Op):
        return _Job([], [*ops, op]), [op.name]
    return (_Job(what, ops), []) if op is None else (_Job([], ops), [op])


def run(
    scenarios: Source | Iterable[Source],
    *,
    ops: Iterable[Definition] = (),
    seed: int = 0,
    filter: str = "",
    mesh: int | Sequence[int] | None = None,
    strict: bool = False,
    drift: bool = False,
    timeout: float = 30,
) -> Results[RunResult]:
    """Runs and verifies scenarios. Under `mpirun` every process makes this call, and gets the same results.

    Args:
        ops: Ops of your own, or new rules for built-in ones.
        filter: Only records whose names hold this text.
        mesh: Replaces the sizes of the mesh's axes.
        strict: Refuses any redistribution that the program does not spell out.
        drift: Also measures how far the results drift from a wholly unsharded run.
        timeout: Under `mpirun`, the seconds after which a stopped or stuck process is named and the job ends.
    """
    job = _Job(scenarios, ops)
    printed = _engine.run(job.registry, job.sources, filter, _sizes(mesh), seed, strict, drift, timeout)

    def result(row: dict[str, Any], report: str, text: str) -> RunResult:
        found = row["failure"]
        failure = found and Failure(found["kind"], found["line"], found["ranks"], found["message"], text)
        costs = row["traffic"], row["collectives"], row["seconds"]
        return RunResult(row["name"], row["status"], failure, *costs, row.get("error", ""), row.get("drift"), report)

    return job.results(result(*row) for row in _rows(printed))


def check(
    rule_files: Source | Iterable[Source] | Op | None = None,
    *,
    op: str | Op | None = None,
    ops: Iterable[Definition] = (),
    seed: int = 0,
    filter: str = "",
    calls: int = 64,
) -> Results[CheckResult]:
    """Checks the rules in rule files; or the strategy of `op`, a name or an `Op`, on `calls` sampled calls."""
    job, names = _named_ops(rule_files, op, ops)

    def result(row: dict[str, Any], report: str, cause: str) -> CheckResult:
        rules = [RuleResult(rule["rule"], rule["verdict"], rule["counterexample"]) for rule in row["rules"]]
        return CheckResult(row["name"], row["status"], rules, row["seconds"], row.get("error", cause), report=report)

    return job.results(
        result(*row) for row in _rows(_engine.check(job.registry, job.sources, names, filter, seed, calls))
    )


def discover(
    rule_files: Source | Iterable[Source] | Op | None = None,
    *,
    op: str | Op | None = None,
    ops: Iterable[Definition] = (),
    seed: int = 0,
    filter: str = "",
) -> Results[Discovery]:
    """Finds the one-axis rules that hold for the call in each rule file, or for `op`, a name or an `Op`."""
    job, names = _named_ops(rule_files, op, ops)
    return job.results(
        Discovery(row["name"], row["status"], row["rules"], row.get("missing", []), row.get("error", cause))
        for row, _, cause in _rows(_engine.discover(job.registry, job.sources, names, filter, seed))
    )


def explain(
    scenarios: Source | Iterable[Source],
    *,
    ops: Iterable[Definition] = (),
    filter: str = "",
    mesh: int | Sequence[int] | None = None,
    strict: bool = False,
) -> Results[Explanation]:
    """For each line: the candidates, their costs, the choice and its collectives. Nothing is computed."""
    job = _Job(scenarios, ops)
    statuses = {"refused": "fail", "invalid": "invalid"}
    return job.results(
        Explanation(row["name"], statuses.get(row["status"], "pass"), row, report, cause)
        for row, report, cause in _rows(_engine.explain(job.registry, job.sources, filter, _sizes(mesh), strict))
    )
