"""`shardsim audit` and `shardsim discover --import`, which work on PyTorch's ops."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from . import _engine
from .commands import discover
from .reports import Report, add_report_flags
from .results import CheckResult, Discovery
from .streams import redirected

_EXIT_BAD_INPUT = 2
_EXIT_INTERRUPTED = 130


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**63:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 0 to 2^63 - 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shardsim audit",
        description="Checks the sharding rules that the installed PyTorch's DTensor really applies.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--op", action="append", default=[], metavar="NAME", help="an overload such as aten.gather.default, or an op")
    add("--all", action="store_true", help="every op that DTensor registers, or serves by its decomposition")
    add(
        "--import",
        action="append",
        default=[],
        dest="modules",
        metavar="FILE",
        help="a file or module with your ops; alone, audits what it registers",
    )
    add("--filter", default="", metavar="TEXT", help="only overloads whose names hold this text")
    add(
        "--emit",
        nargs="?",
        const=".",
        metavar="FOLDER",
        help="write a script that shows each fault on DTensor over gloo",
    )
    add("--seed", type=_seed, default=0, metavar="N")
    add("--samples", type=_positive, default=16, metavar="N", help="calls for each overload (default: %(default)s)")
    add(
        "--trials", type=_positive, default=12, metavar="N", help="inputs for each rule and call (default: %(default)s)"
    )
    add("--jobs", type=_positive, metavar="N", help="worker processes (default: one for each core)")
    add("--timeout", type=_positive, default=300, metavar="SECONDS", help="for one overload (default: %(default)s)")
    add_report_flags(parser)
    return parser


def _emit(result: CheckResult, folder: Path) -> Iterator[Path]:
    for number, rule in enumerate((rule for rule in result.rules if rule.script), start=1):
        path = folder / f"{re.sub(r'[^A-Za-z0-9_]', '-', result.name)}-{number}.py"
        _engine.write_file(str(path), rule.script)
        yield path


def _audit(options: argparse.Namespace, out: TextIO) -> int:
    report = Report("audit", "overload", options, inputs=filter(os.path.isfile, options.modules), out=out)
    if options.emit:
        _engine.check_writable(str(Path(options.emit) / "script.py"))
    from .torch.auditing import audit_each, import_ops, select_overloads

    imported = import_ops(options.modules)
    overloads = select_overloads(options.op, options.all, imported)
    results = audit_each(
        [op for op in overloads if options.filter in str(op)],
        seed=options.seed,
        samples=options.samples,
        trials=options.trials,
        jobs=options.jobs,
        timeout=options.timeout,
        modules=options.modules,
    )
    remarks = sys.stderr if options.json else out
    for result in results:
        report.add(
            result.name,
            result.status,
            message=result.headline,
            details=str(result),
            findings=result.refuted,
            unchecked=result.unchecked,
            data={key: value for key, value in json.loads(result.to_json()).items() if key != "status"},
            text=str(replace(result, unchecked=[])),
            seconds=result.seconds,
        )
        for path in _emit(result, Path(options.emit)) if options.emit else ():
            print(f"  wrote {path}", file=remarks)
    return report.finish()


def _discover(options: argparse.Namespace, out: TextIO) -> int:
    report = Report("discover", "op", options, inputs=filter(os.path.isfile, options.modules), out=out)
    from .torch.auditing import import_ops, select_overloads
    from .torch.calls import Call
    from .torch.discovering import definition

    overloads = select_overloads(options.op, False, import_ops(options.modules, also_without_strategy=True))
    for op in overloads:
        calls = ""
        try:
            defined = definition(op)
            calls = "".join(f"\n  tried on {Call(op, (), dict(named))}" for named in defined.examples)
            found = discover(defined, seed=options.seed)[0]
        except _engine.InvalidInput as error:
            found = Discovery(str(op), "invalid", [], [], str(error))
        text = f"{found}{calls}"
        data = {"rules": found.rules, "missing": found.missing} | ({"error": found.reason} if found.reason else {})
        report.add(found.name, found.status, message=found.reason, details=text, data=data, text=text)
    return report.finish()


def _exit_status(command: Callable[[argparse.Namespace, TextIO], int], options: argparse.Namespace) -> int:
    try:
        # What kernels and imported files print must not spoil the rows.
        with redirected(1, 2) as ours, open(ours, "w", closefd=False) as out:
            return command(options, out)
    except (_engine.Error, ImportError) as error:
        print(f"shardsim: {error}", file=sys.stderr)
        return _EXIT_BAD_INPUT
    except BrokenPipeError:
        return _EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED


def discover_command(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="shardsim discover", description="Finds the rules that hold for your PyTorch ops.", allow_abbrev=False
    )
    add = parser.add_argument
    add("--import", action="append", dest="modules", metavar="FILE", help="a file or module with your ops")
    add("--op", action="append", default=[], metavar="NAME", help="by default, every op that it defines")
    add("--seed", type=_seed, default=0, metavar="N")
    add_report_flags(parser)
    return _exit_status(_discover, parser.parse_args(arguments))


def audit_command(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if not (options.op or options.all or options.modules):
        parser.error("say what to audit: --op NAME, --all or --import FILE")
    if _engine.is_one_of_launched_copies():
        parser.error("the audit starts its own processes; run it without mpirun, and see --jobs")
    return _exit_status(_audit, options)
