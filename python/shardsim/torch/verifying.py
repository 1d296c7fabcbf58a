"""`shardsim verify` as a function."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._engine import InvalidInput
from ..verify.program import DEFAULT_STEPS, DEFAULT_TIMEOUT, Program, Request
from ..verify.result import VerifyResult

__all__ = ["VerifyResult", "verify"]

Target = str | os.PathLike[str] | Callable[..., object]


def _program(target: Target, ranks: int = 1, args: str | Sequence[Any] = ()) -> Program:
    arguments = shlex.split(args) if isinstance(args, str) else list(args)
    return Program(target if callable(target) else os.fspath(target), arguments, ranks)


def verify(
    target: Target,
    ranks: int = 2,
    args: str | Sequence[Any] = (),
    reference: bool | int | Mapping[str, Any] | Callable[..., object] | str | Sequence[Any] | None = None,
    *,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
) -> VerifyResult:
    """Runs a script or a function on simulated ranks, and says whether its parallelism is right.

    Each rank is a fork of this process, so nothing that it changes is seen here.

    Args:
        target: A script's path, or a function, which finds the default process group already made.
        args: The script's command line, or the function's arguments.
        reference: The launch to compare with. By default it is the same on one rank, and a launch that cannot be
            compared still passes; `False` leaves it out. Anything else vouches that the launches are alike: `True`,
            a number of ranks, other arguments, another function, or a dict of any of `target`, `ranks` and `args`.
        steps: Stop after this many optimizer steps; 0 for no limit.
        seed: Of the global generators of Python, NumPy and PyTorch.
        timeout: Seconds for which ranks may make no call.
    """
    from ..verify.launch import launch

    other: dict[str, Any] = {"target": target, "ranks": 1, "args": args}
    if isinstance(reference, Mapping):
        if unknown := reference.keys() - other.keys():
            raise InvalidInput(f"a reference has a target, ranks and args, but no {', '.join(sorted(unknown))}")
        other |= reference
    elif reference is not None and not isinstance(reference, bool):
        other["ranks" if isinstance(reference, int) else "target" if callable(reference) else "args"] = reference
    compared = None if reference is False else _program(**other)
    vouched = reference is not None and reference is not False
    result = launch(Request(_program(target, ranks, args), compared, vouched, steps, seed, timeout), alone=True)
    assert result is not None
    return result
