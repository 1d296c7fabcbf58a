"""Records what PyTorch gives for a few small calls of every base op, as scenarios that need no PyTorch to run.

    python tests/ops/records/record.py          adds records for the ops that have none
    python tests/ops/records/record.py --all    writes all of them anew

The calls come from each op's own samples. Which are kept never depends on what shardsim computes.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from shardsim import _engine
from shardsim.torch.calls import Call, find_overloads
from shardsim.torch.native import call_from, dtype_name

RECORDS = Path(__file__).with_name("pytorch.jsonl")
SAMPLES = 400
#: One record for each. Samples lie near 0, and the larger scale reaches the other branches of a function.
SCALES = (1, 4)
#: Calls within the first bounds on their elements are preferred.
SIZES = ((4, 24), (1, 160), (0, 600))

aten = torch.ops.aten
Outputs = list[torch.Tensor | None]


class Unsuitable(Exception):
    """PyTorch on a CPU has no answer to this call, or promises none, as for the ties of `topk`."""


def attention_on_cpu(call: Call) -> Outputs:
    """The attention ops of other devices, by the kernel for CPUs. What only they give is left out."""
    given, name = call.named, str(call.op)
    query, key = given["query"], given["key"]
    queries = query.size(2)
    if given["dropout_p"] or ("flash" in name and given["is_causal"] and queries != key.size(2)):
        raise Unsuitable
    inputs, options = (query, key, given["value"]), {"attn_mask": given.get("attn_bias"), "scale": given["scale"]}
    if "backward" in name:
        grad, log_sums = call.args[0], given["logsumexp"].flatten(2)[..., :queries]
        backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
        return list(backward(grad, *inputs, given["out"], log_sums, 0.0, given["is_causal"], **options))
    output, log_sums = aten._scaled_dot_product_flash_attention_for_cpu(*inputs, 0.0, given["is_causal"], **options)
    return [output] if "efficient" in name else [output, log_sums[..., None] if "cudnn" in name else log_sums]


def by_pytorch(call: Call, tensors: list[torch.Tensor]) -> Outputs:
    name = str(call.op)
    call = Call(call.op, *call.arguments(tensors))
    if name.startswith("aten._scaled_dot_product") and "for_cpu" not in name:
        return attention_on_cpu(call)
    if name == "aten.topk.default" and call.args[0].unique().numel() < call.args[0].numel():
        raise Unsuitable
    if name == "aten.max_pool2d_backward.default":
        indices = aten.max_pool2d_with_indices(*call.args[1:])[1]
        return [aten.max_pool2d_with_indices_backward(*call.args, indices)]
    if name == "aten.log_sigmoid_backward.default":
        return [call.op(*call.args[:2], aten.log_sigmoid_forward(call.args[1])[1])]
    return call.evaluate(tensors)


def parts(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def shortened(tensor: torch.Tensor, scale: int) -> torch.Tensor:
    """Scaled, and with few digits."""
    if not parts(tensor).is_floating_point():
        return tensor
    rounded = (parts(tensor).double() * scale).round(decimals=2).to(parts(tensor).dtype)
    return torch.view_as_complex(rounded) if tensor.is_complex() else rounded


def described(tensor: torch.Tensor, digits: int | None) -> dict[str, Any]:
    def spelled(value: float) -> float | str:
        if not isinstance(value, float):
            return int(value)
        return float(f"{value:.{digits}g}") if math.isfinite(value) else str(value)

    entry: dict[str, Any] = {"shape": list(tensor.shape), "dtype": dtype_name(tensor.dtype)}
    if digits is not None:
        entry["values"] = [spelled(value) for value in parts(tensor).flatten().tolist()]
    return entry


def is_telling(outputs: Outputs) -> bool:
    """Whether some result holds a number other than zero."""
    values = [parts(output).double() for output in outputs if output is not None]
    return any((value.isfinite() & (value != 0)).any() for value in values)


def record_of(call: Call, scale: int) -> tuple[dict[str, Any], bool]:
    inputs = [shortened(tensor, scale) for tensor in call.tensors]
    outputs = by_pytorch(call, [tensor.clone() for tensor in inputs])
    names = [f"x{slot}" for slot in range(len(inputs))]
    tensors = {name: described(tensor, 6) for name, tensor in zip(names, inputs)}
    if inputs and inputs[0].ndim > 0:
        tensors["x0"]["placements"] = ["S(0)"]

    returns = call.op._schema.returns
    is_list = len(returns) == 1 and "List" in str(returns[0].type)
    results = [f"y{index}" for index in range(len(outputs) - len(call.unreturned) if is_list else len(returns))]
    bound = f"{', '.join(results)}{',' if is_list else ''} = " if results else ""
    # Random ops draw other values than PyTorch does. Attention is random only with dropout, which is not sampled.
    draws = _engine.built_in_traits(str(call.op))["random"] and "attention" not in str(call.op)
    expected = {
        name: described(output, None if draws else 10 if parts(output).dtype == torch.float64 else 6)
        for name, output in zip(results + [names[slot] for slot in call.unreturned], outputs)
        if output is not None
    }
    record = {"mesh": 2, "tensors": tensors, "program": bound + call.text(names), "expect": {"tensors": expected}}
    return record, is_telling(outputs)


def candidates(name: str) -> Iterator[Call]:
    """The op's samples, the small ones first. Rounding in the half types would only hide faults."""
    (op,) = find_overloads(name)
    calls = [call_from(op, arguments) for arguments in _engine.sample_calls(name, SAMPLES, 0)]
    calls = [call for call in calls if "float16" not in str(call)]
    for least, most in SIZES:
        yield from (call for call in calls if least <= call.elements <= most)
        calls = [call for call in calls if not least <= call.elements <= most]


def records_of(name: str) -> list[dict[str, Any]]:
    kept: list[dict[str, Any]] = []
    dull: list[dict[str, Any]] = []
    for call in candidates(name):
        for scale in (SCALES[len(kept)], *SCALES):
            try:
                record, telling = record_of(call, scale)
            except (Unsuitable, RuntimeError, IndexError, ValueError, TypeError):
                continue
            (kept if telling else dull).append(record)
            if telling:
                break
        if len(kept) == len(SCALES) or len(dull) > 40:
            break
    return [{"name": f"{name} #{number}", **record} for number, record in enumerate(kept or dull[:1], 1)]


def base_ops() -> list[str]:
    listed = subprocess.run([sys.executable, "-m", "shardsim", "ops", "--json"], check=True, capture_output=True)
    rows = map(json.loads, listed.stdout.splitlines())
    return [row["op"] for row in rows if row["base"] is None and row["op"].startswith("aten.")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--all", action="store_true", help="also replace the records that exist")
    known: dict[str, list[dict[str, Any]]] = {}
    if not parser.parse_args().all and RECORDS.exists():
        for record in map(json.loads, RECORDS.read_text().splitlines()):
            known.setdefault(record["name"].split()[0], []).append(record)

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    records = {name: known.get(name) or records_of(name) for name in base_ops()}
    lines = [json.dumps(record, separators=(",", ":")) for of_op in records.values() for record in of_op]
    RECORDS.write_text("".join(f"{line}\n" for line in lines))
    missing = [name for name, of_op in records.items() if not of_op]
    if missing:
        print(f"PyTorch takes no sample of {', '.join(missing)}", file=sys.stderr)
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
