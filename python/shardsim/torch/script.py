"""A stand-alone script that shows a fault on real DTensor over gloo."""

from __future__ import annotations

import keyword
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import torch

from . import _private
from .calls import Call
from .nests import tensors_in
from .replay import TOLERANCES, Fault, Trial

_TEMPLATE = """\
{header}
import os
import tempfile
from datetime import timedelta
from math import inf, nan  # noqa: F401

import torch
import torch.distributed as dist
from torch.distributed.tensor import {imports}, init_device_mesh
{more_imports}
{helpers}
def distribute(mesh, whole, placements, pieces):
    local = torch.as_tensor(pieces[dist.get_rank()], dtype=whole.dtype){local_layout}
    return DTensor.from_local(local, mesh, placements, shape=whole.shape, stride=whole.stride())


def call({parameters}):
    result = torch.ops.{call}
    return {returned}


{decorator}def main(rank, store):
    dist.init_process_group("gloo", f"file://{{store}}", timedelta(seconds=60), world_size={ranks}, rank=rank)
    mesh = init_device_mesh("cpu", {mesh})
{tensors}
{earlier}    want, got = call({wholes}), call({distributed})
{comparison}
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(main, (f"{{folder}}/store",), nprocs={ranks}, start_method="fork")
    print("DTensor agrees with the unsharded call.")
"""
_COLUMN_MAJOR = """
def column_major(tensor):
    backwards = list(reversed(range(tensor.ndim)))
    return tensor.permute(backwards).contiguous().permute(backwards)

"""
_LOCAL_LAYOUT = "\n    local = local if whole.is_contiguous() else column_major(local)"
_TAKEN = {"call", "mesh", "rank", "store", "want", "got", "result", "dist", "torch", "distribute", "inf", "nan"}


def _placement(text: str) -> str:
    kind, _, inner = text.rstrip(")").partition("(")
    if kind == "_S":
        return f"_StridedShard({inner.replace(', ', ', split_factor=')})"
    return {"S": f"Shard({inner})", "P": f'Partial("{inner}")', "R": "Replicate()"}[kind]


def _values(tensor: torch.Tensor) -> str:
    return str(tensor.tolist()) if tensor.numel() else f"torch.empty({list(tensor.shape)})"


def _tensor_lines(trial: Trial, names: Sequence[str]) -> str:
    lines = []
    for name, whole, placements, pieces in zip(names, trial.wholes, trial.placements, trial.pieces):
        lies, parts = ", ".join(map(_placement, placements)), ", ".join(map(_values, pieces))
        made = f"torch.as_tensor({_values(whole)}, dtype={whole.dtype})"
        lines.append(f"    {name} = {made if whole.is_contiguous() else f'column_major({made})'}")
        lines.append(f"    d_{name} = distribute(mesh, {name}, [{lies}], [{parts}])")
    return "\n".join(lines)


def _import_line(module: str) -> str:
    if module.endswith(".py"):
        return f"import runpy; runpy.run_path({str(Path(module).resolve())!r})"
    return f"import {module}"


def _compared(call: Call, names: Sequence[str], output: int) -> str:
    """The expression for one of `Call.outputs`."""
    copies = [tensor.clone() for tensor in call.tensors]
    args, kwargs = call.arguments(copies)
    result = call.op(*args, **kwargs)
    wanted = list(tensors_in(call.outputs(result, copies)))[output]
    places = {"result": result} | dict(zip(names, copies))
    if isinstance(result, (list, tuple)):
        places |= {f"result[{index}]": item for index, item in enumerate(result)}
    return next(text for text, value in places.items() if value is wanted)


def _comparison(fault: Fault) -> list[str]:
    if fault.local_shapes:
        return [
            f"shape, expected = list(got.to_local().shape), {fault.local_shapes}[rank]",
            'assert shape == expected, f"{got.placements} needs a piece of shape {expected}, not {shape}"',
        ]
    tolerance = TOLERANCES.get(fault.dtype, 0)
    gathering = ["got = got.full_tensor() if isinstance(got, DTensor) else got"]
    if fault.dtype == torch.int16:
        gathering = [
            "if isinstance(got, DTensor):  # gloo has no int16.",
            "    wide = got.to_local().int()",
            "    got = DTensor.from_local(wide, mesh, got.placements, shape=got.shape, stride=got.stride())",
            "    got = got.full_tensor().short()",
        ]
    return [
        'assert (got.shape, got.dtype) == (want.shape, want.dtype), f"got {got.dtype} {got.shape}, want {want!r}"',
        *gathering,
        'print(f"rank {rank}: got {got}, want {want}", flush=True)',
        f"torch.testing.assert_close(got, want, rtol={tolerance}, atol={tolerance}, equal_nan=True)",
    ]


def gloo_script(trial: Trial, fault: Fault, rule: str, modules: Sequence[str] = ()) -> str:
    """It fails while the fault lasts. `modules` are the files or modules that define the user's op."""
    call = trial.call
    names = [f"{name}_" if name in _TAKEN or keyword.iskeyword(name) else name for name in call.names]
    tensors = _tensor_lines(trial, names)
    used = [kind for kind in ("Partial", "Replicate", "Shard") if f"{kind}(" in tensors]
    more_imports = [_private.STRIDED_SHARD_IMPORT] if "_StridedShard" in tensors else []
    more_imports += map(_import_line, modules)
    earlier = ""
    if trial.earlier:
        earlier = f"    torch.ops.{trial.earlier.text([f'd_{name}.clone()' for name in names])}  # Fills the cache.\n"
    summary = f"PyTorch {torch.__version__}: {call.op} under {rule}. {fault.message}"
    return _TEMPLATE.format(
        header=textwrap.fill(summary, 118, initial_indent="# ", subsequent_indent="# "),
        imports=", ".join(["DTensor", *used]),
        more_imports="".join(f"{line}\n" for line in more_imports),
        helpers=_COLUMN_MAJOR if call.not_contiguous else "",
        local_layout=_LOCAL_LAYOUT if call.not_contiguous else "",
        parameters=", ".join(names),
        call=call.text(names),
        returned=_compared(call, names, fault.output),
        decorator="@torch.inference_mode()\n" if _private.is_composite(call.op) else "",
        ranks=math.prod(trial.mesh),
        mesh=trial.mesh,
        tensors=tensors,
        earlier=earlier,
        wholes=", ".join(names),
        distributed=", ".join(f"d_{name}" for name in names),
        comparison=textwrap.indent("\n".join(_comparison(fault)), "    "),
    )
