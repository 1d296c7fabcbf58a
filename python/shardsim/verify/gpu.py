"""Lets a script that was written for GPUs run as it is: each rank's GPU is the CPU, and compiling is left out.

The user's own code is told that there are GPUs. PyTorch and other libraries are not, so they take their CPU paths.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.pipelining import Pipe

from . import _private, device_checks
from .link import Unsupported
from .places import is_machinery, is_user_file

_CPU = torch.device("cpu")
_MEMORY = 80 << 30
_CUDA_VERSION = "12.8"
_MORE_FACTORIES = "empty_like zeros_like ones_like full_like rand_like randn_like randint_like normal frombuffer"
#: Told of no GPU, these refuse to start or train each rank alone. Other libraries would choose the GPU's kernels.
_TRAINERS = re.compile(
    r"-packages/(accelerate/|lightning/|lightning_fabric/|pytorch_lightning/"
    r"|transformers/(train|.*:is_torch_bf16_gpu_available))"
)
_NEEDS_GPU = re.compile(
    r"Could not run '[^']+' with arguments from the '(CPU|CUDA)' backend|Torch not compiled with CUDA enabled"
    r"|Cannot access accelerator device|PyTorch is not linked with support for cuda|Found no NVIDIA driver"
    r"|SyncBatchNorm (expected input tensor to be on|layers only work with) GPU"
    r"|FlexAttention does not support backward on CPU"
    r"|Tried to instantiate dummy base class \w+|If capturable=True|tf32 requires Ampere|Cannot initialize CUDA"
    r"|cpu backend doesn't support events"
    r"|module 'torch._C' has no attribute '_(cuda|nccl)_\w+'"
    r"|No module named '(triton|flash_attn|apex|transformer_engine|xformers)'"
)


def missing_gpu_feature(error: BaseException) -> str | None:
    """Words for it, if the error comes from something that exists only on a GPU."""
    if found := _NEEDS_GPU.search(str(error)):
        return found[0]
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    demand = device_checks.demand_for_gpu(frame.f_code.co_filename, line)
    return demand and f"it checks `{demand}`"


def _is_gpu(device: object) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return device.type == "cuda" if isinstance(device, torch.device) else type(device) is int


def _on_cpu(device: Any) -> Any:
    if not _is_gpu(device):
        return device
    _imitate_gpu()
    return "cpu" if isinstance(device, str) else _CPU


@functools.cache
def _imitate_gpu() -> None:
    """What would be wrong for a script that has never named a GPU."""
    # A copy from a GPU does not follow later writes.
    _answer(torch.Tensor, "cpu", lambda tensor, **options: tensor.clone(**options))
    _private.shard_attention_on_cpu(_refuse_ring_attention)
    _private.allow_every_ddp_hook()
    _private.allow_fsdp_to_broadcast()


def _refuse_ring_attention() -> None:
    raise Unsupported("cannot run without a GPU: attention over a sharded sequence needs its fused kernels")


def _wrap(owner: Any, name: str, position: int | None = None, keyword: str = "device") -> None:
    """Makes a function take the CPU where its argument names a GPU."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def on_cpu(*arguments: Any, **options: Any) -> Any:
        if keyword in options:
            options[keyword] = _on_cpu(options[keyword])
        elif position is not None and position < len(arguments) and _is_gpu(arguments[position]):
            arguments = (*arguments[:position], _on_cpu(arguments[position]), *arguments[position + 1 :])
        options.pop("pin_memory", None)
        return original(*arguments, **options)

    setattr(owner, name, on_cpu)


def _is_users(caller: CodeType) -> bool:
    return is_user_file(caller.co_filename)


def _outside_pytorch(caller: CodeType) -> bool:
    return not is_machinery(caller.co_filename)


def _is_fsdp(caller: CodeType) -> bool:
    return "/torch/distributed/fsdp/" in caller.co_filename


def _is_trainer(caller: CodeType) -> bool:
    return bool(_TRAINERS.search(f"{caller.co_filename}:{caller.co_name}"))


def _answer(owner: Any, name: str, answer: Callable[..., Any], asks: Callable[[CodeType], bool] = _is_users) -> None:
    """Replaces a function for the callers that `asks` accepts."""
    if (original := getattr(owner, name, None)) is None:
        return

    @functools.wraps(original)
    def either(*arguments: Any, **options: Any) -> Any:
        return (answer if asks(sys._getframe(1).f_code) else original)(*arguments, **options)

    setattr(owner, name, either)


def _giving(value: object = None) -> Callable[..., Any]:
    return lambda *arguments, **options: value


class _Event:
    def __init__(self, *arguments: object, **options: object) -> None:
        self.record()

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return max((end._time - self._time) * 1000, 1e-6)

    wait = synchronize = _giving()
    query = _giving(True)


class _Stream(contextlib.nullcontext[None]):
    """All work is done at once, so there is never anything to wait for."""

    device, cuda_stream = _CPU, 0

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__()

    def record_event(self, event: _Event | None = None) -> _Event:
        return event or _Event()

    wait_stream = wait_event = synchronize = _giving()
    query = _giving(True)
    priority_range = staticmethod(_giving((0, -1)))


class _NcclOptions:
    def __init__(self, is_high_priority_stream: bool = False) -> None:
        self.is_high_priority_stream, self.config, self._timeout = is_high_priority_stream, SimpleNamespace(), None


def _place_tensors() -> None:
    names = {factory.__name__ for factory in _private.device_factories()} | set(_MORE_FACTORIES.split())
    for name in filter(functools.partial(hasattr, torch), names):
        _wrap(torch, name)
    for name in ("fftfreq", "rfftfreq"):
        _wrap(torch.fft, name)
    for name in ("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full", "new_tensor"):
        _wrap(torch.Tensor, name)
    for owner, name in ((torch.Tensor, "to"), (torch.nn.Module, "to"), (_private.DeviceContext, "__init__")):
        _wrap(owner, name, 1)
    torch.Tensor.cuda = lambda tensor, *arguments, **options: tensor.to("cuda")
    torch.UntypedStorage.cuda = torch.TypedStorage.cuda = lambda storage, *arguments, **options: storage
    torch.Tensor.pin_memory = lambda tensor, *arguments, **options: tensor
    torch.Tensor.record_stream = _giving()
    torch.serialization.register_package(0, _giving(), lambda storage, place: storage if _is_gpu(place) else None)
    set_default, generator = torch.set_default_device, torch.Generator
    # The CPU is the default already, and naming it would slow every op.
    torch.set_default_device = lambda device: set_default(None if _is_gpu(device) else device)

    class AnyGenerator(type):
        def __call__(cls, device: object = "cpu") -> Any:
            return generator(_on_cpu(device))

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, generator)

    torch.Generator = AnyGenerator("Generator", (), {"__module__": "torch"})


def _show_devices(local_rank: int, ranks: int, devices: int, synchronize: Callable[[], None]) -> None:
    name = "simulated GPU"
    properties = SimpleNamespace(name=name, total_memory=_MEMORY, major=8, minor=0, multi_processor_count=108)

    def device_count() -> int:
        # Trainers expect a rank on each device. The frame between is `_answer`'s.
        return ranks if _is_trainer(sys._getframe(2).f_code) else devices

    shown = {"is_available": _giving(True), "is_bf16_supported": _giving(True), "device_count": device_count}
    shown |= {"current_accelerator": _giving(torch.device("cuda"))}
    given: dict[str, object] = {
        "current_device current_device_index current_device_idx": local_rank,
        "set_device set_device_index set_device_idx set_stream init empty_cache reset_peak_memory_stats": None,
        "reset_max_memory_allocated reset_accumulated_memory_stats set_per_process_memory_fraction": None,
        "reset_max_memory_cached ipc_collect set_sync_debug_mode _record_memory_history _dump_snapshot": None,
        "memory_allocated max_memory_allocated memory_reserved max_memory_reserved utilization": 0,
        "cudart": SimpleNamespace(cudaProfilerStart=_giving(0), cudaProfilerStop=_giving(0)),
        "memory_stats": defaultdict(int),
        "mem_get_info": (_MEMORY, _MEMORY),
        "get_device_name memory_summary": name,
        "get_device_properties": properties,
        "get_device_capability": (properties.major, properties.minor),
        "current_stream default_stream stream device_index": _Stream(),
        "is_current_stream_capturing": False,
    }
    for module in (torch.cuda, torch.cuda.memory, torch.accelerator):
        for function, answer in shown.items():
            _answer(module, function, answer, lambda caller: _is_users(caller) or _is_trainer(caller))
        for functions, value in given.items():
            for function in functions.split():
                _answer(module, function, _giving(value), _outside_pytorch)
        _answer(module, "synchronize", lambda device=None: synchronize(), _outside_pytorch)
    # Seeding the one generator there is would undo the script's `torch.manual_seed`, by which ranks build alike.
    torch.cuda.manual_seed = torch.cuda.manual_seed_all = torch.xpu.manual_seed_all = _giving()
    torch.cuda.get_rng_state = lambda device=None: torch.get_rng_state()
    torch.cuda.set_rng_state = lambda state, device=None: torch.set_rng_state(state)
    torch.cuda.default_generators = (torch.default_generator,) * devices
    _answer(torch.cuda, "_lazy_call", lambda call, **options: call(), _outside_pytorch)
    torch.cuda.initial_seed, torch.cuda.nccl.version = torch.initial_seed, _giving((2, 27, 0))
    for kind in ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"):
        setattr(torch.cuda, f"{kind}Tensor", getattr(torch, f"{kind}Tensor"))
    _answer(dist, "is_nccl_available", _giving(True))
    _answer(torch.cpu, "device_count", _giving(ranks), _is_fsdp)  # It shards a hybrid model over a node's devices.
    new_subgroups = dist.new_subgroups
    dist.new_subgroups = lambda group_size=None, *rest, **options: new_subgroups(group_size or ranks, *rest, **options)
    torch.cuda.Stream, torch.cuda.Event = _Stream, _Event
    # A class, since PyTorch tests for its instances.
    torch.cuda.device = torch.cuda.StreamContext = type("device", (_Stream,), {})
    torch.cuda.profiler.start = torch.cuda.profiler.stop = _giving()
    if not hasattr(dist, "ProcessGroupNCCL"):
        dist.ProcessGroupNCCL = type("ProcessGroupNCCL", (), {"Options": _NcclOptions})
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = torch.cuda.nvtx.mark = _giving()


def _show_toolkit() -> None:
    built_with = vars(torch.version).pop("cuda")

    def attribute(name: str) -> str | None:
        if name != "cuda":
            raise AttributeError(f"module 'torch.version' has no attribute '{name}'")
        return _CUDA_VERSION if _is_users(sys._getframe(1).f_code) else built_with

    torch.version.__getattr__ = attribute


def _place_training() -> None:
    _wrap(dist.DeviceMesh, "__init__", 1, "device_type")
    _wrap(_private.PipelineStageBase, "__init__", 4)
    _wrap(Pipe, "build_stage", 2)
    _wrap(torch.library.CustomOpDef, "register_kernel", 1, "device_types")
    for name in ("is_autocast_enabled", "get_autocast_dtype"):
        _wrap(torch, name, 0, "device_type")
    for name in ("custom_fwd", "custom_bwd"):
        _wrap(torch.amp, name, None, "device_type")
    start_autocast = torch.autocast.__init__

    @functools.wraps(start_autocast)
    def autocast(self: Any, device_type: str, dtype: torch.dtype | None = None, *rest: Any, **options: Any) -> None:
        if _is_gpu(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        start_autocast(self, device_type, dtype, *rest, **options)

    torch.autocast.__init__ = autocast
    start_scaler = torch.amp.GradScaler.__init__

    @functools.wraps(start_scaler)
    def scaler(self: Any, device: str = "cuda", *rest: Any, **options: Any) -> None:
        start_scaler(self, _on_cpu(device), *rest, **options)

    torch.amp.GradScaler.__init__ = scaler
    start_ddp, start_fsdp = torch.nn.parallel.DistributedDataParallel.__init__, FullyShardedDataParallel.__init__

    @functools.wraps(start_ddp)
    def ddp(
        self: Any, module: Any, device_ids: object = None, output_device: object = None, *rest: Any, **options: Any
    ) -> None:
        start_ddp(self, module, None, None, *rest, **options)

    @functools.wraps(start_fsdp)
    def fsdp(self: Any, *arguments: Any, **options: Any) -> None:
        if _is_gpu(options.get("device_id")):
            _imitate_gpu()
        start_fsdp(self, *arguments, **options | {"device_id": _CPU})

    torch.nn.parallel.DistributedDataParallel.__init__, FullyShardedDataParallel.__init__ = ddp, fsdp
    torch.cpu.Stream.synchronize = _giving()  # FSDP waits for the gradients that it offloads.


def _run_eagerly() -> None:
    def uncompiled(model: Any = None, *arguments: object, **options: object) -> Any:
        if isinstance(model, torch.nn.Module):
            vars(model)["_orig_mod"] = model  # Scripts unwrap a compiled module by this name.
        return uncompiled if model is None else model

    _answer(torch, "compile", uncompiled, _outside_pytorch)
    # TorchScript can neither compile nor trace what is wrapped.
    torch.jit.script = torch.jit.trace = lambda target, *arguments, **options: target
    torch.nn.Module.compile = _giving()


@functools.cache
def install_common() -> None:
    """What is the same for all ranks."""
    _place_tensors()
    _place_training()
    _run_eagerly()
    _show_toolkit()
    device_checks.install()


def install(local_rank: int, ranks: int, devices: int, synchronize: Callable[[], None]) -> None:
    """The rank's node has that many `ranks` and `devices`; `synchronize` waits for its calls in flight."""
    install_common()
    _show_devices(local_rank, ranks, devices, synchronize)
