"""Runs jobs in forked processes, so that a kernel that crashes or hangs costs one job and not the audit."""

from __future__ import annotations

import gc
import multiprocessing
import signal
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

T = TypeVar("T")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a job that did not finish."""

    reason: str
    crashed: bool = False


#: Gets its index, and how its first attempt ended if this is the second.
Job = Callable[[int, Lost | None], T]


def _serve(job: Job[Any], connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    gc.freeze()  # Collections need not walk, and so copy, all that was inherited.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    parent = multiprocessing.parent_process()
    assert parent is not None
    while parent.sentinel not in wait([connection, parent.sentinel]):
        arguments = connection.recv()
        try:
            connection.send(job(*arguments))
        except Exception:
            connection.send(Lost(traceback.format_exc()))


class _Worker:
    def __init__(self, job: Job[Any]) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=_serve, args=(job, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.index = -1
        self.earlier: Lost | None = None
        self.deadline = 0.0

    def start(self, index: int, earlier: Lost | None, timeout: float) -> None:
        self.index, self.earlier, self.deadline = index, earlier, time.monotonic() + timeout
        self.connection.send((index, earlier))

    def end(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()

    def result(self, timeout: float) -> Any:
        """Ends the worker if it has none to give."""
        try:
            if self.connection.poll():
                return self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            code = self.process.exitcode or 0
            self.end()
            cause = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            return Lost(f"its process {cause}", crashed=True)
        self.end()
        return Lost(f"it took more than {timeout:g} seconds")


def forked_map(job: Job[T], count: int, processes: int, timeout: float) -> Iterator[T | Lost]:
    """The results of jobs 0 to `count - 1`, in order. A job that crashes gets a second attempt."""
    waiting: deque[tuple[int, Lost | None]] = deque((index, None) for index in range(count))
    finished: dict[int, T | Lost] = {}
    idle: list[_Worker] = []
    busy: list[_Worker] = []
    try:
        for index in range(count):
            while index not in finished:
                while waiting and len(busy) < processes:
                    busy.append(idle.pop() if idle else _Worker(job))
                    busy[-1].start(*waiting.popleft(), timeout)
                patience = max(0.0, min(worker.deadline for worker in busy) - time.monotonic())
                ready = wait([worker.connection for worker in busy], patience)
                for worker in [w for w in busy if w.connection in ready or w.deadline <= time.monotonic()]:
                    result = worker.result(timeout)
                    if isinstance(result, Lost) and result.crashed and worker.earlier is None:
                        waiting.appendleft((worker.index, result))
                    else:
                        finished[worker.index] = result
                    busy.remove(worker)
                    if not worker.connection.closed:
                        idle.append(worker)
            yield finished.pop(index)
    finally:
        for worker in idle + busy:
            worker.end()
