"""Runs a script that starts its own ranks with `torch.multiprocessing.spawn`.

Its ranks must be the host's children. So the run starts again with as many ranks as the script asks for: rank 0 runs
the script, and hands the function and its arguments to the others, which have only imported it.
"""

from __future__ import annotations

import importlib
import os
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch.multiprocessing

from .link import Link, Unsupported
from .program import Program
from .protocol import SUBJECT


@dataclass(frozen=True)
class Restart:
    """A rank's message to the host."""

    ranks: int


class _Joined:
    def join(self, *arguments: object, **options: object) -> bool:
        return True


class Spawner:
    def __init__(self, link: Link, program: Program) -> None:
        self._link, self._program = link, program
        self._jobs = 0

    def install(self) -> None:
        for module in (torch.multiprocessing, importlib.import_module("torch.multiprocessing.spawn")):
            vars(module).update(spawn=self._spawn, start_processes=self._spawn)

    def run(self, home: str) -> Any:
        """The rank's part in a launch whose script spawns."""
        if self._link.rank == 0:
            try:
                variables = self._program.run(home)
            except SystemExit:
                self._link.store("set", f"spawn {self._jobs}")
                raise
            self._link.store("set", f"spawn {self._jobs}")
            return variables
        main = None
        while job := self._link.store("get", f"spawn {self._jobs}"):
            environment, call = pickle.loads(job)
            os.environ.update(environment)
            if main is None:
                main = types.ModuleType("__mp_main__")
                vars(main).update(self._program.run(home, "__mp_main__"))
                sys.modules["__main__"] = sys.modules["__mp_main__"] = main
            self._run_job(call)
        return main

    def _spawn(
        self,
        fn: Callable[..., object],
        args: Sequence[Any] = (),
        nprocs: int = 1,
        join: bool = True,
        *_: Any,
        **__: Any,
    ) -> _Joined | None:
        link = self._link
        if link.launch == SUBJECT and not self._program.spawns:
            link.ask(Restart(nprocs))
        if nprocs != link.ranks:
            raise Unsupported(f"spawns {nprocs} ranks, in a launch of {link.ranks}")
        try:
            call = pickle.dumps((fn, args))
        except Exception as error:
            raise Unsupported(f"spawns a function whose arguments cannot be sent to other ranks ({error})") from None
        link.store("set", f"spawn {self._jobs}", pickle.dumps((dict(os.environ), call)))
        job = self._jobs
        self._run_job(call)
        link.store("get", f"spawn {job} has ended")
        return None if join else _Joined()

    def _run_job(self, call: bytes) -> None:
        function, arguments = pickle.loads(call)
        function(self._link.rank, *arguments)
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
        if int(self._link.store("add", f"spawn {self._jobs} ranks", b"1")) == self._link.ranks:
            self._link.store("set", f"spawn {self._jobs} has ended")
        self._jobs += 1
