"""`shardsim verify`"""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib.util
import os
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from .. import _engine
from ..reports import Report, add_report_flags
from ..streams import redirected
from .program import DEFAULT_STEPS, DEFAULT_TIMEOUT, LONGEST_TIMEOUT, MOST_RANKS, Program, Request
from .result import VerifyResult

_EXIT_BAD_INPUT = 2
_EXIT_INTERRUPTED = 130
#: Marks the layout of what a module gives.
_OUTPUT = " (output)"
#: torchrun's flags that concern rendezvous, restarts and logs.
_IGNORED_WITH_VALUE = """rdzv-backend rdzv-endpoint rdzv-id rdzv-conf master-addr master-port node-rank local-addr
    max-restarts monitor-interval start-method role log-dir redirects tee local-ranks-filter"""


def _whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} to {most}, not '{text}'")
        return int(text)

    return parse


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text.removesuffix("s"))) <= LONGEST_TIMEOUT:
            return seconds
    raise argparse.ArgumentTypeError(f"expected seconds, above 0 and at most a year, not '{text}'")


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text.removeprefix("\0"))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{str(error).lower()} in '{text}'") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shardsim verify",
        usage="%(prog)s [FLAGS] SCRIPT [ARGS...]\n       %(prog)s [FLAGS] -m MODULE [ARGS...]",
        description="Stands in for torchrun: runs a PyTorch script as it is, on CPUs, and says whether its\n"
        "parallelism is right. torchrun's flags for rendezvous and logs are accepted and ignored.",
        epilog="Examples:\n"
        "  shardsim verify -n 4 train.py --epochs 1\n"
        "  shardsim verify -n 4 --reference-args '--tp 1' train.py --tp 2\n"
        "  mpirun -np 2 shardsim verify -n 8 --json -m my_package.train\n\n"
        "Exit status: 0 it passed, 1 it failed, 2 bad usage or a launch that cannot be verified.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add, ranks = parser.add_argument, _whole(1, MOST_RANKS)
    add("-n", "--nproc-per-node", "--nproc_per_node", type=ranks, default=1, metavar="N", help="ranks on each node")
    # Of torchrun's `MIN:MAX`, the least.
    add("--nnodes", type=lambda text: ranks(text.partition(":")[0]), default=1, metavar="M", help="nodes to simulate")
    add("-m", "--module", action="store_true", help="the script is a module's name")
    add("--reference-ranks", type=ranks, metavar="N", help="ranks of the launch to compare with (default: 1)")
    add("--reference-args", type=_words, metavar="ARGS", help="its arguments, as one word (default: the script's)")
    add("--no-reference", action="store_true", help="only the checks that need no reference")
    add(
        "--steps",
        type=_whole(0, 2**31 - 1),
        default=DEFAULT_STEPS,
        metavar="N",
        help="stop after N optimizer steps; 0 for no limit (default: %(default)s)",
    )
    add(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="how long ranks may make no call (default: %(default)g)",
    )
    add(
        "--seed",
        type=_whole(0, 2**64 - 1),
        default=0,
        metavar="N",
        help="of what the script draws unseeded (default: 0)",
    )
    add_report_flags(parser)
    add("--standalone", action="store_true", help=argparse.SUPPRESS)
    for name in _IGNORED_WITH_VALUE.split():
        add(*{f"--{name}", f"--{name.replace('-', '_')}"}, dest="ignored", help=argparse.SUPPRESS)
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _parse(arguments: Sequence[str]) -> tuple[Request, argparse.Namespace]:
    parser, words, joined = _parser(), iter(arguments), list[str]()
    for word in words:
        # argparse would take a value such as `--tp=1` for a flag. The joint is one that no argument can hold.
        joined.append(f"{word}=\0{next(words, '')}" if word == "--reference-args" else word)
    options = parser.parse_args(joined)
    options.command = list(arguments[len(arguments) - sum(1 + ("\0" in word) for word in options.command) :])
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        parser.error("name the script to verify")
    vouched = options.reference_ranks is not None or options.reference_args is not None
    if vouched and options.no_reference:
        parser.error("--no-reference contradicts --reference-ranks and --reference-args")
    target, *given = command
    subject = Program(target, given, options.nproc_per_node * options.nnodes, options.module, options.nnodes)
    reference_arguments = given if options.reference_args is None else options.reference_args
    reference = Program(target, reference_arguments, options.reference_ranks or 1, options.module)
    request = Request(
        subject, None if options.no_reference else reference, vouched, options.steps, options.seed, options.timeout
    )
    return request, options


def verify_arguments(arguments: Sequence[str]) -> VerifyResult:
    """The command's result, with nothing printed but the script's own output."""
    from .launch import launch

    result = launch(_parse(arguments)[0], alone=True)
    assert result is not None
    return result


def _add(report: Report, result: VerifyResult) -> None:
    failure = result.failure
    calls = [
        (f"{line.file}:{line.line}", line.call, line.count, _engine.format_bytes(line.traffic))
        for line in result.collectives
    ]
    tables: dict[str, list[Sequence[object]]] = {
        "Collectives": [("line", "call", "count", "traffic"), *calls],
    }
    culprit, spoiled = (failure.subject or "", failure.spoils) if failure else ("", [])
    layouts = [
        (name.removesuffix(_OUTPUT), f"gives {layout}" if name.endswith(_OUTPUT) else layout)
        for name, layout in result.layouts.items()
    ]
    tree = _engine.module_tree_figure(layouts, culprit, spoiled)
    report.add(
        result.name,
        result.status,
        message=result.headline,
        details=result.details,
        findings=[" in ".join(filter(None, [failure.kind, failure.subject or failure.file]))] if failure else [],
        unchecked=result.unchecked,
        data={
            key: value for key, value in result.data().items() if key not in ("name", "status", "unchecked", "seconds")
        },
        text=result.text,
        file=(failure and failure.file) or result.name,
        line=(failure and failure.line) or 0,
        seconds=result.seconds,
        figure=result.figure + tree,
        tables={title: rows for title, rows in tables.items() if len(rows) > 1},
    )


@contextlib.contextmanager
def _importing_pytorch() -> Iterator[None]:
    os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    # Its compiler makes a cache folder when it is imported. Nothing is compiled here, so any that exists will do.
    cache = "TORCHINDUCTOR_CACHE_DIR"
    os.environ.setdefault(cache, os.sep)
    gc.disable()  # Collections would find nothing, and take time.
    yield
    gc.freeze()
    gc.enable()
    if os.environ[cache] == os.sep:
        del os.environ[cache]


def _verify(request: Request, options: argparse.Namespace, out: TextIO, reports: bool) -> int:
    request.check()
    if importlib.util.find_spec("torch") is None:
        raise _engine.InvalidInput("verify needs PyTorch: pip install 'shardsim[torch]'")
    report = Report("verify", "script", options, inputs=[request.subject.name], out=out) if reports else None
    with _importing_pytorch():
        from .launch import launch, patch_before_forking

        patch_before_forking()
    _engine.keep_freed_memory()
    result = launch(request, alone=False)
    if report is None or result is None:
        return 0  # mpirun ends a job at its first failure, which must not come before the report.
    if out.isatty():
        print(file=out, flush=True)  # A progress bar that was stopped leaves its line open.
    _add(report, result)
    return report.finish()


def verify_command(arguments: Sequence[str]) -> int:
    reports = _engine.job_process() == 0
    with open(os.devnull, "w") as nowhere, contextlib.ExitStack() as stack:
        if not reports:
            stack.enter_context(contextlib.redirect_stdout(nowhere))
            stack.enter_context(contextlib.redirect_stderr(nowhere))
        request, options = _parse(arguments)
    try:
        with redirected(1, 2 if options.json else 1) as ours, open(ours, "w", closefd=False) as out:
            return _verify(request, options, out, reports)
    except (_engine.Error, ImportError) as error:
        if reports or not isinstance(error, _engine.InvalidInput):
            print(f"shardsim: {error}", file=sys.stderr)
        return _EXIT_BAD_INPUT
    except BrokenPipeError:
        return _EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except Exception:
        # Python's own status would read as a failure of the script.
        print(f"{traceback.format_exc()}shardsim: verify itself has failed, so there is no verdict", file=sys.stderr)
        return _EXIT_BAD_INPUT
