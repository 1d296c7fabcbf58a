"""Plans the training step of a Llama-3-8B, and sets the plans beside layouts written by hand.

    python benchmarks/plan_llama.py [--layers 32] [--mesh 8x8] [--batch N] [--linked] [--flops N] [--save FOLDER]

Needs PyTorch and transformers. The model is exported from the meta device, so nothing is allocated.
"""

from __future__ import annotations

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers

import shardsim
import shardsim.torch

GIB = 1 << 30
TOKENS = 4096
#: A child's peak memory starts from its parent's, so a small process stands between this one and the command.
MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss << 10])"""
#: The dim on which tensor parallelism cuts a weight; the others stay whole.
SPLITS = {"o_proj": 1, "down_proj": 1, "_proj": 0, "lm_head": 0, "embed_tokens": 0}


def export_step(layers: int, sizes: list[int], batch: int, linked: bool) -> dict[str, Any]:
    """Forward, backward and AdamW, with all placements free."""
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        use_cache=False,
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).to(torch.bfloat16)  # type: ignore[no-untyped-call,arg-type]
        tokens = torch.zeros(batch, TOKENS, dtype=torch.long)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)

    def step(tokens: torch.Tensor) -> None:
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    # So that the optimizer's state is an input, as in every step but the first.
    for parameter in model.parameters():
        parameter.grad = torch.empty_like(parameter)
    optimizer.step()
    optimizer.zero_grad()
    scenario = shardsim.torch.export(step, tokens, sizes, {"*": "any"}, name=f"llama, {layers} layers").scenario
    if linked:
        slow, fast = {"latency": 1e-5, "bandwidth": 25e9}, {"latency": 2e-6, "bandwidth": 300e9}
        links = [slow] * (len(sizes) - 1) + [fast]
        scenario["mesh"] = {f"axis{axis}": {"size": size} | links[axis] for axis, size in enumerate(sizes)}
    return scenario


def by_hand(free: dict[str, Any], kinds: list[str]) -> dict[str, Any]:
    """The step with each mesh axis given to `fsdp` or `tp`, as their authors would write it."""

    def spelled(on_fsdp: str, on_tp: str) -> str:
        return "[" + ", ".join(on_fsdp if kind == "fsdp" else on_tp for kind in kinds) + "]"

    def split(name: str) -> str:
        return next((f"S({dim})" for part, dim in SPLITS.items() if part in name), "R")

    def stored(name: str) -> str:
        return spelled("S(1)" if split(name) == "S(0)" and "tp" in kinds else "S(0)", split(name))

    # Which weight each tensor is the state, the gradient or a transpose of.
    lines = [line.partition("  #")[0] for line in free["program"]]
    weights = {name: name for name in free["tensors"] if name.endswith("weight")}
    states: dict[str, str] = {}
    gradients: dict[str, str] = {}
    weight = ""
    for line in lines:
        if found := re.match(r"aten\.(mul_|lerp_)\.\w+\((\w+), (\w+)", line):
            weight = weights.get(found[2], weight)
            states[found[2]] = weight
            gradients |= {found[3]: weight} if found[1] == "lerp_" else {}

    gathered = {name: spelled("R", split(name)) for name in weights}
    activations = spelled("S(0)", "R")
    program = []
    for line in lines:
        target, _, call = line.rpartition(" = ")
        operands = re.findall(r"\w+", call.partition("(")[2])
        if call.startswith("aten.t.") and operands[0] in weights:
            weights[target] = weights[operands[0]]
            gathered[target] = re.sub(r"\d", lambda dim: str(1 - int(dim[0])), gathered[operands[0]])
        elif used := [name for name in operands if name in weights and target]:
            # A weight is gathered for each use. A product that tensor parallelism leaves pending is completed.
            call = re.sub(rf"\b{used[0]}\b", f"redistribute({used[0]}, {gathered[used[0]]})", call)
            if "tp" in kinds and "S(0)" in gathered[used[0]]:
                call = f"redistribute({call}, {activations})"
        program.append(f"{target} = {call}" if target else call)
        if target in gradients:
            program.append(f"{target} = redistribute({target}, {stored(gradients[target])})")

    def placed(name: str) -> str:
        return stored(states[name]) if name in states else activations if name == "tokens" else spelled("R", "R")

    tensors = {name: tensor | {"placements": placed(name)} for name, tensor in free["tensors"].items()}
    return free | {"tensors": tensors, "program": program}


def command(folder: Path, name: str, scenario: dict[str, Any], *arguments: str) -> dict[str, Any]:
    """The JSON row of a `shardsim` command, with the time and the memory that its process took."""
    path = folder / f"{name}.json"
    path.write_text(json.dumps(scenario))
    start = time.perf_counter()
    words = [sys.executable, "-c", MEASURED, sys.executable, "-m", "shardsim", *arguments, str(path), "--json"]
    printed, used = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    row: dict[str, Any] = json.loads(printed)
    cpu, rss = json.loads(used)
    return row | {"wall": time.perf_counter() - start, "cpu": cpu, "rss": rss}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--mesh", default="8x8")
    parser.add_argument("--batch", type=int, help="sequences of 4,096 tokens; by default one for each rank")
    parser.add_argument("--linked", action="store_true", help="give the axes links, so that time is minimised")
    parser.add_argument("--flops", help="a rank's operations a second, for one more plan, in 80 GiB")
    parser.add_argument("--save", type=Path, help="keep the scenarios in this folder")
    options = parser.parse_args()
    sizes = [int(size) for size in options.mesh.split("x")]
    free = export_step(options.layers, sizes, options.batch or math.prod(sizes), options.linked)
    key, unit, scale = ("estimated_seconds", "s", 1) if options.linked else ("traffic", "GiB", GIB)
    axes = len(sizes)
    layouts = {"FSDP": ["fsdp"] * axes, "TP": ["tp"] * axes, "both": ["fsdp"] * (axes - 1) + ["tp"]}

    print(f"{free['name']}, {len(free['program'])} lines, on {options.mesh} ranks\n")
    print(
        f"| Limit | By hand, {unit} | Plan, {unit} | Plan, GiB a rank | Above its bound | Seconds | CPU seconds | MiB |"
    )
    print("|---" * 8 + "|")

    def report(limit: str, hand: str, row: dict[str, Any]) -> None:
        cost, bound = row[row["minimised"]], row["lower_bound"]
        gap = f"{cost / bound - 1:.2%}" if bound else "0.00%" if cost == 0 else row["status"]
        figures = f"{row[key] / scale:.2f} | {row['peak_memory'] / GIB:.1f} | {gap}"
        print(
            f"| {limit} | {hand} | {figures} | {row['wall']:.1f} | {row['cpu']:.1f} | {row['rss'] >> 20} |", flush=True
        )

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.save or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name, kinds in layouts.items():
            hand = command(folder, name, by_hand(free, kinds), "explain")
            row = command(folder, "free", free, "plan", f"--fit={hand['peak_memory']}")
            report(f"{name}'s {hand['peak_memory'] / GIB:.1f} GiB", f"{hand[key] / scale:.2f}", row)
        report("none", "", command(folder, "free", free, "plan"))
        if options.flops:
            report(
                "80 GiB, with work",
                "",
                command(folder, "free", free, "plan", "--fit=80GiB", f"--flops={options.flops}"),
            )


if __name__ == "__main__":
    main()
