"""Hosts a launch and its reference, and turns what became of them into a result."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import inspect
import itertools
import linecache
import os
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .. import _engine
from ..results import Unchecked
from . import folder, gpu
from ._private import preload
from .judging import make_judge
from .packing import pack, unpack
from .places import first_user_place, scripts_frames
from .program import Program, Request
from .progress import make_wrappable
from .protocol import REFERENCE, Finding, Setup
from .rank import Rank
from .result import LineTraffic, VerifyResult
from .spawning import Restart
from .watching import watch

_STACK_LINE = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)
_COUNTED = ("collectives", "dtensor_ops", "outputs", "gradients", "updates")


def _as_traceback(frames: list[traceback.FrameSummary]) -> str:
    """Of frames from the innermost on, without those of the host that forked the rank."""
    own = list(itertools.takewhile(lambda frame: frame.filename != inspect.getfile(Program), frames))
    return "Stack (most recent call last):\n" + "".join(scripts_frames(reversed(own)).format())


def _finding(fault: Any) -> Finding:
    kind, message, ranks, details, (file, line, step, phase, subject), stack, _ = fault
    # A stack that a signal handler wrote, innermost call first, is later than the rank's last call.
    if frames := _STACK_LINE.findall(stack):
        written = first_user_place((name, int(number)) for name, number, _ in frames)
        file, line = written if written[1] else (file, line)
        stack = _as_traceback(
            [traceback.FrameSummary(name, int(number), function) for name, number, function in frames]
        )
    details = [("traceback", stack.strip()), *details] if stack else details
    return Finding(
        kind, message, ranks, phase or None, step or None, subject or None, file or None, line or None, None, details
    )


class _Launches:
    """What the engine's host calls."""

    def __init__(self, request: Request, scratch: Path, reports: bool) -> None:
        # The second reference is the twin that measures tolerances.
        self.programs = [request.subject, *([request.reference] * 2 if request.reference else [])]
        reference_ranks = request.reference.ranks if request.reference else 0
        self._setup = Setup(request.subject.ranks, reference_ranks, request.vouched, request.steps, request.seed)
        self._home, self._scratch, self._reports = Path.cwd(), scratch, reports
        self._folders: list[Path | None] = []
        self.judge = make_judge(self._setup)
        self.reference_failure: Finding | None = None
        self.restart: Restart | None = None

    def fork(self) -> int:
        if not self._folders:
            # Before any rank writes, and after the host has seen to their removal.
            roots = [self._scratch / str(launch) for launch in range(1, len(self.programs)) if self._reports]
            self._folders = [None, *(folder.mirror(self._home, root, self._scratch) for root in roots)]
        sys.stdout.flush()
        sys.stderr.flush()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # MPI has threads, which no rank uses.
            return os.fork()

    def run(self, link: _engine.Link) -> None:
        gc.freeze()  # Collections need not walk, and so copy, all that was inherited.
        rank = Rank(link, self.programs[link.launch], self._home, self.programs[0].ranks_per_node)
        rank.run(self._setup, watch, self._scratch, self._folders[link.launch])

    def hear(self, launch: int, rank: int, pickled: bytes, attachments: list[_engine.Buffer], asks: bool) -> None:
        if isinstance(message := unpack(pickled, attachments), Restart):
            self.restart = message
        else:
            self.judge.hear(launch, rank, message, asks)

    def ended(self, launch: int, rank: int) -> None:
        self.judge.ended(launch, rank)

    def reference_failed(self, launch: int, fault: Any) -> None:
        if launch == REFERENCE:
            failure = self.reference_failure = _finding(fault)
            place = f" ({_shown(failure.file)}:{failure.line})" if failure.file else ""
            self.judge.reference_failed(failure.message + place)

    def answers(self, stalled: bool) -> list[tuple[int, int, bytes, list[memoryview]]]:
        return [(launch, rank, *pack(answer)) for launch, rank, answer in self.judge.answers(stalled)]

    def awaits_reference(self) -> bool:
        return self.judge.awaits_reference()

    def failed(self) -> bool:
        return self.restart is not None or self.judge.failed()


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """As under torchrun. A forked process also cannot use its parent's pool of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _shown(text: str) -> str:
    """With paths under the working directory made relative."""
    home = os.path.join(os.getcwd(), "")
    return text if home == os.sep else re.sub(rf"(?<![\w/.-]){re.escape(home)}", "", text)


def _reason(failure: Finding, lead: str = "") -> str:
    place = f"{failure.file}:{failure.line}: " if failure.file else ""
    return "\n".join(
        [f"{lead}{place}{failure.message}", *(text for label, text in failure.details if label == "traceback")]
    )


def _conclude(request: Request, launches: _Launches, hosted: Any, seconds: float) -> VerifyResult:
    fault, lines, collectives = hosted
    verdict = launches.judge.verdict()
    failure, reason = verdict.finding or (fault and _finding(fault)), ""
    if failure and failure.kind == "refused":
        reason, failure = _reason(failure), None
    elif not failure and request.vouched and launches.reference_failure:
        reason = _reason(launches.reference_failure, "the reference launch does not run: ")
    elif not failure and request.vouched:
        reason = verdict.obstacle
    source = ""
    if failure:
        linecache.checkcache(failure.file)
        source = linecache.getline(failure.file or "", failure.line or 0).strip()
        details = [(label, _shown(text)) for label, text in failure.details]
        file = failure.file and _shown(failure.file)
        failure = dataclasses.replace(failure, message=_shown(failure.message), file=file, details=details)
    return VerifyResult(
        name=request.subject.name,
        status="fail" if failure else "invalid" if reason else "pass",
        ranks=request.subject.ranks,
        reference_ranks=request.reference.ranks if request.reference else 0,
        compared=verdict.compared,
        failure=failure,
        seconds=seconds,
        reason=_shown(reason),
        checked=dict.fromkeys(_COUNTED, 0) | verdict.checked | {"collectives": collectives},
        unchecked=[Unchecked(subject, _shown(why)) for subject, why in verdict.unchecked],
        layouts=verdict.layouts,
        source=source,
        figure=_shown(fault[-1]) if fault and not verdict.finding else "",
        collectives=[LineTraffic(call, _shown(file), *rest) for call, file, *rest in lines],
    )


def _restarted(request: Request, ranks: int) -> Request:
    subject = dataclasses.replace(request.subject, ranks=ranks, nodes=1, spawns=True)
    reference = request.reference and dataclasses.replace(request.reference, spawns=True)
    return dataclasses.replace(request, subject=subject, reference=reference)


def patch_before_forking() -> None:
    """For a host that runs nothing else. Each rank is spared a copy of the pages that these changes touch."""
    preload()
    gpu.install_common()
    for name in ("__init__", "__call__"):  # Setting these writes to every subclass.
        make_wrappable(torch.nn.Module, name)


def launch(request: Request, *, alone: bool) -> VerifyResult | None:
    """Unless `alone`, all processes of the MPI job call this together, and only the first gets the result."""
    started = time.monotonic()
    request.check()
    preload()
    reports = alone or _engine.job_process() == 0
    while True:
        asked = request
        if not request.vouched and request.subject.ranks == 1:
            asked = dataclasses.replace(request, reference=None)  # It would be the same launch.
        with tempfile.TemporaryDirectory(prefix="shardsim-") as scratch, _one_thread():
            launches = _Launches(asked, Path(scratch).resolve(), reports)
            sizes = [program.ranks for program in launches.programs]
            hosted = _engine.host_ranks(launches, sizes, request.timeout, scratch, alone)
            ranks = launches.restart.ranks if launches.restart else 0
            if not (ranks := ranks if alone else _engine.broadcast_number(ranks)):
                return _conclude(asked, launches, hosted, time.monotonic() - started) if reports else None
        request = _restarted(request, ranks)
