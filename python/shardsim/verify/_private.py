"""The private interfaces of PyTorch that watching a script needs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.placement_types import _MaskPartial
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils import _python_dispatch

from ..torch._private import Intercept, spell
from .records import Ranks, Spread

#: The attributes under which wrappers hold the user's module.
WRAPPED = {"module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}
#: The methods in which `torch.distributed.pipelining` runs a stage on dummies.
DRY_RUNS = {"_forward_metadata_inference", "_backward_metadata_inference", "_shape_inference"}
_PLAIN = (torch.Tensor, nn.Parameter)
_HANDLED = set(DTensor._op_dispatcher._custom_op_handlers)


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Ops on plain tensors that no mode, autocast or autograd notices."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableAutocast(),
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


def uses_batch_statistics(module: nn.Module) -> bool:
    return isinstance(module, _BatchNorm) and (module.training or module.running_mean is None)


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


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
