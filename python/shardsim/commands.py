"""`run`, `check`, `discover`, `explain` and `plan`."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from . import _engine
from .ops import Definition, Op
from .reports import without_color
from .results import (
    CheckResult,
    Discovery,
    Explanation,
    Failure,
    Plan,
    Result,
    Results,
    RuleResult,
    RunResult,
    Unchecked,
    escape_controls,
    plain_json,
)

R = TypeVar("R", bound=Result)
_LONGEST_TIMEOUT = 365 * 24 * 3600


@runtime_checkable
class Bundle(Protocol):
    """A scenario with the ops that it needs, as `shardsim.torch.export` gives."""

    @property
    def scenario(self) -> Mapping[str, Any]: ...
    @property
    def ops(self) -> Sequence[Definition]: ...


#: A path, YAML or JSON text, or a dict in the same format.
Source: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Bundle"
FilePath: TypeAlias = "str | os.PathLike[str]"


def _plain(value: Any) -> Any:
    """Arrays become lists; dtypes and PyTorch's placements, their names."""
    if isinstance(value, type):
        return np.dtype(value).name
    return plain_json(value.tolist()) if hasattr(value, "tolist") else str(value)


def _flags(options: Mapping[str, Any]) -> Iterator[bytes]:
    """Spells keywords as the program's flags, whose parser then serves both."""
    for name, given in options.items():
        flag = f"--{name.replace('_', '-')}".encode()
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield flag
            elif value is not None and value is not False and value != "":
                yield flag + b"=" + os.fsencode(value if isinstance(value, os.PathLike) else str(value))


@dataclass(frozen=True)
class _Row:
    """What the engine reports for one record or op."""

    #: The object that `--json` prints.
    data: dict[str, Any]
    status: str
    known: bool
    report: str
    message: str
    details: str
    findings: list[str]
    location: str

    @property
    def unchecked(self) -> list[Unchecked]:
        return [Unchecked(**entry) for entry in self.data["unchecked"]]

    @property
    def reason(self) -> str:
        return "" if self.status == "pass" else self.data.get("error") or "; ".join(self.findings) or self.message


class _Job:
    """The records and the ops of one command."""

    def __init__(self, sources: Source | Iterable[Source], ops: Iterable[Definition]) -> None:
        self.ops = list(ops)
        listed: Any = [sources] if isinstance(sources, (str, os.PathLike, Mapping, Bundle)) else sources
        #: By the file name under which the engine knows each.
        self.bundles: dict[bytes, Bundle] = {}
        self.sources = [self._read(source) for source in listed]
        self.registry = _engine.Registry()
        for op in dict.fromkeys(self.ops):
            op.register(self.registry)

    def _read(self, source: Source) -> _engine.Source:
        file = b"<dict>.json"
        if isinstance(source, Bundle):
            self.ops[:0] = source.ops
            file = f"<export {len(self.bundles) + 1}>.json".encode()
            self.bundles[file], source = source, source.scenario
        if isinstance(source, Mapping):
            return file, json.dumps(plain_json(dict(source)), default=_plain)
        if isinstance(source, str) and ("\n" in source or source.lstrip().startswith("{")):
            return b"<text>.yaml", source
        return os.fsencode(source), None

    def rows(self, command: str, *, spread: bool = False, **options: Any) -> Iterator[_Row]:
        """Runs one of the program's commands; with `spread`, on all processes of the job."""
        unchecked = {
            file: [(entry.subject, entry.reason) for entry in getattr(bundle, "unchecked", ())]
            for file, bundle in self.bundles.items()
            if command == "run"
        }
        arguments = [command.encode(), *_flags(options)]
        for outcome in _engine.run_command(self.registry, arguments, self.sources, spread, unchecked):
            yield _Row(json.loads(outcome.pop("json")), report=without_color(outcome.pop("text")).rstrip(), **outcome)

    def in_users_terms(self, row: _Row, result: R) -> R:
        """A bundle may know what its user calls the tensors, and where each line comes from."""
        bundle: Any = self.bundles.get(os.fsencode(row.location.partition(":")[0]))
        return bundle.in_models_terms(result) if hasattr(bundle, "in_models_terms") else result

    def results(self, results: Iterable[R]) -> Results[R]:
        """Raises a kernel's exception if a record failed of it, or if the kernel never once returned."""
        listed = Results(results)
        expected = all(isinstance(result, RunResult) and result for result in listed)
        for op in (op for op in self.ops if isinstance(op, Op) and not expected):
            for message, error in op.raised.items():
                if not op.has_returned or any(message in result.headline for result in listed.failed):
                    raise error
        return listed


def _sizes(mesh: int | Sequence[int] | None) -> str:
    return "" if mesh is None else "x".join(str(operator.index(size)) for size in np.ravel(mesh))


def _listed(paths: FilePath | Iterable[FilePath]) -> list[FilePath]:
    return [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)


def _is_pytorchs(op: object) -> bool:
    """Whether it is one of `torch.ops`, or a function made by `torch.library.custom_op`."""
    return type(op).__module__.startswith("torch.")


def _named_ops(what: Any, op: Any, ops: Iterable[Definition]) -> tuple[_Job, list[str]]:
    if (isinstance(what, Op) or _is_pytorchs(what)) and op is None:
        what, op = None, what
    if _is_pytorchs(op):
        from .torch.discovering import definition

        op = definition(op)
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
    planner: str = "direct",
    memory_limit: int | str | None = None,
    schedules: int = 0,
    schedule_seed: int | None = None,
    junit: FilePath | None = None,
    html: FilePath | None = None,
    baseline: FilePath | None = None,
    write_baseline: FilePath | None = None,
    fail_unchecked: bool = False,
    plugins: FilePath | Iterable[FilePath] = (),
    threads: int | None = None,
) -> Results[RunResult]:
    """Runs and verifies scenarios. Under `mpirun` every process makes this call, and gets the same results.

    The options are the flags of `shardsim run`.

    Args:
        ops: Ops of your own, or new rules for built-in ones.
        filter: Only records whose names hold this text.
        mesh: Replaces the sizes of the mesh's axes.
        strict: Refuses any redistribution that the program does not spell out.
        drift: Also measures how far the results drift from a wholly unsharded run.
        timeout: Under `mpirun`, the seconds after which a stopped or stuck process is named and the job ends.
        memory_limit: Bytes, or a size such as `"64GiB"`.
        baseline: A failure that this file lists is `known`, and does not count against the results.
        fail_unchecked: A scenario fails if something that it asks about was not judged.
    """
    job = _Job(scenarios, ops)
    rows = job.rows(
        "run",
        spread=True,
        seed=seed,
        mesh=_sizes(mesh),
        strict=bool(strict),
        drift=bool(drift),
        timeout=min(timeout, _LONGEST_TIMEOUT),
        planner=planner,
        memory_limit=memory_limit,
        schedules=schedules or None,
        schedule_seed=schedule_seed,
        junit=junit,
        html=html,
        baseline=baseline,
        write_baseline=write_baseline,
        fail_unchecked=bool(fail_unchecked),
        filter=filter,
        plugin=_listed(plugins),
        threads=threads,
    )

    def result(row: _Row) -> RunResult:
        data, found = row.data, row.data["failure"]
        failure = found and Failure(
            found["kind"], found["line"], found["ranks"], found["message"], data.get("statement", ""), row.location
        )
        title = f"{row.status.upper()} {escape_controls(data['name'])}"
        return RunResult(
            data["name"],
            row.status,
            failure,
            data["traffic"],
            data["collectives"],
            data["seconds"],
            reason=row.message if row.status == "invalid" or (row.status == "fail" and not failure) else "",
            drift=data.get("drift"),
            layouts=data.get("layouts", {}),
            report=f"{title}: {row.message}" if row.status == "pass" else f"{title}\n{row.details}".rstrip(),
            unchecked=row.unchecked,
            known=row.known,
        )

    return job.results(job.in_users_terms(row, result(row)) for row in rows)


def check(
    rule_files: Source | Iterable[Source] | Op | None = None,
    *,
    op: str | Op | None = None,
    ops: Iterable[Definition] = (),
    seed: int = 0,
    filter: str = "",
    calls: int = 64,
    all: bool = False,
    variants: bool = False,
    emit: FilePath | None = None,
    junit: FilePath | None = None,
    html: FilePath | None = None,
    baseline: FilePath | None = None,
    write_baseline: FilePath | None = None,
    fail_unchecked: bool = False,
    plugins: FilePath | Iterable[FilePath] = (),
    threads: int | None = None,
) -> Results[CheckResult]:
    """Checks the rules in rule files; or the strategy of `op`, a name or an `Op`, on `calls` sampled calls.

    The options are the flags of `shardsim check`.

    Args:
        all: Checks the strategy of every op.
        variants: Also checks the in-place, `out=` and foreach variants of `op`.
        emit: A file for scenarios that replay the counterexamples.
    """
    job, names = _named_ops([] if all and rule_files is None and op is None else rule_files, op, ops)
    rows = job.rows(
        "check",
        op=names,
        all=bool(all),
        no_variants=not variants,
        seed=seed,
        calls=calls,
        emit=emit,
        junit=junit,
        html=html,
        baseline=baseline,
        write_baseline=write_baseline,
        fail_unchecked=bool(fail_unchecked),
        filter=filter,
        plugin=_listed(plugins),
        threads=threads,
    )
    return job.results(
        CheckResult(
            row.data["name"],
            row.status,
            [RuleResult(rule["rule"], rule["verdict"], rule["counterexample"]) for rule in row.data["rules"]],
            row.data["seconds"],
            row.reason,
            report=row.report,
            unchecked=row.unchecked,
            known=row.known,
        )
        for row in rows
    )


def discover(
    rule_files: Source | Iterable[Source] | Op | Callable[..., Any] | None = None,
    *,
    op: str | Op | Callable[..., Any] | None = None,
    ops: Iterable[Definition] = (),
    seed: int = 0,
    filter: str = "",
    plugins: FilePath | Iterable[FilePath] = (),
    threads: int | None = None,
) -> Results[Discovery]:
    """Finds the one-axis rules that hold for the call in each rule file, or for `op`.

    `op` is a name, an `Op`, or a PyTorch op. For the last, `missing` has the rules that DTensor does not apply.
    """
    job, names = _named_ops(rule_files, op, ops)
    return job.results(
        Discovery(row.data["name"], row.status, row.data["rules"], row.data.get("missing", []), row.reason)
        for row in job.rows("discover", op=names, seed=seed, filter=filter, plugin=_listed(plugins), threads=threads)
    )


def explain(
    scenarios: Source | Iterable[Source],
    *,
    ops: Iterable[Definition] = (),
    filter: str = "",
    mesh: int | Sequence[int] | None = None,
    strict: bool = False,
    planner: str = "direct",
    plugins: FilePath | Iterable[FilePath] = (),
    threads: int | None = None,
) -> Results[Explanation]:
    """For each line: the candidates, their costs, the choice and its collectives. Nothing is computed."""
    job = _Job(scenarios, ops)
    rows = job.rows(
        "explain",
        mesh=_sizes(mesh),
        strict=bool(strict),
        planner=planner,
        filter=filter,
        plugin=_listed(plugins),
        threads=threads,
    )
    return job.results(
        job.in_users_terms(row, Explanation(row.data["name"], row.status, row.data, row.report, row.message))
        for row in rows
    )


def plan(
    scenarios: Source | Iterable[Source],
    *,
    ops: Iterable[Definition] = (),
    fit: int | str | None = None,
    flops: float | None = None,
    time_limit: float | None = None,
    out: FilePath | None = None,
    filter: str = "",
    mesh: int | Sequence[int] | None = None,
    planner: str = "direct",
    junit: FilePath | None = None,
    html: FilePath | None = None,
    baseline: FilePath | None = None,
    write_baseline: FilePath | None = None,
    plugins: FilePath | Iterable[FilePath] = (),
    threads: int | None = None,
) -> Results[Plan]:
    """Chooses the placements of each whole program. The options are the flags of `shardsim plan`.

    Args:
        scenarios: Their tensors may have the placements `"any"`, as may those of an export.
        fit: The most that a rank may hold: bytes, or a size such as `"80GiB"`.
        flops: A rank's operations a second, which gives work a price.
        time_limit: Seconds after which the best plan so far is taken.
        out: A `.yaml`, `.json` or `.jsonl` file for the planned scenarios.
    """
    job = _Job(scenarios, ops)
    rows = job.rows(
        "plan",
        fit=int(fit) if isinstance(fit, float) else fit,
        flops=flops,
        time_limit=time_limit,
        out=out,
        mesh=_sizes(mesh),
        planner=planner,
        junit=junit,
        html=html,
        baseline=baseline,
        write_baseline=write_baseline,
        filter=filter,
        plugin=_listed(plugins),
        threads=threads,
    )

    def result(row: _Row) -> Plan:
        data = row.data
        found = Plan(
            data["name"],
            row.status,
            data,
            data.pop("scenario", {}),
            {name: tuple(lying) for name, lying in (data["placements"] or {}).items()},
            data["traffic"],
            data["estimated_seconds"],
            data["peak_memory"],
            data["lower_bound"],
            row.report,
            "" if row.status == "pass" else row.message,
            job.ops,
            row.known,
        )
        return job.in_users_terms(row, found)

    return job.results(map(result, rows))
