"""A rank's calls in flight, and its line to the host."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from .. import _engine
from ._private import unseen
from .packing import pack, unpack
from .places import user_place
from .protocol import Position, Watcher

#: The others cross as bytes.
_ENGINE_DTYPES = {
    getattr(torch, name): name
    for name in [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ]
}
#: For how long a thread that waits lets the rank's other threads make calls, before it counts as blocked.
_THREAD_PATIENCE = 5.0


class Unsupported(BaseException):
    """The script needs what cannot be simulated. The message is a clause whose subject is the rank."""


@dataclass(frozen=True)
class Group:
    number: int
    ranks: tuple[int, ...]


@dataclass(eq=False)
class Call:
    """One posted call. Its result reaches `outputs` only once the rank has waited for it."""

    ticket: int
    kind: str
    group: Group
    #: The result fills them in turn. Each is dense in memory.
    outputs: Sequence[torch.Tensor]
    then: Callable[[], object] | None
    matched: bool = False
    settled: bool = False
    source: int = 0
    completion: _engine.Completion | None = field(default=None, repr=False)


def _flush_files() -> None:
    """A rank ends without the interpreter's shutdown. What it inherited is frozen, and so not listed."""
    files = [found for found in gc.get_objects() if issubclass(type(found), (io.TextIOWrapper, io.BufferedWriter))]
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            file.flush()


class Link:
    """Is also the `Channel` of the checks."""

    def __init__(self, link: _engine.Link, ranks: int) -> None:
        self.launch, self.rank, self.ranks = link.launch, link.rank, ranks
        self.watcher: Watcher | None = None
        self._link = link
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._threads: set[int] = set()
        self._unmatched: dict[int, Call] = {}
        self._stopping = self._has_groups = False

    @property
    def is_own(self) -> bool:
        """False in a process that the rank has forked, such as a loader's worker."""
        return os.getpid() == self._process

    def add_group(self, ranks: Sequence[int], name: str) -> Group:
        self._has_groups = True
        with self._turn():
            return Group(self._link.add_group(list(ranks), name), tuple(ranks))

    def post(
        self,
        kind: str,
        group: Group,
        tensor: torch.Tensor | None = None,
        outputs: Sequence[torch.Tensor] = (),
        *,
        shape: Sequence[int] | None = None,
        op: str = "sum",
        peer: int = 0,
        tag: int = 0,
        splits: tuple[Sequence[int], Sequence[int]] = ((), ()),
        then: Callable[[], object] | None = None,
        activity: str = "",
    ) -> Call:
        """Copies `tensor`, which is dense in memory, and does not wait.

        Args:
            shape: What the members must agree on, if not the tensor's.
            then: Runs once the outputs are filled.
            activity: For a call that sets a group up. The members must agree on it, and it is not listed as traffic.
        """
        dtype = None if tensor is None else tensor.dtype
        sizes = [] if tensor is None else list(tensor.shape if shape is None else shape) or [1]
        agreed = activity
        if tensor is not None and dtype not in _ENGINE_DTYPES:
            sizes, agreed = [*sizes, tensor.element_size()], str(dtype)
        position: Position = (None, "setup", None)
        if self.watcher and not activity:
            pair = kind in ("send", "recv") and peer >= 0
            position = self.watcher.communicates((self.rank, group.ranks[peer]) if pair else group.ranks, kind, tensor)
        address = 0 if tensor is None else tensor.data_ptr()
        with self._turn():
            ticket = self._link.post(
                *(group.number, kind, op, peer, tag, address, sizes, _ENGINE_DTYPES.get(dtype, "uint8"), *splits),
                *(agreed, "" if activity else kind, activity, _place(position)),
            )
            call = self._unmatched[ticket] = Call(ticket, kind, group, outputs, then)
        return call

    def settle(self, call: Call) -> None:
        """Waits for the call, and hands its result over."""
        if not call.matched and len(self._threads) > 1:
            deadline = time.monotonic() + _THREAD_PATIENCE
            while not self.poll(call) and time.monotonic() < deadline:
                time.sleep(0.001)
        with self._turn():
            if not call.matched:
                self._block(lambda: None if call.matched else self._link.wait(call.ticket, self._place()))
            if call.settled:
                return
            call.settled, offset = True, 0
            completion, call.completion = call.completion, None
        assert completion is not None
        with unseen():
            for output in call.outputs:
                if output.nbytes > output.untyped_storage().nbytes():
                    raise RuntimeError(f"the output of {call.kind} was freed before the call was waited for")
                completion.copy_out(output.data_ptr(), offset, output.nbytes)
                offset += output.nbytes
            if call.then:
                call.then()
        call.outputs, call.then = (), None

    def poll(self, call: Call) -> bool:
        if not call.matched:
            self._block(self._link.poll)
        return call.matched

    def store(self, op: str, key: str = "", value: bytes = b"", expected: bytes = b"") -> bytes:
        return self._block(lambda: self._link.store(op, key, value, expected, self._place()))

    def tell(self, message: Any) -> None:
        if self.is_own:
            with self._turn():
                self._link.tell(*pack(message))

    def ask(self, message: Any) -> Any:
        with self._turn():
            answer = self._link.ask(*pack(message))
            self._take_completions()
        return unpack(*answer)

    def stop(self) -> NoReturn:
        self.end("stopped", "has reached the limit on steps", "", user_place())

    def end(self, how: str, message: str, traceback: str = "", place: tuple[str, int] = ("", 0)) -> NoReturn:
        position: Position = (None, None, None)
        is_orderly = how in ("finished", "exited", "stopped")
        if is_orderly and not self._has_groups and (self.ranks > 1 or how == "exited"):
            how, message = "unsupported", f"{message} with no call to init_process_group, so there is nothing to verify"
        if self.watcher and not is_orderly:
            with contextlib.suppress(Exception):  # The fault in hand matters more.
                position = self.watcher.position()
                self.watcher.flush()
        _flush_files()
        with self._lock:
            self._link.end(how, _text(message), _text(traceback), _place(position, place))

    def _place(self) -> tuple[str, int, int, str, str]:
        return _place(self.watcher.position() if self.watcher else (None, None, None))

    def _turn(self) -> contextlib.AbstractContextManager[object]:
        if not self.is_own:
            raise RuntimeError(
                "shardsim cannot simulate a call to torch.distributed from a process that a rank has started; "
                "start the ranks with torch.multiprocessing.spawn, or leave that to the launcher"
            )
        self._threads.add(threading.get_ident())
        return self._lock

    def _block(self, request: Callable[[], Any]) -> Any:
        with self._turn():
            if self.watcher:
                self.watcher.flush()
            answer = request()
            self._take_completions()
            if self._link.is_dismissed:
                if self.watcher and not self._stopping:
                    self._stopping = True
                    self.watcher.finish(stopped=True)
                self.stop()
        return answer

    def _take_completions(self) -> None:
        for completion in self._link.take_completions():
            call = self._unmatched.pop(completion.ticket)
            call.matched, call.source, call.completion = True, completion.source, completion


def _text(text: str) -> str:
    """Without the surrogates that stand for a file name's stray bytes."""
    return text.encode(errors="replace").decode()


def _place(position: Position, place: tuple[str, int] | None = None) -> tuple[str, int, int, str, str]:
    (file, line), (step, phase, subject) = place or user_place(), position
    return _text(file), line, step or 0, phase or "", subject or ""
