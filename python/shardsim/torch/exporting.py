"""Turns a PyTorch module or training step into a scenario."""

from __future__ import annotations

import contextlib
import difflib
import fnmatch
import inspect
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.nn.modules.module import register_module_forward_pre_hook

from .. import _engine, commands
from ..results import RunResult, plain_json
from . import _private
from .kernels import TorchOp
from .native import dtype_name
from .tracing import Location, Recorder

#: A larger tensor of floats is exported as the range of its values.
_MAX_LISTED_VALUES = 1 << 16


@dataclass(frozen=True, repr=False)
class Exported:
    """A traced scenario. `shardsim.run` and `shardsim.explain` take it as it is."""

    scenario: dict[str, Any]
    #: The ops that run through PyTorch, or under DTensor's choices.
    ops: list[TorchOp]
    #: For each line of the program, from line 1.
    locations: list[Location]

    def run(self, **options: Any) -> RunResult:
        """Takes the options of `shardsim.run`."""
        return commands.run(self, **options)[0]

    def location(self, result: RunResult) -> Location | None:
        """Where in Python the result's failure is."""
        return self.locations[result.failure.line - 1] if result.failure and result.failure.line else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the scenario as JSON. The `shardsim` command runs it if it needs none of `ops`."""
        entries = (
            f" {json.dumps(key)}: {json.dumps(value, indent=2 if key == 'program' else None)}"
            for key, value in self.scenario.items()
        )
        _engine.write_file(os.fspath(path), "{\n" + ",\n".join(entries) + "\n}\n")

    def __repr__(self) -> str:
        return (
            f"<Exported {self.scenario['name']}: {len(self.scenario['tensors'])} tensors, {len(self.locations)} lines>"
        )


def _label_inputs(recorder: Recorder, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    owner = getattr(fn, "__self__", fn)
    if isinstance(owner, torch.nn.Module):
        recorder.label_module(owner)
    named: Mapping[str, Any]
    try:
        named = inspect.signature(fn.forward if isinstance(fn, torch.nn.Module) else fn).bind(*args, **kwargs).arguments
    except ValueError:  # A built-in function has no signature.
        named = {f"arg{index}": value for index, value in enumerate(args)} | dict(kwargs)

    def label(name: str, value: Any) -> None:
        if isinstance(value, torch.nn.Module):
            recorder.label_module(value, name)
        elif isinstance(value, torch.Tensor):
            recorder.labels.setdefault(id(value), name)
        elif isinstance(value, (Mapping, list, tuple)):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                label(f"{name}.{key}", item)

    for name, value in named.items():
        label(name, value)


@contextlib.contextmanager
def _labelling_modules(recorder: Recorder) -> Iterator[None]:
    """Names the parameters of modules that the function reaches by itself, as the outermost of them does."""

    def label(module: torch.nn.Module, _: Any) -> None:
        if id(module) not in recorder.labels:
            recorder.label_module(module)

    with register_module_forward_pre_hook(label):
        yield


def _differentiate(recorder: Recorder, result: Any) -> None:
    """Runs backward from the results, unless the function has done so."""
    results = [t for t in _private.leaves(result) if isinstance(t, torch.Tensor) and t.grad_fn is not None]
    sources = [tensor for tensor, _ in recorder.inputs.values() if tensor.requires_grad]
    if not results or not sources or any(location.backward for location in recorder.locations):
        return
    draw = torch.Generator().manual_seed(0)
    gradients = [torch.randn(t.shape, dtype=t.dtype, generator=draw) if t.ndim else torch.ones_like(t) for t in results]
    for index, gradient in enumerate(gradients):
        recorder.labels[id(gradient)] = f"grad_output{index or ''}"
    with _private.Intercept(recorder.record):
        torch.autograd.grad(results, sources, gradients, allow_unused=True)


def _spelled(placements: Any) -> str:
    listed = placements if isinstance(placements, (list, tuple)) else [placements]
    return ", ".join(one if isinstance(one, str) else _private.spell(one) for one in listed)


def _place(recorder: Recorder, placements: Mapping[Any, Any]) -> dict[str, str]:
    """By input name. Of several keys that fit one tensor, the first counts."""
    labels = {name: recorder.labels.get(id(tensor), name) for name, (tensor, _) in recorder.inputs.items()}
    placed: dict[str, str] = {}
    for key, lying in placements.items():
        if isinstance(key, torch.Tensor):
            names = [name for name, (tensor, _) in recorder.inputs.items() if tensor is key]
        else:
            names = [name for name, label in labels.items() if fnmatch.fnmatchcase(label, key)]
        if not names:
            shown = f"a tensor of shape {list(key.shape)}" if isinstance(key, torch.Tensor) else f"'{key}'"
            nearest = difflib.get_close_matches(shown, labels.values(), n=8, cutoff=0)
            raise ValueError(f"placements names {shown}, which the function does not use; it uses {', '.join(nearest)}")
        placed = dict.fromkeys(names, _spelled(lying)) | placed
    return placed


def _declaration(values: torch.Tensor, placements: str | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": list(values.shape), "dtype": dtype_name(values.dtype)}
    if placements:
        entry["placements"] = placements
    if values.numel() > _MAX_LISTED_VALUES and values.is_floating_point():
        low, high = values.min().item(), values.max().item()
        if low < high and math.isfinite(high - low):
            return entry | {"range": [low, high]}
    return entry | {"values": plain_json(values.flatten().tolist())}


def _mesh_entry(mesh: Any) -> Any:
    if isinstance(mesh, DeviceMesh):
        return dict(zip(mesh.mesh_dim_names, mesh.shape)) if mesh.mesh_dim_names else list(mesh.shape)
    return dict(mesh) if isinstance(mesh, Mapping) else [mesh] if isinstance(mesh, int) else list(mesh)


def export(
    fn: Callable[..., Any],
    inputs: Any,
    mesh: int | Sequence[int] | Mapping[str, int] | DeviceMesh,
    placements: Mapping[Any, Any] | Sequence[Any] | None = None,
    *,
    rules: str = "shardsim",
    backward: bool = True,
    name: str | None = None,
) -> Exported:
    """Runs `fn` once on plain tensors, and records its ATen calls as a scenario.

    Args:
        fn: A module, or any function: a training step may call `backward` and an optimizer.
        inputs: Its arguments: a tuple, a dict of keywords, or a single tensor.
        mesh: Sizes, as in a scenario.
        placements: Where tensors lie; the others are replicated. A key is a tensor, the name of an argument or
            of a module's parameter, or a pattern such as `"layers.*.weight"`. Or one entry for each of `inputs`.
        rules: `"shardsim"`, or `"dtensor"` for the strategies that the installed DTensor would choose.
        backward: Whether to differentiate the results, if `fn` does not run backward itself.
        name: The scenario's name.
    """
    if rules not in ("shardsim", "dtensor"):
        raise ValueError(f"rules must be 'shardsim' or 'dtensor', not {rules!r}")
    kwargs = dict(inputs) if isinstance(inputs, Mapping) else {}
    args = () if kwargs else tuple(inputs) if isinstance(inputs, (list, tuple, Mapping)) else (inputs,)
    if placements is not None and not isinstance(placements, Mapping):
        given = [*args, *kwargs.values()]
        if isinstance(placements, str) or len(placements) != len(given):
            raise ValueError(f"placements must be a dict, or a list with one entry for each of the {len(given)} inputs")
        placements = {tensor: lying for tensor, lying in zip(given, placements) if lying is not None}

    recorder = Recorder()
    _label_inputs(recorder, fn, args, kwargs)
    with _labelling_modules(recorder), _private.Intercept(recorder.record):
        result = fn(*args, **kwargs)
    if backward:
        _differentiate(recorder, result)
    if not recorder.lines:
        raise ValueError("the function ran no tensor op")

    placed, entry = _place(recorder, placements or {}), _mesh_entry(mesh)
    scenario = {
        "name": name or getattr(fn, "__name__", type(fn).__name__),
        "mesh": entry,
        "tensors": {name: _declaration(values, placed.get(name)) for name, (_, values) in recorder.inputs.items()},
        "program": recorder.lines,
    }
    if rules == "dtensor":
        sizes = tuple(entry.values() if isinstance(entry, dict) else entry)
        ops = [TorchOp(op, sizes) for op in recorder.ops]
    else:
        ops = [TorchOp(op) for op in recorder.ops if _engine.built_in_traits(str(op)) is None]
    return Exported(scenario, ops, recorder.locations)
