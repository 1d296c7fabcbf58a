"""Every use of PyTorch's private interfaces. Supporting a new PyTorch release means editing this file alone."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import logging
import math
import os
import sys
import types
import unittest
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from .nests import items_of, replace_items
from .traces import DeadEnd, Traces

TESTED_VERSIONS = ("2.14",)
#: These have all that is imported here, which is what `verify` needs.
_IMPORTABLE_VERSIONS = ("2.12", "2.13", *TESTED_VERSIONS)


def require_version(accepted: Sequence[str] = TESTED_VERSIONS) -> None:
    if ".".join(torch.__version__.split(".")[:2]) not in accepted and not os.environ.get("SHARDSIM_ANY_TORCH"):
        raise ImportError(
            f"shardsim reads DTensor's private interfaces and was tested with PyTorch {', '.join(TESTED_VERSIONS)}, "
            f"but {torch.__version__} is installed. Set SHARDSIM_ANY_TORCH=1 to try it anyway."
        )


require_version(_IMPORTABLE_VERSIONS)

import torch.distributed as dist
from torch._decomp import decomposition_table
from torch.distributed._local_tensor import LocalTensor, LocalTensorMode
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard, _sharding_prop, debug
from torch.distributed.tensor._decompositions import PlacementTrackingMode
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor._ops._math_ops import _NormPartial
from torch.distributed.tensor.placement_types import _MaskPartial, _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

Overload: TypeAlias = torch._ops.OpOverload
Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]
Rewritten: TypeAlias = tuple[Overload, tuple[Any, ...]]
#: A tensor's placement on each mesh axis, as shardsim spells them.
Placements: TypeAlias = tuple[str, ...]

STRIDED_SHARD_IMPORT = "from torch.distributed.tensor.placement_types import _StridedShard"
TO_COPY: Overload = torch.ops.aten._to_copy.default
#: The CPU's fused attention, and its backward.
CPU_ATTENTION: tuple[Overload, Overload] = (
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
)
_fake_tensor_log = logging.getLogger("torch._subclasses.fake_tensor")
_dispatcher: Any = DTensor._op_dispatcher
_propagator: Any = _dispatcher.sharding_propagator


def leaves(tree: Any) -> list[Any]:
    """The items of any nest of containers that PyTorch knows, such as a model's output."""
    return list(tree_leaves(tree))


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    return tree_map(change, tree)


def is_fsdp(module: torch.nn.Module) -> bool:
    return hasattr(module, "_is_fsdp_managed_module") or type(module).__name__ == "FullyShardedDataParallel"


@contextlib.contextmanager
def replaced_on_meta(op: Overload, kernel: Callable[..., Any]) -> Iterator[None]:
    """Gives a composite op another decomposition for tensors on the meta device."""
    with torch.library._scoped_library(op.namespace, "IMPL") as library:
        library.impl(op, kernel, "AutogradMeta")
        yield


def is_overload(value: object) -> bool:
    return isinstance(value, torch._ops.OpOverload)


def overload_behind(op: Any) -> Any:
    """The overload of a function made by `torch.library.custom_op`. Anything else stays."""
    return op._opoverload if isinstance(op, torch.library.CustomOpDef) else op


def custom_ops() -> list[Overload]:
    """Those made so far by `torch.library.custom_op`."""
    return [definition._opoverload for definition in torch._library.custom_ops.OPDEFS.values()]


def is_defined_by_pytorch(op: Overload) -> bool:
    """For one of `custom_ops`."""
    return str(torch._library.custom_ops.OPDEFS[op.name()]._init_fn.__module__).startswith("torch.")


def schema_of(op: Overload) -> Any:
    return op._schema


def is_composite(op: Overload) -> bool:
    """Whether autograd takes the op apart, so that DTensor sees it only in inference mode."""
    return bool(op._can_decompose())


def may_run_on_cpu(op: Overload) -> bool:
    return bool(torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU"))


_TABLES = {
    "handler": _dispatcher._custom_op_handlers,
    "one-axis rules": _propagator.op_single_dim_strategy_funcs,
    "strategy function": _propagator.op_strategy_funcs,
    "propagation rule": _propagator.op_to_rules,
}


def registration(op: Overload) -> tuple[str, object] | None:
    """The kind of the registration that takes effect for the op, and its function."""
    return next(((kind, table[op]) for kind, table in _TABLES.items() if op in table), None)


def registrations() -> dict[Overload, list[object]]:
    """For each op that DTensor registers, its function in each table."""
    return {op: [table.get(op) for table in _TABLES.values()] for listed in _TABLES.values() for op in listed}


def _cache_key_info(op: Overload) -> Any:
    return _propagator.op_to_schema_info.get(op) or _propagator.op_to_schema_info_for_single_dim_strategy.get(op)


def in_cache_key(op: Overload, position: int) -> bool:
    info, argument = _cache_key_info(op), op._schema.arguments[position]
    if info is None:
        return False
    return (
        argument.name in (info.static_kwargkey or ()) if argument.kwarg_only else bool(position >= info.static_argnum)
    )


def has_handler(op: Overload) -> bool:
    return op in _dispatcher._custom_op_handlers


def decomposed_ops() -> list[Overload]:
    return [op for op in decomposition_table if is_overload(op)]


def operator_database() -> Sequence[Any]:
    """PyTorch's operator samples. Raises ImportError where their test dependencies are missing."""
    stand_ins = {}
    if importlib.util.find_spec("expecttest") is None:  # Imported, but unused by the samples.
        stand_ins["expecttest"] = types.SimpleNamespace(ACCEPT=False, TestCase=unittest.TestCase)
    sys.modules.update(stand_ins)  # type: ignore[arg-type]
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    finally:
        for name in stand_ins:
            del sys.modules[name]
    return list(op_db)


def database_samples(entry: Any, dtype: torch.dtype, requires_grad: bool) -> Iterable[Any]:
    """Not through `entry.sample_inputs`, which walks the call stack and takes many times as long."""
    return entry.sample_inputs_func(entry, "cpu", dtype, requires_grad)


class Intercept(TorchDispatchMode):
    """While entered, `handler(op, args, kwargs)` runs in the place of each op."""

    def __init__(self, handler: Callable[[Overload, tuple[Any, ...], dict[str, Any]], Any]) -> None:
        super().__init__()
        self.handler = handler

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Spares importing the compiler.

    def __torch_dispatch__(self, func: Overload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handler(func, args, kwargs or {})


def newest_autograd_node() -> int:
    return int(torch._C._autograd._get_sequence_nr()) - 1


def running_autograd_node() -> int | None:
    node = torch._C._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


@functools.lru_cache(maxsize=256, typed=True)
def spell(placement: Placement) -> str:
    if isinstance(placement, _MaskPartial):
        return "MaskP"
    if isinstance(placement, _NormPartial):
        return f"_NormP({placement.norm_type:g})"
    if isinstance(placement, _StridedShard):
        return f"_S({placement.dim}, {placement.split_factor})"
    if isinstance(placement, Partial):
        return f"P({placement.reduce_op})"
    if not isinstance(placement, (Shard, Replicate)):
        raise TypeError(f"shardsim has no placement like {placement!r}")
    return f"S({placement.dim})" if isinstance(placement, Shard) else "R"


@functools.cache
def placement_from(text: str) -> Placement:
    kind, _, inner = text.rstrip(")").partition("(")
    if kind == "_S":
        dim, factor = inner.split(",")
        return _StridedShard(int(dim), split_factor=int(factor))
    if kind == "_NormP":
        return _NormPartial(float(inner))
    if kind == "MaskP":
        return _MaskPartial()
    return Shard(int(inner)) if kind == "S" else Partial(inner) if kind == "P" else Replicate()


@functools.cache
def _mesh_seen_by(rank: int, shape: tuple[int, ...]) -> DeviceMesh:
    # The names keep DTensor's caches from taking one rank's mesh for another's.
    names = tuple(f"axis{axis}_rank{rank}" for axis in range(len(shape)))
    ranks = torch.arange(math.prod(shape)).reshape(shape)
    return DeviceMesh("cpu", ranks, mesh_dim_names=names, _init_backend=False, _rank=rank)


def _specs(tree: Any) -> list[Any]:
    return list(items_of(DTensorSpec, tree))


def _spelled(spec: Any) -> Placements:
    return tuple(map(spell, spec.placements))


@dataclass
class Answer:
    """What DTensor does with one call on one rank."""

    #: Equal for two calls that share a cached answer.
    cache_key: object
    #: For each tensor argument, where it lies when the kernel runs. Indices to be masked count as `R`.
    inputs: tuple[Placements, ...]
    #: For each tensor result.
    outputs: tuple[Placements, ...]
    output_types: tuple[tuple[tuple[int, ...], torch.dtype], ...]
    #: The input placements of the other strategies that it weighed.
    alternatives: list[tuple[Placements, ...]]
    #: Whether the arguments or the masks depend on the rank.
    differs_by_rank: bool
    #: The op and positional arguments that run locally, where DTensor rewrites them. `...` stands for each tensor.
    rewritten: Rewritten | None
    _masks: list[tuple[int, int, Any]]
    _output_specs: list[Any]

    def mask_indices(self, pieces: list[torch.Tensor]) -> None:
        """Shifts the indices of a row-wise look-up into this rank's rows."""
        for slot, axis, spec in self._masks:
            spec.placements[axis].mask_buffer.refcount = 0
            pieces[slot] = spec.placements[axis]._partition_value(pieces[slot], spec.mesh, axis)

    def mask_results(self, results: Sequence[torch.Tensor]) -> None:
        """Zeroes the rows that `mask_indices` found to be another rank's."""
        for _, axis, spec in self._masks:
            for result, output in zip(results, self._output_specs):
                if output.placements[axis] == spec.placements[axis]:
                    spec.placements[axis].mask_buffer.apply_mask(result)


@contextlib.contextmanager
def _replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        setattr(owner, name, original)


def _remembering(answers: dict[object, Any], key: Callable[..., object], function: Callable[..., Any]) -> Any:
    def remembered(*args: Any) -> Any:
        asked = key(*args)
        if asked not in answers:
            try:
                answers[asked] = function(*args)
            except Exception as error:
                answers[asked] = error
        if isinstance(answer := answers[asked], Exception):
            raise answer.with_traceback(None)
        return answer

    return remembered


def _without_placements(schema: OpSchema) -> str:
    arguments = replace_items(DTensorSpec, lambda spec: spec.tensor_meta, (schema.args_schema, schema.kwargs_schema))
    return repr((schema.op, arguments))


def _like_the_first_spec(initialise: Any) -> Any:
    """A spec's other fields follow from its placements, so they are derived and validated once for each list."""
    derived: dict[object, dict[str, Any]] = {}

    def quicker(spec: Any, mesh: Any, placements: Any, tensor_meta: Any = None, *more: Any, **named: Any) -> None:
        key = tuple(placements), type(tensor_meta), more, *named.items()
        if (fields := derived.get(key)) is None:
            initialise(spec, mesh, key[0], tensor_meta, *more, **named)
            derived[key] = dict(vars(spec))
        else:
            vars(spec).update(fields, mesh=mesh, placements=key[0], tensor_meta=tensor_meta)

    return quicker


@contextlib.contextmanager
def quicker_propagation() -> Iterator[None]:
    """While it is entered, DTensor does once what it would repeat for each strategy or call, with the same result."""
    with (
        _replaced(DTensorSpec, "__init__", _like_the_first_spec),
        _replaced(OpSchema, "is_out_variant_op", functools.partial(_remembering, {}, lambda schema: schema.op)),
        _replaced(_sharding_prop, "FakeTensorMode", functools.cache),
    ):
        yield


def _noting_inputs(read: set[int], step: Any) -> Any:
    def noting(mode: Any, func: Overload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        specs = (getattr(tensor, "_spec", None) for tensor in items_of(torch.Tensor, (args, kwargs)))
        read.update(id(spec.tensor_meta) for spec in specs if spec)
        return step(mode, func, types, args, kwargs)

    return noting


def _run_decomposition(run: Any, schema: OpSchema, tried: Sequence[Placement | None], mesh: DeviceMesh) -> Any:
    read: set[int] = set()
    try:
        with _replaced(PlacementTrackingMode, "__torch_dispatch__", functools.partial(_noting_inputs, read)):
            return run(schema, tried, mesh)
    except Exception as error:
        # An input of the run shares its `tensor_meta` with the call's spec.
        inputs = enumerate(tree_leaves((schema.args_schema, schema.kwargs_schema)))
        return DeadEnd(
            error, tuple(at for at, one in inputs if isinstance(one, DTensorSpec) and id(one.tensor_meta) in read)
        )


def ordered_candidates() -> contextlib.AbstractContextManager[None]:
    """DTensor tries a decomposition's placements in the order of a set, so Python's hash seed would break its ties."""
    return _replaced(
        _propagator.decomp_strategy,
        "_get_candidate_placements",
        lambda candidates: lambda schema: sorted(candidates(schema), key=repr),
    )


class Oracle:
    """Asks DTensor's own propagator about one call under varying placements, past its cache."""

    def __init__(self, op: Overload, arguments: Arguments) -> None:
        self._op = op
        self._arguments = arguments
        self._answers: dict[object, Any] = {}
        # Its two slowest steps do not depend on where the inputs lie, so each is taken once.
        self._infer = functools.partial(_remembering, {}, _without_placements)
        self._traces: dict[str, Traces] = defaultdict(Traces)
        self._traced: tuple[OpSchema | None, Traces] = None, Traces()

    def _trace(self, run: Any, schema: OpSchema, tried: Sequence[Placement | None], mesh: DeviceMesh) -> Any:
        if self._traced[0] is not schema:  # Many placements are tried for one schema in a row.
            self._traced = schema, self._traces[_without_placements(schema)]
        return self._traced[1].result(tried, lambda: _run_decomposition(run, schema, tried, mesh))

    @property
    def traces(self) -> int:
        """How often DTensor has run the op's decomposition; it grows exponentially with the number of tensors."""
        return sum(map(len, self._traces.values()))

    def reusing_traces(self) -> contextlib.AbstractContextManager[None]:
        """While it is entered, DTensor runs no decomposition again that it has run for this call."""
        return _replaced(
            _propagator.decomp_strategy, "_propagate_through_decomp", lambda run: functools.partial(self._trace, run)
        )

    def _schema(self, mesh: DeviceMesh, placements: Sequence[Placements]) -> OpSchema:
        remaining = iter(placements)

        def spec(tensor: torch.Tensor) -> DTensorSpec:
            meta = TensorMeta(tensor.shape, tensor.stride(), tensor.dtype)
            return DTensorSpec(mesh, tuple(map(placement_from, next(remaining))), meta)

        args, kwargs = replace_items(torch.Tensor, spec, self._arguments)
        return OpSchema(self._op, args, kwargs, schema_info=_cache_key_info(self._op))

    def ask(self, mesh_shape: tuple[int, ...], placements: Sequence[Placements], rank: int = 0) -> Answer:
        """Raises what DTensor raises; NotImplementedError means that it has no strategy."""
        ask = _remembering(self._answers, lambda *question: question, self._ask)
        answer: Answer = ask(mesh_shape, tuple(placements), rank)
        return answer

    def _ask(self, mesh_shape: tuple[int, ...], placements: Sequence[Placements], rank: int) -> Answer:
        mesh = _mesh_seen_by(rank, mesh_shape)
        schema = self._schema(mesh, placements)
        alternatives: list[tuple[Placements, ...]] = []

        def note_and_select(select: Any, strategy: Any, asked: Any = None) -> Any:
            if asked is None or asked is schema:
                alternatives.extend(tuple(map(_spelled, one.input_specs or ())) for one in strategy.strategies)
            return select(strategy, asked)

        with (
            _replaced(
                _sharding_prop, "_select_min_cost_strategy", lambda select: functools.partial(note_and_select, select)
            ),
            _replaced(_propagator, "_propagate_tensor_meta_non_cached", self._infer),
            _replaced(_fake_tensor_log, "disabled", lambda _: True),  # It prints whatever it raises.
            self.reusing_traces(),
        ):
            sharding = _propagator.propagate_op_sharding_non_cached(schema)
        if schema.schema_info is None:  # A decomposed op gets its cache key when it is first asked about.
            schema = self._schema(mesh, placements)

        local = sharding.redistribute_schema if sharding.needs_redistribute else schema
        wanted = _specs(local.args_schema) + _specs(schema.kwargs_schema)  # Keyword arguments never move.
        inputs, masks = [list(_spelled(spec)) for spec in wanted], []
        for slot, (spec, given) in enumerate(zip(wanted, placements, strict=True)):
            for axis in range(len(mesh_shape)):
                if inputs[slot][axis] == "MaskP" != given[axis]:
                    inputs[slot][axis] = "R"
                    masks.append((slot, axis, spec))
        rewrites = sharding.use_val_from_redistribute_schema
        outputs = _specs(sharding.output_spec)
        return Answer(
            cache_key=schema,
            inputs=tuple(map(tuple, inputs)),
            outputs=tuple(map(_spelled, outputs)),
            output_types=tuple((tuple(spec.shape), spec.tensor_meta.dtype) for spec in outputs),
            alternatives=alternatives,
            differs_by_rank=rewrites or bool(masks),
            rewritten=(local.op, replace_items(DTensorSpec, lambda _: ..., local.args_schema)) if rewrites else None,
            _masks=masks,
            _output_specs=outputs,
        )


@functools.lru_cache(maxsize=1)
def _simulated_mesh(shape: tuple[int, ...]) -> DeviceMesh:
    if dist.is_initialized():
        dist.destroy_process_group()
    dist.init_process_group("fake", rank=0, world_size=math.prod(shape), store=FakeStore())
    return init_device_mesh("cpu", shape)


@contextlib.contextmanager
def simulated_ranks(shape: tuple[int, ...]) -> Iterator[DeviceMesh]:
    """Real DTensor, with all ranks in this process and an empty cache. Replaces the default process group."""
    mesh = _simulated_mesh(shape)
    debug._clear_sharding_prop_cache()
    with LocalTensorMode(math.prod(shape)):
        yield mesh


def on_ranks(pieces: Sequence[torch.Tensor]) -> torch.Tensor:
    return LocalTensor(dict(enumerate(pieces)))


def per_rank(tensor: torch.Tensor, ranks: int) -> list[torch.Tensor]:
    return list(tensor._local_tensors.values()) if isinstance(tensor, LocalTensor) else [tensor] * ranks
