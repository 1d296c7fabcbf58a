"""Times `discover` on the manual's small op, written with NumPy and, if PyTorch is installed, as a custom op.

python benchmarks/discover.py
"""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import shardsim


def timed(label: str, work: Callable[[], Any]) -> Any:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"| {label} | {time.perf_counter() - wall:.1f} | {time.process_time() - cpu:.1f} |", flush=True)
    return result


def discover(label: str, op: Any) -> None:
    found = timed(label, lambda: shardsim.discover(op)[0])
    if "R, P(sum) -> P(sum)" not in found.rules or "P(sum), R -> P(sum)" in found.rules:
        raise SystemExit(f"these are not the op's rules:\n{found}")


def numpy_gate() -> shardsim.Op:
    return shardsim.Op(
        "my::gate(Tensor a, Tensor b) -> Tensor",
        kernel=lambda a, b: np.maximum(a, 0) * b,
        examples=[{"a": shardsim.Tensor((3, 4)), "b": shardsim.Tensor((3, 4))}],
    )


def torch_gate() -> Any:
    import torch

    importlib.import_module("shardsim.torch")
    gate = torch.library.custom_op(
        "my::gate", lambda a, b: a.relu() * b, mutates_args=(), schema="(Tensor a, Tensor b) -> Tensor"
    )
    gate.register_fake(lambda a, b: torch.empty_like(a))
    return gate


def main() -> None:
    print("| Work | Seconds | CPU seconds |\n|---|---|---|")
    discover("`discover` of a NumPy op", numpy_gate())
    if importlib.util.find_spec("torch"):
        gate = timed("importing PyTorch and DTensor", torch_gate)
        discover("`discover` of a PyTorch custom op, on guessed calls", gate)


if __name__ == "__main__":
    main()
