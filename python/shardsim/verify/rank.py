"""The life of one forked rank."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import gc
import io
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import numpy
import torch
import torch.distributed as dist

from .. import _engine
from . import folder, gpu
from .buffers import Guard
from .groups import Groups
from .link import Link, Unsupported
from .places import first_user_place, scripts_frames, user_place
from .program import MOST_RANKS, Program
from .protocol import SUBJECT, Channel, Setup, Watcher
from .spawning import Spawner

#: A script that sees these takes itself for a process of the host's MPI job.
_LAUNCHER_VARIABLES = ("OMPI_", "PMIX_", "PMI_")


def _become_own_process(link: _engine.Link, scratch: Path) -> None:
    """Undoes what the rank has inherited and a new interpreter would not have."""
    gc.enable()
    torch.set_num_threads(1)  # PyTorch makes its pool anew after a fork, and fails if several threads are first to.
    atexit._clear()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for name in [name for name in os.environ if name.startswith(_LAUNCHER_VARIABLES)]:
        del os.environ[name]
    if link.launch != SUBJECT:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2)
    sys.stdout, sys.stderr = (io.TextIOWrapper(open(n, "wb", closefd=False), line_buffering=True) for n in (1, 2))  # noqa: SIM115
    # The sockets of a loader's workers, which would be left behind if they are killed.
    multiprocessing.current_process()._config["tempdir"] = str(scratch)  # type: ignore[attr-defined]
    faulthandler.enable(link.socket, all_threads=False)
    faulthandler.register(_engine.stack_signal(), link.socket, all_threads=False)
    sockets = [link.socket]

    def let_go() -> None:
        # Else the host would not see the rank die, and would take a worker's last words for the rank's.
        if sockets:
            faulthandler.disable()
            faulthandler.unregister(_engine.stack_signal())
            os.close(sockets.pop())

    os.register_at_fork(after_in_child=let_go)


def _seed(seed: int, rank: int) -> None:
    """Separate processes start from seeds of their own."""
    random.seed(seed % 2**64 * MOST_RANKS + rank)
    torch.default_generator.manual_seed(random.getrandbits(63))
    numpy.random.seed(random.getrandbits(32))


def _report(error: BaseException) -> tuple[str, tuple[str, int]]:
    """The traceback as the script would have had it, and the user's innermost line."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    report = part = traceback.TracebackException.from_exception(error)
    while part:
        part.stack = scripts_frames(part.stack)
        part = part.__cause__ or part.__context__  # type: ignore[assignment]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append((error.filename, error.lineno))
    return "".join(report.format()), first_user_place(reversed(frames))


def _is_at_end(error: SystemExit) -> bool:
    """Whether the exit is the script's last statement, as `sys.exit(main())` is."""
    frames = [
        (f, line)
        for f, line in traceback.walk_tb(error.__traceback__)
        if first_user_place([(f.f_code.co_filename, 1)])[1]
    ]
    return len(frames) == 1 and frames[0][1] >= max(line or 0 for *_, line in frames[0][0].f_code.co_lines())


class Rank:
    def __init__(self, link: _engine.Link, program: Program, home: Path, devices: int) -> None:
        self._engine_link, self._program, self._home, self._devices = link, program, home, devices
        self._link = Link(link, program.ranks)

    def run(
        self, setup: Setup, watch: Callable[[Channel, Setup], Watcher], scratch: Path, own_folder: Path | None
    ) -> NoReturn:
        link = self._link
        try:
            self._prepare(setup.seed, scratch, own_folder)
            link.watcher = watch(link, setup)
            variables = self._run_program()  # noqa: F841  The models must outlive the last checks.
            self._finish("finished", "has finished")
        except SystemExit as error:
            if not link.is_own:
                os._exit(error.code if isinstance(error.code, int) else int(error.code is not None))
            if error.code not in (None, 0):
                how = f"status {error.code}" if isinstance(error.code, int) else repr(str(error.code))
                link.end("raised", f"exited with {how}", *_report(error))
            if _is_at_end(error):
                self._finish("finished", "has finished")
            self._finish("exited", "exited early", *_report(error))
        except BaseException as error:
            if not link.is_own:
                traceback.print_exc()
                os._exit(1)
            if isinstance(error, Unsupported):
                link.end("unsupported", str(error), "", _report(error)[1])
            if feature := gpu.missing_gpu_feature(error):
                link.end("unsupported", f"cannot run without a GPU: {feature}", *_report(error))
            words = str(error).strip().partition("\n")[0]
            link.end("raised", f"raised {type(error).__name__}{': ' if words else ''}{words}", *_report(error))

    def _prepare(self, seed: int, scratch: Path, own_folder: Path | None) -> None:
        link, program = self._link, self._program
        _become_own_process(self._engine_link, scratch)
        if not program.spawns:
            os.environ.update(program.environment(link.rank))
        if own_folder is not None:
            os.environ["TMPDIR"] = tempfile.tempdir = str(scratch / f"temporary-{link.launch}")
            os.makedirs(tempfile.tempdir, exist_ok=True)
            folder.move_in(own_folder, scratch / str(link.launch))
        _seed(seed, link.rank)
        guard = Guard(link)
        self._groups, self._spawner = Groups(link, guard), Spawner(link, program)
        for part in (guard, self._groups, self._spawner):
            part.install()
        # A reference runs on the same machine, unless it takes its size from the machine.
        devices = program.ranks_per_node if program.spawns else max(program.ranks_per_node, self._devices)
        gpu.install(link.rank % program.ranks_per_node, program.ranks_per_node, devices, guard.synchronize)
        leave = os._exit

        def leave_as_rank(status: int) -> NoReturn:
            if link.is_own and status == 0:
                self._finish("exited", "exited early", "", user_place())
            if link.is_own:
                link.end(
                    "raised", f"exited with status {status}", "".join(traceback.format_stack(limit=2)[:1]), user_place()
                )
            leave(status)

        os._exit = leave_as_rank

    def _run_program(self) -> object:
        if not isinstance(self._program.target, str):
            dist.init_process_group("gloo")
            self._groups.made_for_function = True
        run = self._spawner.run if self._program.spawns else self._program.run
        variables = run(str(self._home))
        if not self._link.is_own:
            sys.exit()
        return variables

    def _finish(self, how: str, message: str, stack: str = "", place: tuple[str, int] = ("", 0)) -> NoReturn:
        link = self._link
        with contextlib.suppress(Exception):
            threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        if link.watcher:
            link.watcher.finish()
        link.end(how, message, stack, place)
