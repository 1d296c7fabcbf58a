"""Turns a PyTorch module or training step into a scenario."""

from __future__ import annotations

import inspect
import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch.distributed.device_mesh import DeviceMesh

from .. import _engine, commands
from ..results import Explanation, Plan, RunResult, Unchecked, plain_json
from . import _private
from .following import Follower
from .kernels import Choices, TorchOp
from .meta import fused_attention
from .native import dtype_name
from .placing import Activations, fitted, place_inputs, spell_keyed
from .steps import Location, Operation
from .tracing import Recorder

#: A larger tensor of floats is exported as the range of its values.
_MAX_LISTED_VALUES = 1 << 16

R = TypeVar("R", RunResult, Explanation)


@dataclass(frozen=True, repr=False)
class Exported:
    """A traced scenario. `shardsim.run` and `shardsim.explain` take it as it is."""

    scenario: dict[str, Any]
    #: The ops that run through PyTorch, or under DTensor's choices.
    ops: list[TorchOp]
    #: For each line of the program, from line 1.
    locations: list[Location]
    #: What a run does not judge.
    unchecked: list[Unchecked] = field(default_factory=list)
    #: What the model calls each of the scenario's tensors.
    names: dict[str, str] = field(default_factory=dict)
    rules: str = "shardsim"
    #: Whether some inputs had no values.
    on_meta: bool = False

    def run(self, **options: Any) -> RunResult:
        """Takes the options of `shardsim.run`."""
        return commands.run(self, **options)[0]

    def location(self, result: RunResult) -> Location | None:
        """Where in Python the result's failure is."""
        return self.locations[result.failure.line - 1] if result.failure and result.failure.line else None

    def _named(self, text: str) -> str:
        text = text.replace("dtensor.raises.default: ", "")
        return re.sub(r"(?<![\w./])\w+(?![\w./(=])", lambda word: self.names.get(word[0], word[0]), text)

    def in_models_terms(self, result: R) -> R:
        """The result with the model's names for the scenario's, and with its failure's place in Python."""
        result = replace(result, report=self._named(result.report), reason=self._named(result.reason))
        if isinstance(result, Plan):
            placements = {
                self.names.get(name, name): tuple(map(_private.placement_from, lying))
                for name, lying in result.placements.items()
            }
            return replace(result, placements=placements)
        if isinstance(result, RunResult) and (failure := result.failure):
            at = self.location(result)
            place = f"{at.file}:{at.line}" if at else ""
            named = replace(
                failure, message=self._named(failure.message), text=self._named(failure.text), location=place
            )
            return replace(
                result, failure=named, report=re.sub(r"<export \d+>\.json:\d+", lambda _: place, result.report)
            )
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the scenario as JSON. The `shardsim` command runs it if it needs none of `ops`.

        A file cannot hold DTensor's choices, so a program that fails under them is refused.
        """
        if self.rules == "dtensor":
            result = commands.explain(self)[0] if self.on_meta else self.run()
            if result.status == "fail":
                raise ValueError(
                    "a saved scenario runs under shardsim's strategies, and would lose this failure under "
                    f"DTensor's: {result.headline}"
                )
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
            recorder.label(value, name)
        elif isinstance(value, (Mapping, list, tuple)):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                label(f"{name}.{key}", item)

    for name, value in named.items():
        label(name, value)


def _differentiate(recorder: Recorder, result: Any) -> list[torch.Tensor | None]:
    """Runs backward from the results, unless the function has done so."""
    results = [t for t in _private.leaves(result) if isinstance(t, torch.Tensor) and t.grad_fn is not None]
    sources = {id(given.tensor): given.tensor for given in recorder.inputs.values() if given.tensor.requires_grad}
    if not results or not sources or any(step.location.backward for step in recorder.steps):
        return []
    draw = torch.Generator().manual_seed(0)

    def gradient(of: torch.Tensor) -> torch.Tensor:
        if of.is_meta or of.ndim == 0:
            return torch.ones_like(of, memory_format=torch.contiguous_format)
        return torch.randn(of.shape, dtype=of.dtype, generator=draw, device="cpu").to(of.device)

    gradients = [gradient(tensor) for tensor in results]
    for index, tensor in enumerate(gradients):
        recorder.label(tensor, f"grad_output{index or ''}")
    with _private.Intercept(recorder.record):
        return list(torch.autograd.grad(results, list(sources.values()), gradients, allow_unused=True))


def _declaration(values: torch.Tensor, placements: str | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": list(values.shape), "dtype": dtype_name(values.dtype)}
    if placements:
        entry["placements"] = placements
    if values.is_meta:
        # Integers may be indices, and these fit nearly any table.
        return entry | {"range": [0, 2]} if "int" in entry["dtype"] else entry
    is_large = values.numel() > _MAX_LISTED_VALUES
    if values.is_complex():
        values = torch.view_as_real(values.resolve_conj())
    elif is_large and values.is_floating_point():
        low, high = (bound.item() for bound in (values.float() if values.itemsize == 1 else values).aminmax())
        if low < high and math.isfinite(high - low):
            return entry | {"range": [low, high]}
    return entry | {"values": plain_json(values.flatten().tolist())}


def _views_that_lose_writes(recorder: Recorder) -> list[Unchecked]:
    """A view op that shardsim lacks gives a copy."""
    found: dict[str, Unchecked] = {}
    for step in recorder.steps:
        if isinstance(step, Operation) and step.reads and step.results and not step.call.written:
            op, storage = str(step.call.op), recorder.storages[step.results[0]]
            is_written_view = storage is recorder.storages[step.reads[0]] and storage in recorder.written
            if is_written_view and _engine.built_in_traits(op) is None:
                reason = f"shardsim lacks this view, so it and its base miss each other's writes ({step.location})"
                found.setdefault(op, Unchecked(op, reason))
    return list(found.values())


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
    activations: Mapping[str, Any] | None = None,
) -> Exported:
    """Runs `fn` once on plain or meta tensors, and records its ATen calls as a scenario.

    Args:
        fn: A module, or any function: a training step may call `backward` and an optimizer.
        inputs: Its arguments: a tuple, a dict of keywords, or a single tensor.
        mesh: Sizes, as in a scenario.
        placements: Where tensors lie; the others are replicated. A key is a tensor, the name of an argument or
            of a module's parameter, or a pattern such as `"layers.*.weight"`. Or one entry for each of `inputs`.
        rules: `"shardsim"`, or `"dtensor"` for the strategies that the installed DTensor would choose.
        backward: Whether to differentiate the results, if `fn` does not run backward itself.
        name: The scenario's name.
        activations: Where the outputs of modules lie, by their names or by patterns; `NAME.input` is an input.
    """
    _private.require_version()
    if rules not in ("shardsim", "dtensor"):
        raise ValueError(f"rules must be 'shardsim' or 'dtensor', not {rules!r}")
    kwargs = dict(inputs) if isinstance(inputs, Mapping) else {}
    args = () if kwargs else tuple(inputs) if isinstance(inputs, (list, tuple, Mapping)) else (inputs,)
    if placements == "any":
        placements = {"*": "any"}
    if placements is not None and not isinstance(placements, Mapping):
        given = [*args, *kwargs.values()]
        if isinstance(placements, str) or len(placements) != len(given):
            raise ValueError(f"placements must be a dict, or a list with one entry for each of the {len(given)} inputs")
        placements = {tensor: lying for tensor, lying in zip(given, placements) if lying is not None}

    entry = _mesh_entry(mesh)
    sizes = tuple(
        size["size"] if isinstance(size, Mapping) else size
        for size in (entry.values() if isinstance(entry, dict) else entry)
    )

    recorder = Recorder()
    _label_inputs(recorder, fn, args, kwargs)
    keyed = spell_keyed(placements or {}, recorder)
    hooks = Activations(recorder, activations or {}, sizes, moves_gradients=rules == "dtensor")
    # oneDNN's LSTM is one op with an opaque workspace. Without it, the cell is made of ops that can be sharded.
    onednn_off = torch.backends.mkldnn.flags(enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None)
    with hooks.applied(), fused_attention(), onednn_off:
        with _private.Intercept(recorder.record):
            result = fn(*args, **kwargs)
        gradients = _differentiate(recorder, result) if backward else []
    if not recorder.steps:
        raise ValueError("the function ran no tensor op")
    recorder.check_shared_inputs()
    hooks.check_all_used()

    inputs, texts = recorder.inputs, place_inputs(recorder, keyed)
    # `any` is left for `shardsim plan` to choose.
    fixed = {name: text for name, text in texts.items() if text != "any" or rules == "dtensor"}
    placed = {name: fitted(text, inputs[name].values, sizes, inputs[name].label) for name, text in fixed.items()}
    used = dict.fromkeys(step.call.op for step in recorder.steps if isinstance(step, Operation))
    unchecked = _views_that_lose_writes(recorder)
    if rules == "dtensor":
        choices = Choices(sizes)
        outlasting = _private.leaves(
            [result, gradients, [one.tensor.grad for one in inputs.values() if one.tensor.is_leaf]]
        )
        follower = Follower(recorder, placed, {*inputs, *recorder.names_if_known(outlasting)}, choices)
        lines, unchecked = follower.lines, unchecked + follower.unchecked
        ops = [TorchOp(op, sizes, choices) for op in used]
    else:
        lines = [step.line for step in recorder.steps]
        ops = [TorchOp(op) for op in used if _engine.built_in_traits(str(op)) is None]
    names = {name: given.label for name, given in inputs.items()}
    scenario = {
        "name": name or getattr(fn, "__name__", type(fn).__name__),
        "mesh": entry,
        "tensors": {name: _declaration(given.values, texts.get(name)) for name, given in inputs.items()},
        "program": [str(line) for line in lines],
        "meta": {"names": names},
    }
    on_meta = any(given.values.is_meta for given in inputs.values())
    return Exported(scenario, ops, [line.location for line in lines], unchecked, names, rules, on_meta)
