"""The backend of every process group: turns PyTorch's collectives into the engine's calls."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch import Tensor

from ._private import BackendBase, is_dense, unseen
from .link import Call, Group, Link

_OPS = {getattr(dist.ReduceOp, op.upper()): op for op in ["sum", "avg", "max", "min", "product", "band", "bor", "bxor"]}
#: After this many seconds of asking whether a call has completed, the rank counts as waiting for it.
_POLLING_PATIENCE = 5.0


class Work(dist.Work):
    """The handle of one operation, which may be several calls."""

    def __init__(self, backend: Backend, calls: list[Call], reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
        super().__init__()
        self.backend, self.calls, self.reads, self.writes = backend, calls, list(reads), list(writes)
        self.results = self.writes
        self._first_asked: float | None = None

    def wait(self, timeout: object = None) -> bool:
        self.backend.settle(self.calls)
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        self._first_asked = self._first_asked or time.monotonic()
        impatient = time.monotonic() - self._first_asked > _POLLING_PATIENCE
        return (impatient or all(map(self.backend.link.poll, self.calls))) and self.wait()

    def is_success(self) -> bool:
        return True

    def exception(self) -> None:
        return None

    def result(self) -> list[Tensor]:
        self.wait()
        return self.results

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        # A future is waited for inside PyTorch, where the host would not learn that the rank is blocked.
        future: torch.futures.Future[list[Tensor]] = torch.futures.Future()
        future.set_result(self.result())
        return future

    def source_rank(self) -> int:
        self.wait()
        return self.calls[0].source

    _source_rank = source_rank


def _operation(method: Callable[..., Work]) -> Callable[..., Work]:
    @functools.wraps(method)
    def run(self: Backend, *arguments: Any) -> Work:
        with unseen():
            work = method(self, *arguments)
        self.hooks.posted(work)
        return work

    return run


class Hooks(Protocol):
    """Hears of the operations of all groups."""

    def using(self, group: Group, reads: Sequence[Tensor], writes: Sequence[Tensor], point_to_point: bool) -> None:
        """Before an operation."""

    def posted(self, work: Work) -> None: ...

    def hands_over(self, work: Work) -> bool:
        """Whether the caller will get this very handle."""

    def settled(self, calls: Sequence[Call]) -> None: ...


def _landing(outputs: Sequence[Tensor]) -> tuple[list[Tensor], Callable[[], None]]:
    """Contiguous tensors to receive into, and what then takes their values to `outputs`."""
    dense = [out if out.is_contiguous() else out.new_empty(out.shape) for out in outputs]

    def copy() -> None:
        for out, landed in zip(outputs, dense):
            if out is not landed:
                out.data.copy_(landed)

    return dense, copy


def _in_memory_order(tensor: Tensor, call: str) -> Tensor:
    """gloo and NCCL move the tensor's memory as it lies, so ranks whose strides differ get scrambled values."""
    if not is_dense(tensor):
        raise ValueError(f"{call} needs a tensor with no gaps in memory, not one of strides {tensor.stride()}")
    return tensor


def _check_fit(call: str, outputs: Sequence[Tensor], like: Tensor, elements: int) -> None:
    for output in outputs:
        if output.dtype != like.dtype:
            raise TypeError(f"the output of {call} is {output.dtype}, but its input is {like.dtype}")
    if (held := sum(output.numel() for output in outputs)) != elements:
        raise ValueError(f"the output of {call} has {held} elements, but the call gives {elements}")


def _reduction(op: Any, tensor: Tensor) -> tuple[str, Tensor]:
    if op.op == dist.ReduceOp.RedOpType.PREMUL_SUM:
        return "sum", tensor * op.factor
    return _OPS[op.op], tensor


def _rows(tensor: Tensor, splits: Sequence[int], members: int, side: str) -> list[int]:
    rows = tensor.size(0) if tensor.dim() else 1
    sizes = list(splits) or [rows // members] * members
    if len(sizes) != members or sum(sizes) != rows:
        wanted = f"the splits {list(splits)}" if splits else f"{members} equal parts"
        raise ValueError(
            f"the {side} of all_to_all_single has {rows} rows, which {members} ranks cannot cut into {wanted}"
        )
    return sizes


class Backend(BackendBase):
    # PyTorch's own properties call these by name, and so themselves without end, unless they are replaced.
    supports_coalescing = supports_splitting = supports_shrinking = supports_time_estimate = False
    supports_reconfigure = supports_window = False

    def __init__(self, link: Link, hooks: Hooks, group: Group) -> None:
        self._position, self._members = group.ranks.index(link.rank), len(group.ranks)
        super().__init__(self._position, self._members)
        self.link, self.hooks, self.group = link, hooks, group
        self._coalesced: list[Work] | None = None

    @property
    def options(self) -> Any:
        return BackendBase.Options("gloo")

    def getBackendName(self) -> str:
        return "gloo"

    def _get_sequence_number_for_group(self) -> int:
        return 0

    def _set_sequence_number_for_group(self) -> None: ...

    def set_timeout(self, timeout: object) -> None: ...

    def start_coalescing(self) -> None:
        self._coalesced = []

    def end_coalescing(self) -> Work:
        works, self._coalesced = self._coalesced or [], None
        calls = [call for work in works for call in work.calls]
        return Work(self, calls, [], [tensor for work in works for tensor in work.writes])

    def settle(self, calls: Sequence[Call]) -> None:
        for call in calls:
            self.link.settle(call)
        self.hooks.settled(calls)

    def _work(
        self, reads: Sequence[Tensor], writes: Sequence[Tensor], post: Callable[[], list[Call]], pair: bool = False
    ) -> Work:
        self.hooks.using(self.group, reads, writes, pair)
        work = Work(self, post(), reads, writes)
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _post(self, kind: str, tensor: Tensor, outputs: Sequence[Tensor], **details: Any) -> Call:
        """For a tensor and outputs of any strides."""
        dense, copy = _landing(outputs)
        return self.link.post(kind, self.group, tensor.contiguous(), dense, then=copy, **details)

    def _all_reduce(self, tensor: Tensor, reduction: Any) -> Call:
        if tensor.is_sparse:
            op, dense = _reduction(reduction, tensor.to_dense())
            then = lambda: tensor.copy_(dense.to_sparse(tensor.sparse_dim()))  # noqa: E731
            return self.link.post("all_reduce", self.group, dense, [dense], op=op, then=then)
        op, given = _reduction(reduction, _in_memory_order(tensor, "all_reduce"))
        return self.link.post("all_reduce", self.group, given, [tensor], op=op)

    def _all_gather(self, outputs: Sequence[Tensor], tensor: Tensor) -> list[Call]:
        if len({output.numel() for output in outputs}) > 1 and len(outputs) == self._members:
            # As NCCL does it.
            _check_fit("all_gather", [outputs[self._position]], tensor, tensor.numel())
            given = [tensor.reshape(out.shape) if i == self._position else out for i, out in enumerate(outputs)]
            return [self._post("broadcast", given[i], [out], peer=i) for i, out in enumerate(outputs)]
        _check_fit("all_gather", outputs, tensor, tensor.numel() * self._members)
        return [self._post("all_gather", tensor, outputs)]

    def _reduce_scatter(self, output: Tensor, whole: Tensor, reduction: Any) -> Call:
        _check_fit("reduce_scatter", [output] * self._members, whole, whole.numel())
        op, given = _reduction(reduction, whole)
        divides = whole.dim() > 0 and whole.size(0) % self._members == 0
        return self._post("reduce_scatter", given if divides else given.reshape(-1), [output], op=op)

    @_operation
    def allreduce(self, tensors: list[Tensor], options: Any) -> Work:
        return self._work([], tensors, lambda: [self._all_reduce(tensor, options.reduceOp) for tensor in tensors])

    allreduce_sparse = allreduce_coalesced = allreduce

    @_operation
    def broadcast(self, tensors: list[Tensor], options: Any) -> Work:
        tensor, root = _in_memory_order(tensors[0], "broadcast"), options.rootRank
        reads, writes = ([tensor], []) if root == self._position else ([], [tensor])
        work = self._work(reads, writes, lambda: [self.link.post("broadcast", self.group, tensor, writes, peer=root)])
        work.results = tensors
        return work

    @_operation
    def reduce(self, tensors: list[Tensor], options: Any) -> Work:
        op, given = _reduction(options.reduceOp, _in_memory_order(tensors[0], "reduce"))
        root = options.rootRank
        writes = tensors if root == self._position else []
        work = self._work(
            tensors, writes, lambda: [self.link.post("reduce", self.group, given, writes, op=op, peer=root)]
        )
        work.results = tensors
        return work

    @_operation
    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any) -> Work:
        return self._work(inputs, outputs[0], lambda: self._all_gather(outputs[0], inputs[0]))

    @_operation
    def allgather_coalesced(self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any) -> Work:
        def post() -> list[Call]:
            return [call for mine, tensor in zip(zip(*outputs), inputs) for call in self._all_gather(mine, tensor)]

        return self._work(inputs, [tensor for of_rank in outputs for tensor in of_rank], post)

    @_operation
    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], options: Any) -> Work:
        return self._work(inputs, outputs, lambda: [self._all_gather([o], i)[0] for o, i in zip(outputs, inputs)])

    def all_gather_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], options)

    @_operation
    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any) -> Work:
        tensor, root = inputs[0], options.rootRank
        writes = outputs[0] if root == self._position else []
        if root == self._position:
            _check_fit("gather", writes, tensor, tensor.numel() * self._members)
        return self._work(inputs, writes, lambda: [self._post("gather", tensor, writes, peer=root)])

    def gather_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work:
        return self.gather([[output]], [tensor], options)

    @_operation
    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Any) -> Work:
        output, root = outputs[0], options.rootRank
        reads = inputs[0] if root == self._position else []
        for part in reads:
            _check_fit("scatter", [output], part, part.numel())
        if reads and len(reads) != self._members:
            raise ValueError(f"scatter needs one tensor for each of {self._members} ranks, not {len(reads)}")

        def post() -> list[Call]:
            whole = torch.cat([part.reshape(-1) for part in reads]) if reads else output
            return [self._post("scatter", whole, outputs, peer=root, shape=(self._members, *output.shape))]

        return self._work(reads, outputs, post)

    @_operation
    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Any) -> Work:
        output, parts = outputs[0], inputs[0]

        def post() -> list[Call]:
            if len({part.shape for part in parts}) == 1:
                return [self._reduce_scatter(output, torch.stack(parts), options.reduceOp)]
            _check_fit("reduce_scatter", outputs, parts[0], parts[self._position].numel())
            reductions = enumerate(_reduction(options.reduceOp, part) for part in parts)
            return [
                self._post("reduce", part, outputs if root == self._position else [], op=op, peer=root)
                for root, (op, part) in reductions
            ]

        return self._work(parts, outputs, post)

    @_operation
    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], options: Any) -> Work:
        pairs = zip(outputs, inputs)
        return self._work(inputs, outputs, lambda: [self._reduce_scatter(o, i, options.reduceOp) for o, i in pairs])

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], options)

    @_operation
    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_splits: list[int], input_splits: list[int], options: Any
    ) -> Work:
        _check_fit("all_to_all_single", [output], tensor, output.numel())
        if not all(
            one.is_contiguous() or one.is_contiguous(memory_format=torch.channels_last) for one in (output, tensor)
        ):
            raise ValueError("all_to_all_single needs contiguous tensors, under gloo and NCCL alike")
        sent = _rows(tensor, input_splits, self._members, "input")
        received = _rows(output, output_splits, self._members, "output")
        shape = tensor.shape
        if output.shape[1:] != tensor.shape[1:]:
            shape = (tensor.numel(),)
            sent = [rows * tensor.shape[1:].numel() for rows in sent]
            received = [rows * output.shape[1:].numel() for rows in received]
        details = {"shape": shape, "splits": (sent, received)}
        return self._work([tensor], [output], lambda: [self._post("all_to_all", tensor, [output], **details)])

    @_operation
    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], options: Any) -> Work:
        _check_fit("all_to_all", outputs, inputs[0], sum(output.numel() for output in outputs))
        splits = [tensor.numel() for tensor in inputs], [tensor.numel() for tensor in outputs]

        def joined() -> Tensor:
            return torch.cat([tensor.reshape(-1) for tensor in inputs])

        return self._work(inputs, outputs, lambda: [self._post("all_to_all", joined(), outputs, splits=splits)])

    @_operation
    def send(self, tensors: list[Tensor], destination: int, tag: int) -> Work:
        tensor = _in_memory_order(tensors[0], "send")
        post = lambda: [self.link.post("send", self.group, tensor, peer=destination, tag=tag)]  # noqa: E731
        return self._work(tensors, [], post, pair=True)

    @_operation
    def recv(self, tensors: list[Tensor], source: int, tag: int) -> Work:
        tensor = _in_memory_order(tensors[0], "recv")
        post = lambda: [self.link.post("recv", self.group, tensor, tensors, peer=source, tag=tag)]  # noqa: E731
        return self._work([], tensors, post, pair=True)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self.recv(tensors, -1, tag)

    @_operation
    def barrier(self, options: Any) -> Work:
        return self._work([], [], lambda: [self.link.post("barrier", self.group)])

    def monitored_barrier(self, options: Any, wait_all_ranks: bool) -> None:
        self.barrier(options).wait()
