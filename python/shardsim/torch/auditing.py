"""Chooses the overloads to audit, and audits each in a worker process."""

from __future__ import annotations

import dataclasses
import difflib
import importlib
import importlib.util
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import _engine
from ..results import CheckResult, Results, Unchecked
from ..streams import redirected
from . import _private, database
from ._private import Overload
from .auditor import AuditOptions, audit_overload, strategy_source
from .calls import overloads_of, parameters
from .samples import ops_with_examples
from .workers import Lost, forked_map


def _import(module: str) -> None:
    path = Path(module)
    if path.suffix != ".py":
        sys.path.append(os.getcwd())
        importlib.import_module(module)
        return
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise FileNotFoundError("there is no such file")
    sys.path.append(str(path.resolve().parent))
    loaded = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, loaded)
    spec.loader.exec_module(loaded)


def import_ops(modules: Sequence[str], also_without_strategy: bool = False) -> list[Overload]:
    """Imports files or modules, and returns the overloads for which they register a strategy or an example."""
    before, defined = _private.registrations(), set(_private.custom_ops())
    for module in modules:
        try:
            _import(module)
        except Exception as error:
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).name == Path(module).name
            ]
            where = f"{module}:{frames[-1].lineno}" if frames else module
            raise _engine.InvalidInput(f"{where}: cannot be imported: {type(error).__name__}: {error}") from error
    changed = [op for op, functions in _private.registrations().items() if functions != before.get(op)]
    if also_without_strategy:
        # PyTorch defines some ops of its own only when a module of it is first imported.
        changed += [op for op in _private.custom_ops() if op not in defined and not _private.is_defined_by_pytorch(op)]
    return changed + ops_with_examples()


def _every_overload() -> set[Overload]:
    def reaches_dtensor(op: Overload) -> bool:
        arguments = parameters(op).values()
        # The `out=` form of a decomposed op would only repeat its findings.
        takes_tensors = any(one.kind == "Tensor" for one in arguments) and not any(one.is_out for one in arguments)
        return op.namespace == "aten" and takes_tensors and not _private.is_composite(op)

    return set(_private.registrations()) | set(filter(reaches_dtensor, _private.decomposed_ops()))


def _named(name: Any) -> list[Overload]:
    found = overloads_of(name)
    if not found:
        nearest = difflib.get_close_matches(str(name), [str(op) for op in _every_overload()], n=1)
        hint = f"did you mean '{nearest[0]}'?" if nearest else "an op of your own needs --import"
        raise _engine.InvalidInput(f"PyTorch has no op '{name}'; {hint}")
    return found


def select_overloads(names: Iterable[Any], everything: bool, otherwise: Sequence[Overload] = ()) -> list[Overload]:
    named = [op for name in names for op in _named(name)]
    if everything:
        return sorted(_every_overload() | {*named, *otherwise}, key=str)
    return list(dict.fromkeys(named or otherwise))


def _audit_quietly(op: Overload, options: AuditOptions, crash: Lost | None) -> CheckResult:
    """Runs in a worker. Most calls that an audit tries are odd, and PyTorch says so."""
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(1)
    torch.default_generator.manual_seed(options.seed)
    with (
        open(os.devnull, "w") as nowhere,
        redirected(2, nowhere.fileno() if op.namespace == "aten" else 2),
        _private.quicker_propagation(),
        _private.ordered_candidates(),
    ):
        result = audit_overload(op, dataclasses.replace(options, cautious=crash is not None))
    if crash:
        result.notes.append(f"only unvaried samples without empty shards were used; on the others {crash.reason}")
    return result


def audit_each(
    overloads: Sequence[Overload], *, jobs: int | None = None, timeout: float = 300, **settings: Any
) -> Iterator[CheckResult]:
    """`settings` are those of `AuditOptions`."""
    _private.require_version()
    options = AuditOptions(**settings)
    if any(op.namespace == "aten" for op in overloads):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            database.entries()  # Imported once, for all workers.
    processes = jobs or len(os.sched_getaffinity(0))
    results = forked_map(
        lambda i, crash: _audit_quietly(overloads[i], options, crash), len(overloads), processes, timeout
    )
    for op, result in zip(overloads, results):
        if isinstance(result, Lost):
            why, source = result.reason, strategy_source(op)
            result = CheckResult(str(op), "untested", [], 0, why, source, unchecked=[Unchecked(str(op), why)])
        yield result


def audit(
    *ops: Any, seed: int = 0, samples: int = 16, trials: int = 12, jobs: int | None = None, timeout: float = 300
) -> Results[CheckResult]:
    """Checks the rules that DTensor applies to these ops, given by name or as `torch.ops` objects."""
    overloads = select_overloads(ops, everything=False)
    return Results(audit_each(overloads, seed=seed, samples=samples, trials=trials, jobs=jobs, timeout=timeout))
