"""The private interfaces of PyTorch that `verify` needs: first for watching values, then for running ranks."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch._C import _distributed_c10d
from torch.distributed import distributed_c10d
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.algorithms import Join
from torch.distributed.fsdp import FSDPModule, _init_utils
from torch.distributed.pipelining.stage import _PipelineStageBase as PipelineStageBase
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding
from torch.distributed.tensor.placement_types import _MaskPartial
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel.distributed import _DDPJoinHook as DDPJoinHook
from torch.utils import _python_dispatch
from torch.utils._device import DeviceContext, _device_constructors
from torch.utils._python_dispatch import TorchDispatchMode

from ..torch._private import Intercept, spell
from .records import Ranks, Spread

__all__ = ["DDPJoinHook", "DeviceContext", "PipelineStageBase"]

#: The attributes under which wrappers hold the user's module.
WRAPPED = {"module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}
#: The methods in which `torch.distributed.pipelining` runs a stage on dummies.
DRY_RUNS = {"_forward_metadata_inference", "_backward_metadata_inference", "_shape_inference"}
_PLAIN = (torch.Tensor, nn.Parameter)
_HANDLED = set(DTensor._op_dispatcher._custom_op_handlers)


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Ops on plain tensors that no mode, transform, autocast or autograd notices."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableAutocast(),
        torch._C._DisableFuncTorch(),
        torch.no_grad(),
    ):
        yield


def local_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """The plain tensor with this rank's values, or None if there are none to read. It waits for a collective."""
    if isinstance(tensor, DTensor):
        return local_of(tensor._local_tensor) if tensor.device_mesh.get_coordinate() is not None else None
    if isinstance(tensor, AsyncCollectiveTensor):
        with torch.no_grad():
            return local_of(tensor.trigger_wait())
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_nested or tensor.is_quantized:
        return None
    if type(tensor) not in _PLAIN and _python_dispatch.is_traceable_wrapper_subclass(tensor):
        return None
    if isinstance(tensor, torch._subclasses.FakeTensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return None
    # FSDP frees the storage of gathered weights, and keeps their shape.
    is_freed = tensor.layout == torch.strided and tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0
    return None if is_freed else tensor


@functools.lru_cache(maxsize=64)
def ranks_of(mesh: Any) -> Ranks:
    with _python_dispatch._disable_current_modes():
        return tuple(mesh.mesh.flatten().tolist())


def spread_of(tensor: DTensor) -> Spread:
    mesh = tensor.device_mesh
    return Spread(tuple(tensor.shape), tuple(map(spell, tensor.placements)), tuple(mesh.shape), ranks_of(mesh))


def apply_pending_masks(tensor: DTensor, copy: torch.Tensor) -> bool:
    """Zeroes the rows that a vocabulary-parallel look-up leaves to other ranks. False if its mask is used up."""
    for placement in tensor.placements:
        if isinstance(placement, _MaskPartial):
            mask = placement.mask_buffer.data
            if mask is None or mask.shape != copy.shape[: mask.ndim]:
                return False
            copy[mask] = 0
    return True


def has_lent_handler(op: Any) -> bool:
    """Whether a context, such as `loss_parallel`, has put a handler of its own in the op's place."""
    return op in DTensor._op_dispatcher._custom_op_handlers and op not in _HANDLED


def written_arguments(op: Any) -> list[tuple[int, str]]:
    """The position and the name of each."""
    arguments = enumerate(op._schema.arguments)
    return [(i, argument.name) for i, argument in arguments if argument.alias_info and argument.alias_info.is_write]


def version_of(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def own_weights(module: nn.Module) -> Iterator[tuple[str, torch.Tensor, bool]]:
    """Name, tensor, and whether it is a buffer."""
    for table, is_buffer in ((module._parameters, False), (module._buffers, True)):
        yield from ((name, tensor, is_buffer) for name, tensor in table.items() if tensor is not None)


def children_of(module: nn.Module) -> dict[str, nn.Module]:
    """Unlike `named_children`, with repeats, and also of a module whose constructor has failed."""
    return {name: child for name, child in vars(module).get("_modules", {}).items() if child is not None}


def sharded_by_fsdp(module: nn.Module) -> dict[int, torch.Tensor]:
    """The lasting parameters, by the id of the gathered ones that stand in for them until the next backward pass."""
    groups = module._get_fsdp_state()._fsdp_param_groups if isinstance(module, FSDPModule) else []
    kept = (one for group in groups for one in group.fsdp_params if hasattr(one, "_unsharded_param"))
    return {id(one._unsharded_param): one.sharded_param for one in kept}


def replicated_by(module: nn.Module) -> tuple[Ranks, set[str]]:
    """For DistributedDataParallel, its ranks and the names that it leaves alone."""
    if not isinstance(module, nn.parallel.DistributedDataParallel) or not dist.is_initialized():
        return (), set()
    try:
        return tuple(dist.get_process_group_ranks(module.process_group)), set(module.parameters_to_ignore)
    except (AttributeError, KeyError):  # It is still being built, or its group is destroyed.
        return (), set()


def scaler_hint(optimizer: torch.optim.Optimizer, name: str) -> torch.Tensor | None:
    """The `found_inf` or `grad_scale` on which a `GradScaler` leaves a fused optimizer to act by itself."""
    return getattr(optimizer, name, None) if getattr(optimizer, "_step_supports_amp_scaling", False) else None


def overflow_flags(scaler: Any, optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    """Not 0 if a `GradScaler` found gradients that are not finite. There are none until it has looked."""
    return list(scaler._found_inf_per_device(optimizer).values())


def uses_batch_statistics(module: nn.Module) -> bool:
    return isinstance(module, _BatchNorm) and (module.training or module.running_mean is None)


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def is_transformed() -> bool:
    """Inside `torch.func.grad`, `vmap` or their like, where tensors have no values to read."""
    return bool(torch._C._are_functorch_transforms_active())


def is_traced() -> bool:
    """Whether the code runs to be exported or compiled, on tensors without values."""
    return bool(torch.compiler.is_compiling() or torch.fx._symbolic_trace.is_fx_symbolic_tracing())


def number_of(node: Any) -> int:
    """Nodes count up as they are made. Those that accumulate a leaf's gradient have a huge number."""
    return int(node._sequence_nr())


class _Watch(Intercept):
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


def intercept_from_now_on(handler: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]) -> None:
    """Puts a mode under all that are active, so that those can still be left."""
    with _python_dispatch._disable_current_modes():
        _python_dispatch._push_mode(_Watch(handler))


# Running ranks.

#: From 2.14 on. Before, the c10d ops get kernels that call the backend.
_TAKES_PYTHON_BACKENDS = torch.__version__ >= "2.14.0a0"
BackendBase: Any = (
    _distributed_c10d.Backend if _TAKES_PYTHON_BACKENDS else type("Backend", (), {"__init__": lambda *_: None})
)

_CALL_PLUMBING = tuple(
    os.path.join(os.path.dirname(torch.__file__), *name.split("/"))
    for name in ("distributed/distributed_c10d.py", "distributed/c10d_logger.py", "overrides.py", "utils/_device.py")
)


def preload() -> None:
    """Imports, once for all ranks, what each would at its first optimizer or distributed tensor."""
    for name in ("_dynamo", "distributed.tensor.parallel", "distributed.fsdp", "distributed.checkpoint.state_dict"):
        importlib.import_module(f"torch.{name}")
    # `init_process_group` does this, and in each rank would copy the pages of all that is freed.
    torch._dynamo.trace_rules.clear_lru_cache()


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill a stretch of memory, in whatever order."""
    return bool(tensor.is_contiguous() or torch.ops.aten.is_non_overlapping_and_dense(tensor))


def is_call_plumbing(file: str) -> bool:
    """Whether the file stands between a script's call of a collective and the process group."""
    return file in _CALL_PLUMBING or file.endswith("typing_extensions.py")


def plain_tensor(tensor: torch.Tensor) -> torch.Tensor | None:
    """The tensor that holds the elements, if one is known."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    return None if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python) else tensor


def device_factories() -> set[Callable[..., Any]]:
    """PyTorch remembers them by identity, so this must be called before they are wrapped."""
    return set(_device_constructors())


def intercept_groups(
    rendezvous: Callable[..., Any],
    announce: Callable[[int, int | None, Sequence[int], str], None],
    make_backend: Callable[[Sequence[int], str], Any],
) -> None:
    """Gives every real process group `make_backend(ranks, name)`, after `announce(size, position, ranks, name)`."""
    make = distributed_c10d._new_process_group_helper
    # PyTorch's C++ holds a backend without keeping its Python half alive.
    made: list[Any] = []
    by_name: dict[str, Any] = {}

    def create(options: Any, _: object) -> Any:
        made.append(make_backend(options.global_ranks_in_group, options.group_id))
        by_name[options.group_id] = made[-1]
        if _TAKES_PYTHON_BACKENDS:
            return made[-1]
        fake = _distributed_c10d.FakeProcessGroup
        return fake._create_internal(options.group_rank, options.group_size, fake.Options())

    @functools.wraps(make)
    def make_group(
        size: int, position: int | None, ranks: list[int], backend: str, store: Any, name: str, **options: Any
    ) -> Any:
        if backend == "fake":
            return make(size, position, ranks, backend, store, name, **options)
        announce(size, position, ranks, name)
        options |= {"device_id": None, "backend_options": None}
        group, own_store = make(size, position, ranks, dist.Backend("shardsim"), store, name, **options)
        if isinstance(group, dist.ProcessGroup):
            # The name by which libraries know that tensors stay on the CPU.
            distributed_c10d._world.pg_map[group] = dist.Backend("gloo"), own_store
        return group, own_store

    dist.Backend.register_backend("shardsim", create, extended_api=True, devices=["cpu"])
    distributed_c10d._new_process_group_helper = make_group
    distributed_c10d.rendezvous = dist.rendezvous = rendezvous
    distributed_c10d.default_pg_nccl_timeout = distributed_c10d.default_pg_timeout
    if not _TAKES_PYTHON_BACKENDS:
        made.append(_serve_by_kernels(lambda group: by_name[group.group_name]))


#: For each c10d op: the backend's method, and the op's arguments that it takes before the options.
_KERNELS = {
    "allreduce_": "allreduce tensors",
    "allreduce_coalesced_": "allreduce tensors",
    "broadcast_": "broadcast tensors",
    "reduce_": "reduce tensors",
    "allgather_": "allgather output_tensors input_tensors",
    "_allgather_base_": "all_gather_single output_tensor input_tensor",
    "allgather_coalesced_": "allgather_coalesced output_lists input_list",
    "allgather_into_tensor_coalesced_": "all_gather_single_coalesced outputs inputs",
    "gather_": "gather output_tensors input_tensors",
    "scatter_": "scatter output_tensors input_tensors",
    "reduce_scatter_": "reduce_scatter output_tensors input_tensors",
    "_reduce_scatter_base_": "reduce_scatter_single output_tensor input_tensor",
    "reduce_scatter_tensor_coalesced_": "reduce_scatter_single_coalesced outputs inputs",
    "alltoall_": "alltoall output_tensors input_tensors",
    "alltoall_base_": "all_to_all_single output input output_split_sizes input_split_sizes",
    "send": "send tensors dst tag",
    "recv_": "recv tensors src tag",
    "recv_any_source_": "recv_anysource tensors tag",
    "barrier": "barrier",
    "monitored_barrier_": "barrier",
}


def _serve_by_kernels(backend_of: Callable[[Any], Any]) -> object:
    """Gives what keeps the kernels registered."""

    def kernel(schema: Any, method: str, names: list[str], *arguments: Any) -> Any:
        given = dict(zip((argument.name for argument in schema.arguments), arguments))
        backend = backend_of(dist.ProcessGroup.unbox(given["process_group"]))
        op = dist.ReduceOp.RedOpType(given["reduce_op"].op()) if "reduce_op" in given else None
        options = (
            []
            if "tag" in given
            else [SimpleNamespace(reduceOp=SimpleNamespace(op=op), rootRank=given.get("root_rank"))]
        )
        work = getattr(backend, method)(*(given[name] for name in names), *options)
        # A caller in Python is given the backend's own handle. One in C++ can only be given a finished one.
        future = torch.futures.Future()
        future.set_result([] if backend.hooks.hands_over(work) else work.result())
        handle = _distributed_c10d._create_work_from_future(future).boxed()
        return (None, handle, (arguments[0], handle))[len(schema.returns)]

    library = torch.library.Library("c10d", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That they replace PyTorch's own.
        for name, call in _KERNELS.items():
            method, *names = call.split()
            serve = functools.partial(kernel, getattr(torch.ops.c10d, name).default._schema, method, names)
            for key in ("CPU", "SparseCPU") if name == "allreduce_" else ("CPU",):
                library.impl(name, serve, key, allow_override=True)
    dist.ProcessGroup._start_coalescing = lambda group, device: backend_of(group).start_coalescing()
    dist.ProcessGroup._end_coalescing = lambda group, device: backend_of(group).end_coalescing()
    return library


def allow_every_ddp_hook() -> None:
    """DDP refuses those that compress to bfloat16 unless it has NCCL."""
    check = nn.parallel.DistributedDataParallel._check_comm_hook
    nn.parallel.DistributedDataParallel._check_comm_hook = lambda ddp, hook: (
        "bf16" in getattr(hook, "__name__", "") or check(ddp, hook)
    )


def allow_fsdp_to_broadcast() -> None:
    """It refuses `sync_module_states` on the CPU, which NCCL could not send from."""
    _init_utils._check_module_states_for_sync_module_states = lambda states: None


def shard_attention_on_cpu(on_sharded_sequence: Callable[[], None]) -> None:
    """DTensor has rules for the GPU's fused attention alone. These keep batch and heads sharded, as those do."""
    aten = torch.ops.aten

    def rules_for(op: Any, outputs: int) -> None:
        def rules(*arguments: Any, **options: Any) -> list[tuple[list[Any], list[Any]]]:
            if any(placement.is_shard(2) for placement in arguments[0].placements):
                on_sharded_sequence()
            given = [*arguments, *(value for value in options.values() if hasattr(value, "placements"))]

            def placed(value: Any, placement: Any) -> Any:
                if not hasattr(value, "placements"):
                    return None
                is_broadcast = placement.is_shard() and (value.ndim < 3 or value.shape[placement.dim] == 1)
                return Replicate() if is_broadcast else placement

            dims = [dim for dim in (0, 1) if all(tensor.shape[dim] > 1 for tensor in arguments[:3])]
            choices = [Replicate(), *map(Shard, dims)]
            return [([choice] * outputs, [placed(value, choice) for value in given]) for choice in choices]

        if op not in DTensor._op_dispatcher.sharding_propagator.op_strategy_funcs:
            register_sharding(op)(rules)

    rules_for(aten._scaled_dot_product_flash_attention_for_cpu.default, 2)
    rules_for(aten._scaled_dot_product_flash_attention_for_cpu_backward.default, 3)


def save_checkpoints_at_once() -> None:
    """`async_save` would make its collectives on another thread or in another process, in an order left to chance."""
    from torch.distributed.checkpoint import state_dict_saver

    class Executor(state_dict_saver._ThreadBasedAsyncCheckpointExecutor):
        def execute_save(self, *arguments: Any, **options: Any) -> Any:
            future = super().execute_save(*arguments, **options)
            future.exception()
            return future

    state_dict_saver._ThreadBasedAsyncCheckpointExecutor = Executor
    state_dict_saver._ProcessBasedAsyncCheckpointExecutor = Executor


def count_joined_ranks_at_once() -> None:
    """DDP keeps the handle of that count in C++ alone, where a handle made in Python would never complete."""
    notify = Join.notify_join_context

    def finished(joinable: Any) -> Any:
        work = notify(joinable)
        return work and _distributed_c10d._create_work_from_future(work.get_future())

    Join.notify_join_context = staticmethod(finished)


@functools.cache
def _uses(op: Any) -> list[tuple[int, str, bool]]:
    """The position and name of each argument whose elements the op touches, and whether it writes them."""
    name = op._schema.name.partition("::")[2]
    only_metadata = name.endswith("_like") or name.startswith(("new_", "is_", "sym_", "_has_", "_unsafe_view"))
    if op.namespace in ("c10d", "prim") or op.is_view or torch.Tag.inplace_view in op.tags or only_metadata:
        return []
    arguments = enumerate(op._schema.arguments)
    return [(i, a.name, bool(a.alias_info and a.alias_info.is_write)) for i, a in arguments if "Tensor" in str(a.type)]


class OpObserver(TorchDispatchMode):
    """Shows `check` the tensors of each op, and whether they are written, for as long as `wanted()`.

    That time does not nest with the script's own modes, so this one is slipped in below them. Nor does it nest with
    autograd, which runs each node under the modes that `backward` was called with.
    """

    supports_higher_order_operators = True

    def __init__(
        self, check: Callable[[Sequence[tuple[torch.Tensor, bool]]], None], wanted: Callable[[], bool]
    ) -> None:
        super().__init__()
        self._check, self._wanted = check, wanted
        self._in_op = False
        #: The latest backward pass, and those of its nodes that call `update`.
        self._hooked: tuple[int, set[Any]] = (-1, set())
        self._hooks: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._wanted() and isinstance(op, torch._ops.OpOverload):
            operands = []
            for position, name, written in _uses(op):
                given = args[position] if position < len(args) else kwargs.get(name)
                tensors = given if isinstance(given, (list, tuple)) else [given]
                operands += [(tensor, written) for tensor in tensors if isinstance(tensor, torch.Tensor)]
            self._check(operands)
        before, self._in_op = self._in_op, True
        try:
            return op(*args, **kwargs)
        finally:
            self._in_op = before

    def install(self) -> None:
        run_backward = torch.autograd._engine_run_backward

        def run_backward_and_update(*arguments: Any, **options: Any) -> Any:
            try:
                return run_backward(*arguments, **options)
            finally:
                if torch._C._current_graph_task_id() < 0:
                    self._unhook()
                self.update()

        torch.autograd._engine_run_backward = run_backward_and_update

    def update(self) -> None:
        """Call it when `wanted()` may have changed."""
        if self._in_op:
            return
        count = torch._C._len_torch_dispatch_stack()
        present = any(torch._C._get_dispatch_stack_at(position) is self for position in range(count))
        if present != self._wanted():
            others = [torch._C._pop_torch_dispatch_stack(None) for _ in range(count)]
            for mode in [*([] if present else [self]), *(mode for mode in reversed(others) if mode is not self)]:
                torch._C._push_on_torch_dispatch_stack(mode)
        if self._wanted() and (node := torch._C._current_autograd_node()) is not None:
            self._hook_nodes_after(node)

    def _hook_nodes_after(self, node: Any) -> None:
        if self._hooked[0] != torch._C._current_graph_task_id():
            self._hooked = (torch._C._current_graph_task_id(), set())
        seen, waiting = self._hooked[1], [node]
        while waiting:
            for following, _ in waiting.pop().next_functions:
                if following is not None and following not in seen:
                    seen.add(following)
                    waiting.append(following)
                    self._hooks.append(following.register_prehook(lambda _: self.update()))

    def _unhook(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        self._hooked = (-1, set())
