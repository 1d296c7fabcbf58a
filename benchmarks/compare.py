#!/usr/bin/env python3
"""Times shardsim beside PyTorch DTensor in one run, and shows how its cost grows with the work.

Prints Markdown tables. The peer's column needs `--inputs` and an interpreter that has PyTorch.
With `--baseline`, another build of shardsim takes turns with this one on every row, and a last table compares the two.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CHECKED_OPS = ["add", "mm", "sum", "embedding"]
# PyTorch's validator imports this module only for its base class of tests.
EXPECTTEST = "import unittest\nACCEPT = False\nTestCase = unittest.TestCase\n"


@dataclass
class Measurement:
    seconds: float
    cpu_seconds: float
    mebibytes: float
    output: str

    def reported_seconds(self) -> float:
        """What the peer's rows say, which leaves its start-up out."""
        return float(sum(json.loads(line).get("seconds", 0) for line in self.output.splitlines()))


def measure(command: list[Any], environment: dict[str, str] | None = None, must_pass: bool = True) -> Measurement:
    """The wall and CPU time of a whole process, and its peak resident memory."""
    words, variables = list(map(str, command)), os.environ | (environment or {})
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=errors, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        text = output.read()
        if status != 0 and must_pass:
            sys.exit(f"{' '.join(words)} failed:\n{(text + errors.read())[-2000:]}")
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)


def median_of(runs: list[Measurement]) -> Measurement:
    return Measurement(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.cpu_seconds for run in runs),
        statistics.median(run.mebibytes for run in runs),
        runs[-1].output,
    )


@dataclass
class Builds:
    """The command under test, and perhaps another build of it."""

    ours: Path
    baseline: Path | None
    rows: list[tuple[str, list[Measurement], list[Measurement]]] = field(default_factory=list)

    def measure(self, work: str, arguments: list[Any], repeats: int) -> Measurement:
        """Our medians. The builds alternate, so that both meet the same swings in the machine's speed."""
        ours, theirs = [], []
        for _ in range(repeats):
            ours.append(measure([self.ours, *arguments]))
            if self.baseline:
                theirs.append(measure([self.baseline, *arguments]))
        if theirs:
            self.rows.append((work, ours, theirs))
        return median_of(ours)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_speedup(work: str, ours: Measurement, peer_seconds: float | None) -> None:
    peer = [duration(peer_seconds), f"{peer_seconds / ours.seconds:.0f} times faster"] if peer_seconds else ["", ""]
    print_row(work, duration(ours.seconds), *peer)


def compare_with_peer(builds: Builds, inputs: Path, python: str | None, scratch: Path) -> None:
    models, core = inputs / "peer/bench-models.jsonl", inputs / "corpus/ops-core.jsonl"

    def peer(*arguments: Any) -> Measurement | None:
        return measure([python, inputs / "peer/dtensor.py", *arguments]) if python else None

    print_row("Work", "shardsim", "Peer", "Ratio")
    print("|---|---|---|---|")
    for work, path, name in [
        ("llama small", models, "llama small"),
        ("llama many ranks", models, "llama many ranks"),
        ("core ops", core, ""),
    ]:
        theirs = peer("run", path, "--filter", name)
        print_speedup(
            work,
            builds.measure(work, ["run", path, "--filter", name], 31),
            theirs.reported_seconds() if theirs else None,
        )

    # One run of the peer varies by more than the two differ, so it runs before and after ours.
    plains = [peer("unsharded", models, "--filter", "llama wide") for _ in range(3)]
    ours = builds.measure("llama wide", ["run", models, "--filter", "llama wide"], 7)
    plains += [peer("unsharded", models, "--filter", "llama wide") for _ in range(2)]
    plain = sorted(filter(None, plains), key=Measurement.reported_seconds)[2] if python else None
    times = (
        [duration(plain.reported_seconds()), f"{ours.seconds / plain.reported_seconds():.2f} times its time"]
        if plain
        else ["", ""]
    )
    memory = (
        [f"{plain.mebibytes:.0f} MiB", f"{ours.mebibytes / plain.mebibytes:.1f} times its memory"]
        if plain
        else ["", ""]
    )
    print_row("llama wide, beside plain PyTorch", duration(ours.seconds), *times)
    print_row("the same, peak memory", f"{ours.mebibytes:.0f} MiB", *memory)

    (scratch / "expecttest.py").write_text(EXPECTTEST)
    validator = [
        "-m",
        "torch.distributed.tensor._ops.strategy_validation",
        "--device",
        "cpu",
        "--op",
        ",".join(CHECKED_OPS),
    ]
    validated = (
        measure([python, *validator], environment={"PYTHONPATH": str(scratch)}, must_pass=False) if python else None
    )
    checking = f"checking {', '.join(CHECKED_OPS)}"
    checked = builds.measure(checking, ["check", "--json", *(word for op in CHECKED_OPS for word in ("--op", op))], 9)
    trials = sum(rule["trials"] for line in checked.output.splitlines() for rule in json.loads(line)["rules"])
    cases = f"{trials:,} trials"
    if validated:
        cases += f"; the peer {sum(map(int, re.findall(r'Combinations: ([0-9]+)', validated.output))):,}"
    print_speedup(f"{checking} ({cases})", checked, validated.seconds if validated else None)

    imported = measure([python, "-c", "import torch.distributed.tensor"]) if python else None
    small = builds.measure("one small scenario", ["run", ROOT / "scenarios/basics/2-row-parallel-mlp.yaml"], 21)
    print_speedup("one small scenario, beside importing DTensor", small, imported.seconds if imported else None)


def mlp(mesh: list[int], rows: int = 4, repeats: int = 1) -> dict[str, Any]:
    """A data- and tensor-parallel MLP with its weight gradient, with the same work on each rank for any mesh."""
    dp, tp = mesh
    return {
        "name": "mlp",
        "mesh": mesh,
        "tensors": {
            "x": {"shape": [rows * dp, 16], "placements": "S(0), R"},
            "w1": {"shape": [16, 2 * tp], "placements": "R, S(1)"},
            "w2": {"shape": [2 * tp, 16], "placements": "R, S(0)"},
        },
        "program": [
            "h = relu(mm(x, w1))",
            "y = redistribute(mm(h, w2), [S(0), R])",
            "g = redistribute(mm(t(h), y), [R, S(0)])",
        ]
        * repeats,
    }


def show_growth(builds: Builds, scratch: Path) -> None:
    def run(work: str, scenarios: list[dict[str, Any]]) -> Measurement:
        path = scratch / "growth.jsonl"
        path.write_text("".join(json.dumps(scenario) + "\n" for scenario in scenarios))
        return builds.measure(work, ["run", "--json", path], 15)

    growths: dict[str, Callable[[int], list[dict[str, Any]]]] = {
        "3,000 lines": lambda factor: [mlp([2, 2], repeats=1000 * factor)],
        "1,000 scenarios": lambda factor: [mlp([2, 2])] * 1000 * factor,
        "1.6 million elements": lambda factor: [mlp([2, 2], rows=50_000 * factor)],
        "6,400 ranks": lambda factor: [mlp([64, 100 * factor])],
    }
    print_row("Work", "Time", "Ten times the work", "Ratio")
    print("|---|---|---|---|")
    for work, make in growths.items():
        once, tenfold = run(work, make(1)).seconds, run(f"ten times {work}", make(10)).seconds
        print_row(work, duration(once), duration(tenfold), f"{tenfold / once:.1f}")

    print()
    print_row("Ranks", "Square mesh, µs a rank", "Peak memory", "1-D mesh, µs a rank", "Peak memory")
    print("|---|---|---|---|---|")
    for side in (8, 32, 128):
        cells = []
        for mesh in ([side, side], [1, side * side]):
            result = run(f"a {mesh[0]}x{mesh[1]} mesh", [mlp(mesh)])
            cells += [f"{result.reported_seconds() / side**2 * 1e6:.0f}", f"{result.mebibytes:.0f} MiB"]
        print_row(f"{side * side:,}", *cells)


def compare_with_baseline(builds: Builds) -> None:
    print_row("Work", "This build", "Baseline", "Ratio", "Of CPU time", "Of peak memory")
    print("|---|---|---|---|---|---|")
    for work, ours, theirs in builds.rows:
        # Two runs in a row meet the same speed of the machine, which two medians need not.
        pairs = [
            (a.seconds / b.seconds, a.cpu_seconds / b.cpu_seconds, a.mebibytes / b.mebibytes)
            for a, b in zip(ours, theirs)
        ]
        ratios = (f"{statistics.median(column):.2f}" for column in zip(*pairs))
        print_row(work, duration(median_of(ours).seconds), duration(median_of(theirs).seconds), *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shardsim", type=Path, default=ROOT / "build/shardsim")
    parser.add_argument("--baseline", type=Path, help="the command of another build, to time side by side")
    parser.add_argument("--inputs", type=Path, help="the folder that holds peer/ and corpus/")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has PyTorch")
    options = parser.parse_args()
    has_torch = subprocess.run([options.python, "-c", "import torch"], capture_output=True, check=False).returncode == 0
    builds = Builds(options.shardsim, options.baseline)
    with tempfile.TemporaryDirectory() as scratch:
        if options.inputs:
            compare_with_peer(builds, options.inputs, options.python if has_torch else None, Path(scratch))
            print()
        show_growth(builds, Path(scratch))
    if options.baseline:
        print()
        compare_with_baseline(builds)


if __name__ == "__main__":
    main()
